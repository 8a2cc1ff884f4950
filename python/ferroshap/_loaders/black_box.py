"""Models that are known only through their predictions."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ferroshap._data.table import Table
from ferroshap._model.model import Model, fitted_names
from ferroshap._types import Floats
from ferroshap.errors import ModelError, UnsupportedError


def load(source: Any, output: str) -> Model:
    predict, used = _prediction(source, output)
    owner = getattr(source, "__self__", source)
    model = Model(engine=lambda table: checked_prediction(predict(table.native()), len(table)), output=used)
    model.names, model.width = fitted_names(owner), getattr(owner, "n_features_in_", None)
    if model.names and _ends_in_lightgbm(owner):
        model.spell = lambda name: name.replace(" ", "_")
        model.names = None if model.names[0] == "Column_0" else model.names
    model.output_names = class_names(source)
    if type(source).__name__ == "Pipeline":
        model.note = "The Pipeline was explained as a black box."
    return model


def _ends_in_lightgbm(model: Any) -> bool:
    return type(model).__module__.startswith("lightgbm")


def _prediction(source: Any, output: str) -> tuple[Callable[[Any], Any], str]:
    """The function to explain, and the name of what it gives."""
    kind = type(source).__name__
    if hasattr(source, "predict_proba") and output != "raw":
        return probabilities(source), "probability"
    if not hasattr(source, "predict") and callable(source):
        if getattr(source, "__name__", "") == "predict" and hasattr(getattr(source, "__self__", None), "classes_"):
            raise ModelError(
                "a classifier's predict gives labels, which cannot be explained; pass the classifier itself"
            )
        return source, "probability" if output == "probability" else "raw"
    if output == "probability":
        raise UnsupportedError(f"this {kind} gives no probabilities; use output='raw'")
    if hasattr(source, "decision_function"):
        return source.decision_function, "raw"
    if hasattr(source, "classes_") or hasattr(source, "predict_proba"):
        raise UnsupportedError(
            f"this {kind} gives no raw scores, and labels cannot be explained; use output='probability'"
        )
    if hasattr(source, "predict"):
        if hasattr(source.steps[-1][1] if kind == "Pipeline" else source, "fit_predict"):
            raise ModelError(
                f"this {kind} predicts labels, which cannot be explained; pass a function that gives scores"
            )
        return source.predict, "raw"
    raise UnsupportedError(
        f"a {kind} is not a model; pass a fitted model, the path of a model file, or a function of rows"
    )


def probabilities(classifier: Any) -> Callable[[Any], Any]:
    """`predict_proba`, with only the positive class of each binary target."""

    def predict(rows: Any) -> Any:
        found = classifier.predict_proba(rows)
        targets = [np.asarray(target) for target in (found if isinstance(found, list) else [found])]
        # Two labels that can both hold have two columns as well, but theirs do not add up to one.
        is_binary = [target.shape[1:] == (2,) and np.allclose(target.sum(axis=1), 1, atol=1e-4) for target in targets]
        return np.column_stack(
            [target[:, 1] if binary else target for target, binary in zip(targets, is_binary, strict=True)]
        )

    return predict


def class_names(source: Any) -> list[str] | None:
    """A name for each output of `probabilities`."""
    classes = getattr(source, "classes_", None)
    if classes is None or not len(classes):
        return None
    if np.ndim(classes[0]) == 0:
        return [str(label) for label in classes[len(classes) == 2 :]]
    return [f"{target}: {label}" for target, labels in enumerate(classes) for label in labels[len(labels) == 2 :]]


def require_fitted(source: Any) -> None:
    base = sys.modules.get("sklearn.base")
    is_known = type(source).__module__.startswith(("sklearn.", "xgboost.", "lightgbm."))
    if base and is_known and isinstance(source, base.BaseEstimator):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(source)
        except NotFittedError:
            raise ModelError(f"this {type(source).__name__} is not fitted; fit it first") from None


def quietly(predict: Callable[[Any], Any]) -> Callable[[Table, Any], Any]:
    """A scikit-learn method as a check's reference. Columns are already matched, so names need no warning."""

    def reference(table: Table, _: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*feature names")
            return predict(table.cells)

    return reference


def checked_prediction(prediction: Any, rows: int) -> Floats:
    """A prediction as finite floats, shaped (rows, outputs)."""
    if hasattr(prediction, "detach"):
        prediction = prediction.detach().cpu()
    found = np.asarray(prediction)
    if found.ndim not in (1, 2) or len(found) != rows or not found.size:
        raise ModelError(
            f"for {rows} rows the model returned shape {found.shape}; it must be ({rows},) or ({rows}, outputs)"
        )
    if found.dtype.kind not in "biuf" and not all(isinstance(cell, int | float | np.number) for cell in found.flat):
        raise ModelError(
            f"the model returned labels such as {found.ravel()[:1].tolist()[0]!r}; "
            "it must return numbers, such as probabilities"
        )
    numbers = np.array(found, dtype=float).reshape(rows, -1)
    if not np.isfinite(numbers).all():
        raise ModelError(
            "the model returned NaN or infinity; it must give a finite number for any mix of a row and the background"
        )
    return numbers
