"""Mixes sparse rows with one background row, without ever filling in their whole width."""

from typing import Any

import numpy as np

from ferroshap._data.draws import Draws
from ferroshap._data.masker import coalitions
from ferroshap._data.table import SparseTable, Table
from ferroshap._types import Array, Flags
from ferroshap.errors import InputError


class Pair:
    """A row and a background row, cut down to the columns that either stores."""

    def __init__(self, rows: Any, row: int, background: Any, other: int, player_of: Array) -> None:
        sides = _stored(rows, row), _stored(background, other)
        self.columns = np.union1d(sides[0][0], sides[1][0])
        #: The row's side, then the background's. To some models a cell that is not stored is missing, and not zero.
        self.is_stored = np.array([np.isin(self.columns, columns, assume_unique=True) for columns, _ in sides])
        self.cells = np.zeros(self.is_stored.shape, rows.dtype)
        self.cells[self.is_stored] = np.concatenate([cells for _, cells in sides])
        ours, theirs = self.cells
        are_equal = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        owners = player_of[self.columns]
        #: Those in whose columns the two differ. The pair's game has no other players.
        self.players = np.unique(owners[~(are_equal & self.is_stored.all(axis=0))])
        #: Each column's player among those. Equal cells may follow anyone.
        self.seats = np.minimum(np.searchsorted(self.players, owners), len(self.players) - 1)


class SparseMasker:
    """Each of its inputs is a pair, which has a game of its own. `form` is a matrix like those to give."""

    def __init__(self, pairs: list[Pair], form: Any) -> None:
        self._pairs, self._form = pairs, form

    def differs(self, row: int) -> Flags:
        return np.ones((1, len(self._pairs[row].players)), bool)

    def key(self, row: int) -> list[int]:
        pair = self._pairs[row]
        numbers = pair.cells[pair.is_stored].astype(float)
        return [*pair.columns.tolist(), *numbers.view(np.uint64).tolist()]

    def mix(self, requests: list[tuple[int, Draws]]) -> Table:
        cells, columns, counts = [], [], [np.zeros(1, np.int64)]
        for request in requests:
            pair = self._pairs[request[0]]
            is_present = coalitions(request)[:, pair.seats]
            is_stored = np.where(is_present, *pair.is_stored)
            cells.append(np.where(is_present, *pair.cells)[is_stored])
            columns.append(np.broadcast_to(pair.columns, is_stored.shape)[is_stored])
            counts.append(is_stored.sum(axis=1))
        starts = np.cumsum(np.concatenate(counts)).astype(self._form.indptr.dtype)
        parts = np.concatenate(cells), np.concatenate(columns).astype(starts.dtype), starts
        return SparseTable(type(self._form)(parts, shape=(len(starts) - 1, self._form.shape[1])))


def in_one_form(rows: Table, background: Table) -> tuple[Any, Any]:
    """Both as CSR matrices of one class and dtype: the rows' own, if the background's cells fit in it."""
    if (numbers := background.plain()) is None:
        raise InputError("X is a sparse matrix, so the background must hold only numbers")
    ours, theirs = rows.cells, type(rows.cells)(numbers)
    with np.errstate(invalid="ignore", over="ignore"):
        is_lossless = np.array_equal(theirs.data.astype(ours.dtype), theirs.data, equal_nan=True)
    dtype = ours.dtype if is_lossless else np.result_type(ours.dtype, theirs.dtype)
    return ours.astype(dtype, copy=False), theirs.astype(dtype, copy=False)


def _stored(matrix: Any, row: int) -> tuple[Array, Array]:
    own = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return matrix.indices[own], matrix.data[own]
