"""The model inside a custom pyfunc, which may stand in for it only if it predicts the same."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from ferroshap import Explainer
from ferroshap.errors import InputError, ModelError

METHODS = ("predict_proba", "predict", "decision_function", "inplace_predict")
#: Room for a pyfunc that computes in float32, as a share of the largest prediction.
TOLERANCE = 1e-5


def inner_model(pyfunc: Any, given: Any) -> Any:
    """`given` is the model itself, or the name of the attribute in which the pyfunc's class holds it."""
    if not isinstance(given, str):
        return given
    try:
        return getattr(pyfunc.unwrap_python_model(), given)
    except AttributeError, MlflowException:
        raise InputError(
            f"the config's model is {given!r}, but the evaluated model is no PythonModel with such an attribute; "
            "pass the fitted model itself"
        ) from None


def check_reproduces(answer: Any, model: Any, rows: Any, predictions: str | None, offset: Any) -> None:
    """Refuse a `model` that does not give, for its `rows`, the pyfunc's `answer`."""
    wanted = _decisive_columns(answer, predictions)
    explainer = Explainer(model)
    rows = _in_order(rows, explainer.feature_names)
    failure = None
    for predict in _ways_to_predict(model, explainer, offset):
        try:
            own = pd.DataFrame(np.asarray(predict(rows)))
        except Exception as error:  # A library's `predict` may want another form of rows, and a later way may work.
            failure = error
            continue
        if _holds(own, wanted):
            return
    raise ModelError(
        f"the config's model, a {type(model).__name__}, does not reproduce the evaluated model's predictions on "
        "these rows; pass a model with all of its steps, such as a Pipeline, or leave it out to explain a black box"
    ) from failure


def _decisive_columns(answer: Any, predictions: str | None) -> Any:
    """An answer's scores if it has any, since many models share their labels."""
    frame = pd.DataFrame(answer if isinstance(answer, pd.DataFrame | dict | list) else np.asarray(answer))
    floats = frame.select_dtypes("floating")
    scores = floats.loc[:, (floats != floats.round()).any()]
    if predictions in scores:
        return scores[[predictions]]
    return scores if scores.shape[1] else frame


def _in_order(rows: Any, names: list[str] | None) -> Any:
    """Columns are explained by name, but LightGBM predicts by position and writes `_` for a space."""
    if not names or not isinstance(rows, pd.DataFrame):
        return rows
    position = {name.replace(" ", "_"): at for at, name in enumerate(names)}
    return rows[sorted(rows.columns, key=lambda column: position.get(str(column).replace(" ", "_"), 0))]


def _ways_to_predict(model: Any, explainer: Explainer, offset: Any) -> Iterator[Callable[[Any], Any]]:
    """The library's own methods, and then margins and offsets, which each library offers in another way."""
    if offset is None:
        yield from (getattr(model, name) for name in METHODS if hasattr(model, name))
    if explainer.is_linear or not explainer.needs_background:
        yield lambda rows: explainer(rows, offset=offset).predictions
    if offset is not None:
        yield lambda rows: Explainer(model, rows[:1], output="prediction")(rows, offset=offset).predictions


def _holds(own: Any, wanted: Any) -> bool:
    """Whether each of the `wanted` columns is among `own`."""
    return all(any(_are_same(ours, theirs) for _, ours in own.items()) for _, theirs in wanted.items())


def _are_same(ours: Any, theirs: Any) -> bool:
    if len(ours) != len(theirs):
        return False
    if not (pd.api.types.is_numeric_dtype(ours) and pd.api.types.is_numeric_dtype(theirs)):
        return ours.tolist() == theirs.tolist()
    ours, theirs = ours.to_numpy(float), theirs.to_numpy(float)
    return bool(np.abs(ours - theirs).max() <= TOLERANCE * np.abs(theirs).max())
