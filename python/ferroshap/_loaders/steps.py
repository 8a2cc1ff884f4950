"""Which of its columns each result of a Pipeline's step reads, by what the step says of itself."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ferroshap._loaders import other_steps, sklearn_private
from ferroshap._loaders.loader import library_of
from ferroshap._model.labels import Labels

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
#: Packages whose steps may read every column for every result, and say how many results they give.
MIXING_PACKAGES = (
    "cluster",
    "cross_decomposition",
    "decomposition",
    "discriminant_analysis",
    "impute",
    "kernel_approximation",
    "manifold",
    "neighbors",
    "preprocessing._data",
    "random_projection",
)


class Column(NamedTuple):
    #: The columns that it may read, among those that the outermost step was given.
    sources: frozenset[int]
    #: The Pipeline's own column, as long as it holds that column's cells as they were.
    origin: int | None = None


class Traced(NamedTuple):
    #: That of the step, or of the one inside it that mixes columns or is unknown.
    name: str
    sources: tuple[frozenset[int], ...] | None
    is_unknown: bool


class _Untraceable(Exception):
    """Not even the number of a step's results is known."""


def is_idle(step: Any) -> bool:
    """Whether a step does nothing at prediction, as a sampler does."""
    return step is None or (isinstance(step, str) and step == "passthrough") or hasattr(step, "fit_resample")


def columns_of(width: int) -> list[Column]:
    return [Column(frozenset([at]), at) for at in range(width)]


class Tracer:
    """Follows the columns through one step after another."""

    def __init__(self) -> None:
        #: By the Pipeline's own column: the labels that an encoder saw there.
        self.labels: dict[int, Labels] = {}
        self._unknown: list[str] = []
        self._mixing: list[str] = []

    def step(
        self, step: Any, columns: list[Column], takes: int | None, gives: int | None
    ) -> tuple[Traced, list[Column]]:
        """What is known of a step, and the columns that it gives. `takes` and `gives` are their numbers, if known."""
        self._unknown, self._mixing = [], []
        origins = [column.origin for column in columns] if takes in (None, len(columns)) else [None] * (takes or 0)
        try:
            if not origins:
                raise _Untraceable
            results = self._through(step, [Column(frozenset([at]), origin) for at, origin in enumerate(origins)])
            if gives not in (None, len(results)):
                raise _Untraceable
        except _Untraceable:
            return Traced([*self._unknown, type(step).__name__][0], None, True), []
        name = [*self._unknown, *self._mixing, type(step).__name__][0]
        return Traced(name, tuple(column.sources for column in results), bool(self._unknown)), results

    def _through(self, step: Any, columns: list[Column], gives: int | None = None) -> list[Column]:
        if is_idle(step):
            return columns
        if isinstance(step, str):  # "drop"
            return []
        library = library_of(step, ("transform",))
        if library in ("sklearn", "imblearn") and (results := self._through_sklearn(step, columns)) is not None:
            return results
        if (reads := other_steps.trace(step, library, len(columns))) is not None:
            self._note_labels(columns, other_steps.labels(step, library))
            if any(len(read.columns) > 1 for read in reads):
                self._unknown.append(type(step).__name__)
            return [
                columns[read.columns[0]] if read.is_unchanged else _mix(columns[at] for at in read.columns)
                for read in reads
            ]
        self._unknown.append(type(step).__name__)
        if gives is None:
            raise _Untraceable
        return [_mix(columns)] * gives

    def _through_sklearn(self, step: Any, columns: list[Column]) -> list[Column] | None:
        kind = next(kind for kind in type(step).__mro__ if kind.__module__.startswith(("sklearn.", "imblearn.")))
        if kind.__module__.startswith("sklearn.feature_selection"):
            return _pick(columns, np.flatnonzero(step.get_support()))
        if kind.__name__ in ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"):
            self._note_labels(columns, dict(enumerate(step.categories_)))
        match kind.__name__:
            case name if name in ONE_TO_ONE:
                return _spread(columns, 1)
            case "FunctionTransformer":
                is_ufunc = isinstance(step.func, np.ufunc) and step.func.nin == 1 and not step.kw_args
                if step.func is None:
                    return columns
                return _spread(columns, 1) if is_ufunc else None
            case "SimpleImputer":
                return _imputed(step, columns)
            case "MissingIndicator":
                return _spread(_pick(columns, step.features_), 1)
            case "OneHotEncoder":
                return _spread(columns, sklearn_private.one_hot_widths(step))
            case "KBinsDiscretizer":
                return _spread(columns, 1 if step.encode == "ordinal" else step.n_bins_)
            case "SplineTransformer" | "TargetEncoder":
                return _spread(columns, len(step.get_feature_names_out()) // len(columns))
            case "PolynomialFeatures":
                self._mixing.append(kind.__name__)
                return [_mix(_pick(columns, np.flatnonzero(powers))) for powers in step.powers_]
            case "FrozenEstimator":
                return self._through(step.estimator, columns)
            case "Pipeline":
                for _, inner in step.steps:
                    columns = self._through(inner, columns)
                return columns
            case "FeatureUnion":
                return [column for _, inner in step.transformer_list for column in self._through(inner, columns)]
            case "ColumnTransformer":
                return self._side_by_side(step, columns)
        if kind.__module__.removeprefix("sklearn.").startswith(MIXING_PACKAGES):
            self._mixing.append(kind.__name__)
            return [_mix(columns)] * len(step.get_feature_names_out())
        return None

    def _side_by_side(self, step: Any, columns: list[Column]) -> list[Column]:
        results = []
        for name, inner, _ in step.transformers_:
            taken = _pick(columns, sklearn_private.columns_taken(step, name))
            gives = step.output_indices_[name].stop - step.output_indices_[name].start
            try:
                results += self._through(inner, taken, gives) if taken and gives else []
            except _Untraceable:
                results += [_mix(taken)] * gives
        return results

    def _note_labels(self, columns: list[Column], labels: dict[int, Iterable[Any]]) -> None:
        for at, known in labels.items():
            if (origin := columns[at].origin) is not None:
                cells = np.array(list(known), object).tolist()
                plain = (cell.item() if isinstance(cell, np.number | np.bool_) else cell for cell in cells)
                self.labels.setdefault(origin, Labels(tuple(cell for cell in plain if cell == cell)))


def _pick(columns: list[Column], positions: Iterable[int]) -> list[Column]:
    return [columns[at] for at in positions]


def _mix(columns: Iterable[Column]) -> Column:
    return Column(frozenset().union(*(column.sources for column in columns)))


def _spread(columns: list[Column], counts: Any) -> list[Column]:
    """Each column turned into some new ones."""
    changed = [Column(column.sources) for column in columns]
    return _pick(changed, np.repeat(np.arange(len(columns)), counts))


def _imputed(imputer: Any, columns: list[Column]) -> list[Column]:
    """It drops a column that was empty in training, unless told not to, and may add flags for missing cells."""
    flags = [] if imputer.indicator_ is None else _spread(_pick(columns, imputer.indicator_.features_), 1)
    if len(imputer.get_feature_names_out()) < len(columns) + len(flags):
        columns = [column for column, fill in zip(columns, imputer.statistics_, strict=True) if fill == fill]
    return columns + flags
