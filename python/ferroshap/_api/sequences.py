"""Explanations of sequence models, by event, feature or cell, after TimeSHAP (Bento et al., 2021).

Every level is a grouping of the cells of a sequence, so each is one call of `explain` with groups.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from ferroshap._api.explainer import explain
from ferroshap._api.explanation import Explanation
from ferroshap._data.table import Table, is_a
from ferroshap._data.tensors import TensorForm, is_tensor
from ferroshap._loaders import torch
from ferroshap._loaders.black_box import checked_prediction
from ferroshap._methods.options import Method, Output
from ferroshap._model.coding import Coding
from ferroshap._types import Array
from ferroshap.errors import InputError

Level = Literal["event", "feature", "cell"]
LEVELS = get_args(Level)
EVERY, PRUNED, OTHER_EVENTS, OTHER_FEATURES = "", "pruned events", "other events", "other features"
#: While pruning, the model gets about this many cells at a time.
CELLS_PER_CALL = 1 << 22


def average_event(events: Any, *, categorical: Iterable[str | int] = ()) -> Any:
    """A baseline event: each feature's median, or its most common value if it holds labels.

    Parameters
    ----------
    events : table or array
        A table of events, or an array of sequences shaped (batch, time, features).
    categorical : iterable of str or int, optional
        The features whose numbers are really codes.

    Returns
    -------
    pandas.Series or ndarray
        A Series for a table with column names, and otherwise an array.

    Examples
    --------
    >>> import ferroshap, numpy as np
    >>> ferroshap.average_event(np.array([[1.0, 7.0], [2.0, 7.0], [9.0, 3.0]]), categorical=[1])
    array([2., 7.])
    """
    import pandas as pd

    if getattr(events, "ndim", None) == 3:
        events = events.reshape(-1, events.shape[-1])
    table = Table.of(events, "events")
    names = table.names() or list(map(str, range(table.width)))
    by_position = dict(enumerate(names)) | dict(enumerate(names, start=-len(names)))
    coded = {feature if isinstance(feature, str) else by_position.get(feature, feature) for feature in categorical}
    if unknown := coded - set(names):
        raise InputError(f"categorical names {unknown.pop()!r}, which is not a feature")

    def typical(at: int) -> Any:
        column = table.column(at).dropna()
        if not len(column):
            raise InputError(f"feature {table.name(at)} has no value to average")
        if names[at] in coded or column.dtype.kind not in "iuf":
            return column.mode().iloc[0]
        return column.quantile(0.5, interpolation="linear" if column.dtype.kind == "f" else "lower")

    event = pd.Series([typical(at) for at in range(table.width)], names)
    return event if table.kind == "frame" else event.to_numpy(table.cells.dtype)


def explain_sequence(
    model: Callable[[Array], Any],
    sequence: Any,
    baseline: Any,
    level: Level = "event",
    *,
    prune: float | None = None,
    top_events: int = 3,
    top_features: int = 3,
    feature_names: Sequence[str] | None = None,
    method: Method = "auto",
    output: Output = "auto",
    budget: int | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Explanation:
    """Explain a model's output for one sequence, by event, by feature or by cell.

    Parameters
    ----------
    model : callable
        Takes an array shaped (batch, time, features). A PyTorch module or an object with `predict` will do too.
    sequence : table
        Shaped (time, features), with the oldest event first.
    baseline : table or row
        What stands in for absent cells: one event, such as `average_event` gives, or a whole sequence.
    level : {"event", "feature", "cell"}, default "event"
        What the players are.
    prune : float, optional
        The oldest events become one player, as many as together are worth at most this.
    top_events, top_features : int, default 3
        The cell level crosses this many of the most important events and features, and pools the others.
    feature_names : sequence of str, optional
        Names for the features of an array.
    method, output : str, default "auto"
        As for `explain`.
    budget : int, optional
        The number of model rows that a sampled method may spend.
    tolerance : float, optional
        Stop sampling once the standard errors fall under this share of the values' range.
    seed : int, default 0
        The seed of all sampling.
    n_jobs : int, optional
        The number of threads. By default, all available cores.
    progress : bool, optional
        Whether to show a bar. By default it shows for long work on a terminal or in a notebook.

    Returns
    -------
    Explanation
        One row, whose features are the players. "event -1" is the last event.

    Examples
    --------
    >>> import ferroshap, numpy as np
    >>> sequence = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> result = ferroshap.explain_sequence(lambda batch: batch.sum(axis=(1, 2)), sequence, np.zeros(2))
    >>> result.feature_names, result.values
    (['event -2', 'event -1'], array([3., 7.]))
    """
    if level not in LEVELS:
        raise InputError(f"level must be one of {', '.join(LEVELS)}, not {level!r}")
    if prune is not None and not prune >= 0:
        raise InputError(f"prune must be a number from 0 up, not {prune!r}")
    solve = partial(
        explain,
        method=method,
        output=output,
        budget=budget,
        tolerance=tolerance,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
    )
    game = _SequenceGame.of(model, sequence, baseline, feature_names, solve)
    pruned = 0 if prune is None else game.prunable(prune)
    if level == "event":
        return game.by_event(pruned)
    if level == "feature":
        return game.by_feature(pruned)
    return game.by_cell(pruned, top_events, top_features)


def explain_sequences(
    model: Callable[[Array], Any],
    sequences: Iterable[Any],
    baseline: Any,
    level: Level = "event",
    *,
    prune: float | None = None,
    top_events: int = 3,
    top_features: int = 3,
    feature_names: Sequence[str] | None = None,
    method: Method = "auto",
    output: Output = "auto",
    budget: int | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Explanation:
    """Explain many sequences of any lengths, aligned at their last event.

    Parameters
    ----------
    sequences : iterable of tables
        Each is shaped (time, features), with the oldest event first.
    model, baseline, level, prune, top_events, top_features, feature_names
        As for `explain_sequence`.
    method, output, budget, tolerance, seed, n_jobs, progress
        The same, for each sequence.

    Returns
    -------
    Explanation
        A row for each sequence. A player that a sequence lacks is worth zero in its row.

    Examples
    --------
    >>> import ferroshap, numpy as np
    >>> sequences = [np.ones((2, 3)), np.ones((1, 3))]
    >>> ferroshap.explain_sequences(lambda batch: batch.sum(axis=(1, 2)), sequences, np.zeros(3)).values
    array([[3., 3.],
           [0., 3.]])
    """
    results = [
        explain_sequence(
            model,
            sequence,
            baseline,
            level,
            prune=prune,
            top_events=top_events,
            top_features=top_features,
            feature_names=feature_names,
            method=method,
            output=output,
            budget=budget,
            tolerance=tolerance,
            seed=seed,
            n_jobs=n_jobs,
            progress=progress,
        )
        for sequence in sequences
    ]
    if not results:
        raise InputError("there is no sequence to explain")
    return _stacked(results)


def _stacked(results: list[Explanation]) -> Explanation:
    """One result with a row for each of these, and the players of all."""
    cells = sorted(dict.fromkeys(cell for result in results for cell in result.cells or ()), key=_age)
    column = {cell: at for at, cell in enumerate(cells)}
    shape = (len(results), len(cells), *results[0].shape[1:])
    values, errors = np.zeros(shape), np.zeros(shape)
    for row, result in enumerate(results):
        own = [column[cell] for cell in result.cells or ()]
        values[row, own] = result.values
        errors[row, own] = result.standard_errors
    return replace(
        results[0],
        values=values,
        errors=errors if errors.any() else None,
        base_values=np.array([result.base_values for result in results]),
        axes=("row", *results[0].axes),
        feature_names=[_name(cell) for cell in cells],
        cells=cells,
        method=" and ".join(sorted({result.method for result in results})),
        budget=max((result.budget for result in results if result.budget is not None), default=None),
        notes=tuple(dict.fromkeys(note for result in results for note in result.notes)),
    )


def _unbatched(sequence: Any) -> Any:
    """A batch of one sequence is that sequence."""
    return sequence[0] if getattr(sequence, "ndim", None) == 3 and len(sequence) == 1 else sequence


def _function_of(model: Any, sequence: Any) -> Callable[[Array], Any]:
    """The model as a function of arrays. It gets tensors if the sequence is one."""
    if is_a(model, "torch.nn", "Module"):
        return torch.Forward(model)
    function = model if callable(model) else model.predict
    if not is_tensor(sequence):
        return function
    form = TensorForm.of(sequence)
    return lambda batch: function(form(batch))


def _as_array(table: Table) -> Array:
    """Floats, if only a mix of numbers and flags would make it an array of objects."""
    cells = np.asarray(table.cells)
    is_numeric = cells.dtype == object and not table.label_columns()
    return Coding()(table, {}) if is_numeric else cells


def _age(cell: tuple[str, str]) -> float:
    """Pruned events come first, then single events from the oldest, then players that span events."""
    event, _ = cell
    if event == PRUNED:
        return -math.inf
    return int(event.removeprefix("event ")) if event.startswith("event ") else 0


def _name(cell: tuple[str, str]) -> str:
    return ", ".join(filter(None, cell))


def _top(result: Explanation, count: int) -> list[str]:
    return [name for name in result.importance().index if name != PRUNED][:count]


@dataclass(frozen=True)
class _SequenceGame:
    model: Callable[[Array], Any]
    cells: Array
    baseline: Array
    features: list[str]
    #: `explain`, with the caller's options.
    solve: Callable[..., Explanation]

    @classmethod
    def of(
        cls, model: Any, sequence: Any, baseline: Any, names: Sequence[str] | None, solve: Callable[..., Explanation]
    ) -> _SequenceGame:
        sequence, baseline = _unbatched(sequence), _unbatched(baseline)
        if getattr(sequence, "ndim", 2) != 2:
            raise InputError(
                f"a sequence is shaped (time, features), not {sequence.shape}; for several, use explain_sequences"
            )
        table, other = Table.of(sequence, "the sequence"), Table.of(baseline, "the baseline")
        if table.kind == other.kind == "frame":
            other = other.columns(other.match(table.names() or [], "the baseline", "the sequence"))
        if not len(table) or other.width != table.width or len(other) not in (1, len(table)):
            raise InputError(
                f"the sequence is shaped {table.cells.shape}, and the baseline {other.cells.shape}; "
                "the baseline must be one event or a sequence of the same shape, and neither may be empty"
            )
        given = None if names is None else list(names)
        features = list(map(str, given or table.names() or other.names() or [f"x{at}" for at in range(table.width)]))
        if len(set(features) - {EVERY, PRUNED, OTHER_FEATURES}) != table.width:
            raise InputError(f"the {table.width} features each need a name of their own")
        cells = _as_array(table)
        return cls(
            _function_of(model, sequence),
            cells,
            np.broadcast_to(_as_array(other), cells.shape),
            features,
            solve,
        )

    def prunable(self, tolerance: float) -> int:
        """The most old events whose value, as one player against all newer ones, is within the tolerance."""
        steps = len(self.cells)
        is_old = (np.arange(steps) < np.arange(steps + 1)[:, None])[..., None]
        masks = np.concatenate([is_old, ~is_old])
        calls = math.ceil(len(masks) * self.cells.size / CELLS_PER_CALL)
        parts = np.array_split(masks, min(len(masks), calls))
        outputs = [
            checked_prediction(self.model(np.where(part, self.cells, self.baseline)), len(part)) for part in parts
        ]
        only_old, only_new = np.split(np.concatenate(outputs), 2)
        worth = (only_old - only_old[0] + only_new[0] - only_new) / 2
        return int(np.flatnonzero(np.abs(worth[:steps]).max(axis=1) <= tolerance).max())

    def by_event(self, pruned: int) -> Explanation:
        return self._by_label(self._events(pruned), [EVERY] * len(self.features))

    def by_feature(self, pruned: int) -> Explanation:
        return self._by_label([PRUNED if event == PRUNED else EVERY for event in self._events(pruned)], self.features)

    def by_cell(self, pruned: int, top_events: int, top_features: int) -> Explanation:
        kept_events = {PRUNED, *_top(self.by_event(pruned), top_events)}
        kept_features = _top(self.by_feature(pruned), top_features)
        return self._by_label(
            [event if event in kept_events else OTHER_EVENTS for event in self._events(pruned)],
            [feature if feature in kept_features else OTHER_FEATURES for feature in self.features],
        )

    def _events(self, pruned: int) -> list[str]:
        steps = len(self.cells)
        return [PRUNED if step < pruned else f"event {step - steps}" for step in range(steps)]

    def _by_label(self, events: list[str], features: list[str]) -> Explanation:
        """Cells are one player where both their event's and their feature's labels agree."""
        groups: dict[tuple[str, str], list[int]] = {}
        for step, event in enumerate(events):
            for at, feature in enumerate(features):
                player = (event, EVERY if event == PRUNED else feature)
                groups.setdefault(player, []).append(step * len(features) + at)
        result = self.solve(
            lambda rows: self.model(rows.reshape(-1, *self.cells.shape)),
            self.cells.reshape(-1),
            self.baseline.reshape(1, -1),
            groups={f"group {at}": members for at, members in enumerate(groups.values())},
        )
        names = [_name(cell) for cell in groups]
        return replace(result, data=None, positions=None, groups=None, feature_names=names, cells=list(groups))
