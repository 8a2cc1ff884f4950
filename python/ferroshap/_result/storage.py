"""Explanations as Parquet files. `docs/api.md` describes the format."""

import json
from collections.abc import Iterable
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ferroshap._data.table import Table
from ferroshap._result.atomic import replacing
from ferroshap._result.record import AXES, Record
from ferroshap._types import Floats
from ferroshap.errors import FerroshapError, FormatError, InputError, StorageError

FORMAT_VERSION = 1
KEY = b"ferroshap"
FACTS = (
    "axes",
    "feature_names",
    "partner_names",
    "output_names",
    "method",
    "output",
    "background_size",
    "budget",
    "seed",
    "notes",
    "groups",
    "cells",
)


def save_batches(batches: Iterable[Record], path: str | PathLike[str]) -> None:
    """Write the results of `Explainer.batches` as one file, holding one batch in memory at a time."""
    import pyarrow.parquet as pq

    tables = map(_to_arrow, batches)
    first = next(tables, None)
    if first is None:
        raise InputError("there is no batch to save")
    schema = first.schema
    repetitive = [name for name in schema.names if name.startswith(("data_", "base_"))]
    options = {"use_dictionary": repetitive, "write_page_checksum": True, "write_statistics": ["row"]}
    with replacing(path) as file, pq.ParquetWriter(file, schema, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(_conformed(table, schema))


def read_record(path: str | PathLike[str]) -> Record:
    """Read what `Explanation.save` or `save_batches` wrote. Nothing in the file is executed."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror}") from error
    try:
        with file:
            parquet = pq.ParquetFile(file, page_checksum_verification=True)
            facts = _facts(parquet.schema_arrow.metadata or {}, path)
            return _from_arrow(parquet.read(), facts)
    except FerroshapError:
        raise
    except (pa.ArrowException, OSError, LookupError, TypeError, ValueError) as error:
        raise FormatError(f"{path} is damaged or is not a saved explanation: {error}") from error


def numbers_column(cells: Floats) -> Any:
    """An Arrow column with a number for each row, or a list of them if a row has several."""
    import pyarrow as pa

    size = int(np.prod(cells.shape[1:]))
    flat = pa.array(np.ascontiguousarray(cells).reshape(-1))
    return flat if size == 1 else pa.FixedSizeListArray.from_arrays(flat, size)


def _to_arrow(explanation: Record) -> Any:
    import pyarrow as pa

    full, names = explanation.with_all_axes(), explanation.feature_names
    columns = {"row": pa.array(full.row_positions, pa.int64()), "base_value": numbers_column(full.base_values)}
    for prefix, cells in (("shap", full.values), ("error", full.errors)):
        if cells is not None:
            columns |= {f"{prefix}_{name}": numbers_column(cells[:, at]) for at, name in enumerate(names)}
    facts = {"version": FORMAT_VERSION, "data": None} | {name: getattr(explanation, name) for name in FACTS}
    if full.data is not None:
        table = Table.of(full.data)
        facts["data"] = table.kind
        columns |= _data_columns(table, names)
        facts["dtypes"] = [_describe(dtype) for dtype in table.cells.dtypes] if table.kind == "frame" else None
    return pa.table(columns, metadata={KEY: json.dumps(facts, default=int)})


def _describe(dtype: Any) -> Any:
    """Parquet forgets the order of categories that are numbers, so those are listed."""
    if dtype.name == "category" and dtype.categories.dtype.kind in "biuf":
        return {"categories": dtype.categories.tolist(), "ordered": bool(dtype.ordered)}
    return str(dtype)


def _data_columns(table: Table, names: list[str]) -> dict[str, Any]:
    import pyarrow as pa

    if table.kind == "sparse":
        starts = table.cells.indptr.astype(np.int64)
        parts = {"sparse_columns": table.cells.indices, "sparse_values": table.cells.data}
        return {name: pa.LargeListArray.from_arrays(starts, part) for name, part in parts.items()}
    columns = {}
    for at, name in enumerate(names):
        series = table.column(at)
        series = series.sparse.to_dense() if hasattr(series, "sparse") else series
        if series.dtype.name == "category" and series.cat.categories.dtype.name.startswith("interval"):
            series = series.cat.rename_categories(str)
        try:
            column = pa.array(series, from_pandas=True)
        except (pa.ArrowException, TypeError):  # Arrow has no type for a mix of Python objects.
            column = pa.array(series.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
        if pa.types.is_dictionary(column.type):  # Later batches may have more labels.
            column = column.cast(pa.dictionary(pa.int32(), column.type.value_type, column.type.ordered))
        columns[f"data_{name}"] = column.cast(pa.string()) if pa.types.is_null(column.type) else column
    return columns


def _conformed(table: Any, schema: Any) -> Any:
    import pyarrow as pa

    ours, theirs = (json.loads(source.metadata[KEY]) for source in (table.schema, schema))
    if different := [name for name in FACTS if ours[name] != theirs[name]]:
        raise InputError(f"batches in one file must agree, but their {different[0]} differ")
    try:
        return table.cast(schema)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"batches in one file must have the same column types: {error}") from error


def _facts(metadata: dict[bytes, bytes], path: str | PathLike[str]) -> dict[str, Any]:
    if KEY not in metadata:
        raise FormatError(f"{path} is a Parquet file, but not a saved explanation")
    facts = json.loads(metadata[KEY])
    if facts["version"] != FORMAT_VERSION:
        raise FormatError(f"{path} has format version {facts['version']}; upgrade ferroshap to read it")
    return facts


def _from_arrow(table: Any, facts: dict[str, Any]) -> Record:
    names, outputs = facts["feature_names"], len(facts["output_names"])
    shape = (len(table), len(facts["partner_names"] or [None]), outputs)

    def numbers(name: str) -> Floats:
        column = table[name].combine_chunks()
        return np.array(column.flatten() if hasattr(column, "flatten") else column, dtype=float)

    def by_feature(prefix: str) -> Floats:
        cells = np.empty((shape[0], len(names), *shape[1:]))
        for at, name in enumerate(names):
            cells[:, at] = numbers(f"{prefix}_{name}").reshape(shape)
        return cells

    restored: dict[str, Any] = {
        "axes": AXES,
        "notes": tuple(facts["notes"]),
        "cells": facts["cells"] and list(map(tuple, facts["cells"])),
    }
    full = Record(
        values=by_feature("shap"),
        errors=by_feature("error") if names and f"error_{names[0]}" in table.column_names else None,
        base_values=numbers("base_value").reshape(len(table), outputs),
        positions=table["row"].to_numpy(),
        data=_read_data(table, facts) if facts["data"] else None,
        **{name: facts[name] for name in FACTS} | restored,
    )
    return full.without_axes(set(AXES) - set(facts["axes"]))


def _read_data(table: Any, facts: dict[str, Any]) -> Any:
    import pandas as pd
    from scipy.sparse import csr_matrix

    names = facts["feature_names"]
    if facts["data"] == "sparse":
        columns, values = (table[name].combine_chunks() for name in ("sparse_columns", "sparse_values"))
        parts = [np.array(part) for part in (values.flatten(), columns.flatten(), columns.offsets)]
        return csr_matrix(tuple(parts), shape=(len(table), len(names)))
    columns = {}
    for name, dtype in zip(names, facts["dtypes"] or [""] * len(names), strict=True):
        column = table[f"data_{name}"]
        if isinstance(dtype, dict):
            cells = column.to_pandas(integer_object_nulls=True)
            later = [label for label in cells.dropna().unique() if label not in dtype["categories"]]
            columns[name] = pd.Categorical(cells, dtype["categories"] + later, dtype["ordered"])
        elif dtype.startswith(("Int", "UInt", "Float", "boolean")):
            columns[name] = pd.api.types.pandas_dtype(dtype).__from_arrow__(column)
        else:
            columns[name] = column.to_pandas().astype(dtype) if dtype == "category" else column.to_pandas()
    frame = pd.DataFrame(columns)
    return frame if facts["data"] == "frame" else frame.to_numpy()
