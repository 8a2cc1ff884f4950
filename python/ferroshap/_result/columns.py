"""A column of the caller's cells or labels in a file: how it is stored, widened and read back unchanged."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ferroshap.errors import InputError

#: The dtype of a column that mixes Python types, which Arrow cannot hold. Each cell is stored as JSON.
MIXED = "json"
#: The same, with objects that JSON cannot hold either. They are stored as their text.
PRINTED = "printed"
NULLABLE = ("Int", "UInt", "Float", "boolean")
NULLABLE_DTYPES = {
    pa.from_numpy_dtype(dtype.numpy_dtype): dtype
    for dtype in (
        *(pd.api.types.pandas_dtype(f"{sign}Int{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)),
        pd.Float32Dtype(),
        pd.Float64Dtype(),
        pd.BooleanDtype(),
    )
}
PLAIN_TYPES = (str, int, float, bool, type(None))


@dataclass(frozen=True)
class ColumnType:
    arrow: Any
    #: What pandas needs to restore the column: the name of a dtype, or a description of categories.
    dtype: Any = ""
    #: Whether every cell is missing, so that any type can hold them.
    is_blank: bool = False

    @property
    def is_json(self) -> bool:
        return self.dtype in (MIXED, PRINTED)

    def widened(self, other: Self, title: str) -> ColumnType:
        """A type for the cells of both. `title` names the column for an error."""
        if self.is_blank and not other.is_blank:
            return other
        if other.is_blank or self == other:
            return self
        are_objects = self.dtype == other.dtype == "object"
        arrow = _common_type(self.arrow, other.arrow)
        if self.is_json or other.is_json or (are_objects and arrow is None):
            return ColumnType(pa.large_string(), PRINTED if PRINTED in (self.dtype, other.dtype) else MIXED)
        if arrow is None:
            raise InputError(
                f"{title} is {self.arrow} in one batch and {other.arrow} in another, and no type holds both "
                "unchanged; give it one type in every batch"
            )
        return ColumnType(arrow, _common_dtype(self.dtype, other.dtype))

    def holding(self, column: Any, own: Self, title: str) -> Any:
        """`column`, whose type is `own`, in this type."""
        if own.is_blank and column.type != self.arrow:
            return pa.nulls(len(column), self.arrow)
        if self.is_json and not own.is_json:
            column, kind = _as_json(restored(column, own.dtype))
            if kind == PRINTED and self.dtype != PRINTED:
                raise InputError(f"{title} is {own.arrow} in one batch and mixed in another; give it one type")
        try:
            if pa.types.is_dictionary(self.arrow) and not pa.types.is_dictionary(column.type):
                column = column.cast(self.arrow.value_type).dictionary_encode()
            return column.cast(self.arrow)
        except pa.ArrowException as error:
            raise InputError(
                f"{title} needs the type {self.arrow} for one batch, which would change a cell of another "
                f"({error}); give it one type in every batch"
            ) from None


def stored(series: Any, dtype: Any = None) -> tuple[Any, ColumnType]:
    """A pandas Series as an Arrow array. `dtype` is that of the array which it came from, if any."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    described: Any = str(series.dtype if dtype is None else dtype)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series, described = _storable_categories(series)
    column = _as_arrow(series)
    if column is None:
        column, described = _as_json(series)
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    if pa.types.is_dictionary(column.type):  # Later batches may have more labels.
        labels = pa.string() if pa.types.is_null(column.type.value_type) else column.type.value_type
        column = column.cast(pa.dictionary(pa.int32(), labels, column.type.ordered))
    return column, ColumnType(column.type, described, is_blank=column.null_count == len(column))


def restored(column: Any, dtype: Any) -> Any:
    """The pandas Series that `stored` was given."""
    if isinstance(dtype, dict):
        return _restored_categories(column, dtype)
    if dtype in (MIXED, PRINTED):
        return pd.Series([cell and json.loads(cell) for cell in column.to_pylist()], dtype=object)
    if dtype.endswith("[pyarrow]"):
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    if dtype.startswith(("period", "interval")):
        return pd.Series(pd.api.types.pandas_dtype(dtype).__from_arrow__(column))
    if dtype == "object":
        return column.to_pandas(integer_object_nulls=True).astype(object)
    # As floats, integers with gaps would lose digits.
    if dtype.startswith(NULLABLE) or (pa.types.is_integer(column.type) and column.null_count):
        return column.to_pandas(types_mapper=NULLABLE_DTYPES.get)
    series = column.to_pandas()
    if dtype.startswith("datetime64[s"):  # Parquet has no unit above the millisecond.
        return series.dt.as_unit("s")
    return series.astype(dtype) if dtype in ("category", "string") else series


def _as_arrow(series: Any) -> Any:
    """None, if Arrow has no type that holds the cells unchanged."""
    cells = series.cat.categories if isinstance(series.dtype, pd.CategoricalDtype) else series
    may_be_mixed = cells.dtype == object and pd.api.types.infer_dtype(cells).startswith("mixed")
    if may_be_mixed and not all(isinstance(cell, list | np.ndarray) for cell in cells.dropna()):
        return None
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException, TypeError, OverflowError:
        return None


def _as_json(series: Any) -> tuple[Any, str]:
    cells = series.astype(object).where(series.notna(), None)
    cells = [cell.item() if isinstance(cell, np.number | np.bool_) else cell for cell in cells]
    kind = MIXED if all(isinstance(cell, PLAIN_TYPES) for cell in cells) else PRINTED
    plain = (cell if isinstance(cell, PLAIN_TYPES) else str(cell) for cell in cells)
    return pa.array([None if cell is None else json.dumps(cell) for cell in plain], pa.large_string()), kind


def _storable_categories(series: Any) -> tuple[Any, Any]:
    """Parquet keeps only categories that are text, so numbers and intervals are listed beside it."""
    categories, ordered = series.cat.categories, bool(series.cat.ordered)
    if categories.dtype.kind in "biuf":
        return series, {"categories": categories.tolist(), "ordered": ordered}
    if isinstance(categories, pd.IntervalIndex) and categories.left.dtype.kind in "iuf":
        ends = {str(span): [span.left, span.right, span.closed] for span in categories.tolist()}
        return series.cat.rename_categories(list(ends)), {"categories": list(ends), "ordered": ordered, "ends": ends}
    return series, "category"


def _restored_categories(column: Any, dtype: dict[str, Any]) -> Any:
    cells = column.to_pandas(integer_object_nulls=True)
    labels = list(dict.fromkeys([*dtype["categories"], *cells.dropna().unique().tolist()]))
    categorical = pd.Categorical(cells, labels, dtype["ordered"])
    if ends := dtype.get("ends"):
        spans = {text: pd.Interval(*span) for text, span in ends.items()}
        categorical = categorical.rename_categories(spans)
    return pd.Series(categorical)


def _common_dtype(one: Any, other: Any) -> Any:
    if isinstance(one, dict) and isinstance(other, dict):
        labels = list(dict.fromkeys(one["categories"] + other["categories"]))
        # Two different orders do not make one.
        common = {"categories": labels, "ordered": one["ordered"] and one == other}
        if ends := one.get("ends", {}) | other.get("ends", {}):
            common["ends"] = ends
        return common
    if one == other:
        return one
    for dtype in (one, other):
        if isinstance(dtype, dict) and "ends" in dtype:
            return dtype
    # Otherwise the Arrow type alone decides.
    return "object" if "object" in (one, other) else ""


def _common_type(one: Any, other: Any) -> Any:
    """A type of the same family as both, or None. A cast to it is exact or fails."""
    if one == other:
        return one
    if pa.types.is_dictionary(one) and pa.types.is_dictionary(other):
        labels = _common_type(one.value_type, other.value_type)
        return None if labels is None else pa.dictionary(pa.int32(), labels, one.ordered and other.ordered)
    if pa.types.is_dictionary(one):
        return _common_type(one.value_type, other)
    if pa.types.is_dictionary(other):
        return _common_type(one, other.value_type)
    if pa.types.is_large_list(one) and pa.types.is_large_list(other):
        items = _common_type(one.value_type, other.value_type)
        return None if items is None else pa.large_list(items)
    if _family(one) is None or _family(one) != _family(other):
        return None
    if pa.types.is_floating(one) or pa.types.is_floating(other):
        return pa.float64()
    try:
        schemas = [pa.schema({"cells": one}), pa.schema({"cells": other})]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _family(arrow: Any) -> str | None:
    tests = {
        "number": (pa.types.is_integer, pa.types.is_floating),
        "text": (pa.types.is_string, pa.types.is_large_string),
        "moment": (pa.types.is_timestamp,),
        "duration": (pa.types.is_duration,),
        "decimal": (pa.types.is_decimal,),
    }
    return next((family for family, own in tests.items() if any(test(arrow) for test in own)), None)
