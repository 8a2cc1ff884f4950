"""Explanations of sequence models, by event, feature or cell, after TimeSHAP (Bento et al., 2021).

Every level is a grouping of the cells of a sequence, so each is one call of `explain` with groups.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ferroshap._api.explainer import explain
from ferroshap._api.explanation import Explanation
from ferroshap._data.table import Table
from ferroshap._loaders.black_box import checked_prediction
from ferroshap._model.encoding import holds_labels, numbers
from ferroshap._types import Array
from ferroshap.errors import InputError

LEVELS = ("event", "feature", "cell")
EVERY, PRUNED, OTHER_EVENTS, OTHER_FEATURES = "", "pruned events", "other events", "other features"
PRUNING_CELLS = 1 << 22


def average_event(events: Any, *, categorical: Iterable[str | int] = ()) -> Any:
    """A baseline event: each feature's median, or its most common value if it holds labels.

    `events` is a table of events, or an array of sequences. `categorical` names features whose
    numbers are really codes.
    """
    import pandas as pd

    table = Table.of(events.reshape(-1, events.shape[-1]) if getattr(events, "ndim", 2) == 3 else events, "events")
    names = table.names() or list(map(str, range(table.width)))
    coded = {
        names[feature] if isinstance(feature, int) and feature < len(names) else feature for feature in categorical
    }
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
    level: str = "event",
    *,
    prune: float | None = None,
    top_events: int = 3,
    top_features: int = 3,
    feature_names: Sequence[str] | None = None,
    **options: Any,
) -> Explanation:
    """Explain one sequence, shaped (time, features) with the oldest event first.

    `model` takes (batch, time, features). `baseline` is one event, or a whole sequence. With `prune`,
    the oldest events become one player, as many as together are worth at most that. The cell level
    crosses the `top_events` with the `top_features`. The options are those of `explain`.
    """
    if level not in LEVELS:
        raise InputError(f"level must be one of {', '.join(LEVELS)}, not {level!r}")
    if "groups" in options:
        raise InputError("a sequence's groups are set by level=, so groups= cannot be given")
    if prune is not None and not prune >= 0:
        raise InputError(f"prune must be a number from 0 up, not {prune!r}")
    game = _SequenceGame.of(model, sequence, baseline, feature_names, options)
    steps = len(game.cells)
    pruned = 0 if prune is None else game.prunable(prune)
    events = [PRUNED] * pruned + [f"event {step - steps}" for step in range(pruned, steps)]
    by_event, by_feature = (
        (events, [EVERY] * len(game.features)),
        ([PRUNED] * pruned + [EVERY] * (steps - pruned), game.features),
    )
    if level != "cell":
        return game.explain(*(by_event if level == "event" else by_feature))
    kept_events = {PRUNED, *_top(game.explain(*by_event), top_events)}
    kept_features = _top(game.explain(*by_feature), top_features)
    return game.explain(
        [event if event in kept_events else OTHER_EVENTS for event in events],
        [feature if feature in kept_features else OTHER_FEATURES for feature in game.features],
    )


def explain_sequences(
    model: Callable[[Array], Any], sequences: Iterable[Any], baseline: Any, level: str = "event", **options: Any
) -> Explanation:
    """Explain many sequences of any lengths, a row for each, aligned at their last event.

    A player that a sequence lacks is worth zero in its row. The options are those of `explain_sequence`.
    """
    results = [explain_sequence(model, sequence, baseline, level, **options) for sequence in sequences]
    if not results:
        raise InputError("there is no sequence to explain")
    cells = sorted(dict.fromkeys(cell for result in results for cell in result.cells or ()), key=_age)
    column = {cell: at for at, cell in enumerate(cells)}
    values, errors = np.zeros((2, len(results), len(cells), *results[0].shape[1:]))
    for row, result in enumerate(results):
        own = [column[cell] for cell in result.cells or ()]
        values[row, own], errors[row, own] = result.values, result.standard_errors
    return replace(
        results[0],
        values=values,
        errors=errors if errors.any() else None,
        base_values=np.array([result.base_values for result in results]),
        axes=("row", *results[0].axes),
        feature_names=[_name(cell) for cell in cells],
        cells=cells,
        positions=None,
        row_labels=None,
        method=" and ".join(sorted({result.method for result in results})),
        budget=max(result.budget or 0 for result in results),
    )


def _as_array(table: Table) -> Array:
    """Floats, if only a mix of numbers and flags would make it an array of objects."""
    cells = np.asarray(table.cells)
    is_numeric = cells.dtype == object and not any(holds_labels(table.column(at)) for at in range(table.width))
    return numbers(table) if is_numeric else cells


def _age(cell: tuple[str, str]) -> float:
    return int(cell[0].split()[1]) if cell[0].startswith("event ") else -np.inf if cell[0] == PRUNED else 0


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
    options: dict[str, Any]

    @classmethod
    def of(
        cls, model: Any, sequence: Any, baseline: Any, names: Sequence[str] | None, options: dict[str, Any]
    ) -> "_SequenceGame":
        if getattr(sequence, "ndim", 2) == 3 and len(sequence) == 1:
            sequence = sequence[0]
        if getattr(baseline, "ndim", 2) == 3 and len(baseline) == 1:
            baseline = baseline[0]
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
            model if callable(model) else model.predict,
            cells,
            np.broadcast_to(_as_array(other), cells.shape),
            features,
            options,
        )

    def prunable(self, tolerance: float) -> int:
        """The most old events whose value, as one player against all newer ones, is within the tolerance."""
        steps = len(self.cells)
        is_old = (np.arange(steps) < np.arange(steps + 1)[:, None])[..., None]
        masks = np.concatenate([is_old, ~is_old])
        parts = np.array_split(masks, min(len(masks), -(-len(masks) * self.cells.size // PRUNING_CELLS)))
        outputs = [
            checked_prediction(self.model(np.where(part, self.cells, self.baseline)), len(part)) for part in parts
        ]
        only_old, only_new = np.split(np.concatenate(outputs), 2)
        worth = (only_old - only_old[0] + only_new[0] - only_new) / 2
        return int(np.flatnonzero(np.abs(worth[:steps]).max(axis=1) <= tolerance).max())

    def explain(self, events: list[str], features: list[str]) -> Explanation:
        """Cells are one player where both their event's and their feature's labels agree."""
        groups: dict[tuple[str, str], list[int]] = {}
        for step, event in enumerate(events):
            for at, feature in enumerate(features):
                groups.setdefault((event, EVERY if event == PRUNED else feature), []).append(step * len(features) + at)
        result = explain(
            lambda rows: self.model(rows.reshape(-1, *self.cells.shape)),
            self.cells.reshape(-1),
            self.baseline.reshape(1, -1),
            groups={f"group {at}": members for at, members in enumerate(groups.values())},
            **self.options,
        )
        return replace(
            result, data=None, groups=None, feature_names=[_name(cell) for cell in groups], cells=list(groups)
        )
