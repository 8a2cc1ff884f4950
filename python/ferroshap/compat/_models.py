"""What shap does differently with a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ferroshap.compat._rows import libraries_of
from ferroshap.errors import UnsupportedError


def width_of(model: Any) -> int:
    for name in ("num_features", "num_feature"):  # The Boosters of XGBoost and LightGBM.
        if hasattr(model, name):
            return getattr(model, name)()
    return getattr(model, "n_features_in_", 0) or len(getattr(model, "feature_names_", None) or ())


def refuse_several_targets(model: Any) -> None:
    """shap lays out every class of every target, where ferroshap keeps one class of a binary target."""
    if any(np.ndim(labels) for labels in getattr(model, "classes_", ())):
        raise UnsupportedError("a classifier of several targets is not supported here; use ferroshap.Explainer")


def best_iteration(model: Any) -> int | None:
    return getattr(model, "best_iteration", None) if "xgboost" in libraries_of(model) else None


def up_to_best_iteration(model: Any) -> Any:
    """shap stops XGBoost's Booster where its wrappers stop, although the Booster's own predict goes on."""
    best = best_iteration(model)
    return model if best is None or hasattr(model, "get_booster") else model[: best + 1]


def function_of(model: Any, columns: list[Any] | None) -> Callable[[Any], Any]:
    if not callable(model):
        raise UnsupportedError(f"a {type(model).__name__} is not a function; pass its predict or predict_proba")
    owner = getattr(model, "__self__", None)
    if getattr(model, "__name__", "") == "predict" and len(getattr(owner, "classes_", ())):
        raise UnsupportedError(
            "a classifier's predict gives labels, which cannot be explained; "
            "pass its predict_proba or decision_function"
        )
    return model if hasattr(owner, "feature_names_in_") else _OnArrays(model, columns)


@dataclass(frozen=True)
class _OnArrays:
    """A function that was written for shap expects an array, with its columns in the background's order."""

    function: Callable[[Any], Any]
    columns: list[Any] | None

    def __call__(self, rows: Any) -> Any:
        if isinstance(rows, pd.DataFrame):
            rows = (rows if self.columns is None else rows[self.columns]).to_numpy()
        return self.function(rows)
