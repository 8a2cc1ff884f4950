"""scikit-learn's linear and logistic models."""

from typing import Any

import numpy as np

from ferroshap._data.table import Table
from ferroshap._loaders import black_box
from ferroshap._model.encoding import numbers, refuse_unusable
from ferroshap._model.model import Linear, Model, fitted_names

OTHER_LINEAR_MODELS = ("LinearSVC", "LinearSVR", "LinearDiscriminantAnalysis")


def load(source: Any) -> Model | None:
    is_linear = (
        type(source).__module__.startswith("sklearn.linear_model") or type(source).__name__ in OTHER_LINEAR_MODELS
    )
    if not (is_linear and hasattr(source, "coef_") and hasattr(source, "intercept_")):
        return None
    stored = source.coef_.toarray() if hasattr(source.coef_, "toarray") else source.coef_
    coefficients = np.atleast_2d(np.array(stored, dtype=float)).T
    engine = Linear(coefficients, np.broadcast_to(np.array(source.intercept_, dtype=float), coefficients.shape[1:]))

    def encode(table: Table) -> Any:
        matrix = numbers(table)
        refuse_unusable(matrix, table, allows_missing=False, largest=float(np.finfo(float).max))
        return matrix

    model = Model(engine=engine, encode=encode, names=fitted_names(source), width=len(coefficients))
    model.name_classes(getattr(source, "classes_", None))
    margin = next(
        getattr(source, name) for name in ("decision_function", "_linear_predictor", "predict") if hasattr(source, name)
    )
    model.check_against(black_box.quietly(margin))
    return model
