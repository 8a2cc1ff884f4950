"""Gives served rows back the form that they lose when MLflow's signature rebuilds them cell by cell."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Form:
    #: A frame or an array with no rows.
    blank: Any
    #: The columns, or an array's positions, whose missing cells are None. pandas may have made those NaN.
    with_none: frozenset[Any]

    @classmethod
    def of(cls, example: Any, known_with_none: list[Any]) -> Self:
        if isinstance(example, pd.DataFrame):
            blank, columns = example[:0].reset_index(drop=True), list(example.items())
        else:
            blank = np.empty((0, example.shape[1]), example.dtype)
            columns = list(enumerate(example.T)) if _is_object(example) else []
        shown = [name for name, cells in columns if _is_object(cells) and any(cell is None for cell in cells)]
        return cls(blank, frozenset([*known_with_none, *shown]))

    def restore(self, rows: Any) -> Any:
        if not isinstance(rows, pd.DataFrame):
            return rows
        return self._as_frame(rows) if isinstance(self.blank, pd.DataFrame) else self._as_array(rows)

    def _as_array(self, rows: pd.DataFrame) -> Any:
        cells = rows.to_numpy(object, copy=True) if self.with_none else rows.to_numpy()
        for at in self.with_none:
            cells[:, at] = _with_none(rows.iloc[:, at])
        return cells

    def _as_frame(self, rows: pd.DataFrame) -> pd.DataFrame:
        if not self.with_none and rows.dtypes.equals(self.blank.dtypes):
            return rows
        dtypes = dict(zip(self.blank.columns.tolist(), self.blank.dtypes.tolist(), strict=True))
        columns = {
            name: _with_none(column) if name in self.with_none else _in_dtype(column, dtypes.get(name, column.dtype))
            for name, column in rows.items()
        }
        return pd.DataFrame(columns, rows.index)


def _is_object(cells: Any) -> bool:
    return pd.api.types.is_object_dtype(cells.dtype)


def _with_none(column: Any) -> Any:
    """A column of objects has lost nothing."""
    if _is_object(column):
        return column
    return pd.Series(column.to_numpy(object, na_value=None), column.index, object)


def _in_dtype(column: Any, dtype: Any) -> Any:
    """`column` in `dtype`, unless that would change a cell."""
    if isinstance(dtype, pd.CategoricalDtype):
        return _as_categorical(column, dtype)
    # NumPy casts a short column several times faster than pandas.
    are_plain = all(isinstance(own, np.dtype) and own.kind in "biuf" for own in (dtype, column.dtype))
    cells = column.to_numpy() if are_plain else column
    with suppress(TypeError, ValueError), np.errstate(all="ignore"):
        cast = cells.astype(dtype)
        if _present(cast) == _present(cells):
            return cast
    return cells


def _present(cells: Any) -> list[Any]:
    return cells[pd.notna(cells)].tolist()


def _as_categorical(column: Any, dtype: Any) -> Any:
    """Labels that `dtype` lacks come after its own."""
    codes = dtype.categories.get_indexer(column.array)
    if (codes >= 0).all():
        return pd.Categorical.from_codes(codes, dtype=dtype)
    unseen = pd.Index(column.dropna().unique()).difference(dtype.categories, sort=False)
    categories = dtype.categories.append(unseen) if len(unseen) else dtype.categories
    return pd.Categorical(column, categories, dtype.ordered)
