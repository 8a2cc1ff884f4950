"""Feature values as pictures show them, and with the privacy that logged pictures need."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ferroshap._data.table import Table
from ferroshap._result.record import Record
from ferroshap._types import Array, Floats

RANK_BINS = 20
LEAST_ROWS_PER_LABEL = 10
RARE = "(rare)"
IS_RANKED = "ferroshap_ranked"


@dataclass(frozen=True)
class Feature:
    """One column of data. Missing cells are NaN."""

    #: The values, or for labels their positions in `labels`, most common first.
    numbers: Floats
    labels: list[str] | None = None
    #: Whether the numbers are percentiles.
    is_ranked: bool = False

    @classmethod
    def of(cls, result: Record, at: int) -> Self:
        """`result` has all its axes."""
        if result.data is None:
            return cls(np.full(len(result), np.nan))
        column = Table.of(result.data).column(at)
        if _is_number(column):
            numbers = column.to_numpy(dtype=float, na_value=np.nan)
            return cls(numbers, is_ranked=getattr(result.data, "attrs", {}).get(IS_RANKED, False))
        texts = _texts(column)
        labels = texts.value_counts().index
        codes = labels.get_indexer(texts)
        return cls(np.where(codes < 0, np.nan, codes), list(labels))

    @property
    def shades(self) -> Floats:
        """Ranks from 0 to 1, which outliers cannot wash out. Labels have no order, so they get NaN."""
        if self.labels is not None:
            return np.full(len(self.numbers), np.nan)
        ranks = pd.Series(self.numbers).rank()
        return ((ranks - ranks.min()) / max(ranks.max() - ranks.min(), 1e-9)).to_numpy()

    def text(self, row: int) -> str:
        number = self.numbers[row]
        if np.isnan(number):
            return "missing"
        if self.labels is not None:
            return self.labels[int(number)]
        return f"p{number:.0f}" if self.is_ranked else f"{number:,.0f}" if 1e3 <= abs(number) < 1e9 else f"{number:.4g}"


def has_value(result: Record, at: int) -> bool:
    """A group of several columns has no one value to show."""
    return result.data is not None and len((result.groups or {}).get(result.feature_names[at], [None])) == 1


def anonymised(result: Record) -> Record:
    """Numbers become binned percentiles, and labels that few rows share are hidden."""
    full = result.with_all_axes()
    if full.data is None or getattr(full.data, "attrs", {}).get(IS_RANKED):
        return full
    table = Table.of(full.data)
    data = pd.DataFrame({at: _anonymous(table.column(at)).array for at in range(table.width)})
    data.attrs[IS_RANKED] = True
    return replace(full, data=data)


def _anonymous(column: Any) -> Any:
    if _is_number(column) or column.dtype.kind in "mM":
        bins = np.floor((column.rank() - 0.5) / max(1, column.count()) * RANK_BINS)
        return (bins + 0.5) * 100 / RANK_BINS
    texts = _texts(column)
    return texts.mask(texts.map(texts.value_counts()) < LEAST_ROWS_PER_LABEL, RARE)


def _is_number(column: Any) -> bool:
    return column.dtype.kind in "iuf"


def _texts(column: Any) -> Any:
    return column.astype(object).map(str, na_action="ignore").astype(object)


def shap_data(result: Record) -> tuple[Array | None, Array | None]:
    """Numbers for shap's plots to colour by, and the cells to show if some are labels."""
    if result.data is None:
        return None, None
    features = [Feature.of(result, at) for at in range(len(result.feature_names))]
    numbers = np.column_stack([feature.numbers for feature in features])
    has_labels = any(feature.labels is not None for feature in features)
    return numbers, np.asarray(Table.of(result.data).cells, dtype=object) if has_labels else None
