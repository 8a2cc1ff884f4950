"""Writing batches of results as one Parquet file."""

import shutil
from collections.abc import Iterable, Iterator
from itertools import groupby
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ferroshap._result.atomic import drafting
from ferroshap._result.layout import Layout, to_arrow
from ferroshap._result.reading import native_file
from ferroshap._result.record import Record
from ferroshap.errors import InputError


def write_records(records: Iterable[Record], path: str | PathLike[str]) -> None:
    """A Parquet file's schema cannot change, so a batch that needs a wider one starts a part, and parts are merged."""
    with drafting(path) as draft, TemporaryDirectory(".tmp", ".ferroshap-", draft.parent) as folder:
        parts: list[tuple[Path, Layout]] = []
        for layout, batches in groupby(_in_growing_layout(records), key=lambda batch: batch[0]):
            part = Path(folder, str(len(parts)))
            # The first part is usually the only one, so it is written in place.
            _write((table for _, table in batches), layout, part if parts else draft)
            parts.append((part, layout))
        if not parts:
            raise InputError("there is no batch to save")
        if len(parts) > 1:
            shutil.copyfile(draft, Path(folder, "0"))
            _, widest = parts[-1]
            _write(_merged(parts, widest), widest, draft)


def _in_growing_layout(records: Iterable[Record]) -> Iterator[tuple[Layout, Any]]:
    """Each record as a table, in a layout that also holds all records before it."""
    layout = None
    for record in records:
        if not isinstance(record, Record):
            raise InputError(f"a batch must be an Explanation, not a {type(record).__name__}; see Explainer.batches")
        table, own = to_arrow(record)
        layout = own if layout is None else layout.widened(own)
        yield layout, layout.holding(table, own)


def _merged(parts: list[tuple[Path, Layout]], widest: Layout) -> Iterator[Any]:
    for part, own in parts:
        with native_file(part) as file:
            parquet = pq.ParquetFile(file)
            for group in range(parquet.num_row_groups):
                yield widest.holding(parquet.read_row_group(group), own)
        part.unlink()


def _write(tables: Iterable[Any], layout: Layout, path: Path) -> None:
    schema = layout.schema()
    categorical = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    repetitive = [name for name in schema.names if name.startswith(("data_", "base_"))]
    options = {"use_dictionary": categorical + repetitive, "write_page_checksum": True, "write_statistics": ["row"]}
    with native_file(path, "wb") as file, pq.ParquetWriter(file, schema, **options) as writer:
        for table in tables:
            writer.write_table(table)
