"""From what users select with (positions, names, labels and masks) to positions along an axis."""

import sys
from typing import Any

import numpy as np

from ferroshap._types import Array
from ferroshap.errors import SelectionError, listing

BY_POSITION = "to go by position, pass series.to_numpy()"


def is_series(key: Any) -> bool:
    return "pandas" in sys.modules and isinstance(key, sys.modules["pandas"].Series)


def is_mask(series: Any) -> bool:
    from pandas.api.types import infer_dtype

    return infer_dtype(series, skipna=True) == "boolean"


def for_each_axis(key: Any, axes: tuple[str, ...]) -> list[Any]:
    """A key for each axis. An ellipsis, or else the end, stands for the axes that are taken whole."""
    given = list(key) if isinstance(key, tuple) else [key]
    gap = next((at for at, own in enumerate(given) if own is Ellipsis), len(given))
    before, after = given[:gap], given[gap + 1 :]
    whole = len(axes) - len(before) - len(after)
    if whole < 0:
        raise SelectionError(f"{len(before) + len(after)} indexes were given for the axes {axes}")
    return before + [slice(None)] * whole + after


def positions(key: Any, axis: str, length: int, names: list[str] | None) -> slice | Array:
    """A slice, or positions from 0 up. A key for one item gives an array with no axis."""
    by_name = "select by label with .loc" if names is None else "select names with a list"
    if isinstance(key, slice):
        try:
            key.indices(length)
        except TypeError, ValueError:
            raise SelectionError(f"a slice takes positions; {by_name}") from None
        return key
    found = np.asarray(key)
    if found.ndim > 1:
        raise SelectionError(f"{axis}s are selected by a list or a mask, not by a table shaped {found.shape}")
    if found.dtype.kind == "b":
        if found.shape != (length,):
            raise SelectionError(f"cannot select from {length:,} {axis}s with a mask of {found.size:,}")
        return np.flatnonzero(found)
    if not found.size:
        return np.arange(0)
    if found.dtype.kind in "iu":
        outside = found[(found < -length) | (found >= length)]
        if len(outside):
            raise SelectionError(f"cannot select position {outside[0]} from {length:,} {axis}s")
        found = found.astype(np.int64)
        return np.where(found < 0, found + length, found)
    if names is None:
        raise SelectionError(f"brackets take the positions of rows, not {listing(found.ravel().tolist())}; {by_name}")
    return _of_names(found, axis, names)


def _of_names(wanted: Array, axis: str, names: list[str]) -> Array:
    position = {name: at for at, name in enumerate(names)}
    flat = wanted.ravel().tolist()
    if unknown := [name for name in flat if not isinstance(name, str) or name not in position]:
        raise SelectionError(f"there is no {axis} named {unknown[0]!r}; the {axis}s are {listing(names)}")
    return np.reshape([position[name] for name in flat], wanted.shape)


def of_labels(key: Any, index: Any) -> Any:
    """The position of a label, or the positions of several, as pandas' `loc` finds them."""
    import pandas as pd

    try:
        if pd.api.types.is_scalar(key) or (isinstance(key, tuple) and all(map(pd.api.types.is_scalar, key))):
            return index.get_loc(key)
        return np.asarray(pd.Series(np.arange(len(index)), index).loc[key])
    except (LookupError, TypeError, ValueError, pd.errors.IndexingError, pd.errors.InvalidIndexError) as error:
        raise SelectionError(
            f"loc takes labels of rows, such as {listing(index[:3].tolist())}, and cannot find these: {error}"
        ) from None


def aligned_on_labels(series: Any, labels: Any) -> Any:
    """The cell of `series` for each label. It may have other labels too."""
    if series.index.equals(labels):
        return series
    if not series.index.is_unique:
        raise SelectionError(f"the Series repeats labels, so it must have exactly the result's index; {BY_POSITION}")
    found = _lookup(series, labels)
    if (found < 0).any():
        lacking = labels[found < 0]
        raise SelectionError(
            f"a Series is aligned on its index, which lacks {len(lacking):,} of the result's labels, "
            f"such as {listing(lacking[:3].tolist())}; {BY_POSITION}"
        )
    return series.iloc[found]


def aligned_on_positions(series: Any, own: Any) -> Any:
    """The same for rows without labels. A Series' index counts only if it can be their positions."""
    import pandas as pd

    if series.index.equals(own):
        return series
    are_positions = series.index.dtype.kind in "iu" and own.isin(series.index).all()
    if not are_positions and len(series) == len(own):
        return series
    if are_positions and not series.index.equals(pd.RangeIndex(len(series))):
        raise SelectionError(
            "these rows have no labels, and the Series' index may or may not mean their positions; "
            f"if it does, pass series.loc[result.index], and {BY_POSITION}"
        )
    return aligned_on_labels(series, own)


def aligned_on_names(series: Any, names: list[str]) -> Any:
    """The cell of `series` for each name. One whose index only counts its cells is taken in order."""
    import pandas as pd

    named = series.set_axis([str(label) for label in series.index])
    if series.index.equals(pd.RangeIndex(len(names))) and set(named.index) != set(names):
        return series
    return aligned_on_labels(named, pd.Index(names))


def _lookup(series: Any, labels: Any) -> Array:
    if series.index.nlevels != labels.nlevels:
        return np.full(len(labels), -1)
    if labels.nlevels > 1 and None not in labels.names and set(labels.names) == set(series.index.names):
        labels = labels.reorder_levels(series.index.names)
    return series.index.get_indexer(labels)
