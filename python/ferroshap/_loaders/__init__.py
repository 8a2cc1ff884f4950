"""Turns whatever the user calls a model into a `Model`."""

from importlib import import_module
from os import PathLike
from typing import Any

from ferroshap._loaders import black_box, files, media, mlflow, torch
from ferroshap._loaders.loader import Loader, Opaque, library_of
from ferroshap._model.loss import with_loss
from ferroshap._model.model import Model
from ferroshap.errors import ModelError, UnsupportedError

#: For each library, the modules whose `load` may know its models. Each is imported when first needed.
LOADERS = {
    "catboost": ["catboost"],
    "imblearn": ["pipeline"],
    "lightgbm": ["lightgbm"],
    "pyspark": ["spark_ml"],
    "sklearn": ["sklearn_trees", "sklearn_linear", "pipeline", "sklearn_ensembles", "sklearn_wrappers"],
    "xgboost": ["xgboost"],
}


def load(source: Any, output: str) -> Model:
    """A snapshot of the model's structure where that is known, and a black box otherwise."""
    if output == "loss":
        return with_loss(load(source, "prediction"))
    if mlflow.is_logged_model(source):
        return mlflow.load(source, output, load)
    if isinstance(source, str | PathLike):
        return files.load(source, output)
    source = torch.as_function(_unwrapped(source))
    media.require_tabular(source)
    try:
        return _structure(source, output) or black_box.load(source, output)
    except Opaque as opaque:
        note = f"The model was explained as a black box, because {opaque.cause}. {opaque.remedy}"
        return black_box.load(source, (opaque.output or output) if output == "auto" else output, note)


def _structure(source: Any, output: str) -> Model | None:
    library = library_of(source) or library_of(source, ("explainParams",))  # Spark's pipelines have no predict.
    for module in LOADERS.get(library or "", ()):
        loader: Loader = import_module(f"{__name__}.{module}").load
        if model := loader(source, output, _member):
            return model
    return None


def _member(source: Any, output: str) -> Model:
    source = _unwrapped(source)
    if model := _structure(source, output):
        return model
    raise Opaque(
        f"its {type(source).__name__} is not a known sum of trees or linear model",
        "With trees or a linear model in its place, the values would come far faster.",
    )


def _unwrapped(source: Any) -> Any:
    """The fitted model inside a search or a frozen estimator."""
    if isinstance(source, type):
        raise UnsupportedError(f"the model is the class {source.__name__}; pass a fitted instance")
    module = type(source).__module__
    if module.startswith("sklearn.model_selection._search"):
        if not hasattr(source, "best_estimator_"):
            raise ModelError(f"this {type(source).__name__} has no best_estimator_; fit it with refit=True")
        return _unwrapped(source.best_estimator_)
    if module.startswith("sklearn.frozen"):
        return _unwrapped(source.estimator)
    if module.startswith("sklearn."):
        black_box.require_fitted(source)
    return source
