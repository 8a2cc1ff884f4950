"""Rows as users hold them, behind one interface."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ferroshap._types import Array
from ferroshap.errors import InputError, UnsupportedError, listing


@dataclass(slots=True)
class Table:
    """A NumPy array, a CSR matrix or a pandas frame. Other frames become pandas and can go back."""

    cells: Any
    kind: Literal["array", "sparse", "frame"]
    restore: Callable[[Any], Any] | None = None

    @classmethod
    def of(cls, data: Any, what: str = "X") -> Table:
        """Wrap `data`. A single row becomes a table of one row."""
        if isinstance(data, Table):
            return data
        if _is_a(data, "pandas", "DataFrame"):
            return cls(data, "frame")
        if _is_a(data, "pandas", "Series"):
            return cls(data.to_frame().T.infer_objects(), "frame")
        if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
            return cls(_canonical_csr(data), "sparse")
        if isinstance(data, np.ndarray | list | tuple):
            return cls(_matrix(data, what), "array")
        return _from_other_frame(data, what)

    def __len__(self) -> int:
        return len(self.cells.index) if self.kind == "frame" else self.cells.shape[0]

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def names(self) -> list[str] | None:
        """The columns' names as text, if it has any."""
        if self.kind != "frame":
            return None
        names = [
            " ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in self.cells.columns.tolist()
        ]
        if len(set(names)) < len(names):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise InputError(f"column names must be unique, but these repeat: {listing(repeated)}")
        return names

    def name(self, column: int) -> str:
        """One column's name, for a message."""
        return repr(self.cells.columns[column]) if self.kind == "frame" else str(column)

    def rows(self, index: slice | Array) -> Table:
        return replace(self, cells=self.cells.iloc[index] if self.kind == "frame" else self.cells[index])

    def columns(self, index: Sequence[int] | Array) -> Table:
        return replace(self, cells=self.cells.iloc[:, index] if self.kind == "frame" else self.cells[:, index])

    def column(self, index: int) -> Any:
        """One column as a pandas Series."""
        import pandas as pd

        if self.kind == "frame":
            return self.cells.iloc[:, index]
        cells = self.cells[:, [index]].toarray()[:, 0] if self.kind == "sparse" else self.cells[:, index]
        return pd.Series(cells, copy=False).infer_objects()

    def native(self) -> Any:
        """The rows in the form in which the caller gave them."""
        return self.restore(self.cells) if self.restore else self.cells

    def match(self, names: Sequence[str], what: str, owner: str, spell: Callable[[str], str] = str) -> list[int]:
        """The position of each of `names` among the columns, which must be exactly those."""
        own = self.names() or []
        if own == list(names):
            return list(range(len(own)))
        position = {spell(name): at for at, name in enumerate(own)}
        missing = [name for name in names if spell(name) not in position]
        wanted = {position.get(spell(name)) for name in names}
        extra = [name for at, name in enumerate(own) if at not in wanted]
        if missing or extra:
            problems = [f"lacks {listing(missing)}"] * bool(missing) + [f"also has {listing(extra)}"] * bool(extra)
            raise InputError(f"{what} must have the columns of {owner}, but it {' and '.join(problems)}")
        return [position[spell(name)] for name in names]


def is_one_row(data: Any) -> bool:
    """Whether `data` has no row axis."""
    if isinstance(data, list | tuple):
        return len(data) > 0 and np.ndim(data[0]) == 0
    return getattr(data, "ndim", 2) == 1


def _is_a(data: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the caller does not use."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name, ()))


def _matrix(data: Any, what: str) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    try:
        cells = np.asarray(data)
    except ValueError:
        raise InputError(f"the rows of {what} differ in length") from None
    if cells.dtype.kind == "U" and not isinstance(data, np.ndarray):
        cells = np.array(data, dtype=object)  # NumPy would have turned the numbers into text.
    if cells.ndim not in (1, 2):
        raise InputError(f"{what} must be one row or a table of rows, but its shape is {cells.shape}")
    return cells[None] if cells.ndim == 1 else cells


def _canonical_csr(matrix: Any) -> Any:
    matrix = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _from_other_frame(data: Any, what: str) -> Table:
    import narwhals as nw
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise UnsupportedError(
            f"{what} is a {type(data).__name__}; pass a NumPy array, a SciPy sparse matrix, "
            "or a pandas, Polars or Arrow table that is in memory"
        )
    arrow = frame.to_arrow()
    cells = arrow.to_pandas(split_blocks=True, ignore_metadata=True)
    for name, column in zip(arrow.column_names, arrow.columns, strict=True):
        if column.null_count and pa.types.is_integer(column.type):  # As floats they would lose digits.
            cells[name] = pd.Series(pd.arrays.ArrowExtensionArray(column)).convert_dtypes()
        elif pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py():  # NaN is not null there.
            cells[name] = pd.arrays.ArrowExtensionArray(column)
    schema, backend = arrow.schema, frame.implementation
    enums = {name: dtype for name, dtype in frame.schema.items() if dtype == nw.Enum}

    def restore(rows: Any) -> Any:
        table = pa.Table.from_pandas(rows, preserve_index=False)
        for at, name in enumerate(table.column_names):
            with suppress(pa.ArrowInvalid):  # A background's fractions stay fractions.
                table = table.set_column(at, schema.field(name), table[name].cast(schema.field(name).type))
        casts = [nw.col(name).cast(dtype) for name, dtype in enums.items() if name in table.column_names]
        restored = nw.from_arrow(table, backend=backend)
        return (restored.with_columns(casts) if casts else restored).to_native()

    return Table(cells, "frame", restore)
