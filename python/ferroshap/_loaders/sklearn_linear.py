"""scikit-learn's linear and logistic models."""

import copy
from typing import Any

import numpy as np

from ferroshap._loaders.links import Link
from ferroshap._loaders.loader import LoadMember
from ferroshap._loaders.sklearn_trees import linked_estimator
from ferroshap._model.coding import StrictCoding
from ferroshap._model.inputs import Inputs
from ferroshap._model.model import Model
from ferroshap._model.parts import Linear, Part

OTHER_LINEAR_MODELS = {"LinearSVC", "LinearSVR", "LinearDiscriminantAnalysis"}


def load(source: Any, output: str, _: LoadMember) -> Model | None:
    kind = next(kind for kind in type(source).__mro__ if kind.__module__.startswith("sklearn."))
    is_linear = kind.__module__.startswith("sklearn.linear_model") or kind.__name__ in OTHER_LINEAR_MODELS
    if not (is_linear and hasattr(source, "coef_") and hasattr(source, "intercept_")):
        return None
    if hasattr(source, "decision_function") and not hasattr(source, "classes_"):  # A detector of outliers.
        return None
    stored = source.coef_.toarray() if hasattr(source.coef_, "toarray") else source.coef_
    coefficients = np.atleast_2d(np.array(stored, dtype=float)).T
    columns, margins = coefficients.shape
    part = Part(Linear(coefficients, np.zeros(margins) + source.intercept_), StrictCoding())
    inputs = Inputs(Inputs.of(source).names, columns)
    return linked_estimator(copy.deepcopy(source), inputs, part, _link(source, kind.__name__, margins), output)


def _link(source: Any, kind: str, margins: int) -> Link:
    if not hasattr(source, "classes_"):
        is_tweedie_log = kind == "TweedieRegressor" and (
            source.link == "log" or (source.link == "auto" and source.power > 0)
        )
        return Link("exp" if is_tweedie_log or kind in ("PoissonRegressor", "GammaRegressor") else "identity")
    if not hasattr(source, "predict_proba"):
        return Link("score")
    if getattr(source, "loss", None) == "modified_huber":
        return Link("clipped")
    scheme = getattr(source, "multi_class", None)  # Releases before 1.8 have this choice.
    if margins == 1:
        return Link("logistic", 2.0 if scheme == "multinomial" else 1.0)
    is_one_vs_rest = kind == "SGDClassifier" or scheme == "ovr" or getattr(source, "solver", None) == "liblinear"
    return Link("normalised_logistic" if is_one_vs_rest else "softmax")
