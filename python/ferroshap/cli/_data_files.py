"""CSV and Parquet files as pandas frames of the columns that a model takes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ferroshap.cli._columns import Wanted
from ferroshap.cli._compression import ARCHIVE_ERRORS
from ferroshap.cli._csv import CsvFile
from ferroshap.cli._parquet import ParquetFile
from ferroshap.errors import FormatError, InputError, StorageError

BATCH_CELLS = 1 << 20
LEAST_SAMPLE_ROWS = 100
PARQUET_MARK = b"PAR1"
TEXT_ADVICE = "save it as CSV UTF-8, and if it is compressed, end its name in .gz, .zip or the like"


class DataFile:
    """A file whose rows can be gone through several times, with one batch in memory.

    `parse_labels` is applied to the columns that hold text.
    """

    def __init__(self, path: Path, wanted: Wanted, decimal: str | None, parse_labels: Callable[[Any], Any]) -> None:
        self._path = path
        self._has_index = wanted.index is not None
        self._parse_labels = parse_labels
        with _reading(path):
            self._source = _open(path, wanted, decimal)
        self.rows = self._source.rows
        if not self.rows:
            raise InputError(f"{path} has no rows")
        names = [column.name for column in self._source.columns]
        names = names[:-1] if self._has_index else names
        self.features = list(wanted.features or (name for name in names if name not in wanted.extras))

    def batches(self) -> Iterator[Any]:
        """The features and the extras, labelled by the index column or else by position."""
        return (self._frame(table, start) for start, table in self._tables())

    def whole(self) -> Any:
        """The features of every row."""
        return self._frame(pa.concat_tables(table for _, table in self._tables()))[self.features]

    def sample(self, seed: int) -> Any:
        """The features of a batch's worth of rows, drawn evenly from the whole file."""
        size = min(self.rows, max(LEAST_SAMPLE_ROWS, BATCH_CELLS // len(self.features)))
        drawn = np.sort(np.random.default_rng(seed).choice(self.rows, size, replace=False))
        parts = []
        for start, table in self._tables():
            first, last = np.searchsorted(drawn, [start, start + len(table)])
            parts.append(table.take(drawn[first:last] - start))
        return self._frame(pa.concat_tables(parts))[self.features]

    def _tables(self) -> Iterator[tuple[int, Any]]:
        start = 0
        with _reading(self._path):
            for table in self._source.tables():
                yield start, table
                start += len(table)

    def _frame(self, table: Any, start: int = 0) -> Any:
        index = pd.RangeIndex(start, start + len(table))
        if self._has_index:
            last = table.num_columns - 1
            index = pd.Index(table.column(last).to_pandas(integer_object_nulls=True), name=table.column_names[last])
            table = table.remove_column(last)
        frame = table.to_pandas()
        # pandas 2 would show missing text as None, which imputers do not count as missing.
        for name, dtype in frame.dtypes.items():
            if pd.api.types.is_object_dtype(dtype):
                frame[name] = frame[name].to_numpy(na_value=np.nan)
        parsed = self._parse_labels(frame[self.features])
        for name in self.features:
            if table[name].type in (pa.string(), pa.large_string()):
                frame[name] = parsed[name]
        return frame.set_axis(index)


def _open(path: Path, wanted: Wanted, decimal: str | None) -> CsvFile | ParquetFile:
    if path.exists() and not path.is_file():
        raise StorageError(f"{path} is not a regular file, and data is read more than once; save it to a file first")
    with path.open("rb") as file:
        is_parquet = file.read(len(PARQUET_MARK)) == PARQUET_MARK
    return ParquetFile(path, wanted, BATCH_CELLS) if is_parquet else CsvFile(path, wanted, decimal, BATCH_CELLS)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise FormatError(f"{path} is neither Parquet nor UTF-8 text; {TEXT_ADVICE}") from None
    except (pa.ArrowException, *ARCHIVE_ERRORS) as error:
        advice = f"; {TEXT_ADVICE}" if "UTF8" in str(error) else ""
        raise FormatError(f"{path} cannot be read: {error}{advice}") from error
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror or error}") from error
