"""Rows and a background as one table, from which mixes of them are taken."""

from typing import Any

import numpy as np

from ferroshap._data.table import ArrayTable, PandasTable, Table
from ferroshap._types import Array
from ferroshap.errors import InputError


def pooled(rows: Table, background: Table) -> Table:
    """Both tables as one dense table. The background takes the rows' dtypes where that loses nothing."""
    ours, theirs = (table.cells.toarray() if table.kind == "sparse" else table.cells for table in (rows, background))
    if rows.kind != "frame":
        return ArrayTable(_pooled_arrays(ours, np.asarray(theirs)))
    import pandas as pd

    if background.kind != "frame":
        theirs = pd.DataFrame(theirs).infer_objects()
    theirs = theirs.set_axis(ours.columns, axis=1)
    if not theirs.dtypes.equals(ours.dtypes) or (ours.dtypes == "category").any():
        pairs = [_in_one_dtype(ours.iloc[:, at], theirs.iloc[:, at]) for at in range(rows.width)]
        ours, theirs = (pd.concat(side, axis=1) for side in zip(*pairs, strict=True))
    return PandasTable(pd.concat([ours, theirs], ignore_index=True))


def gathered(pool: Table, sources: Array) -> Any:
    """The cells of a new table, in which column `j` of row `i` comes from the pool's row `sources[i, j]`."""
    if pool.kind != "frame":
        return np.take_along_axis(pool.cells, sources, axis=0)
    return frame_like(pool, {at: taken(pool, at, sources[:, at]) for at in range(pool.width)})


def taken(pool: Table, column: int, rows: Array) -> Any:
    return pool.column(column).array.take(rows)


def frame_like(pool: Table, columns: dict[int, Any]) -> Any:
    """A pandas frame with the pool's names and dtypes, from the cells of each of its columns."""
    import pandas as pd

    typed = {at: pd.Series(columns[at], dtype=dtype, copy=False) for at, dtype in enumerate(pool.dtypes)}
    frame = pd.DataFrame(typed, copy=False)
    frame.columns = pool.header
    return frame


def _pooled_arrays(ours: Array, theirs: Array) -> Array:
    is_numeric = ours.dtype.kind in "biuf" and theirs.dtype.kind in "biuf"
    if not is_numeric and ours.dtype.kind != theirs.dtype.kind:
        ours, theirs = ours.astype(object), theirs.astype(object)
    with np.errstate(invalid="ignore", over="ignore"):
        is_lossless = is_numeric and np.array_equal(theirs.astype(ours.dtype), theirs, equal_nan=True)
    return np.concatenate([ours, theirs.astype(ours.dtype) if is_lossless else theirs])


def _in_one_dtype(ours: Any, theirs: Any) -> tuple[Any, Any]:
    if ours.dtype.name == "category":
        labels = theirs.dropna().astype(object).unique()
        ours = ours.cat.add_categories([label for label in labels if label not in ours.cat.categories])
        return ours, theirs.astype(object).astype(ours.dtype)
    if ours.dtype.kind in "biuf" and theirs.dtype.kind == "O" and any(isinstance(cell, str) for cell in theirs):
        if ours.notna().any():
            raise InputError(f"column {ours.name!r} holds numbers in X but text in the background")
        return ours.astype(theirs.dtype), theirs
    try:
        cast = theirs.astype(ours.dtype)
    except TypeError, ValueError:
        return ours, theirs
    is_lossless = cast.isna().equals(theirs.isna()) and cast.dropna().tolist() == theirs.dropna().tolist()
    return ours, cast if is_lossless else theirs
