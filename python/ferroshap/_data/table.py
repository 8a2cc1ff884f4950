"""Rows as users hold them, behind one interface."""

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ferroshap._data import arrow, series, tensors
from ferroshap._types import Array
from ferroshap.errors import InputError, UnsupportedError, listing

#: pandas hands over this many rows faster one by one than as an array of objects.
FEW_ROWS = 3
#: From this width on, one row comes faster as a Series, where pandas keeps the columns apart as it does for a file.
WIDE_ROW = 48
#: Up to this many rows become an array faster than pandas picks some of them.
CHEAP_ROWS = 1024


class Table(ABC):
    """A NumPy array, a CSR matrix or a frame. Any frame's `cells` are pandas, made when first asked for."""

    kind: Literal["array", "sparse", "frame"]
    cells: Any
    shape: tuple[int, int]

    @staticmethod
    def of(data: Any, what: str = "X") -> Table:
        """Wrap `data`. A single row becomes a table of one row."""
        if is_a(data, "pandas", "DataFrame"):
            return PandasTable(data)
        if isinstance(data, np.ndarray | list | tuple):
            return ArrayTable(_matrix(data, what))
        if isinstance(data, Table):
            return data
        if isinstance(data, Mapping) or is_a(data, "pandas", "Series"):
            return RecordTable(data)
        if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
            return SparseTable(_canonical_csr(data))
        if tensors.is_tensor(data):
            return TensorTable(_matrix(tensors.to_array(data), what), tensors.TensorForm.of(data))
        if isinstance(data, str):
            raise UnsupportedError(f"{what} is a string; pass a table, or use explain_text for a document")
        if (frame := arrow.as_frame(data)) is not None:
            return ArrowTable(frame)
        raise UnsupportedError(
            f"{what} is a {type(data).__name__}; pass a NumPy array, a SciPy sparse matrix, a dict, "
            "or a pandas, Polars or Arrow table that is in memory"
        )

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def width(self) -> int:
        return self.shape[1]

    @property
    def header(self) -> Any:
        """The columns' labels as the caller gave them, if there are any."""
        return None

    @property
    def index(self) -> Any:
        """The rows' labels, if there are any."""
        return None

    def names(self) -> list[str] | None:
        """The columns' names as text, if it has any."""
        if self.header is None:
            return None
        header = self.header if isinstance(self.header, list) else self.header.tolist()
        names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in header]
        if len(set(names)) < len(names):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise InputError(f"column names must be unique, but these repeat: {listing(repeated)}")
        return names

    def name(self, column: int) -> str:
        """One column's name, for a message."""
        return str(column) if self.header is None else repr(self.header[column])

    def match(self, names: Sequence[str], what: str, owner: str) -> list[int]:
        """The position of each of `names` among the columns, which must be exactly those."""
        own = self.names() or []
        positions = find_columns(names, own)
        problems = []
        if missing := [name for name, at in zip(names, positions, strict=True) if at is None]:
            problems.append(f"lacks {listing(missing)}")
        if extra := [own[at] for at in sorted(set(range(len(own))) - set(positions))]:
            problems.append(f"also has {listing(extra)}")
        if problems:
            raise InputError(f"{what} must have the columns of {owner}, but it {' and '.join(problems)}")
        return [at for at in positions if at is not None]

    @property
    @abstractmethod
    def dtypes(self) -> list[Any]:
        """The columns' types in the table's own terms. An array has just one."""

    def signature(self) -> Hashable:
        """Equal for tables whose columns hold the same kinds of cell."""
        return type(self), *map(series.describe, self.dtypes)

    @abstractmethod
    def rows(self, index: slice | Array) -> Table: ...

    def sample(self, positions: Array) -> Table:
        """The same as `rows`, for a table that is read once and dropped."""
        return self.rows(positions)

    @abstractmethod
    def columns(self, index: Sequence[int] | Array) -> Table: ...

    @abstractmethod
    def column(self, at: int) -> Any:
        """One column as a pandas Series."""

    @abstractmethod
    def like(self, cells: Any) -> Table:
        """Other dense `cells`, which go back to this table's form."""

    def native(self) -> Any:
        """The rows in the form in which the caller gave them."""
        return self.cells

    def plain(self) -> Any:
        """All cells as one array or sparse matrix, if they are plain numbers."""
        return None

    def listed(self) -> list[Sequence[Any]]:
        """Each row's cells as Python objects. Whole numbers may come as floats."""
        return self.cells.tolist()

    def numbers(self, at: int) -> Array:
        """One column as numbers, with NaN for missing cells. Whole numbers keep all their digits if none is missing."""
        return series.numbers(self.column(at), self.name(at))

    def distinct(self, at: int) -> tuple[Array, list[Any]]:
        """Each cell's position among a column's distinct cells, and those. A missing one is NaN or None."""
        return series.distinct(self.column(at))

    def label_columns(self) -> list[int]:
        """The columns that are categorical, or hold anything but numbers."""
        return [at for at in range(self.width) if series.holds_labels(self.column(at))]


class ArrayTable(Table):
    kind: Literal["array", "sparse"] = "array"

    def __init__(self, cells: Any) -> None:
        self.cells, self.shape = cells, cells.shape

    @property
    def dtypes(self) -> list[Any]:
        return [self.cells.dtype]

    def rows(self, index: slice | Array) -> Table:
        return type(self)(self.cells[index])

    def columns(self, index: Sequence[int] | Array) -> Table:
        return type(self)(self.cells[:, index])

    def column(self, at: int) -> Any:
        return series.of(self.cells[:, at])

    def like(self, cells: Any) -> Table:
        return ArrayTable(cells)

    def plain(self) -> Any:
        return self.cells if self.cells.dtype.kind in series.NUMBER_KINDS else None


class TensorTable(ArrayTable):
    """A PyTorch tensor, held as an array."""

    def __init__(self, cells: Any, form: tensors.TensorForm) -> None:
        super().__init__(cells)
        self._form = form

    def rows(self, index: slice | Array) -> Table:
        return self.like(self.cells[index])

    def columns(self, index: Sequence[int] | Array) -> Table:
        return self.like(self.cells[:, index])

    def like(self, cells: Any) -> Table:
        return TensorTable(cells, self._form)

    def native(self) -> Any:
        return self._form(self.cells)


class SparseTable(ArrayTable):
    kind = "sparse"

    def column(self, at: int) -> Any:
        return series.of(self.cells[:, [at]].toarray()[:, 0])

    def like(self, cells: Any) -> Table:
        return SparseTable(type(self.cells)(cells))

    def listed(self) -> list[Sequence[Any]]:
        return self.cells.toarray().tolist()


class Frame(Table):
    """What all frames do through pandas, unless they have a faster way."""

    kind = "frame"

    def rows(self, index: slice | Array) -> Table:
        return self.like(self.cells.iloc[index])

    def columns(self, index: Sequence[int] | Array) -> Table:
        return self.like(self.cells.iloc[:, index])

    def column(self, at: int) -> Any:
        return self.cells.iloc[:, at]

    def like(self, cells: Any) -> Table:
        return PandasTable(cells)


class PandasTable(Frame):
    def __init__(self, cells: Any, restore: Callable[[Any], Any] | None = None) -> None:
        self.cells, self.shape, self._restore = cells, cells.shape, restore

    @property
    def header(self) -> Any:
        return self.cells.columns

    @property
    def index(self) -> Any:
        return self.cells.index

    @cached_property
    def dtypes(self) -> list[Any]:
        return self.cells.dtypes.tolist()

    def like(self, cells: Any) -> Table:
        return PandasTable(cells, self._restore)

    def native(self) -> Any:
        return self._restore(self.cells) if self._restore else self.cells

    def plain(self) -> Any:
        kinds = set(map(type, self.dtypes))
        if not kinds <= series.NUMBER_DTYPES:
            return None
        if len(kinds) > 1:
            return self.cells.to_numpy(float)
        if len(self) == 1 and self.width >= WIDE_ROW:
            return self.cells.iloc[0].to_numpy()[None]
        return self.cells.to_numpy()

    def sample(self, positions: Array) -> Table:
        return _PandasSample(self, positions) if len(self) <= CHEAP_ROWS else self.rows(positions)

    def listed(self) -> list[Sequence[Any]]:
        if len(self) <= FEW_ROWS:
            return [self.cells.iloc[row].tolist() for row in range(len(self))]
        return self.cells.to_numpy(object).tolist()

    def label_columns(self) -> list[int]:
        others = [(at, dtype) for at, dtype in enumerate(self.dtypes) if dtype.kind in "OU"]
        return [at for at, dtype in others if dtype.name == "category" or series.holds_labels(self.column(at))]


class _PandasSample(PandasTable):
    """Some rows of a frame. Their plain numbers are read without building a frame of them."""

    def __init__(self, whole: PandasTable, positions: Array) -> None:
        self._whole, self._positions, self._restore = whole, positions, whole._restore
        self.shape, self.dtypes = (len(positions), whole.width), whole.dtypes

    @cached_property
    def cells(self) -> Any:  # type: ignore[override]
        return self._whole.cells.iloc[self._positions]

    def plain(self) -> Any:
        cells = self._whole.plain()
        return None if cells is None else cells[self._positions]


class RecordTable(Frame):
    """One row, as a mapping or a pandas Series."""

    def __init__(self, record: Any, text_columns: Sequence[int] = ()) -> None:
        self._record, self._text_columns = record, text_columns
        self._cells = list(record.values()) if isinstance(record, Mapping) else record.tolist()
        self.shape = 1, len(self._cells)

    def with_text_in(self, columns: Sequence[int]) -> RecordTable:
        """A lone NaN does not show that its column holds text, and encoders refuse it in a column of floats."""
        return RecordTable(self._record, columns)

    @cached_property
    def cells(self) -> Any:
        frame = self._inferred()
        for at in self._text_columns:
            if isinstance(cell := self._cells[at], float | np.floating) and np.isnan(cell):
                frame.isetitem(at, frame.iloc[:, at].astype(object))
        return frame

    def _inferred(self) -> Any:
        import pandas as pd

        if not isinstance(self._record, Mapping):
            return self._record.to_frame().T.infer_objects()
        for name, cell in self._record.items():
            if np.ndim(cell):
                raise InputError(f"a dict is one row, but {name!r} holds several cells; make it a DataFrame")
        return pd.DataFrame([self._cells], columns=self.header)

    @cached_property
    def header(self) -> Any:
        return list(self._record) if isinstance(self._record, Mapping) else self._record.index

    @property
    def index(self) -> Any:
        return None if isinstance(self._record, Mapping) or self._record.name is None else self.cells.index

    @property
    def dtypes(self) -> list[Any]:
        # A missing cell or a whole number in one request and not in the next is no new kind of table.
        return [isinstance(cell, str) for cell in self._cells]

    def listed(self) -> list[Sequence[Any]]:
        return [self._cells]

    def label_columns(self) -> list[int]:
        return [at for at, cell in enumerate(self._cells) if isinstance(cell, str)]


class ArrowTable(Frame):
    """A Polars or Arrow table, held as a narwhals frame."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.shape = frame, frame.shape

    def __reduce__(self) -> tuple[Any, ...]:
        return Table.of, (self.native(),)

    @cached_property
    def _arrow(self) -> Any:
        return self._frame.to_arrow()

    @cached_property
    def cells(self) -> Any:
        return arrow.to_pandas(self._arrow)

    @cached_property
    def header(self) -> Any:
        return self._frame.columns

    @cached_property
    def dtypes(self) -> list[Any]:
        return arrow.dtypes(self._frame)

    def rows(self, index: slice | Array) -> Table:
        return ArrowTable(self._frame[np.arange(len(self))[index]])

    def columns(self, index: Sequence[int] | Array) -> Table:
        return ArrowTable(self._frame[[self.header[at] for at in index]])

    def like(self, cells: Any) -> Table:
        return PandasTable(cells, arrow.Restorer.of(self._frame, self._arrow.schema))

    def native(self) -> Any:
        return self._frame.to_native()

    def listed(self) -> list[Sequence[Any]]:
        return self._frame.rows()

    def numbers(self, at: int) -> Array:
        found = arrow.numbers(self._arrow.column(at))
        return super().numbers(at) if found is None else found

    def distinct(self, at: int) -> tuple[Array, list[Any]]:
        return arrow.distinct(self._arrow.column(at))

    def label_columns(self) -> list[int]:
        return [at for at, field in enumerate(self._arrow.schema) if arrow.holds_labels(field.type)]


class Reordered(Frame):
    """Some of a frame's columns in another order. A few rows are read from it without building that frame."""

    def __init__(self, whole: Table, order: list[int]) -> None:
        self._whole, self._order, self.shape = whole, order, (len(whole), len(order))

    @cached_property
    def _built(self) -> Table:
        return self._whole.columns(self._order)

    @property
    def cells(self) -> Any:  # type: ignore[override]
        return self._built.cells

    @cached_property
    def header(self) -> Any:
        header = list(self._whole.header)
        return [header[at] for at in self._order]

    @cached_property
    def dtypes(self) -> list[Any]:
        dtypes = self._whole.dtypes
        return [dtypes[at] for at in self._order]

    def rows(self, index: slice | Array) -> Table:
        return self._built.rows(index)

    def like(self, cells: Any) -> Table:
        return self._built.like(cells)

    def native(self) -> Any:
        return self._built.native()

    def plain(self) -> Any:
        cells = self._whole.plain()
        return None if cells is None else cells[:, self._order]

    def listed(self) -> list[Sequence[Any]]:
        return [[row[at] for at in self._order] for row in self._whole.listed()]

    def numbers(self, at: int) -> Array:
        return self._whole.numbers(self._order[at])

    def distinct(self, at: int) -> tuple[Array, list[Any]]:
        return self._whole.distinct(self._order[at])

    def label_columns(self) -> list[int]:
        labelled = set(self._whole.label_columns())
        return [at for at, source in enumerate(self._order) if source in labelled]


def find_columns(names: Sequence[str], columns: Sequence[str]) -> list[int | None]:
    """Where each of a model's names is among the columns. LightGBM writes `_` for a space, even inside a wrapper."""
    position = {column.replace(" ", "_"): at for at, column in enumerate(columns)}
    position |= {column: at for at, column in enumerate(columns)}
    return [position.get(name) for name in names]


def is_one_row(data: Any) -> bool:
    """Whether `data` has no row axis."""
    if isinstance(data, list | tuple):
        return len(data) > 0 and np.ndim(data[0]) == 0
    return isinstance(data, Mapping) or getattr(data, "ndim", 2) == 1


def is_a(data: Any, module: str, name: str) -> bool:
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
        others = "; for other inputs, use explain_image or explain_sequence" if cells.ndim > 2 else ""
        raise InputError(f"{what} must be one row or a table of rows, but its shape is {cells.shape}{others}")
    return cells[None] if cells.ndim == 1 else cells


def _canonical_csr(matrix: Any) -> Any:
    matrix = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
