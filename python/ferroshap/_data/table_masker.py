"""Builds model rows that mix explained rows with the background, in the caller's form and dtypes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.draws import Draws
from ferroshap._data.pool import frame_like, gathered, pooled, taken
from ferroshap._data.table import Table
from ferroshap._types import Array, Flags


@dataclass(frozen=True)
class _Block:
    """Columns that are mixed together: cells of one plain dtype, or positions in the pool for all others."""

    columns: Array
    cells: Array
    player_of: Array
    dtype: Any


class TableMasker:
    """Holds a pool of some rows to explain, followed by the background."""

    def __init__(self, rows: Table, background: Table, player_of: Array, players: int) -> None:
        self._players = players
        self._form, self._count, self._player_of = rows, len(rows), player_of
        self._pool = pooled(rows, background)
        dtypes = list(self._pool.cells.dtypes) if rows.kind == "frame" else [self._pool.cells.dtype] * rows.width
        groups: dict[Any, list[int]] = {}
        for at, dtype in enumerate(dtypes):
            is_plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8
            groups.setdefault(dtype.str if is_plain else None, []).append(at)
        self._blocks = [self._block(np.array(columns), dtype and np.dtype(dtype)) for dtype, columns in groups.items()]
        self._codes, self._keys = self._fingerprints()

    def _block(self, columns: Array, dtype: Any) -> _Block:
        if dtype is None:
            cells = np.arange(len(self._pool), dtype=np.uint32)[:, None].repeat(len(columns), axis=1)
        else:
            cells = np.ascontiguousarray(self._pool.columns(columns).cells).view(f"u{dtype.itemsize}")
        return _Block(columns, cells, np.ascontiguousarray(self._player_of[columns]), dtype)

    def _fingerprints(self) -> tuple[Array, Array]:
        """For each cell, a code that equal cells of the pool share, and a key that depends on its content alone."""
        codes = np.empty((len(self._pool), self._pool.width), np.uint64)
        keys = np.empty((self._count, self._pool.width), np.uint64)
        for block in self._blocks:
            if block.dtype is not None:
                codes[:, block.columns] = block.cells
                keys[:, block.columns] = _number_keys(block.cells[: self._count].view(block.dtype))
                continue
            for at in block.columns:
                codes[:, at], keys[:, at] = _label_fingerprints(self._pool.column(at), self._count)
        return codes, keys

    def key(self, row: int) -> list[int]:
        return self._keys[row].tolist()

    def differs(self, row: int) -> Flags:
        unequal = self._codes[self._count :] != self._codes[row]
        differs = np.zeros((len(unequal), self._players), bool)
        backgrounds, columns = np.nonzero(unequal)
        differs[backgrounds, self._player_of[columns]] = True
        return differs

    def rows(self, index: Array) -> Table:
        """Unmixed rows of the pool."""
        cells = self._pool.rows(index).cells
        return self._form.like(cells.reset_index(drop=True) if self._form.kind == "frame" else cells)

    def mix(self, requests: list[tuple[int, Draws]]) -> Table:
        """The model rows for some rows' draws, one after another."""
        size, is_frame = sum(draws.size for _, draws in requests), self._form.kind == "frame"
        filled = [
            np.empty((size, len(block.columns)), block.cells.dtype, "F" if is_frame else "C") for block in self._blocks
        ]
        start = 0
        for row, draws in requests:
            for block, out in zip(self._blocks, filled, strict=True):
                source = block.cells[row], block.cells[self._count :], block.player_of
                core.fill_masked(draws, source, out[start : start + draws.size])
            start += draws.size
        if is_frame:
            return self._form.like(self._frame(filled))
        dtype = self._blocks[0].dtype
        return self._form.like(gathered(self._pool, filled[0]) if dtype is None else filled[0].view(dtype))

    def _frame(self, filled: list[Array]) -> Any:
        import pandas as pd

        pool = self._pool.cells
        if len(filled) == 1 and self._blocks[0].dtype is not None:
            return pd.DataFrame(filled[0].view(self._blocks[0].dtype), columns=pool.columns, copy=False)
        columns = {}
        for block, out in zip(self._blocks, filled, strict=True):
            for at, cells in zip(block.columns.tolist(), out.T, strict=True):
                columns[at] = taken(self._pool, at, cells) if block.dtype is None else cells.view(block.dtype)
        return frame_like(self._pool, columns)


def _number_keys(cells: Array) -> Array:
    numbers = cells.astype(float)
    return np.where(np.isnan(numbers), 0, numbers.view(np.uint64))


def _label_fingerprints(column: Any, explained: int) -> tuple[Array, Array]:
    import pandas as pd

    own = np.arange(len(column))
    try:
        codes = pd.factorize(column)[0]
    except TypeError:  # Cells such as lists cannot be compared, so none count as equal.
        codes = own
    # None and NaN may mean different things to a model, so missing objects equal nothing either.
    codes = np.where(codes < 0, len(column) + own * (column.dtype == object), codes)
    head = column.iloc[:explained]
    if column.dtype.kind in "biuf":
        return codes, _number_keys(head.to_numpy(dtype=float, na_value=np.nan))
    texts = np.array([str(cell) for cell in head], dtype=object)
    return codes, np.where(head.isna(), 0, pd.util.hash_array(texts))
