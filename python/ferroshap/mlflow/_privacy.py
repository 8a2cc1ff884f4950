"""Whether an explanation's values would give its rows away."""

from typing import Any

import numpy as np
import pandas as pd

from ferroshap import Explanation

PROBED_ROWS = 500
#: Any two points lie on a line, and a few more may do so by chance.
LEAST_DISTINCT = 5
#: A correlation this close to one is a straight line, up to the rounding of a float32 model.
STRAIGHT = 1 - 1e-8


def copies_a_column(result: Explanation) -> bool:
    """Whether some feature's values are its numbers, shifted and rescaled, as when a pyfunc hides a linear model."""
    probed = result[:: max(1, len(result) // PROBED_ROWS)]
    values = probed.per_feature()
    columns = (column.infer_objects() for _, column in pd.DataFrame(probed.data).items())
    return any(
        _is_straight(column.to_numpy(float, na_value=np.nan), values[:, at])
        for at, column in enumerate(columns)
        if pd.api.types.is_numeric_dtype(column)
    )


def _is_straight(numbers: Any, values: Any) -> bool:
    """`values` has a column for each output."""
    is_known = np.isfinite(numbers)
    numbers, values = numbers[is_known], values[is_known]
    if len(np.unique(numbers)) < LEAST_DISTINCT:
        return False
    numbers, values = numbers - numbers.mean(), values - values.mean(axis=0)
    lengths = np.linalg.norm(numbers) * np.linalg.norm(values, axis=0)
    return bool((np.abs(numbers @ values) > STRAIGHT * lengths).any())
