"""Reading Polars and Arrow tables, and carrying their rows to pandas and back."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ferroshap._types import Array


def as_frame(data: Any) -> Any:
    """A narwhals frame, or `None` if `data` is no table in memory."""
    import narwhals as nw
    import pyarrow as pa

    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    frame = nw.from_native(data, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def dtypes(frame: Any) -> list[Any]:
    """The library's own, which are many times quicker to list than narwhals'."""
    native = frame.to_native()
    return native.schema.types if frame.implementation.is_pyarrow() else list(native.dtypes)


def holds_labels(dtype: Any) -> bool:
    from pyarrow import types

    return types.is_dictionary(dtype) or "string" in str(dtype)


def numbers(column: Any) -> Array | None:
    """`None` unless the column's type is one of plain numbers."""
    from pyarrow import types

    is_plain = types.is_integer(column.type) or types.is_floating(column.type)
    return column.to_numpy() if is_plain or (types.is_boolean(column.type) and not column.null_count) else None


def distinct(column: Any) -> tuple[Array, list[Any]]:
    import pyarrow as pa

    cells = column.combine_chunks()
    cells = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    labels = [*cells.dictionary.to_pylist(), None]
    codes = cells.indices.cast(pa.int64()).fill_null(len(labels) - 1).to_numpy()
    occurs = np.bincount(codes, minlength=len(labels)) > 0
    return (np.cumsum(occurs) - 1)[codes], [labels[at] for at in np.flatnonzero(occurs)]


def to_pandas(table: Any) -> Any:
    """A frame in which no cell has changed."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    for at, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):  # Polars' codes are unsigned, which older releases cannot convert.
            signed = pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered)
            table = table.set_column(at, field.name, table.column(at).cast(signed))
    cells = table.to_pandas(split_blocks=True, ignore_metadata=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and pa.types.is_integer(column.type):  # As floats they would lose digits.
            cells[name] = pd.Series(pd.arrays.ArrowExtensionArray(column)).convert_dtypes()
        elif pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py():  # NaN is not null there.
            cells[name] = pd.arrays.ArrowExtensionArray(column)
    return cells


@dataclass(frozen=True)
class Restorer:
    """Turns pandas rows back into a caller's kind of frame, with its types."""

    schema: Any
    backend: Any
    enums: dict[str, Any]

    @classmethod
    def of(cls, frame: Any, schema: Any) -> Self:
        import narwhals as nw

        enums = {name: dtype for name, dtype in frame.schema.items() if dtype == nw.Enum}
        return cls(schema, frame.implementation, enums)

    def __call__(self, rows: Any) -> Any:
        import narwhals as nw
        import pyarrow as pa

        table = pa.Table.from_pandas(rows, preserve_index=False)
        for at, name in enumerate(table.column_names):
            field = self.schema.field(name)
            with suppress(pa.ArrowInvalid):  # A background's fractions stay fractions.
                table = table.set_column(at, field, table[name].cast(field.type))
        casts = [nw.col(name).cast(dtype) for name, dtype in self.enums.items() if name in table.column_names]
        restored = nw.from_arrow(table, backend=self.backend)
        return (restored.with_columns(casts) if casts else restored).to_native()
