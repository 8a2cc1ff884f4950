"""MLflow models, in the form that can be explained best. MLflow is imported only once one is given."""

import copy
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

import numpy as np

from ferroshap._loaders.loader import LoadMember
from ferroshap._model.model import Model
from ferroshap._types import Array
from ferroshap.errors import InputError, ModelError, StorageError, listing

KNOWN_FLAVORS = {"sklearn", "xgboost", "lightgbm", "catboost"}
#: Params with which XGBoost predicts something other than the sum of its trees.
OPAQUE_PARAMS = {"base_margin", "pred_contribs", "pred_interactions", "pred_leaf", "training"}
PROBED_ROWS = 200
#: A scheme has two letters or more, so that a Windows drive is none.
URI = re.compile(r"[a-z][\w+-]+:/")


def is_logged_model(source: Any) -> bool:
    """Whether `source` is a model's URI, the folder of an MLflow model, or a loaded pyfunc."""
    if isinstance(source, str) and URI.match(source):
        return True
    if isinstance(source, str | PathLike):
        return Path(source, "MLmodel").expanduser().is_file()
    pyfunc = sys.modules.get("mlflow.pyfunc")
    return pyfunc is not None and isinstance(source, pyfunc.PyFuncModel)


def load(source: Any, output: str, load_model: LoadMember) -> Model:
    """The model inside, which takes the signature's columns unless it names its own."""
    logged = LoggedModel.of(source)
    model = load_model(logged.model, output)
    names = tuple(logged.columns)
    are_fixed = all(column.required for column in logged.inputs) and model.inputs.width in (None, len(names))
    if names and are_fixed and not model.inputs.names:
        return replace(model, inputs=replace(model.inputs, names=names, width=len(names)))
    return model


@dataclass(frozen=True)
class LoggedModel:
    """An MLflow model as ferroshap explains it. Make one with `LoggedModel.of`.

    Parameters
    ----------
    model : object
        What to pass to `Explainer`: the library's own model, or else a black box around the pyfunc.
    inputs : list
        The signature's named input columns.
    scores : list of str
        The columns in which a black-box classifier gives its scores, once `as_classifier` has found them.

    Examples
    --------
    >>> import mlflow, tempfile
    >>> from sklearn.linear_model import Ridge
    >>> folder = tempfile.mkdtemp()
    >>> fitted = Ridge().fit([[0], [1]], [0, 1])
    >>> _ = mlflow.sklearn.save_model(fitted, folder, pip_requirements=[], serialization_format="pickle")
    >>> LoggedModel.of(folder).model
    Ridge()
    """

    model: Any
    inputs: list[Any]
    scores: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, pyfunc: Any, *, model_type: str | None = None, predictions: str | None = None) -> Self:
        """Find what to explain in an MLflow model.

        Parameters
        ----------
        pyfunc : str, path or PyFuncModel
            A model's URI or folder, or the loaded model. Loading runs the code that the model holds.
        model_type : str, optional
            As for `mlflow.models.evaluate`. Only a "regressor" may answer in integers, which are else labels.
        predictions : str, optional
            The column to explain, if a custom model answers with several.

        Returns
        -------
        LoggedModel
        """
        if isinstance(pyfunc, str | PathLike):
            pyfunc = _load_pyfunc(pyfunc)
        metadata = getattr(pyfunc, "metadata", None)
        if metadata is None:  # MLflow's wrapper around a function, whose author chose what it returns.
            return cls(_Predictor(pyfunc, predictions, takes_integers=True), [])
        model = _library_model(pyfunc)
        if model is None:
            model = _Predictor(pyfunc, predictions, takes_integers=model_type == "regressor")
        schema = metadata.get_input_schema()
        has_columns = schema is not None and schema.has_input_names() and not schema.is_tensor_spec()
        return cls(model, schema.inputs if has_columns else [])

    @property
    def columns(self) -> list[str]:
        """The names of the signature's columns, in its order."""
        return [str(column.name) for column in self.inputs]

    def dtypes(self) -> dict[str, Any]:
        """The NumPy dtype of each plain column of the signature."""
        return {str(column.name): column.type.to_numpy() for column in self.inputs if hasattr(column.type, "to_numpy")}

    def conform(self, rows: Any) -> Any:
        """The signature's columns in its order, which the pyfunc would see to but the library's model does not.

        Parameters
        ----------
        rows : table
            Anything but a pandas frame comes back as it is.

        Returns
        -------
        table
        """
        import pandas as pd

        if not self.inputs or not isinstance(rows, pd.DataFrame):
            return rows
        own = {str(column): column for column in rows.columns}
        if missing := [column.name for column in self.inputs if column.required and str(column.name) not in own]:
            raise InputError(f"the rows lack {listing(missing)}, which the model's signature requires")
        return rows[[own[name] for name in self.columns if name in own]]

    def as_classifier(self, rows: Any, classes: Sequence[Any] = ()) -> Self:
        """The same model, known to be a classifier. A black box's labels are refused.

        Parameters
        ----------
        rows : table
            A black box is tried on the first of them, to find its scores.
        classes : sequence
            Columns of scores that are named after these are put in their order.

        Returns
        -------
        LoggedModel
        """
        import pandas as pd

        if not isinstance(self.model, _Predictor):
            return self
        answer = _answer(self.model.pyfunc, rows[:PROBED_ROWS].copy())
        named = self.model.named_column(answer)
        frame = pd.DataFrame(answer)
        columns = _score_columns(frame, named, classes)
        scores = frame[columns].to_numpy()
        are_probabilities = scores.min() >= 0 and scores.max() <= 1
        kind = _Probabilities if are_probabilities else _Margins
        model = kind(self.model.pyfunc, columns, np.arange(max(2, len(columns))))
        return replace(self, model=model, scores=[name for name in columns if isinstance(name, str)])


@dataclass(frozen=True)
class _Predictor:
    """A pyfunc as a function of rows."""

    pyfunc: Any
    column: str | None
    takes_integers: bool

    def __call__(self, rows: Any) -> Array:
        answer = _answer(self.pyfunc, rows)
        if named := self.named_column(answer):
            answer = answer[named]
        elif hasattr(answer, "columns") and not self.takes_integers:
            floats = answer.select_dtypes("floating")
            answer = floats if floats.shape[1] else answer
        numbers = np.asarray(answer)
        if numbers.dtype.kind in "biu" and not self.takes_integers:
            raise ModelError(
                "this model returns integers or flags, which may be labels and are not explained. Make it return "
                "probabilities or other floats; if they are amounts, evaluate it with model_type='regressor' "
                "or explain the pyfunc's predict function"
            )
        return numbers

    def named_column(self, answer: Any) -> str | None:
        """As in MLflow, `predictions` means nothing for an answer without columns."""
        if self.column is None or not hasattr(answer, "columns"):
            return None
        if self.column not in answer.columns:
            raise InputError(f"predictions names {self.column!r}, but the model returns {listing(answer.columns)}")
        return self.column


@dataclass(frozen=True, eq=False)
class _Classifier:
    """A pyfunc's scores in scikit-learn's form, so that they are treated as any other classifier's."""

    pyfunc: Any
    columns: list[Any]
    classes_: Array

    def scores(self, rows: Any) -> Array:
        answer = _answer(self.pyfunc, rows)
        if hasattr(answer, "columns"):
            return answer[self.columns].to_numpy()
        return answer.reshape(len(answer), -1)[:, self.columns]


class _Probabilities(_Classifier):
    def predict_proba(self, rows: Any) -> Array:
        scores = self.scores(rows).astype(float)
        return np.hstack([1 - scores, scores]) if len(self.columns) == 1 else scores


class _Margins(_Classifier):
    def decision_function(self, rows: Any) -> Array:
        return self.scores(rows)


def _load_pyfunc(uri: str | PathLike[str]) -> Any:
    import mlflow

    place = fspath(uri)
    try:
        return mlflow.pyfunc.load_model(place if URI.match(place) else str(Path(place).expanduser()))
    except (mlflow.MlflowException, OSError) as error:
        raise StorageError(f"MLflow could not load the model {place}: {error}") from error


def _library_model(pyfunc: Any) -> Any:
    """The library's own model if it predicts as the pyfunc does, and else `None`."""
    flavors = KNOWN_FLAVORS & set(pyfunc.metadata.flavors)
    if not flavors:
        return None
    try:
        model = pyfunc.get_raw_model()
    except NotImplementedError:  # It runs in a server of its own.
        return None
    schema = pyfunc.metadata.get_params_schema()
    if schema is None or "xgboost" not in flavors:  # The other flavors ignore their params.
        return model
    params = {param.name: param.default for param in schema.params if param.default}
    if OPAQUE_PARAMS & set(params):
        return None
    return _with_rounds(model, *params.get("iteration_range", (0, 0)))


def _with_rounds(model: Any, first: int, end: int) -> Any:
    """An XGBoost model with only the rounds of an `iteration_range`."""
    if not hasattr(model, "get_booster"):
        return model[first : end or model.num_boosted_rounds()] if first or end else model
    if not end:
        return model
    kept = model.get_booster()[first:end]
    kept.set_attr(best_iteration=None, best_score=None)
    shortened = copy.deepcopy(model)
    shortened.load_model(kept.save_raw())
    return shortened


def _answer(pyfunc: Any, rows: Any) -> Any:
    """A pyfunc's prediction, as a pandas frame if it has named columns and else as an array."""
    import pandas as pd
    from mlflow import MlflowException

    try:
        answer = pyfunc.predict(rows)
    except MlflowException as error:
        raise InputError(f"MLflow refused the rows, which must fit the model's signature: {error}") from error
    if isinstance(answer, dict) or (isinstance(answer, list) and answer and isinstance(answer[0], dict)):
        return pd.DataFrame(answer)
    return answer if isinstance(answer, pd.DataFrame) else np.asarray(answer)


def _score_columns(answer: Any, named: str | None, classes: Sequence[Any]) -> list[Any]:
    """The columns of a classifier's answer that hold scores. Whole numbers are labels, however they are typed."""
    floats = answer.select_dtypes("floating")
    columns = [name for name, cells in floats.items() if (cells != cells.round()).any()]
    if named in columns:
        return [named]
    # Among the probabilities of all classes, some may well be only 0 or 1.
    others = floats.drop(columns=[named], errors="ignore")
    if others.shape[1] > 1 and (others.sum(axis=1).round(3) == 1).all():
        columns = list(others.columns)
    if not columns:
        raise ModelError("this classifier returns labels, which cannot be explained; make it return probabilities")
    by_name = {str(column): column for column in columns}
    class_names = [str(label) for label in classes]
    return [by_name[name] for name in class_names] if set(by_name) == set(class_names) else columns
