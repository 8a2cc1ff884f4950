"""A CSV as a stream of typed tables. It is read once to settle the types, and again whenever its rows are needed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ferroshap._batching import in_tables
from ferroshap.cli._columns import Wanted
from ferroshap.cli._compression import open_bytes
from ferroshap.cli._csv_cells import Survey, refuse_doubtful_points
from ferroshap.cli._csv_header import SEPARATORS, find_header

#: pyarrow reads a few dozen blocks ahead, and a row must fit in one.
LEAST_BLOCK_BYTES = 1 << 20
BLOCK_BYTES_PER_COLUMN = 1 << 10


class CsvFile:
    def __init__(self, path: Path, wanted: Wanted, decimal: str | None, batch_cells: int) -> None:
        self._path = path
        self._batch_cells = batch_cells
        self._header = find_header(path, wanted.features)
        self.columns = wanted.find(self._header.titles, path)
        self._surveys = [Survey(column, decimal) for column in self.columns]

        self.rows = 0
        for texts in self._texts():
            self.rows += len(texts[0])
            for survey, text in zip(self._surveys, texts, strict=True):
                survey.see(text)
        for survey in self._surveys:
            survey.refuse_misfit()
        # Where a point groups thousands, the comma is the decimal mark, so programs separate by something else.
        if self._header.separator != ",":
            refuse_doubtful_points(self._surveys)

    def tables(self) -> Iterator[Any]:
        for texts in self._texts():
            cells = [survey.convert(text) for survey, text in zip(self._surveys, texts, strict=True)]
            yield pa.table(cells, [column.name for column in self.columns])

    def _texts(self) -> Iterator[list[Any]]:
        """The wanted columns of each batch of rows, as text."""
        for table in in_tables(self._blocks(), self._batch_cells):
            table = _without_empty_rows(table)
            if len(table):
                texts = [table.column(column.position).combine_chunks() for column in self.columns]
                yield [_unspaced(text) for text in texts] if self._header.is_spaced else texts

    def _blocks(self) -> Iterator[Any]:
        numbered = [str(at) for at in range(len(self._header.titles))]
        block_bytes = max(LEAST_BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * len(numbered))
        reading = pyarrow.csv.ReadOptions(
            skip_rows=self._header.lines, column_names=numbered, block_size=block_bytes, use_threads=False
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._header.separator, newlines_in_values=True, invalid_row_handler=_skip_if_empty
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.string()))
        with open_bytes(self._path) as stream, pyarrow.csv.open_csv(stream, reading, parsing, converting) as reader:
            yield from reader


def _skip_if_empty(row: Any) -> str:
    return "error" if row.text.strip(f" {SEPARATORS}") else "skip"


def _without_empty_rows(table: Any) -> Any:
    is_empty = pa.repeat(True, len(table))
    for column in table.columns:
        is_empty = pc.and_(is_empty, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(is_empty).as_py():
            return table
    return table.filter(pc.invert(is_empty))


def _unspaced(text: Any) -> Any:
    """Without the spaces that follow a separator. pyarrow leaves them, and so also the quotes behind them."""
    quoted = r'^ +"(.*)"$'
    unquoted = pc.replace_substring(pc.replace_substring_regex(text, quoted, r"\1"), '""', '"')
    return pc.if_else(pc.match_substring_regex(text, quoted), unquoted, pc.ascii_ltrim(text, " "))
