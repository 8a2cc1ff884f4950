"""CatBoost's models."""

from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._model.encoding import distinct_labels, label_text, numbers
from ferroshap._model.model import Model, from_ensemble
from ferroshap._types import Array
from ferroshap.errors import InputError, ModelError


def load(source: Any) -> Model | None:
    if not source.is_fitted():
        raise ModelError(f"this {type(source).__name__} is not fitted; fit it first")
    if source.get_text_feature_indices() or source.get_embedding_feature_indices():
        return None
    model = from_bytes(source._serialize_model())
    categorical = source.get_cat_feature_indices()

    def predict(table: Table, matrix: Any) -> Any:
        from catboost import CatBoost

        if categorical:
            matrix = matrix.astype(object)
            for at in categorical:
                matrix[:, at] = [int(cell) if isinstance(cell, float) else cell for cell in table.column(at).tolist()]
        elif isinstance(matrix, np.ndarray):
            matrix = matrix.copy()  # CatBoost would make the caller's array read-only.
        return CatBoost.predict(source, matrix, prediction_type="RawFormulaVal", thread_count=1)

    model.check_against(predict)
    return model


def from_bytes(data: bytes) -> Model:
    model, header = from_ensemble(core.Ensemble.from_catboost(data))
    coders = dict.fromkeys(header["categorical"], _hashes)
    model.encode = lambda table: numbers(table, coders)
    return model


def _text(label: Any) -> str:
    return label.decode() if isinstance(label, bytes) else label_text(int(label) if isinstance(label, bool) else label)


def _is_exact(label: float) -> bool:
    """Whether a float surely is the whole number that it was made from."""
    return label.is_integer() and abs(label) < 2**53


def _hashes(column: Any, name: str) -> Array:
    positions, labels = distinct_labels(column)
    if (positions < 0).any() or any(isinstance(label, float) and not _is_exact(label) for label in labels):
        raise InputError(
            f"column {name} has a missing or inexact label, which CatBoost refuses; turn it into text as in training"
        )
    return np.array(core.hash_labels([_text(label) for label in labels]))[positions]
