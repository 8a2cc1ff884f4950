"""Mean absolute values, of all rows or of cohorts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ferroshap._data.table import Table
from ferroshap._result import keys
from ferroshap._result.record import Record
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError

#: Rows are read in blocks of about this many values, which stay in the processor's cache.
BLOCK_VALUES = 1 << 16
#: A feature with more different numbers than this is cut at its quartiles.
MOST_NUMBERS_AS_COHORTS = 32
QUARTILES = (0.25, 0.5, 0.75)
MISSING = "(missing)"


def blocks(values: Array) -> Iterator[slice]:
    step = max(1, BLOCK_VALUES // max(1, values[:1].size))
    return (slice(start, start + step) for start in range(0, len(values), step))


def mean_sizes(values: Floats) -> Floats:
    """The mean absolute value over rows, without a copy of all values."""
    totals = np.zeros(values.shape[1:])
    for block in blocks(values):
        totals += np.abs(values[block]).sum(axis=0)
    return totals / max(1, len(values))


def importance(record: Record) -> Any:
    """A Series by feature, largest first."""
    import pandas as pd

    means = mean_sizes(record.per_feature()).mean(axis=1)
    return pd.Series(means, record.feature_names, name="importance").sort_values(ascending=False, kind="stable")


@dataclass(frozen=True)
class Cohorts:
    """Groups of rows, none of them empty."""

    #: Each row's position in `names`.
    of_row: Array
    #: A pandas Index, named for the feature or the Series that it came from.
    names: Any
    sizes: Array

    @classmethod
    def of(cls, record: Record, by: Any, most_numbers: int = MOST_NUMBERS_AS_COHORTS) -> Self:
        import pandas as pd

        full = record.with_all_axes()
        labels = _feature_as_labels(full, by, most_numbers) if pd.api.types.is_scalar(by) else _given_labels(full, by)
        try:
            codes, found = pd.factorize(labels, sort=True)
        except TypeError as error:
            raise InputError(f"by must hold labels such as text or numbers: {error}") from None
        names = pd.Index(found.tolist(), name=labels.name, tupleize_cols=False)
        if (codes < 0).any():
            codes = np.where(codes < 0, len(names), codes)
            names = names.astype(object).insert(len(names), MISSING)
        # Small integers are sorted by radix, several times faster.
        return cls(codes.astype(np.min_scalar_type(len(names))), names, np.bincount(codes))

    def largest(self, count: int) -> Array:
        """The positions of the cohorts with the most rows, in their own order."""
        return np.sort(np.argsort(-self.sizes, kind="stable")[:count])

    def mean_sizes(self, values: Floats) -> Floats:
        """From values shaped (rows, features, outputs), mean absolute values shaped (cohorts, features, outputs)."""
        totals = np.zeros((len(self.names), *values.shape[1:]))
        for block in blocks(values):
            order = np.argsort(self.of_row[block], kind="stable")
            present, starts = np.unique(self.of_row[block][order], return_index=True)
            totals[present] += np.add.reduceat(np.abs(values[block][order]), starts)
        return totals / self.sizes[:, None, None]


def importance_by(record: Record, by: Any) -> Any:
    """A frame with a column for each cohort. Its features are in the order of their importance over all rows."""
    import pandas as pd

    cohorts = Cohorts.of(record, by)
    means = cohorts.mean_sizes(record.per_feature()).mean(axis=2).T
    table = pd.DataFrame(means, record.feature_names, cohorts.names)
    return table.iloc[np.argsort(-(means * cohorts.sizes).sum(axis=1), kind="stable")]


def _given_labels(full: Record, by: Any) -> Any:
    import pandas as pd

    if keys.is_series(by):
        return full.aligned(by)
    if not hasattr(by, "__len__") or getattr(by, "ndim", 1) != 1 or isinstance(by, dict | set) or len(by) != len(full):
        raise InputError(f"by must be one feature's name, or a label for each of the {len(full):,} rows")
    if isinstance(by, list | tuple | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(by)
    return pd.Series(np.asarray(by))


def _feature_as_labels(full: Record, feature: Any, most_numbers: int) -> Any:
    at = full.position_of(feature)
    name = full.feature_names[at]
    if not full.has_value(at):
        raise InputError(f"this result has no values of {name!r}; pass by= a label for each row instead")
    column = Table.of(full.data).column(at).rename(name)
    if column.dtype.kind in "iuf" and column.nunique() > most_numbers:
        return _quartiles(column)
    return column


def _quartiles(column: Any) -> Any:
    import pandas as pd

    numbers = column.to_numpy(dtype=float, na_value=np.nan)
    known = numbers[np.isfinite(numbers)]
    # Where the largest number is common, the cut goes just under it.
    cuts = np.unique(np.minimum(np.quantile(known, QUARTILES, method="lower"), known[known < known.max()].max()))
    texts = _distinct_texts(cuts)
    names = [f"≤ {texts[0]}", *(f"({low}, {high}]" for low, high in pairwise(texts)), f"> {texts[-1]}"]
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers))
    return pd.Series(pd.Categorical.from_codes(codes, names), name=column.name)


def _distinct_texts(numbers: Floats) -> list[str]:
    texts = [f"{number:.7g}" for number in numbers]
    return texts if len(set(texts)) == len(texts) else [repr(number) for number in numbers.tolist()]
