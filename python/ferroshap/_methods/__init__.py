"""Chooses how to explain a model."""

from ferroshap import core
from ferroshap._data.background import Background
from ferroshap._data.players import Players
from ferroshap._methods.linear import LinearMethod
from ferroshap._methods.method import Method
from ferroshap._methods.options import Options
from ferroshap._methods.sampled import SampledMethod
from ferroshap._methods.tree import TreeMethod
from ferroshap._model.model import Linear, Model
from ferroshap.errors import UnsupportedError

__all__ = ["Method", "check", "choose", "is_linear", "is_tree_shap"]


def is_tree_shap(model: Model, options: Options, has_background: bool) -> bool:
    return options.method in ("auto", "tree") and _obstacle_to_tree_shap(model, has_background) is None


def is_linear(model: Model, options: Options) -> bool:
    return options.method in ("auto", "linear") and isinstance(model.engine, Linear) and not model.applies_link


def check(model: Model, options: Options, has_background: bool) -> None:
    """Refuse a method that was asked for by name and does not fit."""
    if options.method == "tree" and (obstacle := _obstacle_to_tree_shap(model, has_background)):
        raise UnsupportedError(f"method='tree' does not fit, because {obstacle}; use method='auto'")
    if options.method == "linear" and not is_linear(model, options):
        raise UnsupportedError("method='linear' needs the raw output of a linear model; use method='auto'")


def choose(model: Model, players: Players, background: Background | None, options: Options) -> Method:
    if is_tree_shap(model, options, background is not None):
        return TreeMethod(model, players, background, options)
    return (LinearMethod if is_linear(model, options) else SampledMethod)(model, players, background, options)


def _obstacle_to_tree_shap(model: Model, has_background: bool) -> str | None:
    if not isinstance(model.engine, core.Ensemble):
        return "the model is not a known sum of trees on single columns"
    if model.applies_link:
        return "the probability is not a sum of trees"
    if model.engine.has_linear_leaves:
        return "the model's leaves are linear"
    return "some splits read several features at once" if has_background and model.engine.has_combinations else None
