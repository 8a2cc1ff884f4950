"""Feature values as pictures show them, and with the privacy that logged pictures need."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from ferroshap._data.table import Table
from ferroshap._result.printing import cell_text
from ferroshap._result.record import Record
from ferroshap._types import Array, Floats
from ferroshap.plots import _style as style

RANK_BINS = 20
#: A label that fewer rows share could name a person.
LEAST_ROWS_PER_LABEL = 10
RARE = "(rare)"
EPOCH, DAY = pd.Timestamp("1970-01-01"), pd.Timedelta(days=1)


@dataclass(frozen=True)
class Feature:
    """One column of data. Missing cells are NaN."""

    #: The values, days since 1970, or positions in `labels`.
    numbers: Floats
    kind: Literal["number", "date", "label"] = "number"
    #: Most common first.
    labels: tuple[str, ...] = ()

    @classmethod
    def of(cls, result: Record, at: int) -> Self:
        """`result` has all its axes."""
        if result.data is None:
            return cls(np.full(len(result), np.nan))
        column = Table.of(result.data).column(at)
        if column.dtype.kind in "iuf":
            return cls(column.to_numpy(dtype=float, na_value=np.nan))
        if column.dtype.kind == "M":
            moments = pd.DatetimeIndex(column).tz_localize(None).as_unit("ms")
            return cls(np.asarray((moments - EPOCH.as_unit("ms")) / DAY.as_unit("ms")), "date")
        texts = _texts(column)
        labels = texts.value_counts().index
        codes = labels.get_indexer(texts)
        return cls(np.where(codes < 0, np.nan, codes), "label", tuple(labels))

    @property
    def shades(self) -> Floats:
        """From 0 for the lowest value to 1 for the highest. Labels have no order, so they get NaN.

        Only the order counts, so outliers wash nothing out. A value takes room by the square root of its rows:
        by their number, a zero that most rows share would leave one shade for all other values.
        """
        shades = np.full(len(self.numbers), np.nan)
        is_known = ~np.isnan(self.numbers)
        if self.kind == "label" or not is_known.any():
            return shades
        _, of_row, counts = np.unique(self.numbers[is_known], return_inverse=True, return_counts=True)
        room = np.sqrt(counts)
        middles = np.cumsum(room) - room / 2
        shades[is_known] = (middles[of_row] - middles[0]) / (np.ptp(middles) or 1)
        return shades

    def telling_labels(self, values: Floats) -> list[int]:
        """The few common labels that carry most of the SHAP `values`, from the one that raises most."""
        if self.kind != "label":
            return []
        is_known = ~np.isnan(self.numbers)
        codes, values = self.numbers[is_known].astype(int), values[is_known]
        counts, sums = np.bincount(codes), np.bincount(codes, values)
        common = [code for code in np.argsort(-np.abs(sums), kind="stable") if counts[code] >= LEAST_ROWS_PER_LABEL]
        return sorted(map(int, common[: len(style.BY_LABEL)]), key=lambda code: -sums[code] / counts[code])

    def text(self, row: int) -> str:
        number = self.numbers[row]
        if np.isnan(number):
            return "missing"
        if self.kind == "label":
            return self.labels[int(number)]
        if self.kind == "date":
            return str(pd.Timestamp(round(number * DAY.total_seconds()), unit="s")).removesuffix(" 00:00:00")
        return cell_text(number)


def anonymised(full: Record) -> Record:
    """Without ids. Numbers and dates become binned percentiles, and labels that few rows share are hidden."""
    data = None
    if full.data is not None:
        table = Table.of(full.data)
        data = pd.DataFrame({at: _anonymous(table.column(at)).array for at in range(table.width)})
    return replace(full, data=data, row_labels=None)


def _anonymous(column: Any) -> Any:
    if column.dtype.kind in "iufmM":
        bins = np.floor((column.rank() - 0.5) / max(1, column.count()) * RANK_BINS)
        return (bins + 0.5) * 100 / RANK_BINS
    texts = _texts(column)
    return texts.mask(texts.map(texts.value_counts()) < LEAST_ROWS_PER_LABEL, RARE)


def _texts(column: Any) -> Any:
    return column.astype(object).map(str, na_action="ignore").astype(object)


def shap_data(full: Record) -> tuple[Array | None, Array | None]:
    """Numbers for shap's plots to colour by, and the cells to show if some are not numbers."""
    if full.data is None:
        return None, None
    full = replace(full, data=Table.of(full.data).cells)
    features = [Feature.of(full, at) for at in range(len(full.feature_names))]
    numbers = np.column_stack([feature.numbers for feature in features])
    if all(feature.kind == "number" for feature in features):
        return numbers, None
    return numbers, np.asarray(full.data, dtype=object)
