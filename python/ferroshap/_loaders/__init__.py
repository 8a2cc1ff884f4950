"""Turns whatever the user calls a model into trees, coefficients or a function of rows."""

from dataclasses import replace
from os import PathLike
from typing import Any

from ferroshap._loaders import black_box, catboost, files, lightgbm, linear, pipeline, sklearn_trees, xgboost
from ferroshap._model.model import Model, library_of
from ferroshap.errors import ModelError, UnsupportedError

__all__ = ["Model", "load", "resolve"]

LOADERS = {"xgboost": xgboost.load, "lightgbm": lightgbm.load, "catboost": catboost.load}


def resolve(model: Any) -> Any:
    """Read a path, and unwrap search objects, so that what is left can be loaded and pickled."""
    if isinstance(model, str | PathLike):
        return files.ModelFile.read(model)
    module = type(model).__module__
    if module.startswith("sklearn.model_selection._search"):
        if not hasattr(model, "best_estimator_"):
            raise ModelError(f"this {type(model).__name__} has no best_estimator_; fit it with refit=True")
        return resolve(model.best_estimator_)
    return resolve(model.estimator) if module.startswith("sklearn.frozen") else model


def load(source: Any, output: str) -> Model:
    """The model's structure where it is known and gives `output`, and a black box otherwise."""
    if isinstance(source, type):
        raise UnsupportedError(f"the model is the class {source.__name__}; pass a fitted instance")
    black_box.require_fitted(source)
    model = _structure(source)
    if model is None:
        return black_box.load(source, output)
    if output != "probability" or model.output == "probability":
        return model
    if model.link is not None:
        return replace(model, output="probability", applies_link=True)
    return black_box.load(source, output)


def _structure(source: Any) -> Model | None:
    if isinstance(source, files.ModelFile):
        return source.load()
    library = library_of(source)
    if library in LOADERS:
        return LOADERS[library](source)
    if library != "sklearn":
        return None
    if type(source).__name__ == "Pipeline":
        return pipeline.load(source, _structure(resolve(source.steps[-1][1])))
    return sklearn_trees.load(source) or linear.load(source)
