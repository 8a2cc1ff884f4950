"""LightGBM's Booster and scikit-learn wrappers."""

from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._models.encoding import Coder, holds_labels, label_coder, numbers
from ferroshap._models.model import Model, from_ensemble
from ferroshap._table import Table
from ferroshap.errors import InputError


def load(source: Any) -> Model:
    booster = getattr(source, "booster_", source)
    text = booster.model_to_string()
    model = from_bytes(text.encode())
    model.name_classes(getattr(source, "classes_", None))
    is_forest = "\naverage_output\n" in text[: text.find("Tree=")]

    def predict(_: Table, matrix: Any) -> Any:
        # A random forest's raw score is the sum of its trees, but its prediction uses their mean.
        rounds = (
            (booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()) if is_forest else 1
        )
        return booster.predict(matrix, raw_score=True, num_threads=1) / rounds

    model.check_against(predict)
    return model


def from_bytes(data: bytes) -> Model:
    model, header = from_ensemble(core.Ensemble.from_lightgbm(data))
    coders = [label_coder(labels, unseen=np.nan) for labels in header["labels"].values()]

    def encode(table: Table) -> Any:
        if table.kind == "frame":
            return numbers(table, _coders_by_column(table, coders, header["categorical"]))
        matrix = numbers(table)
        return matrix if table.cells.dtype.char in "fd" else matrix.astype(np.float32)

    model.encode, model.spell = encode, lambda name: name.replace(" ", "_")
    return model


def _coders_by_column(table: Table, coders: list[Coder], categorical: list[int]) -> dict[int, Coder]:
    """LightGBM keeps labels in the order of the category columns, without saying which those were."""
    if not coders:
        return {}
    labelled = [
        at for at, dtype in enumerate(table.cells.dtypes) if dtype.kind == "O" and holds_labels(table.column(at))
    ]
    for columns in (labelled, sorted({*labelled, *categorical}), categorical):
        if len(columns) == len(coders):
            return dict(zip(columns, coders, strict=True))
    found = ", ".join(map(table.name, labelled)) or "none"
    raise InputError(
        f"the model was trained on {len(coders)} category columns, but these hold labels: {found}; "
        "give the same columns the category dtype as in training"
    )
