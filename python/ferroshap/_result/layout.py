"""What a saved explanation holds, and how it grows to hold another batch. `docs/results.md` describes the format."""

import json
import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ferroshap._data.table import Table
from ferroshap._result import sources
from ferroshap._result.columns import PRINTED, ColumnType, stored
from ferroshap._result.record import Record
from ferroshap._types import Floats
from ferroshap.errors import InputError

FORMAT_VERSION = 2
KEY, CHECKSUM_KEY = b"ferroshap", b"ferroshap_crc32"
#: The fields of a record that all batches of a file share.
SHARED_FIELDS = (
    "axes",
    "partial_axes",
    "feature_names",
    "partner_names",
    "output_names",
    "output",
    "units",
    "background_size",
    "seed",
    "groups",
    "cells",
)


@dataclass(frozen=True)
class Layout:
    #: The shared fields, the form of the data and the names of the index.
    facts: dict[str, Any]
    types: dict[str, ColumnType]
    #: Each different pair of a method and a budget.
    methods: tuple[tuple[str, int | None], ...]
    notes: tuple[str, ...]

    def widened(self, other: Self) -> Layout:
        """The layout of a file that holds the rows of both. It equals this one if that needs no change."""
        ours, theirs = _with_rows(self.facts), _with_rows(other.facts)
        if {ours["data"], theirs["data"]} == {"array", "frame"}:
            ours["data"] = theirs["data"] = "frame"
        for name, fact in ours.items():
            if fact != theirs[name]:
                raise InputError(
                    f"batches in one file must agree, but their {name} differ ({fact!r:.80} and {theirs[name]!r:.80}); "
                    "explain them with one explainer from tables of one kind, or save them apart"
                )
        types = self.types | other.types
        for name in self.types.keys() & other.types.keys():
            types[name] = self.types[name].widened(other.types[name], _title(name))
        methods = tuple(dict.fromkeys(self.methods + other.methods))
        return Layout(ours, types, methods, tuple(dict.fromkeys(self.notes + other.notes)))

    def schema(self) -> Any:
        facts = {"version": FORMAT_VERSION} | self.facts
        facts["method"] = " and ".join(dict.fromkeys(method for method, _ in self.methods))
        facts["budget"] = max((budget for _, budget in self.methods if budget is not None), default=None)
        facts["notes"] = list(dict.fromkeys([*self.notes, *self._notes_on_storage()]))
        facts["dtypes"] = {name: kind.dtype for name, kind in self.types.items() if kind.dtype}
        fields = {name: kind.arrow for name, kind in self.types.items()}
        text = json.dumps(facts, default=_plain).encode()
        return pa.schema(fields, metadata={KEY: text, CHECKSUM_KEY: checksum(text)})

    def holding(self, table: Any, own: Self) -> Any:
        """`table`, whose layout is `own`, in this layout."""
        columns = {}
        for name, kind in self.types.items():
            if name in own.types:
                columns[name] = kind.holding(table[name], own.types[name], _title(name))
            else:  # Only errors can be absent, from a batch whose values are exact.
                columns[name] = numbers_column(np.zeros((len(table), getattr(kind.arrow, "list_size", 1))))
        return pa.table(columns)

    def _notes_on_storage(self) -> list[str]:
        notes = []
        if len(self.methods) > 1:
            ways = [name if budget is None else f"{name} with a budget of {budget:,}" for name, budget in self.methods]
            notes.append(f"The batches were explained in different ways: {'; '.join(ways)}.")
        for name, kind in self.types.items():
            if kind.dtype == PRINTED:
                notes.append(f"Python objects in {_title(name)} were saved as their text.")
        return notes


def to_arrow(record: Record) -> tuple[Any, Layout]:
    full = record.with_all_axes()
    facts = {name: getattr(record, name) for name in SHARED_FIELDS} | {"data": None, "index_names": None}
    columns = {"row": pa.array(full.row_positions, pa.int64()), "base_value": numbers_column(full.base_values)}
    for prefix, numbers in (("shap", full.values), ("error", full.errors)):
        if numbers is not None:
            for at, name in enumerate(full.feature_names):
                columns[f"{prefix}_{name}"] = numbers_column(numbers[:, at])
    types = {name: ColumnType(column.type) for name, column in columns.items()}
    cells: dict[str, tuple[Any, ColumnType]] = {}
    if full.row_labels is not None:
        facts["index_names"] = list(full.row_labels.names)
        cells |= _label_columns(full.row_labels)
    if full.data is not None:
        table = Table.of(full.data)
        facts["data"] = table.kind
        cells |= _data_columns(table, full.feature_names)
    facts["medium"] = full.medium
    if full.medium and full.sources:
        for name, parts in sources.to_columns(full.sources).items():
            column = pa.array(parts, pa.large_string() if isinstance(parts[0], str) else pa.large_binary())
            cells[name] = column, ColumnType(column.type)
    for name, (column, kind) in cells.items():
        columns[name], types[name] = column, kind
    return pa.table(columns), Layout(facts, types, ((record.method, record.budget),), tuple(record.notes))


def checksum(facts: bytes) -> bytes:
    """Parquet's own checksums cover its pages, and not its metadata."""
    return b"%08x" % zlib.crc32(facts)


def numbers_column(numbers: Floats) -> Any:
    """An Arrow column with a number for each row, or a list of them if a row has several."""
    size = int(np.prod(numbers.shape[1:]))
    flat = pa.array(np.ascontiguousarray(numbers, dtype=float).reshape(-1))
    return flat if size == 1 else pa.FixedSizeListArray.from_arrays(flat, size)


def _label_columns(labels: Any) -> dict[str, tuple[Any, ColumnType]]:
    return {f"index_{level}": stored(pd.Series(labels.get_level_values(level))) for level in range(labels.nlevels)}


def _data_columns(table: Table, names: list[str]) -> dict[str, tuple[Any, ColumnType]]:
    if table.kind == "sparse":
        starts = table.cells.indptr.astype(np.int64)
        parts = {"sparse_columns": table.cells.indices, "sparse_values": table.cells.data}
        lists = {name: pa.LargeListArray.from_arrays(starts, part) for name, part in parts.items()}
        return {name: (column, ColumnType(column.type)) for name, column in lists.items()}
    dtype = table.cells.dtype if table.kind == "array" else None
    return {f"data_{name}": stored(table.column(at), dtype) for at, name in enumerate(names)}


def _with_rows(facts: dict[str, Any]) -> dict[str, Any]:
    """Results of one row each make a result of several."""
    return facts | {"axes": tuple(dict.fromkeys(["row", *facts["axes"]]))}


def _title(column: str) -> str:
    kind, _, name = column.partition("_")
    return {"data": f"column {name!r}", "index": f"level {name} of the index"}.get(kind, "the data")


def _plain(fact: Any) -> Any:
    return fact.item() if isinstance(fact, np.number | np.bool_) else str(fact)
