"""Reason codes: the features that moved each row's output most."""

from numbers import Integral
from typing import Any

import numpy as np

from ferroshap._data.table import Table
from ferroshap._result.importance import blocks
from ferroshap._result.record import Record
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError, listing

#: How strongly a value pushes in each direction.
STRENGTHS = {"both": np.abs, "up": np.positive, "down": np.negative}
NO_REASON = -1


def reasons(record: Record, top: int, direction: str, output: str | int | None) -> Any:
    import pandas as pd

    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"top must be a whole number from 1 up, not {top!r}")
    if not isinstance(direction, str) or direction not in STRENGTHS:
        raise InputError(f"direction must be one of {listing(STRENGTHS)}, not {direction!r}")
    full = record.with_all_axes()
    if output is not None:
        full = full[..., [output]]
    if len(full.output_names) > 1:
        raise InputError(f"reasons are for one output; pass output= one of {listing(full.output_names)}")
    values = full.per_feature()[..., 0]
    strongest = _strongest(values, min(top, values.shape[1]), direction)
    rows, ranks = np.nonzero(strongest != NO_REASON)
    features = strongest[rows, ranks]
    name_codes, names = pd.factorize(pd.Index(full.feature_names))
    cells = _cells(full, rows, features)
    columns = {
        "rank": ranks + 1,
        "feature": pd.Categorical.from_codes(name_codes[features], names),
        "value": pd.Series(cells, dtype=cells.dtype, copy=False),
        "contribution": values[rows, features],
    }
    frame = pd.DataFrame(columns, copy=False)
    frame.index = full.index[rows]
    return frame


def _strongest(values: Floats, top: int, direction: str) -> Array:
    """Each row's features by rank. Taking the largest a few times is faster than sorting, and ties go to the first."""
    found = np.empty((len(values), top), np.min_scalar_type(-values.shape[1] - 1))
    for block in blocks(values):
        strengths = STRENGTHS[direction](values[block], order="C")
        rows = np.arange(len(strengths))
        for rank in range(top):
            best = strengths.argmax(axis=1)
            found[block, rank] = np.where(strengths[rows, best] > 0, best, NO_REASON)
            strengths[rows, best] = 0
    return found


def _cells(full: Record, rows: Array, features: Array) -> Array:
    """The caller's cell for each pair of a row and a feature."""
    if full.data is None or not len(rows):
        return np.full(len(rows), np.nan)
    table = Table.of(full.data)
    if table.kind != "frame":
        return np.asarray(table.cells[rows, features]).ravel()
    first, *others = set(table.cells.dtypes)
    dtype = first if isinstance(first, np.dtype) and not others else object
    cells = np.empty(len(rows), dtype)
    ends = np.cumsum(np.bincount(features))
    for feature, own in enumerate(np.split(np.argsort(features, kind="stable"), ends[:-1])):
        cells[own] = table.column(feature).array.take(rows[own]).astype(dtype)
    return cells
