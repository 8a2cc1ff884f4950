"""Explanations of Spark DataFrames."""

import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ferroshap import Explainer, Explanation
from ferroshap.errors import InputError, UnsupportedError, listing

try:
    from pyspark import TaskContext, cloudpickle
    from pyspark.sql import functions, types
except ImportError as error:
    raise UnsupportedError("ferroshap.spark needs PySpark; install ferroshap with its spark extra") from error

BASE_COLUMN = "base_value"
FEATURE_KEY = "ferroshap_feature"
#: Spark's batches are gathered to about this size, since trees are explained faster in bulk.
BATCH_CELLS = 1 << 21
#: The pandas dtype of a column of each Spark type. All others hold objects.
DTYPES = {
    "boolean": "bool",
    "byte": "int8",
    "short": "int16",
    "integer": "int32",
    "long": "int64",
    "float": "float32",
    "double": "float64",
    "timestamp": "datetime64[us]",
    "timestamp_ntz": "datetime64[us]",
}


def explain(explainer: Explainer, frame: Any, keep: Sequence[str] = (), *, prefix: str = "") -> Any:
    """A lazy DataFrame with the `keep` columns, a column of values per feature, and `base_value`.

    With several outputs, each cell is an array with a number per output. `prefix` goes before the new
    columns' names. The model's columns are found by name. If it has no names, they are all but `keep`.
    """
    keep = [keep] if isinstance(keep, str) else list(keep)
    if explainer.needs_background:
        raise InputError(
            "values would depend on the partitioning without a fixed background; pass background= to Explainer"
        )
    if missing := [name for name in keep if name not in frame.columns]:
        raise InputError(f"keep names {listing(missing)}, which the frame lacks")
    has_names = explainer.feature_names is not None
    columns = explainer.columns_among(name for name in frame.columns if has_names or name not in keep)
    needed = list(dict.fromkeys([*keep, *columns]))
    # Spark's own code would take a dot in a name for a nested field.
    source = frame.select([_column(name).alias(f"c{at}") for at, name in enumerate(needed)])
    empty = _explain(explainer, _no_rows([frame.schema[name] for name in columns]))
    features = empty.feature_names if has_names or empty.groups else columns
    schema = _schema([frame.schema[name] for name in keep], features, len(empty.output_names), prefix)
    pickled = cloudpickle.dumps(explainer)

    def explain_partition(batches: Iterator[Any]) -> Iterator[Any]:
        local = pickle.loads(pickled).with_n_jobs(TaskContext.get().cpus())
        for table in _gathered(batches):
            table = table.rename_columns(needed)
            result = _explain(local, _rows(table.select(columns))).with_all_axes()
            found = [*np.moveaxis(result.values, 1, 0), result.base_values]
            arrays = [table[name] for name in keep] + [_numbers_column(cells) for cells in found]
            yield from pa.table(arrays, schema.names).to_batches()

    return source.mapInArrow(explain_partition, schema)


def importance(explained: Any) -> Any:
    """Each feature's mean absolute value in a result of `explain`, as a pandas Series, largest first."""
    fields = [field for field in explained.schema if FEATURE_KEY in field.metadata]
    if not fields:
        raise InputError("importance needs the columns that ferroshap.spark.explain made")

    def size(field: Any) -> Any:
        cell = _column(field.name)
        if not isinstance(field.dataType, types.ArrayType):
            return functions.abs(cell)
        return functions.aggregate(
            cell, functions.lit(0.0), lambda total, value: total + functions.abs(value)
        ) / functions.size(cell)

    means = explained.select([functions.avg(size(field)) for field in fields]).first()
    names = [field.metadata[FEATURE_KEY] for field in fields]
    return pd.Series(list(means), names, float, "importance").fillna(0).sort_values(ascending=False, kind="stable")


def _column(name: str) -> Any:
    """Quoted, so that a dot or a backtick is part of the name."""
    return functions.col("`" + name.replace("`", "``") + "`")


def _no_rows(fields: list[Any]) -> Any:
    dtypes = {field.name: DTYPES.get(field.dataType.typeName(), object) for field in fields}
    return pd.DataFrame(columns=list(dtypes)).astype(dtypes)


def _rows(table: Any) -> Any:
    rows = table.to_pandas(split_blocks=True)
    for name, dtype in rows.dtypes.items():
        if isinstance(dtype, pd.DatetimeTZDtype):  # `toPandas` gives the session's local time.
            rows[name] = rows[name].dt.tz_localize(None)
        elif pd.api.types.is_object_dtype(dtype):  # pandas 2 shows null text as None, which imputers pass over.
            rows[name] = rows[name].to_numpy(na_value=np.nan)
    return rows


def _explain(explainer: Explainer, rows: Any) -> Explanation:
    is_positional = explainer.feature_names is None and all(dtype.kind in "biuf" for dtype in rows.dtypes)
    return explainer(rows.to_numpy(float) if is_positional else rows)


def _schema(kept: list[Any], features: list[str], outputs: int, prefix: str) -> Any:
    kind = types.DoubleType() if outputs == 1 else types.ArrayType(types.DoubleType())
    fields = [types.StructField(prefix + name, kind, metadata={FEATURE_KEY: name}) for name in features]
    schema = types.StructType([*kept, *fields, types.StructField(prefix + BASE_COLUMN, kind)])
    if repeated := [name for at, name in enumerate(schema.names) if name in schema.names[:at]]:
        raise InputError(f"the result would have two columns named {listing(repeated)}; pass prefix='shap_'")
    return schema


def _gathered(batches: Iterator[Any]) -> Iterator[Any]:
    waiting, cells = [], 0
    for batch in batches:
        waiting.append(batch)
        cells += batch.num_rows * batch.num_columns
        if cells >= BATCH_CELLS:
            yield pa.Table.from_batches(waiting)
            waiting, cells = [], 0
    if cells:
        yield pa.Table.from_batches(waiting)


def _numbers_column(cells: Any) -> Any:
    """A number for each row, or an array of them if there are several outputs."""
    flat, outputs = pa.array(cells.ravel()), cells.shape[-1]
    return flat if outputs == 1 else pa.FixedSizeListArray.from_arrays(flat, outputs).cast(pa.list_(pa.float64()))
