"""LightGBM's Booster and scikit-learn wrappers."""

from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._model.encoding import distinct_labels, holds_labels, label_coder, label_text, numbers
from ferroshap._model.model import Model, from_ensemble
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
            return numbers(table, dict(zip(_label_columns(table, header), coders, strict=True)))
        matrix = numbers(table)
        return matrix if table.cells.dtype.char in "fd" else matrix.astype(np.float32)

    model.encode, model.spell = encode, lambda name: name.replace(" ", "_")
    return model


def _label_columns(table: Table, header: dict[str, Any]) -> list[int]:
    """LightGBM keeps labels in the order of the category columns, without saying which those were."""
    lists = list(header["labels"].values())
    labelled = [
        at for at, dtype in enumerate(table.cells.dtypes) if dtype.kind == "O" and holds_labels(table.column(at))
    ]
    if len(labelled) == len(lists):
        return labelled
    # Labels that are numbers, or all missing, lose their dtype in a CSV or a Series.
    columns = sorted({*labelled, *header["categorical"]})
    if len(columns) == len(lists):
        guessed = [(at, labels) for at, labels in zip(columns, lists, strict=True) if at not in labelled]
        if all(_is_only_match(table, at, labels, header["largest_codes"]) for at, labels in guessed):
            return columns
    if len(labelled) > len(lists) == len(header["categorical"]):  # This names any text where a number belongs.
        numbers(table.columns([at for at in labelled if at not in header["categorical"]]))
    found = ", ".join(map(table.name, labelled)) or "none"
    raise InputError(
        f"the model was trained on {len(lists)} category columns, but these hold labels: {found}; "
        "give each column the dtype that it had in training"
    )


def _is_only_match(table: Table, at: int, labels: list[Any], largest_codes: dict[str, int]) -> bool:
    """Whether the labels fit this column, and fit no column that the model splits as ordered codes."""
    known = set(map(label_text, labels))

    def fits(column: int) -> bool:
        return set(map(label_text, distinct_labels(table.column(column))[1])) <= known

    rivals = [int(column) for column, largest in largest_codes.items() if largest == len(labels) - 1]
    return fits(at) and (labels == list(range(len(labels))) or not any(map(fits, rivals)))
