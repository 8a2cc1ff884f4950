"""CSV and Parquet files as batches of the columns that a model takes."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from ferroshap.errors import FormatError, InputError, StorageError, listing

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 30
MISSING_NUMBERS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"]
BATCH_CELLS = 1 << 21


@dataclass(frozen=True)
class DataFile:
    rows: int
    #: pandas frames. There is always at least one.
    batches: Iterator[Any]


def open_data(path: Path, names: list[str] | None, dtypes: Mapping[str, Any]) -> DataFile:
    """Parquet is streamed. Without `names`, all columns count. `dtypes` are those that a CSV should have."""
    try:
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        return _open_parquet(path, names) if is_parquet else _open_csv(path, names, dtypes)
    except UnicodeDecodeError:
        raise FormatError(f"{path} is neither Parquet nor UTF-8 text; save it as CSV UTF-8") from None
    except (pa.ArrowException, csv.Error) as error:
        raise FormatError(f"{path} cannot be read: {error}") from error
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror or error}") from error


def _open_parquet(path: Path, names: list[str] | None) -> DataFile:
    file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    header = [name for name in file.schema_arrow.names if names or name not in index]
    chosen = {header[at]: name for at, name in _match(header, names, path).items()}

    def batches() -> Iterator[Any]:
        empty = [] if file.metadata.num_rows else [file.schema_arrow.empty_table()]
        try:
            for batch in empty or file.iter_batches(max(1, BATCH_CELLS // len(chosen)), columns=list(chosen)):
                yield batch.select(list(chosen)).to_pandas(ignore_metadata=True).rename(columns=chosen)
        except (pa.ArrowException, OSError) as error:
            raise FormatError(f"{path} is damaged: {error}") from error

    return DataFile(file.metadata.num_rows, batches())


def _open_csv(path: Path, names: list[str] | None, dtypes: Mapping[str, Any]) -> DataFile:
    text = path.read_text("utf-8-sig")
    line, separator, header = _find_header(text, names, path)
    chosen = _match(header, names, path)
    numbered = [str(at) for at in range(len(header))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode() + b"\n"),
        pyarrow.csv.ReadOptions(skip_rows=line, column_names=numbered, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(f" {SEPARATORS}") else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.large_string())),
    )
    is_filled = pa.repeat(False, len(table))
    for column in table.columns:
        is_filled = pc.or_(is_filled, pc.not_equal(pc.utf8_trim_whitespace(column), ""))
    table = table.filter(is_filled)
    table = pa.table({name: _typed(table.column(at), name, dtypes.get(name)) for at, name in chosen.items()})
    size = max(1, BATCH_CELLS // len(chosen))
    return DataFile(len(table), (table.slice(start, size).to_pandas() for start in range(0, len(table) or 1, size)))


def _find_header(text: str, names: list[str] | None, path: Path) -> tuple[int, str, list[str]]:
    """The lines up to and including the header, the separator, and the header's fields.

    The header is the first line that names the most of the model's columns, or else has the most fields.
    """
    wanted = {_loosely(name) for name in names or ()}
    lines = list(islice(StringIO(text[: 1 << 24]), HEADER_SEARCH_LINES))
    candidates = [
        (at + 1, separator, next(csv.reader([line], delimiter=separator), []))
        for at, line in enumerate(lines)
        for separator in SEPARATORS
    ]

    def merit(candidate: tuple[int, str, list[str]]) -> int:
        fields = [_loosely(field) for field in candidate[2] if field.strip()]
        return len(wanted.intersection(fields)) if wanted else len(fields)

    if not text.strip():
        raise FormatError(f"{path} is empty")
    best = max(candidates, key=merit)
    if not wanted and best[2] != [str(at) for at in range(len(best[2]))] and _as_numbers(pa.array(best[2])) is not None:
        raise FormatError(f"{path} needs a header line that names all of its columns, and no others")
    return best


def _loosely(name: str) -> str:
    return "_".join(name.casefold().split())


def _match(header: list[str], names: list[str] | None, path: Path) -> dict[int, str]:
    """The model's name for each column that it takes. An exact name goes before one that differs in case or spacing."""
    found, missing, loose = {}, [], [_loosely(field) for field in header]
    for name in names or header:
        places = [at for at, field in enumerate(header) if field == name] or [
            at for at, field in enumerate(loose) if field == _loosely(name)
        ]
        if len(places) > 1:
            raise InputError(f"{path} has several columns named {name!r}")
        if places and places[0] not in found:
            found[places[0]] = name
        else:
            missing.append(name)
    if missing:
        raise InputError(f"{path} lacks the columns {listing(missing)}; its header has {listing(header)}")
    return found


def _typed(column: Any, name: str, dtype: Any) -> Any:
    """Numbers or flags if every cell is one, and otherwise text in which only an empty cell is missing."""
    numbers = None if dtype is not None and dtype.kind in "UO" else _as_numbers(column)
    if numbers is None:
        return pc.if_else(pc.equal(column, ""), None, column)
    if dtype is None or dtype.kind not in "biuf":
        return numbers
    try:
        return numbers.cast(pa.from_numpy_dtype(dtype), safe=dtype.kind != "f")
    except pa.ArrowInvalid as error:
        raise InputError(f"column {name!r} must hold {dtype} values, as the model's signature says: {error}") from error


def _as_numbers(column: Any) -> Any:
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(column))
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING_NUMBERS, cells.type)), None, cells)
    if pc.any(pc.match_substring_regex(cells, r"^0[\dx]")).as_py():  # A code such as 007 would lose its zeros.
        return None
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        try:
            return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None
