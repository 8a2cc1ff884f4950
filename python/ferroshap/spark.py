"""Explanations of Spark DataFrames."""

import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ferroshap import Explainer, Explanation
from ferroshap._batching import in_tables
from ferroshap.errors import InputError, UnsupportedError, listing

try:
    from pyspark import TaskContext, cloudpickle
    from pyspark.ml.functions import vector_to_array
    from pyspark.ml.linalg import VectorUDT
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


def explain(
    explainer: Explainer,
    frame: Any,
    keep: Sequence[str] = (),
    *,
    y: str | None = None,
    offset: str | None = None,
    prefix: str = "",
) -> Any:
    """Explain the rows of a Spark DataFrame on the executors.

    Parameters
    ----------
    explainer
        If its model needs a background, it must have been given one.
    frame
        The model's columns are found by name. If the model has no names, they are the entries of the frame's vector
        column, or without one, all columns that the other arguments do not name.
    keep
        Columns to copy into the result, such as an id.
    y
        The column that holds each row's label, for ``output="loss"``.
    offset
        The column that holds each row's own margin, such as XGBoost's ``base_margin``.
    prefix
        What goes before the names of the new columns.

    Returns
    -------
    pyspark.sql.DataFrame
        A lazy frame with the `keep` columns, a column of values for each feature, and ``base_value``. With several
        outputs, each cell is an array with a number for each.

    Examples
    --------
    >>> import ferroshap
    >>> import pandas as pd
    >>> from pyspark.sql import SparkSession
    >>> spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    >>> explainer = ferroshap.Explainer(lambda rows: 2 * rows["size"], pd.DataFrame({"size": [1.0]}))
    >>> frame = spark.createDataFrame([(7, 4.0)], ["id", "size"])
    >>> ferroshap.spark.explain(explainer, frame, keep=["id"]).first()
    Row(id=7, size=6.0, base_value=2.0)
    >>> spark.stop()
    """
    keep = [keep] if isinstance(keep, str) else list(keep)
    per_row = {keyword: name for keyword, name in [("y", y), ("offset", offset)] if name is not None}
    if explainer.needs_background:
        raise InputError(
            "values would depend on the partitioning without a fixed background; pass background= to Explainer"
        )
    _require_columns(frame, "keep", keep)
    for keyword, name in per_row.items():
        _require_columns(frame, keyword, [name])

    features = _features(explainer, frame, keep, list(per_row.values()))
    names = list(features)
    selected = [*features.values(), *map(_column, [*per_row.values(), *keep])]
    # Spark's own code would take a dot in a name for a nested field.
    source = frame.select([column.alias(f"c{at}") for at, column in enumerate(selected)])
    read = source.columns[: len(names) + len(per_row)]
    keywords, kept = list(per_row), source.columns[len(read) :]

    empty = _explain(explainer, _no_rows([source.schema[name] for name in read]), names, keywords)
    players = empty.feature_names if explainer.feature_names is not None or empty.groups else names
    schema = _schema([frame.schema[name] for name in keep], players, len(empty.output_names), prefix)
    # Training has None as a label after `toPandas` under pandas 2, and a null then stands for that.
    with_none = [read[names.index(name)] for name in explainer.columns_that_know_none(names)]
    pickled = cloudpickle.dumps(explainer)

    def explain_partition(batches: Iterator[Any]) -> Iterator[Any]:
        local = pickle.loads(pickled).with_n_jobs(TaskContext.get().cpus())
        for table in in_tables(batches, BATCH_CELLS):
            result = _explain(local, _rows(table.select(read), with_none), names, keywords).with_all_axes()
            found = [*np.moveaxis(result.values, 1, 0), result.base_values]
            arrays = [table[name] for name in kept] + [_numbers_column(cells) for cells in found]
            yield from pa.table(arrays, schema.names).to_batches()

    return source.mapInArrow(explain_partition, schema)


def importance(explained: Any) -> Any:
    """Each feature's mean absolute value, computed by Spark.

    Parameters
    ----------
    explained
        A result of `explain`, or some of its rows.

    Returns
    -------
    pandas.Series
        The largest first. Several outputs are averaged.

    Examples
    --------
    >>> import ferroshap
    >>> import pandas as pd
    >>> from pyspark.sql import SparkSession
    >>> spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    >>> explainer = ferroshap.Explainer(lambda rows: 2 * rows["size"], pd.DataFrame({"size": [1.0]}))
    >>> explained = ferroshap.spark.explain(explainer, spark.createDataFrame([(0.0,), (4.0,)], ["size"]))
    >>> ferroshap.spark.importance(explained).to_dict()
    {'size': 4.0}
    >>> spark.stop()
    """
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


def _require_columns(frame: Any, keyword: str, names: list[Any]) -> None:
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{keyword} must name columns of the frame, as text")
    if missing := [name for name in names if name not in frame.columns]:
        raise InputError(f"{keyword} names {listing(missing)}, which the frame lacks")


def _features(explainer: Explainer, frame: Any, keep: list[str], per_row: list[str]) -> dict[str, Any]:
    """The columns that the model takes, by name."""
    if explainer.feature_names is not None:
        return {name: _column(name) for name in explainer.columns_among(frame.columns)}
    fields = [field for field in frame.schema if field.name not in keep + per_row]
    vectors = {field.name: field for field in fields if isinstance(field.dataType, VectorUDT)}
    if not vectors:
        return {field.name: _column(field.name) for field in fields}
    if len(vectors) > 1:
        raise InputError(f"the frame has the vector columns {listing(vectors)}; drop all but the one the model reads")
    return _entries(frame, *vectors.values())


def _entries(frame: Any, vector: Any) -> dict[str, Any]:
    """A vector column as one column for each entry, under the names that its assembler recorded."""
    array = vector_to_array(_column(vector.name))
    recorded = vector.metadata.get("ml_attr", {})
    width = recorded.get("num_attrs")
    if width is None:
        first = frame.select(functions.size(array)).first()
        if first is None:
            raise InputError(f"the length of the vectors in {vector.name!r} is unknown, since the frame has no rows")
        width = first[0]
    names = [f"{vector.name}_{at}" for at in range(width)]
    for entries in recorded.get("attrs", {}).values():
        for entry in entries:
            names[entry["idx"]] = entry.get("name", names[entry["idx"]])
    return {name: array[at] for at, name in enumerate(names)}


def _no_rows(fields: list[Any]) -> Any:
    dtypes = {field.name: DTYPES.get(field.dataType.typeName(), object) for field in fields}
    return pd.DataFrame(columns=list(dtypes)).astype(dtypes)


def _rows(table: Any, with_none: list[str]) -> Any:
    rows = table.to_pandas(split_blocks=True)
    for name, dtype in rows.dtypes.items():
        if name in with_none:
            rows[name] = pd.Series(table[name].to_pylist(), dtype=object)
        elif isinstance(dtype, pd.DatetimeTZDtype):  # `toPandas` gives the session's local time.
            rows[name] = rows[name].dt.tz_localize(None)
        elif pd.api.types.is_object_dtype(dtype):  # pandas 2 shows null text as None, which imputers pass over.
            rows[name] = rows[name].to_numpy(na_value=np.nan)
    return rows


def _explain(explainer: Explainer, cells: Any, names: list[str], keywords: list[str]) -> Explanation:
    """`cells` has the features, and after them a column for each keyword."""
    rows = cells.iloc[:, : len(names)].set_axis(names, axis=1)
    per_row = {keyword: cells.iloc[:, len(names) + at] for at, keyword in enumerate(keywords)}
    is_positional = explainer.feature_names is None and all(dtype.kind in "biuf" for dtype in rows.dtypes)
    return explainer(rows.to_numpy(float) if is_positional else rows, **per_row)


def _schema(kept: list[Any], features: list[str], outputs: int, prefix: str) -> Any:
    kind = types.DoubleType() if outputs == 1 else types.ArrayType(types.DoubleType())
    fields = [types.StructField(prefix + name, kind, metadata={FEATURE_KEY: name}) for name in features]
    schema = types.StructType([*kept, *fields, types.StructField(prefix + BASE_COLUMN, kind)])
    if repeated := [name for at, name in enumerate(schema.names) if name in schema.names[:at]]:
        raise InputError(f"the result would have two columns named {listing(repeated)}; pass prefix='shap_'")
    return schema


def _numbers_column(cells: Any) -> Any:
    """A number for each row, or an array of them if there are several outputs."""
    flat, outputs = pa.array(cells.ravel()), cells.shape[-1]
    return flat if outputs == 1 else pa.FixedSizeListArray.from_arrays(flat, outputs).cast(pa.list_(pa.float64()))
