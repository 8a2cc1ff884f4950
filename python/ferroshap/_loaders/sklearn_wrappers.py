"""scikit-learn's wrappers: thresholds, several outputs, calibration and transformed targets."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

from ferroshap._loaders import sklearn_private
from ferroshap._loaders.composing import Members, probabilities_of, scores_of
from ferroshap._loaders.loader import LoadMember, Opaque, library_of
from ferroshap._model.head import Head
from ferroshap._model.model import Model
from ferroshap._model.outputs import Outputs

#: What releases that calibrate `decision_function` add to a probability before its logarithm.
TEMPERATURE_FLOOR = 1e-12
AFFINE_TRANSFORMERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)


def load(source: Any, output: str, member: LoadMember) -> Model | None:
    if isinstance(source, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return member(getattr(source, "estimator_", source.estimator), output)  # A threshold moves only the labels.
    if isinstance(source, OneVsRestClassifier):
        return _one_vs_rest(source, output, member)
    if isinstance(source, MultiOutputRegressor) and output != "probability":
        members = Members.load(source.estimators_, "prediction", member)
        return members.model(source, "predict", Outputs.of_regressor(output))
    if isinstance(source, TransformedTargetRegressor) and output != "probability":
        members = Members.load([source.regressor_], "prediction", member)
        head = _inverse(members.head, source.transformer_)
        return members.model(source, "predict", Outputs.of_regressor(output), head)
    if output == "raw" or not hasattr(source, "predict_proba"):
        return None
    if isinstance(source, MultiOutputClassifier):
        members = Members.load(source.estimators_, "probability", member)
        return members.model(source, "predict_proba", probabilities_of(source))
    if isinstance(source, CalibratedClassifierCV):
        folds = [_calibrated(fold, len(source.classes_), member) for fold in sklearn_private.calibrated_folds(source)]
        return Members.of(folds).averaged([1] * len(folds)).model(source, "predict_proba", probabilities_of(source))
    return None


def _one_vs_rest(source: Any, output: str, member: LoadMember) -> Model | None:
    is_raw = output == "raw" or (output == "auto" and not hasattr(source, "predict_proba"))
    method = "decision_function" if is_raw else "predict_proba"
    if not hasattr(source, method):
        return None
    members = Members.load(source.estimators_, "raw" if is_raw else "probability", member)
    outputs, head = scores_of(source) if is_raw else probabilities_of(source), members.head
    if source.multilabel_:
        outputs = replace(outputs, names=tuple(map(str, source.classes_)), targets=(None,) * head.outputs)
    elif head.outputs > 1 and not is_raw:
        head = head.then("normalise")
    return members.model(source, method, outputs, head)


def _inverse(head: Head, transformer: Any) -> Head:
    """A head, followed by the way back from a transformed target."""
    if type(transformer) in AFFINE_TRANSFORMERS:
        [zero] = transformer.inverse_transform(np.zeros((1, head.outputs)))
        is_multiplied = isinstance(transformer, preprocessing.MinMaxScaler)
        scale = 1.0 if transformer.scale_ is None else transformer.scale_
        return head.scaled(1 / scale if is_multiplied else scale, zero)
    if type(transformer) is preprocessing.FunctionTransformer and not transformer.inv_kw_args:
        if transformer.inverse_func is None:
            return head
        if transformer.inverse_func in (np.exp, np.expm1):
            return head.then("exp").scaled(1, -1 if transformer.inverse_func is np.expm1 else 0)
    return head.call(copy.deepcopy(transformer).inverse_transform, head.outputs)


def _calibrated(fold: sklearn_private.Calibrated, classes: int, member: LoadMember) -> Model:
    estimator, from_logits = fold.estimator, sklearn_private.calibrates_logits()
    if len(estimator.classes_) != classes:
        raise Opaque("one of its folds never saw a class", "Give each fold rows of every class.")
    takes_probabilities = (
        hasattr(estimator, "predict_proba") if from_logits else not hasattr(estimator, "decision_function")
    )
    model = member(estimator, "probability" if takes_probabilities else "raw")
    head, is_binary = model.head, model.head.outputs == 1
    if fold.method == "isotonic":
        for output, curve in enumerate(fold.curves):
            head = head.then("interpolate", curve, on=range(output, output + 1))
        return replace(model, head=head if is_binary else head.then("normalise"))
    slopes, intercepts = np.array(fold.curves, float).T
    is_softmax = fold.method == "temperature" and not is_binary
    if takes_probabilities and from_logits:
        head = head.then("log" if is_softmax else "logit", _epsilon(estimator))
    elif takes_probabilities and is_softmax:
        head = head.scaled(1, TEMPERATURE_FLOOR).then("log", TEMPERATURE_FLOOR)
    elif takes_probabilities and fold.method == "temperature":
        head = head.then("logit", TEMPERATURE_FLOOR)  # A softmax over the logarithms of two probabilities.
    elif fold.method == "temperature" and is_binary:
        slopes = 2 * slopes  # A softmax over the score and its negative.
    head = head.scaled(slopes, intercepts).then("softmax" if is_softmax else "logistic")
    return replace(model, head=head if is_binary or is_softmax else head.then("normalise"))


def _epsilon(estimator: Any) -> float:
    """How far calibration keeps a model's probabilities from 0 and 1, which depends on their precision."""
    if hasattr(estimator, "steps"):
        return _epsilon(estimator.steps[-1][1])
    if type(estimator).__name__ == "FrozenEstimator":
        return _epsilon(estimator.estimator)
    return float(np.finfo(np.float32 if library_of(estimator) == "xgboost" else np.float64).eps)
