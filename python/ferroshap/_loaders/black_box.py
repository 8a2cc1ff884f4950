"""Models that are known only through their predictions."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from ferroshap._data.table import Table, is_a
from ferroshap._model.head import Head
from ferroshap._model.inputs import Inputs
from ferroshap._model.model import Model
from ferroshap._model.outputs import PROBABILITY_SLACK, Outputs, explained_columns
from ferroshap._model.parts import Function
from ferroshap._types import Floats
from ferroshap.errors import ModelError, UnsupportedError


def load(source: Any, output: str, note: str | None = None) -> Model:
    is_function = callable(source) and not hasattr(source, "predict") and not hasattr(source, "predict_proba")
    source = source if is_function else snapshot(source)
    predict, outputs = _of_function(source, output) if is_function else _of_estimator(source, output)
    owner = getattr(source, "__self__", source)
    return Model(
        inputs=Inputs.of(owner),
        function=Function(_Checked(predict, outputs.kind == "probability", source, _classes_of(source))),
        head=Head.identity(sum(outputs.counts()) or 1),
        outputs=outputs,
        replaced_by_offset=None if outputs.kind == "probability" else 0.0,
        notes=(note,) if note else (),
    )


def snapshot(source: Any) -> Any:
    """A copy that later training cannot reach. What is no estimator, or cannot be copied, stays as it is."""
    try:
        return copy.deepcopy(source) if is_a(source, "sklearn.base", "BaseEstimator") else source
    except Exception:  # A user's own class may refuse in any way. It is then read afresh on each call.
        return source


def require_fitted(source: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(source)
    except NotFittedError:
        raise ModelError(f"this {type(source).__name__} is not fitted; fit it first") from None
    except AttributeError, TypeError:  # It holds an estimator that is older than scikit-learn's tags.
        return


def _of_function(function: Any, output: str) -> tuple[Callable[[Any], Any], Outputs]:
    name = getattr(function, "__name__", "")
    if name == "predict" and hasattr(getattr(function, "__self__", None), "classes_"):
        raise ModelError("a classifier's predict gives labels, which cannot be explained; pass the classifier itself")
    if name == "predict_proba" and output == "prediction":
        return _Probabilities(function), Outputs("probability", "probability", targets=_targets_of(function))
    if output == "probability":
        return function, Outputs("probability", "probability")
    units = "probability" if name == "predict_proba" else "output"
    return function, Outputs("prediction" if output == "prediction" else "raw", units)


def _targets_of(method: Any) -> tuple[Any, ...]:
    classes = getattr(getattr(method, "__self__", None), "classes_", None)
    return (None,) if classes is None else Outputs.of_classifier("", "", classes).targets


def _of_estimator(source: Any, output: str) -> tuple[Callable[[Any], Any], Outputs]:
    kind = type(source).__name__
    has_probabilities, has_scores = hasattr(source, "predict_proba"), hasattr(source, "decision_function")
    is_classifier = has_probabilities or hasattr(source, "classes_")
    if has_probabilities and output != "raw":
        return _Probabilities(source.predict_proba), _of_classes(source, "probability", "probability")
    if is_classifier and not has_probabilities and not has_scores:
        raise UnsupportedError(
            f"this {kind} gives only labels, which cannot be explained; train it to give probabilities, "
            "as voting='soft' does, or pass a function that gives scores"
        )
    if output == "probability" or (output == "prediction" and is_classifier):
        raise UnsupportedError(f"this {kind} gives no probabilities; use output='raw'")
    if has_scores:
        return source.decision_function, _of_scores(source)
    if is_classifier:
        raise UnsupportedError(f"this {kind} gives no raw scores, and labels cannot be explained; use output='auto'")
    if not hasattr(source, "predict"):
        raise UnsupportedError(
            f"a {kind} is not a model; pass a fitted model, the path of a model file, or a function of rows"
        )
    if hasattr(_last_step(source), "fit_predict"):
        raise ModelError(f"this {kind} predicts labels, which cannot be explained; pass a function that gives scores")
    return source.predict, Outputs.of_regressor(output)


def _of_classes(source: Any, kind: str, units: str) -> Outputs:
    classes = getattr(source, "classes_", None)
    if classes is None or not len(classes):
        return Outputs(kind, units, targets=(None,))
    return Outputs.of_classifier(kind, units, classes)


def _of_scores(source: Any) -> Outputs:
    if not hasattr(source, "classes_"):
        return Outputs("raw", "score")
    outputs, last = _of_classes(source, "raw", "score"), _last_step(source)
    last = _last_step(last.estimator_) if type(last).__name__ == "BaggingClassifier" else last
    if getattr(last, "decision_function_shape", None) == "ovo" and len(source.classes_) > 2:
        return replace(outputs, names=tuple(f"{one} vs {other}" for one, other in combinations(source.classes_, 2)))
    return outputs


def _last_step(source: Any) -> Any:
    inner = source.steps[-1][1] if hasattr(source, "steps") else getattr(source, "best_estimator_", None)
    return source if inner is None else _last_step(inner)


def _classes_of(source: Any) -> str:
    return repr(getattr(source, "classes_", None))


@dataclass(frozen=True)
class _Probabilities:
    predict_proba: Callable[[Any], Any]

    def __call__(self, rows: Any) -> Any:
        return explained_columns(self.predict_proba(rows))


@dataclass(frozen=True, eq=False)
class _Checked:
    predict: Callable[[Any], Any]
    gives_probabilities: bool
    source: Any
    #: As they were when the outputs were named.
    classes: str

    def __call__(self, table: Table) -> Floats:
        if _classes_of(self.source) != self.classes:
            raise ModelError("the model's classes have changed since this explainer was built; build a new one")
        found = checked_prediction(self.predict(table.native()), len(table))
        if self.gives_probabilities and not -PROBABILITY_SLACK <= found.min() <= found.max() <= 1 + PROBABILITY_SLACK:
            raise ModelError(
                "the model's probabilities are not between 0 and 1, as happens with a custom objective; "
                "pass a function that gives its scores, with output='raw'"
            )
        return found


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
