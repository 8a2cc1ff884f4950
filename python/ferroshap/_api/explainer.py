"""`explain` and `Explainer`: from a model and rows to an `Explanation`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ferroshap import _loaders, _methods
from ferroshap._api.explanation import Explanation
from ferroshap._data.background import DRAWN_ROWS, Background
from ferroshap._data.players import Players, positions_of
from ferroshap._data.table import Table, is_one_row
from ferroshap._methods.options import Options
from ferroshap._methods.progress import Progress
from ferroshap.errors import InputError


def explain(model: Any, X: Any, background: Any = None, **options: Any) -> Explanation:
    """Explain the rows of `X` in one call. `Explainer` describes the arguments."""
    return Explainer(model, background, **options)(X)


@dataclass(frozen=True)
class _Setup:
    """What stays the same between calls on the same columns."""

    columns: Any
    #: The caller's columns in the model's order, unless they already are.
    order: list[int] | None
    players: Players
    background: Background | None
    method: _methods.Method


class Explainer:
    """Explains a model's output for any rows. It can be pickled, and shared between threads.

    `model` is a fitted model, the path of an XGBoost, LightGBM or CatBoost file, or a function of
    rows. `background` holds the rows that stand in for absent features. Trees need none, and other
    models draw one from the rows to explain.

    Options:
        method: "auto", "tree", "linear", "exact", "stratified", "kernel", "permutation" or "sampling".
        output: "auto", "raw" or "probability".
        groups: A mapping from a name to columns. Each group is one player.
        background_weights: A weight for each background row.
        budget: The model rows that a sampled method may spend on each explained row.
        tolerance: Stop sampling once standard errors fall under this share of the values' range.
        seed: The seed of all sampling, 0 by default.
        n_jobs: The number of threads. All available cores by default.
        progress: Whether to show a bar. By default it shows for long work on a terminal or in a notebook.
    """

    def __init__(self, model: Any, background: Any = None, **options: Any) -> None:
        self._options = Options.of(options)
        if background is None and self._options.background_weights is not None:
            raise InputError("background_weights needs a background")
        self._background = None if background is None else Background.of(background, self._options.background_weights)
        self._source = _loaders.resolve(model)
        self._model = _loaders.load(self._source, self._options.output)
        self._setup: _Setup | None = None
        _methods.check(self._model, self._options, background is not None)
        if self._background is not None:
            self._model.order_of(self._background.table, "the background")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the ingredients. Loading them again is faster than copying a plan."""
        given = self._background
        options = vars(self._options) | {"background_weights": given and given.weights}
        return _rebuild, (self._source, given and given.table.native(), options, given and given.note)

    @property
    def feature_names(self) -> list[str] | None:
        """The columns that the model takes, if it or the background names them."""
        return self._model.names or (self._background.table.names() if self._background else None)

    @property
    def needs_background(self) -> bool:
        """Whether each call draws a background from its own rows, for lack of a given one."""
        return self._background is None and not _methods.is_tree_shap(self._model, self._options, has_background=False)

    def __call__(self, X: Any) -> Explanation:
        """The Shapley values of each row."""
        return self._explain(X, pairs=False)

    def interactions(self, X: Any, *, features: Sequence[str | int] | None = None) -> Explanation:
        """Interaction values. `features` keeps only those rows and columns of each matrix."""
        return self._explain(X, pairs=True, features=features)

    def batches(self, batches: Iterable[Any]) -> Iterator[Explanation]:
        """Explain one table after another, lazily. A background that must be drawn comes from the first."""
        explainer, start = self, 0
        for batch in batches:
            explainer = explainer.with_background_from(batch)
            result = explainer(batch)
            count = len(result.row_positions)
            yield replace(result, positions=np.arange(start, start + count))
            start += count

    def with_background_from(self, X: Any) -> "Explainer":
        """An explainer that keeps the background which a call on `X` would draw. Itself, if it needs none."""
        return self._changed(_background=self._draw(Table.of(X))) if self.needs_background else self

    def with_n_jobs(self, n_jobs: int | None) -> "Explainer":
        """The same explainer on another number of threads."""
        return self._changed(_options=replace(self._options, n_jobs=n_jobs))

    def columns_among(self, columns: Iterable[Any]) -> list[Any]:
        """Those of `columns` that the model takes, such as all but an id and a target."""
        spell = self._model.spell
        wanted = {spell(name) for name in self.feature_names or ()}
        return [column for column in columns if not wanted or spell(str(column)) in wanted]

    def _changed(self, **changes: Any) -> "Explainer":
        changed = object.__new__(Explainer)
        vars(changed).update(vars(self), _setup=None, **changes)
        return changed

    def _draw(self, table: Table) -> Background:
        is_cheap = _methods.is_linear(self._model, self._options)
        return Background.drawn_from(table, len(table) if is_cheap else DRAWN_ROWS, self._options.seed)

    def _explain(self, X: Any, pairs: bool, features: Sequence[str | int] | None = None) -> Explanation:
        table = Table.of(X)
        setup = self._setup_for(table)
        names = setup.players.names
        chosen = _chosen(names, features) if pairs else None
        rows, is_single = len(table), is_one_row(X)
        with Progress(rows, self._options.progress) as progress:
            found = setup.method.explain(table if setup.order is None else table.columns(setup.order), chosen, progress)
        data = setup.players.data(table) if self._options.groups else table.cells if is_single else X
        if chosen is not None and features is not None:
            names, data = [names[at] for at in chosen], Table.of(data).columns(chosen).native()
        outputs, background = found.values.shape[-1], setup.background
        last = 0 if outputs == 1 else slice(None)
        result = Explanation(
            values=found.values[..., last],
            errors=None if found.errors is None else found.errors[..., last],
            base_values=found.base[None].repeat(rows, axis=0)[:, last],
            axes=("row", "feature") + ("partner",) * pairs + ("output",) * (outputs > 1),
            data=table.cells if isinstance(data, list | tuple) else data,
            row_labels=table.cells.index if hasattr(X, "iloc") else None,
            feature_names=list(names),
            partner_names=list(names) if pairs else None,
            output_names=self._model.name_outputs(outputs),
            method=setup.method.name,
            output=self._model.output,
            background_size=len(background.table) if background else None,
            budget=setup.method.budget,
            seed=self._options.seed,
            groups=setup.players.groups,
            notes=tuple(filter(None, [self._model.note, background.note if background else None, setup.method.note])),
        )
        return result[0] if is_single else result

    def _setup_for(self, table: Table) -> _Setup:
        columns = table.cells.columns if table.kind == "frame" else (table.kind, table.width)
        if (setup := self._setup) and _are_same(setup.columns, columns):
            return setup
        order = self._model.order_of(table, "X")
        names = table.names() or self.feature_names or [f"x{at}" for at in range(table.width)]
        background = self._background
        if self.needs_background:  # With no rows there is nothing to draw, and nothing that needs it.
            background = self._draw(table) if len(table) else None
        if background is not None:
            if order is not None and background.table.kind != "frame":
                raise InputError("X's columns are not in the model's order, so the background needs column names too")
            aligned = self._aligned(background.table, table if order is None else table.columns(order))
            background = replace(background, table=aligned)
        players = Players.of(names, self._options.groups)
        of_column = players.of_column if order is None else players.of_column[order]
        method = _methods.choose(self._model, replace(players, of_column=of_column), background, self._options)
        setup = _Setup(columns, order, players, background, method)
        self._setup = None if self.needs_background else setup
        return setup

    def _aligned(self, background: Table, table: Table) -> Table:
        """The background's columns in the order in which the model gets those of `table`."""
        order = self._model.order_of(background, "the background")
        if not self._model.names and background.kind == table.kind == "frame":
            order = background.match(table.names() or [], "the background", "X")
        if background.width != table.width:
            raise InputError(f"the background has {background.width} columns, but X has {table.width}")
        return background if order is None else background.columns(order)


def _rebuild(source: Any, background: Any, options: dict[str, Any], note: str | None) -> Explainer:
    explainer = Explainer(source, background, **options)
    if explainer._background is not None:  # Normalising the weights again could change their last bit.
        explainer._background = replace(explainer._background, weights=options["background_weights"], note=note)
    return explainer


def _are_same(columns: Any, others: Any) -> bool:
    if isinstance(columns, tuple) or isinstance(others, tuple):
        return type(columns) is type(others) and columns == others
    return columns is others or columns.equals(others)


def _chosen(names: list[str], features: Sequence[str | int] | None) -> list[int]:
    if features is None:
        return list(range(len(names)))
    chosen = positions_of(features, names, "features")
    if not chosen or len(set(chosen)) < len(chosen):
        raise InputError("features must name at least one feature, and none twice")
    return chosen
