"""A Parquet file as a stream of tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ferroshap.cli._columns import Wanted

BUFFER_BYTES = 1 << 20


class ParquetFile:
    def __init__(self, path: Path, wanted: Wanted, batch_cells: int) -> None:
        self._file = pq.ParquetFile(path, pre_buffer=False, buffer_size=BUFFER_BYTES)
        self._batch_cells = batch_cells
        schema = self._file.schema_arrow
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        stored = [index for index in indexes if isinstance(index, str)]
        # pandas stores evenly spaced ids as a start and a step, and not as a column.
        self._ranges = {str(index["name"]): index for index in indexes if isinstance(index, dict) and index["name"]}
        self._ranges = {name: index for name, index in self._ranges.items() if name not in schema.names}
        self._header = [*schema.names, *self._ranges]
        self.columns = wanted.find(self._header, path, not_features=[*stored, *self._ranges])
        self.rows: int = self._file.metadata.num_rows

    def tables(self) -> Iterator[Any]:
        titles = [self._header[column.position] for column in self.columns]
        stored = [title for title in dict.fromkeys(titles) if title not in self._ranges]
        start = 0
        for batch in self._file.iter_batches(max(1, self._batch_cells // len(titles)), columns=stored):
            positions = np.arange(start, start + len(batch))
            counted = {name: index["start"] + index["step"] * positions for name, index in self._ranges.items()}
            cells = [counted[title] if title in counted else batch[title] for title in titles]
            yield pa.table(cells, [column.name for column in self.columns])
            start += len(batch)
