"""XGBoost's Booster and scikit-learn wrappers."""

from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._model.encoding import Coder, label_coder, numbers, own_codes
from ferroshap._model.model import Linear, Model, from_ensemble
from ferroshap.errors import ModelError


def load(source: Any) -> Model:
    is_wrapper = hasattr(source, "get_booster")
    booster = source.get_booster() if is_wrapper else source
    try:
        data = bytes(booster.save_raw("ubj"))
    except ValueError as error:
        raise ModelError("this XGBoost Booster is not trained; train it first") from error
    model = from_bytes(data, is_wrapper, source.missing if is_wrapper else None)
    model.name_classes(getattr(source, "classes_", None))

    def predict(_: Table, matrix: Any) -> Any:
        if isinstance(model.engine, Linear):
            from xgboost import DMatrix

            return booster.predict(DMatrix(matrix), output_margin=True, validate_features=False)
        best = booster.attr("best_iteration") if is_wrapper else None
        rounds = (0, 0 if best is None else int(best) + 1)
        return booster.inplace_predict(matrix, predict_type="margin", iteration_range=rounds, validate_features=False)

    model.check_against(predict)
    return model


def from_bytes(data: bytes, as_wrapper: bool | None = None, missing: float | None = None) -> Model:
    ensemble = core.Ensemble.from_xgboost(data, as_wrapper=as_wrapper)
    model, header = from_ensemble(ensemble)
    coders: dict[int, Coder] = dict.fromkeys(header["categorical"], own_codes)
    coders |= {int(column): label_coder(labels, unseen=None) for column, labels in header["labels"].items()}
    is_linear = header["coefficients"] is not None
    # A missing cell adds nothing to a linear booster.
    blank = 0.0 if is_linear else np.nan
    has_marker = missing is not None and not np.isnan(missing)

    def encode(table: Table) -> Any:
        matrix = numbers(table, coders if table.kind == "frame" else None)
        if not has_marker and not is_linear:
            return matrix
        matrix = matrix.astype(np.float32)
        cells = matrix if isinstance(matrix, np.ndarray) else matrix.data
        cells[np.isnan(cells) | (cells == np.float32(missing if has_marker else np.nan))] = blank
        return matrix

    model.encode, model.absent = encode, blank
    if is_linear:
        model.engine = Linear(np.reshape(header["coefficients"], (ensemble.columns, -1)), np.array(ensemble.base))
    return model
