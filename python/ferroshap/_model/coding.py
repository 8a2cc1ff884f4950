"""A table's cells as the numbers that trees and coefficients read."""

import math
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ferroshap._data.table import Table
from ferroshap._model.labels import EXACT_INTEGERS, Coder, Notes
from ferroshap._types import Array
from ferroshap.errors import InputError

#: Up to this many rows are read faster cell by cell than column by column.
LISTED_ROWS = 48


@dataclass(frozen=True, kw_only=True)
class Coding:
    """How a library reads cells. A loader with rules of its own extends it."""

    #: By column, for those that hold labels.
    coders: Mapping[int, Coder] = field(default_factory=dict)
    #: Whether the library rounds whole numbers straight to float32.
    is_single: bool = False
    #: Whether it first gives all of a frame's columns one dtype, which is float64 if any holds fractions.
    casts_together: bool = False

    def __call__(self, table: Table, notes: Notes) -> Any:
        """A float array or a CSR matrix, with NaN for missing cells, copied only if it must be."""
        coders = self.coders_for(table)
        matrix = None if coders else self._at_once(table)
        if matrix is None and len(table) <= LISTED_ROWS:
            matrix = self._cell_by_cell(table, coders)
        return self._column_by_column(table, coders, notes) if matrix is None else matrix

    def coders_for(self, table: Table) -> Mapping[int, Coder]:
        return self.coders

    @property
    def label_columns(self) -> Iterable[int]:
        return self.coders

    def _at_once(self, table: Table) -> Any:
        cells = table.plain()
        if cells is None:
            return None
        if cells.dtype.char not in "fd" or not cells.dtype.isnative:
            return cells.astype(np.float32 if self.is_single else np.float64)
        if table.kind == "sparse":
            return cells
        if cells.dtype.char == "d" and table.kind == "frame" and self._may_round_twice(cells):
            return None
        return cells if cells.flags.aligned else cells.copy()

    def _cell_by_cell(self, table: Table, coders: Mapping[int, Coder]) -> Array | None:
        """`None` if any cell is out of the ordinary."""
        cells = array("d")
        try:
            for given in table.listed():
                row = list(given)
                for at, coder in coders.items():
                    row[at] = coder.code(row[at])
                cells.extend([math.nan if cell is None else cell for cell in row])
        except KeyError, TypeError, ValueError, OverflowError:
            return None
        matrix = np.frombuffer(cells).reshape(table.shape)
        return None if self._may_round_twice(matrix) else matrix

    def _column_by_column(self, table: Table, coders: Mapping[int, Coder], notes: Notes) -> Array:
        matrix, whole = np.empty(table.shape, order="F"), {}
        for at in range(table.width):
            cells = coders[at].codes(table, at, notes) if at in coders else table.numbers(at)
            matrix[:, at] = cells
            if at not in coders and cells.dtype.kind != "f":
                whole[at] = cells
        has_fractions = len(whole) + len(coders) < table.width
        if self.is_single and table.kind == "frame" and not (self.casts_together and has_fractions):
            for at, cells in whole.items():
                matrix[:, at] = cells.astype(np.float32)
        return matrix

    def _may_round_twice(self, matrix: Array) -> bool:
        """Whether a whole number may already have been rounded on its way to float64."""
        if not self.is_single or not matrix.size:
            return False
        return bool(max(np.fmax.reduce(matrix, None), -np.fmin.reduce(matrix, None)) >= EXACT_INTEGERS)


@dataclass(frozen=True, kw_only=True)
class StrictCoding(Coding):
    """Refuses the cells for which the model's library gives no prediction."""

    allows_missing: bool = False

    def __call__(self, table: Table, notes: Notes) -> Any:
        matrix = super().__call__(table, notes)
        is_dense = isinstance(matrix, np.ndarray)
        cells = matrix if is_dense else matrix.data
        largest = np.float64(np.finfo(np.float32 if self.is_single else np.float64).max)
        if not cells.size or (-largest <= cells.min() and cells.max() <= largest):
            return matrix
        unusable = np.abs(cells) > largest
        if not (self.allows_missing and is_dense):
            unusable |= np.isnan(cells)
        if unusable.any():
            first = tuple(np.argwhere(unusable)[0])
            name = table.name(int(first[1] if is_dense else matrix.indices[first]))
            raise InputError(f"column {name} holds {cells[first]}, for which this model has no prediction")
        return matrix
