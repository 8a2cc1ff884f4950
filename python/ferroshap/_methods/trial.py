"""Tries an unknown step on mixes of a call's rows and the background, to see whether it keeps players apart.

It does if each of its results follows one player: on any mix, that result is what the step gave for
the row which supplied this player. A step may mix only on rare cells, so every cell takes part, and
the rows with rare or extreme cells meet as many background rows as the allowance permits.
"""

import math
from collections.abc import Iterator
from itertools import combinations, count, islice
from typing import Any

import numpy as np

from ferroshap._data.pool import gathered, pooled
from ferroshap._data.table import Table
from ferroshap._methods.method import chunks
from ferroshap._model.parts import Stages, Step
from ferroshap._types import Array, Flags

#: Beyond one meeting for each row, a call's trial has up to this many mixes, and this many cells in them.
EXTRA_MIXES, EXTRA_CELLS = 1 << 16, 1 << 22
BATCH_CELLS = 1 << 21
#: In a column with at most this many distinct cells, each of them is notable. In others, the extremes are.
FEW_DISTINCT = 64
#: Vector code may round the same cell differently in another position, by this many units of the last place.
ROUNDING_UNITS = 16


def try_step(table: Table, background: Table, steps: tuple[Step, ...], owners: Array) -> Array | None:
    """The player that each result of the last step follows, or `None` if some result follows none."""
    if not len(table):
        table = background
    theirs = Stages(background, {})
    followed = np.ones((owners.max() + 1, theirs.after(steps).width), bool)
    width = max(len(owners), followed.shape[1])
    for _, chunk in chunks(table, max(1, BATCH_CELLS // width)):
        ours = Stages(chunk, {})
        if ours.after(steps).width != followed.shape[1] or ours.after(steps[:-1]).width != len(owners):
            return None
        pool, results = (pooled(ours.after(some), theirs.after(some)) for some in (steps[:-1], steps))
        allowance = min(EXTRA_MIXES, EXTRA_CELLS // width)
        for rows, partners, masks in _mixes(pool, len(chunk), len(followed), allowance, BATCH_CELLS // width):
            cells = gathered(pool, np.where(masks[:, owners], rows[:, None], partners[:, None]))
            mixed = steps[-1].transform(ours.after(steps[:-1]).like(cells), {})
            if mixed.width != results.width:
                return None
            unlike_row, unlike_partner = _differences(mixed, results, rows, partners)
            misses = masks.T.astype(np.float32) @ unlike_row + (~masks).T.astype(np.float32) @ unlike_partner
            followed &= misses == 0
            if not followed.any(axis=0).all():
                return None
    return followed.argmax(axis=0)


def _mixes(pool: Table, rows: int, players: int, allowance: int, batch: int) -> Iterator[tuple[Array, Array, Flags]]:
    """Batches of a row, a background row and which players the first supplies. The background follows the rows."""
    random = np.random.default_rng(0)
    ours, theirs = np.arange(rows), np.arange(rows, len(pool))
    masks = _separating_masks(players)
    if players < allowance.bit_length() and (len(ours) * len(theirs)) << players <= allowance:
        masks = (np.arange(1 << players)[:, None] >> np.arange(players) & 1).astype(bool)
    pairs = _meetings(pool, ours, theirs, max(1, allowance // len(masks)), random)
    size = max(1, batch // len(masks))
    for start in range(0, len(pairs), size):
        some = pairs[start : start + size]
        places = random.permuted(np.tile(np.arange(players), (len(some), 1)), axis=1)
        ours, theirs = some.repeat(len(masks), axis=0).T
        yield ours, theirs, masks[:, places].transpose(1, 0, 2).reshape(-1, players)


def _separating_masks(players: int) -> Flags:
    """The fewest coalitions in which, for any two players, each is once present while the other is absent."""
    size = next(size for size in count(2) if math.comb(size, size // 2) >= players)
    halves = islice(combinations(range(size), size // 2), players)
    return np.array([[mask in half for mask in range(size)] for half in halves]).T


def _meetings(pool: Table, ours: Array, theirs: Array, allowance: int, random: np.random.Generator) -> Array:
    """Pairs of a row and a background row: all of them, or one for each row and many for the notable rows."""
    if len(ours) * len(theirs) <= allowance:
        return _all_pairs(ours, theirs)
    everyone = np.column_stack([np.resize(side, max(len(ours), len(theirs))) for side in (ours, theirs)])
    ours = ours[_notable(pool.rows(ours))]
    if len(ours) * len(theirs) > allowance:
        theirs = theirs[_notable(pool.rows(theirs))]
    notable = random.choice(len(ours) * len(theirs), min(allowance, len(ours) * len(theirs)), replace=False)
    return np.vstack([everyone, np.column_stack([ours[notable // len(theirs)], theirs[notable % len(theirs)]])])


def _all_pairs(ours: Array, theirs: Array) -> Array:
    return np.column_stack([ours.repeat(len(theirs)), np.tile(theirs, len(ours))])


def _notable(table: Table) -> Array:
    """A few rows that hold each column's labels, its extremes and a missing cell."""
    rows = [0]
    for at in range(table.width):
        column = table.column(at).reset_index(drop=True)
        first_seen = column.drop_duplicates().index
        if len(first_seen) <= FEW_DISTINCT:
            rows += first_seen.tolist()
            continue
        rows += column.index[column.isna()][:1].tolist()
        if column.dtype.kind in "iufmM":
            rows += [column.idxmin(), column.idxmax()]
    return np.unique(rows)


def _differences(mixed: Table, results: Table, rows: Array, partners: Array) -> tuple[Array, Array]:
    """Where the results for mixes differ from those for their rows, and from those for their partners."""
    unlike = np.empty((2, *mixed.shape), np.float32, order="F")
    if mixed.kind == "sparse":
        mixed = Table.of(mixed.cells.toarray())
    for at in range(mixed.width):
        found, unmixed = mixed.column(at), results.column(at)
        if found.dtype.kind == unmixed.dtype.kind == "f":
            rounding = ROUNDING_UNITS * float(np.finfo(getattr(found.dtype, "numpy_dtype", found.dtype)).eps)
            found, unmixed = (column.to_numpy(float, na_value=np.nan) for column in (found, unmixed))
            unlike[..., at] = ~np.isclose(found, unmixed[[rows, partners]], rounding, 0, equal_nan=True)
        else:
            found, unmixed = _codes(found, unmixed)
            unlike[..., at] = found != unmixed[[rows, partners]]
    return unlike[0], unlike[1]


def _codes(found: Any, unmixed: Any) -> list[Array]:
    """Numbers that equal cells of both columns share."""
    import pandas as pd

    return np.split(pd.factorize(pd.concat([found, unmixed], ignore_index=True))[0], [len(found)])
