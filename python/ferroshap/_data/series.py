"""Reading one pandas column."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ferroshap._types import Array
from ferroshap.errors import InputError

NUMBER_KINDS = "biuf"
NUMBER_DTYPES = {type(np.dtype(code)) for code in "?bhilqBHILQefd"}
#: What pandas calls a column of objects that are all numbers.
NUMBER_CONTENTS = ("empty", "integer", "floating", "mixed-integer-float", "decimal", "boolean")


def of(cells: Array) -> Any:
    import pandas as pd

    column = pd.Series(cells, dtype=cells.dtype if cells.dtype == object else None, copy=False)
    # Inferring a type for text would turn None into NaN.
    return column if cells.dtype != object or holds_labels(column) else column.infer_objects()


def describe(dtype: Any) -> Hashable:
    """A dtype without its list of categories."""
    if isinstance(dtype, np.dtype):
        return dtype
    if getattr(dtype, "name", None) == "category":
        return "category", dtype.categories.dtype.kind
    return str(dtype).partition("(")[0]


def holds_labels(column: Any) -> bool:
    """Whether a column is categorical, or holds anything but numbers."""
    from pandas.api.types import infer_dtype

    return column.dtype.kind not in NUMBER_KINDS and infer_dtype(column, skipna=True) not in NUMBER_CONTENTS


def numbers(column: Any, name: str) -> Array:
    if type(column.dtype) in NUMBER_DTYPES:
        return column.to_numpy()
    if column.dtype.name == "category":
        column = column.astype(object)
    if holds_labels(column) and column.notna().any():
        present = column.dropna()
        words = (cell for cell in present if isinstance(cell, str) and not _reads_as_number(cell))
        raise InputError(
            f"column {name} holds {next(words, present.iloc[0])!r} where the model takes a number; "
            "convert it as in training"
        )
    return column.to_numpy(dtype=float, na_value=np.nan)


def distinct(column: Any) -> tuple[Array, list[Any]]:
    import pandas as pd

    positions, labels = pd.factorize(column)
    cells = labels.astype(object).tolist()
    missing = np.flatnonzero(positions < 0)
    if column.dtype == object:  # To scikit-learn, None is a label and NaN is not.
        is_none = np.array([cell is None for cell in column.to_numpy()[missing]], bool)
        if is_none.any():
            positions[missing[is_none]] = len(cells)
            cells.append(None)
        missing = missing[~is_none]
    if len(missing):
        positions[missing] = len(cells)
        cells.append(np.nan)
    return positions, cells


def _reads_as_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
