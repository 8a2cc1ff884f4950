"""Finds a CSV's header, and with it the separator."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from ferroshap.cli._columns import loosely
from ferroshap.cli._compression import open_bytes
from ferroshap.cli._csv_cells import is_number
from ferroshap.errors import FormatError, InputError

SEPARATORS = ",;\t|"
HEADER_SEARCH_ROWS = 30


@dataclass(frozen=True)
class Header:
    titles: list[str]
    separator: str
    #: Whether spaces after a separator belong to it, as in `a, b`.
    is_spaced: bool
    #: The lines up to its end. A title in quotes can take several.
    lines: int


def find_header(path: Path, names: Sequence[str] | None) -> Header:
    """The first row that has the most of `names`, or without them the most cells."""
    exact = set(names or ())
    loose = {loosely(name) for name in exact}

    def named(header: Header) -> int:
        titles = [loosely(title) for title in header.titles if title.strip()]
        return len(loose.intersection(titles)) if names else len(titles)

    def tidiness(header: Header) -> tuple[int, int]:
        # Exact names go first: a model that knows a name with a leading space knows such labels too.
        return len(exact.intersection(header.titles)), -sum(title.startswith(" ") for title in header.titles)

    candidates = [
        header
        for separator in SEPARATORS
        for is_spaced in (False, True)
        for header in _first_rows(path, separator, is_spaced)
    ]
    if not candidates:
        raise FormatError(f"{path} is empty")
    row = max(candidates, key=named)
    readings = [header for header in candidates if (header.lines, header.separator) == (row.lines, row.separator)]
    best = max(readings, key=tidiness)
    is_numbered = best.titles == [str(at) for at in range(len(best.titles))]
    if not names and not is_numbered and all(map(is_number, best.titles)):
        raise FormatError(f"{path} needs a header line that names all of its columns, and no others")
    with _text(path) as text:
        if next(islice(text, best.lines, None), None) is None:
            raise InputError(f"{path} has no rows")
    return best


def _text(path: Path) -> TextIO:
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig", newline="")


def _first_rows(path: Path, separator: str, is_spaced: bool) -> Iterator[Header]:
    # Under the wrong separator, a wide row is one cell that is past the csv module's limit.
    with _text(path) as text, suppress(csv.Error):
        reader = csv.reader(text, delimiter=separator, skipinitialspace=is_spaced)
        for cells in islice(reader, HEADER_SEARCH_ROWS):
            if any(cell.strip() for cell in cells):
                yield Header(cells, separator, is_spaced, reader.line_num)
