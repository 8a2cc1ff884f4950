"""scikit-learn Pipelines, traced back to the caller's columns."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._model.model import Linear, Model, fitted_names
from ferroshap._types import Array
from ferroshap.errors import InputError

ONE_TO_ONE = {
    "Binarizer",
    "MaxAbsScaler",
    "MinMaxScaler",
    "OrdinalEncoder",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "StandardScaler",
}


class _Untraceable(Exception):
    """A step mixes columns, or is not known not to."""


def load(pipeline: Any, final: Model | None) -> Model | None:
    """The final model on the pipeline's own columns, if each of its columns comes from just one of them."""
    steps = [step for _, step in pipeline.steps[:-1] if not _passes_through(step)]
    if final is None or not steps:
        return final
    width = getattr(steps[0], "n_features_in_", None)
    if width is None or not isinstance(final.engine, core.Ensemble | Linear):
        return None
    try:
        sources = _through_all(steps, np.arange(width))
    except _Untraceable:
        return None
    if len(sources) != final.width:
        return None
    names = fitted_names(steps[0])

    def transform(table: Table) -> Table:
        rows = table.native()
        if names and table.kind == "array":
            import pandas as pd

            rows = pd.DataFrame(rows, columns=names).infer_objects()
        try:
            for step in steps:
                rows = step.transform(
                    rows.copy() if getattr(step, "copy", True) is False or hasattr(step, "steps") else rows
                )
        except (TypeError, ValueError) as error:
            raise InputError(f"the Pipeline's {type(step).__name__} refused the rows: {error}") from error
        return Table.of(rows)

    inner, check = copy.copy(final), final.check
    return replace(
        final,
        encode=lambda table: inner.encode(transform(table)),
        check=(lambda table: check(transform(table))) if check else None,
        sources=sources if final.sources is None else sources[final.sources],
        names=names,
        width=width,
        spell=str,
    )


def _passes_through(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _through_all(steps: list[Any], sources: Array) -> Array:
    for step in steps:
        sources = _through(step, sources)
    return sources


def _through(step: Any, sources: Array) -> Array:
    """Given the source of each column that a step takes, the source of each that it gives."""
    if isinstance(step, str) or step is None:
        return sources if _passes_through(step) else sources[:0]
    kind, module = type(step).__name__, type(step).__module__
    if not module.startswith("sklearn."):
        raise _Untraceable
    if module.startswith("sklearn.feature_selection"):
        return sources[step.get_support()]
    match kind:
        case _ if kind in ONE_TO_ONE:
            return sources
        case "FunctionTransformer" if step.func is None or (
            isinstance(step.func, np.ufunc) and step.func.nin == 1 and not step.kw_args
        ):
            return sources
        case "SimpleImputer":
            is_empty = np.array([statistic != statistic for statistic in step.statistics_]) & (
                not step.keep_empty_features
            )
            is_dropped = is_empty & (len(step.get_feature_names_out()) < len(sources) + _indicators(step).size)
            return np.concatenate([sources[~is_dropped], sources[_indicators(step)]])
        case "MissingIndicator":
            return sources[step.features_]
        case "OneHotEncoder":
            return np.repeat(sources, step._n_features_outs)
        case "KBinsDiscretizer":
            return np.repeat(sources, 1 if step.encode == "ordinal" else step.n_bins_)
        case "SplineTransformer" | "TargetEncoder":
            return np.repeat(sources, len(step.get_feature_names_out()) // len(sources))
        case "Pipeline":
            return _through_all([inner for _, inner in step.steps], sources)
        case "FeatureUnion":
            return np.concatenate([_through(inner, sources) for _, inner in step.transformer_list])
        case "ColumnTransformer":
            taken = [
                (inner, sources[step._transformer_to_input_indices[name]]) for name, inner, _ in step.transformers_
            ]
            return np.concatenate([_through(inner, columns) for inner, columns in taken if len(columns)])
    raise _Untraceable


def _indicators(imputer: Any) -> Array:
    """The columns for which an imputer adds a flag."""
    return np.array([], int) if imputer.indicator_ is None else imputer.indicator_.features_
