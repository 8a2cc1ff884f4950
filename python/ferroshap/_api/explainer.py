"""`explain` and `Explainer`: from a model and rows to an `Explanation`."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ferroshap import _loaders
from ferroshap._api.explanation import Explanation
from ferroshap._api.setup import Setup, Subject
from ferroshap._data.background import Background
from ferroshap._data.players import Groups, Positions
from ferroshap._data.table import Table, find_columns, is_one_row
from ferroshap._methods import Call
from ferroshap._methods.options import Method, Options, Output
from ferroshap._methods.progress import Progress
from ferroshap._model.labels import is_missing
from ferroshap._model.loss import read_offsets, read_targets
from ferroshap.errors import InputError


def explain(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    y: ArrayLike | str | None = None,
    offset: ArrayLike | str | None = None,
    method: Method = "auto",
    output: Output = "auto",
    groups: Groups | None = None,
    background_weights: ArrayLike | None = None,
    feature_names: Sequence[str] | None = None,
    budget: int | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Explanation:
    """Explain the rows of `X` in one call.

    Parameters
    ----------
    model, background, method, output, groups, background_weights, feature_names
        As for `Explainer`.
    budget, tolerance, seed, n_jobs, progress
        As for `Explainer`.
    X, y, offset
        As for calling an `Explainer`.

    Returns
    -------
    Explanation
        A value for each row and feature.

    Examples
    --------
    >>> import ferroshap
    >>> ferroshap.explain(lambda rows: 2 * rows[:, 0] + rows[:, 1], [[3, 5]], background=[[0, 0]]).values
    array([[6., 5.]])
    """
    explainer = Explainer(
        model,
        background,
        method=method,
        output=output,
        groups=groups,
        background_weights=background_weights,
        feature_names=feature_names,
        budget=budget,
        tolerance=tolerance,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
    )
    return explainer(X, y=y, offset=offset)


class Explainer:
    """Explains a model's output for any rows.

    It keeps explaining the model as it was when the explainer was built. It can be pickled, and shared between threads.

    Parameters
    ----------
    model
        A fitted model, a function of rows, the path of a model file, or an MLflow model or its URI.
    background
        The rows that stand in for absent features. Trees need none, and other models draw one from the rows to explain.
    method
        "auto" takes an exact method where there is one. The others are "tree", "linear", "walks", "exact",
        "stratified", "kernel", "permutation" and "sampling".
    output
        "auto" is the margin of a boosted or linear model, and otherwise the probability or the prediction. The others
        are "raw", "probability", "prediction" (counts, prices or probabilities) and "loss", which needs `y`.
    groups
        A name for each set of columns that is one player. Other columns play alone.
    background_weights
        A weight for each background row.
    feature_names
        Names for the columns of an array or a sparse matrix.
    budget
        The model rows that a sampled method may spend on each explained row.
    tolerance
        Stop sampling once standard errors fall under this share of the values' range.
    seed
        The seed of all sampling.
    n_jobs
        The number of threads. All available cores by default.
    progress
        Whether to show a bar. By default it shows for long work on a terminal or in a notebook.

    Examples
    --------
    >>> import ferroshap
    >>> explainer = ferroshap.Explainer(lambda rows: rows[:, 0] * rows[:, 1], [[0, 0]], feature_names=["a", "b"])
    >>> explainer([2, 3]).values
    array([3., 3.])
    """

    def __init__(
        self,
        model: Any,
        background: Any = None,
        *,
        method: Method = "auto",
        output: Output = "auto",
        groups: Groups | None = None,
        background_weights: ArrayLike | None = None,
        feature_names: Sequence[str] | None = None,
        budget: int | None = None,
        tolerance: float | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        options = Options(
            method=method,
            output=output,
            groups=groups,
            budget=budget,
            tolerance=tolerance,
            seed=seed,
            n_jobs=n_jobs,
            progress=progress,
        )
        if background is None and background_weights is not None:
            raise InputError("background_weights needs a background")
        given = None if background is None else Background.of(background, background_weights)
        self._subject = Subject.of(_loaders.load(model, output), options, given, feature_names)
        self._setup: Setup | None = None
        if method != "auto":
            self._subject.solver().check_name(given)

    def __getstate__(self) -> dict[str, Any]:
        """Planning again is faster than copying a plan."""
        return vars(self) | {"_setup": None}

    @property
    def feature_names(self) -> list[str] | None:
        """The columns that the model takes, if it, the background or `feature_names=` names them."""
        return self._subject.names()

    @property
    def label_columns(self) -> list[str] | list[int]:
        """The columns that the model treats as labels, by name, or by position if they have no names."""
        positions, names = sorted(self._subject.model.inputs.labels), self.feature_names
        return [names[at] for at in positions] if names else positions

    @property
    def is_linear(self) -> bool:
        """Whether the model is made of coefficients alone, so that its values give away the rows."""
        return self._subject.model.is_linear

    @property
    def needs_background(self) -> bool:
        """Whether each call draws a background from its own rows, for lack of a given one."""
        return self._subject.background is None and self._subject.solver().needs_background

    def __call__(
        self, X: Any, *, y: ArrayLike | str | None = None, offset: ArrayLike | str | None = None
    ) -> Explanation:
        """The Shapley values of each row.

        Parameters
        ----------
        X
            A NumPy array, a SciPy sparse matrix, or a pandas, Polars or Arrow table. A dict, a Series or a 1-D array is
            one row, and its result has no row axis.
        y
            For `output="loss"`: each row's label, or the name of the column of `X` that holds them.
        offset
            A margin for each row, such as XGBoost's `base_margin`, or the name of its column. It belongs to the base.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> import ferroshap
        >>> ferroshap.Explainer(lambda rows: rows[:, 0], [[0]], output="loss")([[3]], y=[1]).values
        array([[3.]])
        """
        return self._explain(X, y, offset, wants_pairs=False)

    def interactions(
        self,
        X: Any,
        *,
        features: Sequence[str | int] | None = None,
        y: ArrayLike | str | None = None,
        offset: ArrayLike | str | None = None,
    ) -> Explanation:
        """Interaction values: a matrix for each row, in which a feature's row adds up to its value.

        Parameters
        ----------
        X, y, offset
            As for calling the explainer.
        features
            Keep only these rows and columns of each matrix.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> import ferroshap
        >>> ferroshap.Explainer(lambda rows: rows[:, 0] * rows[:, 1], [[0, 0]]).interactions([2, 3]).values
        array([[0., 3.],
               [3., 0.]])
        """
        return self._explain(X, y, offset, wants_pairs=True, features=features)

    def batches(
        self, batches: Iterable[Any], *, y: str | None = None, offset: str | None = None
    ) -> Iterator[Explanation]:
        """Explain one table after another, lazily. A background that must be drawn comes from the first.

        Parameters
        ----------
        batches
            Tables with the same columns.
        y, offset
            The names of the columns that hold the labels for the loss, and the offsets.

        Returns
        -------
        Iterator[Explanation]
            A result for each table. Their row positions count on from one to the next.

        Examples
        --------
        >>> import ferroshap
        >>> explainer = ferroshap.Explainer(lambda rows: rows[:, 0], [[0]])
        >>> [result.row_positions.tolist() for result in explainer.batches([[[1], [2]], [[3]]])]
        [[0, 1], [2]]
        """
        if not (isinstance(y, str | None) and isinstance(offset, str | None)):
            raise InputError("for batches, y and offset must be the names of columns")
        explainer, start = self, 0
        for batch in batches:
            if start == 0 and self.needs_background and len(table := Table.of(batch)):
                explainer = self.with_background_from(self._subject.features_of(table, [y, offset]))
            result = explainer(batch, y=y, offset=offset)
            count = len(result.row_positions)
            yield replace(result, positions=np.arange(start, start + count))
            start += count

    def with_background_from(self, X: Any) -> Explainer:
        """An explainer that keeps the background which a call on `X` would draw.

        Parameters
        ----------
        X
            The rows to draw from.

        Returns
        -------
        Explainer
            This one itself, if it needs no background.

        Examples
        --------
        >>> import ferroshap
        >>> ferroshap.Explainer(lambda rows: rows[:, 0]).with_background_from([[1], [2], [3], [4], [5]])([4]).values
        array([1.])
        """
        if self._subject.background is not None:
            return self
        table = self._subject.features_of(Table.of(X), [])
        solver = Setup(self._subject, table).solver
        return self._changed(background=solver.draw_background(table)) if solver.needs_background else self

    def with_n_jobs(self, n_jobs: int | None) -> Explainer:
        """The same explainer on another number of threads.

        Parameters
        ----------
        n_jobs
            The number of threads, or `None` for all available cores.

        Returns
        -------
        Explainer

        Examples
        --------
        >>> import ferroshap
        >>> ferroshap.Explainer(lambda rows: rows[:, 0], [[0]]).with_n_jobs(1)([4]).values
        array([4.])
        """
        return self._changed(options=replace(self._subject.options, n_jobs=n_jobs))

    def columns_among(self, columns: Iterable[Any]) -> list[Any]:
        """Those of some columns that the model takes, such as all but an id and a target.

        Parameters
        ----------
        columns
            The names of a table's columns.

        Returns
        -------
        list
            In their given order. All of them, if the model's columns have no names.

        Examples
        --------
        >>> import ferroshap
        >>> ferroshap.Explainer(lambda rows: rows[:, 0], feature_names=["age"]).columns_among(["id", "age"])
        ['age']
        """
        columns, names = list(columns), self.feature_names
        taken = set(find_columns(names, list(map(str, columns))) if names else range(len(columns)))
        return [column for at, column in enumerate(columns) if at in taken]

    def parse_labels(self, frame: Any) -> Any:
        """Turn the text that a file holds in the model's label columns into the labels that the model knows.

        Parameters
        ----------
        frame
            A pandas frame whose `label_columns` were read as text.

        Returns
        -------
        pandas.DataFrame
            A copy in which each of those cells is text, a number or a flag as in training. A missing one is
            NaN, or None if training had that as a label.

        Examples
        --------
        >>> import ferroshap, pandas
        >>> from sklearn.ensemble import HistGradientBoostingRegressor
        >>> shops = pandas.DataFrame({"shop": [10, 20]})
        >>> model = HistGradientBoostingRegressor(categorical_features=["shop"]).fit(shops, [0, 1])
        >>> ferroshap.Explainer(model).parse_labels(pandas.DataFrame({"shop": ["20"]}))["shop"].tolist()
        [20]
        """
        import pandas as pd

        table, names, parsed = Table.of(frame), self.feature_names, frame.copy(deep=False)
        positions = find_columns(names, table.names() or []) if names else list(range(table.width))
        for column, coder in self._subject.model.inputs.labels.items():
            if column < len(positions) and (at := positions[column]) is not None:
                codes, cells = table.distinct(at)
                labels = [coder.parse(cell) if isinstance(cell, str) else cell for cell in cells]
                labels = [coder.missing if is_missing(label) else label for label in labels]
                column_labels = _as_column(pd.Series(labels, dtype=object))
                parsed.isetitem(at, column_labels.take(codes).set_axis(frame.index))
        return parsed

    def columns_that_know_none(self, columns: Iterable[Any]) -> list[Any]:
        """Those of the model's columns in which training had None as a label, which is then not the same as NaN.

        Parameters
        ----------
        columns
            The names of a table's feature columns.

        Returns
        -------
        list
            In their given order.

        Examples
        --------
        >>> import ferroshap
        >>> ferroshap.Explainer(lambda rows: rows["age"]).columns_that_know_none(["age"])
        []
        """
        import pandas as pd

        missing = self.parse_labels(pd.DataFrame(np.nan, [0], list(columns))).iloc[0]
        return [column for column, cell in missing.items() if cell is None]

    def _changed(self, **changes: Any) -> Explainer:
        changed = copy.copy(self)
        changed._subject = replace(self._subject, **changes)
        return changed

    def _explain(
        self, X: Any, y: Any, offset: Any, wants_pairs: bool, features: Sequence[str | int] | None = None
    ) -> Explanation:
        subject, model, given = self._subject, self._subject.model, Table.of(X)
        table = subject.features_of(given, [y, offset])
        targets = read_targets(model, _column_or_cells(given, y, "y"), len(table))
        offsets = read_offsets(model, _column_or_cells(given, offset, "offset"), len(table))
        setup = self._setup
        if setup is None or not setup.fits(table):
            setup = self._setup = Setup(subject, table)
        names = setup.players.names
        chosen = _chosen(names, features) if wants_pairs else None
        with Progress(len(table), subject.options.progress) as progress:
            call = Call(setup.arranged(table), chosen, progress, {}, offsets, targets)
            background = setup.background_for(call.table)
            method = setup.solver.method_for(call, background)
            found = method.explain(call)
        is_single, outputs = is_one_row(X), found.values.shape[-1]
        data = setup.data(table, X if table is given else None)
        is_partial = chosen is not None and len(chosen) < len(names)
        if chosen is not None and features is not None:
            names, data = [names[at] for at in chosen], Table.of(data).columns(chosen).native()
        kept = (0 if is_single else slice(None), ..., 0 if outputs == 1 else slice(None))
        axes = {"row": not is_single, "feature": True, "partner": wants_pairs, "output": outputs > 1}
        drawn = [background.note] if background and background.note else []
        return Explanation(
            values=found.values[kept],
            errors=None if found.errors is None else found.errors[kept],
            base_values=found.base[kept[0], kept[-1]],
            axes=tuple(axis for axis, is_there in axes.items() if is_there),
            data=_only_row(data) if is_single else data,
            row_labels=given.index,
            feature_names=list(names),
            partner_names=list(names) if wants_pairs else None,
            partial_axes=("feature", "partner") if is_partial else (),
            output_names=model.outputs.named(outputs),
            method=method.name,
            output=model.outputs.kind,
            units=model.outputs.units,
            background_size=len(background.table) if background else None,
            budget=method.budget,
            seed=subject.options.seed,
            groups=setup.players.groups,
            notes=tuple(dict.fromkeys([*model.notes, *drawn, *method.notes, *call.notes])),
        )


def _column_or_cells(table: Table, given: Any, what: str) -> Any:
    """A Series that has the rows' labels in another order is matched to them by label."""
    if isinstance(given, str):
        names = table.names() or []
        if given not in names:
            raise InputError(f"{what} names the column {given!r}, which X lacks; for one row's own cell, pass a list")
        return table.column(names.index(given))
    if given is None or table.index is None or not hasattr(given, "iloc") or given.index.equals(table.index):
        return given
    is_shuffled = len(given) == len(table) and given.index.is_unique and table.index.isin(given.index).all()
    return given.loc[table.index] if is_shuffled else given


def _as_column(labels: Any) -> Any:
    """In the dtype that pandas would give these cells, unless that would lose None or a whole number's digits."""
    if any(label is None for label in labels):
        return labels
    inferred = labels.infer_objects()
    return inferred if inferred.dropna().tolist() == labels.dropna().tolist() else labels


def _only_row(data: Any) -> Any:
    if np.ndim(data) == 1:
        return data
    table = Table.of(data)
    if table.kind == "frame":
        return table.cells.iloc[0]
    return (table.cells.toarray() if table.kind == "sparse" else table.cells)[0]


def _chosen(names: list[str], features: Sequence[str | int] | None) -> list[int]:
    if features is None:
        return list(range(len(names)))
    chosen = Positions(names).of(features, "features")
    if not chosen or len(set(chosen)) < len(chosen):
        raise InputError("features must name at least one feature, and none twice")
    return chosen
