"""Reading a saved explanation, of any format version."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ferroshap._result import sources
from ferroshap._result.columns import NULLABLE, restored
from ferroshap._result.layout import CHECKSUM_KEY, FORMAT_VERSION, KEY, SHARED_FIELDS, checksum
from ferroshap._result.record import AXES, Record
from ferroshap._types import Floats
from ferroshap.errors import FerroshapError, FormatError, StorageError


def native_file(path: Path, mode: str = "rb") -> Any:
    """A file that Arrow owns.

    Arrow's threads may let go of a file's buffers after a read has returned. Those of a Python file need the
    interpreter for that, and if it is shutting down the process aborts. A bare path could be taken for a URL.
    """
    return pa.OSFile(os.fsencode(path), mode)


def read_record(path: str | os.PathLike[str]) -> Record:
    try:
        file = native_file(Path(path).expanduser())
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else "it is not a regular file"
        raise StorageError(f"cannot read {path}: {cause}") from error
    try:
        with file:
            parquet = pq.ParquetFile(file, page_checksum_verification=True)
            facts = _facts(parquet.schema_arrow.metadata or {}, path)
            return _from_arrow(parquet.read(), facts)
    except FerroshapError:
        raise
    except (pa.ArrowException, OSError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise FormatError(f"{path} is damaged or is not a saved explanation: {error}") from error


def _facts(metadata: dict[bytes, bytes], path: str | os.PathLike[str]) -> dict[str, Any]:
    if KEY not in metadata:
        raise FormatError(f"{path} is a Parquet file, but not a saved explanation")
    if CHECKSUM_KEY in metadata and metadata[CHECKSUM_KEY] != checksum(metadata[KEY]):
        raise FormatError(f"{path} is damaged: its metadata does not match its checksum")
    facts = json.loads(metadata[KEY])
    if facts["version"] == 1:
        return _from_version_1(facts)
    if facts["version"] != FORMAT_VERSION:
        raise FormatError(f"{path} has format version {facts['version']}; upgrade ferroshap to read it")
    return facts


def _from_version_1(facts: dict[str, Any]) -> dict[str, Any]:
    """It has no labels or units, and it lists the dtypes of the first batch alone."""
    dtypes = {}
    for name, dtype in zip(facts["feature_names"], facts.get("dtypes") or [], strict=False):
        if isinstance(dtype, dict) or dtype.startswith((*NULLABLE, "category", "period", "interval")):
            dtypes[f"data_{name}"] = dtype
    is_partial = {
        "feature": "feature" not in facts["axes"],
        "partner": facts["partner_names"] is not None and "partner" not in facts["axes"],
    }
    return facts | {
        "units": "probability" if facts["output"] == "probability" else "output",
        "partial_axes": [axis for axis in is_partial if is_partial[axis]],
        "index_names": None,
        "dtypes": dtypes,
    }


def _from_arrow(table: Any, facts: dict[str, Any]) -> Record:
    positions = table["row"].to_numpy()
    fields = {name: facts[name] for name in (*SHARED_FIELDS, "method", "budget")}
    fields |= {"axes": AXES, "partial_axes": tuple(facts["partial_axes"]), "notes": tuple(facts["notes"])}
    fields["cells"] = facts["cells"] and [tuple(cell) for cell in facts["cells"]]
    has_errors = any(name.startswith("error_") for name in table.column_names)
    full = Record(
        values=_by_feature(table, "shap", facts),
        errors=_by_feature(table, "error", facts) if has_errors else None,
        base_values=_numbers(table["base_value"]).reshape(len(table), len(facts["output_names"])),
        positions=None if np.array_equal(positions, np.arange(len(table))) else positions,
        row_labels=None if facts["index_names"] is None else _labels(table, facts),
        **fields,
    )
    full.data = _data(table, facts, full.index)
    if medium := facts.get("medium"):
        full.sources = sources.from_columns(medium, table)
    # Version 1 could hold several results of one row each, and still name no row axis.
    dropped = set(AXES) - set(facts["axes"]) - ({"row"} if len(table) > 1 else set())
    return full.without_axes(dropped)


def _numbers(column: Any) -> Floats:
    whole = column.combine_chunks()
    return np.array(whole.flatten() if pa.types.is_nested(whole.type) else whole, dtype=float)


def _by_feature(table: Any, prefix: str, facts: dict[str, Any]) -> Floats:
    names = facts["feature_names"]
    partners, outputs = len(facts["partner_names"] or [None]), len(facts["output_names"])
    numbers = np.empty((len(table), len(names), partners, outputs))
    for at, name in enumerate(names):
        numbers[:, at] = _numbers(table[f"{prefix}_{name}"]).reshape(len(table), partners, outputs)
    return numbers


def _series(table: Any, name: str, facts: dict[str, Any]) -> Any:
    return restored(table[name], facts["dtypes"].get(name, ""))


def _labels(table: Any, facts: dict[str, Any]) -> Any:
    names = [tuple(name) if isinstance(name, list) else name for name in facts["index_names"]]
    columns = [_series(table, f"index_{level}", facts) for level in range(len(names))]
    levels = [pd.Index(column, dtype=column.dtype) for column in columns]
    return levels[0].set_names(names) if len(levels) == 1 else pd.MultiIndex.from_arrays(levels, names=names)


def _data(table: Any, facts: dict[str, Any], index: Any) -> Any:
    names = facts["feature_names"]
    if facts["data"] is None:
        return None
    if facts["data"] == "sparse":
        from scipy.sparse import csr_matrix

        columns, cells = table["sparse_columns"].combine_chunks(), table["sparse_values"].combine_chunks()
        parts = [np.array(part) for part in (cells.flatten(), columns.flatten(), columns.offsets)]
        return csr_matrix(tuple(parts), shape=(len(table), len(names)))
    series = {at: _series(table, f"data_{name}", facts) for at, name in enumerate(names)}
    frame = pd.DataFrame(series, pd.RangeIndex(len(table)))
    if facts["data"] == "array":
        return frame.to_numpy()
    frame.index, frame.columns = index, names
    return frame
