"""Joining the caller's rows to an explanation that was logged without them."""

import zlib
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ferroshap import Explanation
from ferroshap.errors import InputError, UnsupportedError, listing


def as_table(data: Any) -> Any:
    """A pandas frame, a CSR matrix or a 2-D array."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if sparse.issparse(data):
        return data.tocsr()
    if isinstance(data, np.ndarray):
        return np.atleast_2d(data)
    if isinstance(data, list | tuple):
        cells = np.atleast_2d(data)
        return np.atleast_2d(np.array(data, dtype=object)) if cells.dtype.kind == "U" else cells
    if not is_other_frame(data):
        raise UnsupportedError(f"data is a {type(data).__name__}; pass the array or the table that was explained")
    return nw.from_native(data).to_pandas()


def is_other_frame(data: Any) -> bool:
    """Whether `data` is a table in memory from a library other than pandas, such as Polars."""
    return not isinstance(data, pd.DataFrame) and isinstance(nw.from_native(data, pass_through=True), nw.DataFrame)


def take(table: Any, positions: Any) -> Any:
    return table.iloc[positions] if isinstance(table, pd.DataFrame) else table[positions]


def cells_behind(result: Explanation, table: Any, array_columns: list[str] | None = None) -> Any:
    """The rows of `table` that `result` explains, with the columns of each of its features in turn.

    `array_columns` names the columns of a table that has no names itself.
    """
    groups = result.groups or {}
    wanted = [column for name in result.feature_names for column in groups.get(name, [name])]
    rows = take(table, result.row_positions)
    if isinstance(table, pd.DataFrame):
        names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in table.columns]
    elif array_columns and len(array_columns) == table.shape[1]:
        names = array_columns
    elif not groups and len(wanted) == table.shape[1]:
        return rows
    else:
        raise InputError(f"data must have the explanation's {len(wanted)} columns, by name if they were grouped")
    position = {name: at for at, name in enumerate(names)}
    if missing := [column for column in wanted if column not in position]:
        raise InputError(f"data lacks the columns {listing(missing)}")
    chosen = [position[column] for column in wanted]
    return rows.iloc[:, chosen] if isinstance(rows, pd.DataFrame) else rows[:, chosen]


def with_cells(result: Explanation, cells: Any) -> Explanation:
    """`result` with the data and the row labels of what `cells_behind` gave."""
    full = result.with_all_axes()
    full = replace(
        full,
        data=_per_feature(result, cells) if result.groups else cells,
        row_labels=cells.index if isinstance(cells, pd.DataFrame) else None,
    )
    return full.without_axes(set(full.axes) - set(result.axes))


def digest(data: Any) -> str:
    """A checksum of a table's cells that does not depend on their dtypes. It is too short to hold any row."""
    table = as_table(data)
    if sparse.issparse(table):
        rows, columns, numbers = sparse.find(table)
        table = np.column_stack([rows, columns, numbers])
    checksum = 0
    for _, column in pd.DataFrame(table).items():
        checksum = zlib.crc32(_plain_bytes(column), checksum)
    return f"{checksum:08x}"


def _per_feature(result: Explanation, cells: Any) -> Any:
    """A column for each feature. A group of several columns has no one value, so it is missing."""
    frame = pd.DataFrame(cells)
    columns, at = {}, 0
    for name in result.feature_names:
        size = len((result.groups or {}).get(name, [name]))
        columns[name] = frame.iloc[:, at].infer_objects().array if size == 1 else np.nan
        at += size
    return pd.DataFrame(columns, frame.index)


def _plain_bytes(column: Any) -> bytes:
    if pd.api.types.is_numeric_dtype(column):
        return _number_bytes(column.to_numpy(float, na_value=np.nan))
    try:
        codes, labels = pd.factorize(column)
    except TypeError:  # Cells such as lists cannot be hashed.
        codes, labels = pd.factorize(column.map(str))
    labels = labels.tolist()
    if all(isinstance(label, int | float | np.number | np.bool_) for label in labels):
        return _number_bytes(np.array([*labels, np.nan], float)[codes])
    return codes.astype("<i8").tobytes() + "\0".join(map(str, labels)).encode(errors="backslashreplace")


def _number_bytes(numbers: Any) -> bytes:
    """Fractions count to float32's precision, since a trip through a CSV file can change their last bit."""
    with np.errstate(over="ignore"):
        plain = np.where(numbers == np.rint(numbers), numbers, numbers.astype(np.float32)) + 0.0
    plain[np.isnan(plain)] = np.nan  # NaN has many bit patterns, and adding zero left zero only one.
    return plain.astype("<f8", copy=False).tobytes()
