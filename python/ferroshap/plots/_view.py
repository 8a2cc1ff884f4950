"""The numbers behind a picture: one output, the leading features, and a sample of rows or bins of them."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

import numpy as np

from ferroshap._data.background import draw_rows
from ferroshap._data.table import Table
from ferroshap._result import printing
from ferroshap._result.importance import mean_sizes
from ferroshap._result.record import Record
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError
from ferroshap.plots import _style as style

#: The most rows that are drawn as dots.
DOTS = 3000
ROWS_TO_CHOOSE_AN_OUTPUT = 10_000
BIN_TICKS = 6


@dataclass(frozen=True)
class View:
    """One output of a result that has all its axes."""

    result: Record
    #: Shaped (rows, features).
    values: Floats

    @classmethod
    def of(cls, result: Record, output: str | int | None) -> Self:
        chosen = one_output(result, output)
        return cls(chosen, chosen.per_feature()[..., 0])

    @property
    def base(self) -> Floats:
        return self.result.base_values[:, 0]

    @property
    def totals(self) -> Floats:
        return self.base + self.values.sum(axis=1)

    @property
    def subject(self) -> str:
        return subject(self.result)

    def leading(self, top: int) -> Array:
        return leading(mean_sizes(self.values), top)

    def leading_or_all(self, top: int) -> Array:
        """The same, unless that leaves out a single feature, whose name is as short as "1 other feature"."""
        order = self.leading(top)
        return self.leading(top + 1) if self.values.shape[1] == top + 1 else order

    def names(self, features: Array, limit: int = style.LONGEST_NAME) -> list[str]:
        return [style.short(self.result.feature_names[at], limit) for at in features]

    def sampled(self, rows: int) -> View:
        return View.of(sampled(self.result, rows), None)

    def others(self, shown: Array) -> str | None:
        """A name for the features that are not shown, if there are any."""
        count = self.values.shape[1] - len(shown)
        return f"{count:,} other features" if count else None


@dataclass(frozen=True)
class Bins:
    """Rows from the lowest prediction to the highest, in bins of nearly equal size."""

    of_row: Array
    sizes: Array

    @classmethod
    def of(cls, totals: Floats, most: int) -> Self:
        of_row = np.empty(len(totals), np.intp)
        of_row[np.argsort(totals)] = np.arange(len(totals)) * min(most, len(totals)) // len(totals)
        return cls(of_row, np.bincount(of_row))

    def means(self, numbers: Floats) -> Floats:
        return np.bincount(self.of_row, numbers) / self.sizes

    @property
    def ticks(self) -> Array:
        return np.unique(np.linspace(0, len(self.sizes) - 1, BIN_TICKS).astype(int))

    @property
    def remark(self) -> str | None:
        rows, bins = len(self.of_row), len(self.sizes)
        return f"{rows:,} rows averaged in {bins} bins" if bins < rows else None


def with_rows(result: Record) -> Record:
    """The result with all its axes, which must have something to draw."""
    full = result.with_all_axes()
    if 0 in full.shape:
        raise InputError(f"there is no {full.axes[full.shape.index(0)]} to draw")
    return full


def one_output(result: Record, output: str | int | None) -> Record:
    """By default, the output that the features move most."""
    full = with_rows(result)
    if output is not None:
        return full[..., [output]]
    if len(full.output_names) == 1:
        return full
    sizes = mean_sizes(sampled(replace(full, data=None), ROWS_TO_CHOOSE_AN_OUTPUT).values)
    return full[..., [sizes.sum(axis=(0, 1)).argmax()]]


def leading(sizes: Floats, top: int) -> Array:
    """The positions of the largest sizes, largest first."""
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"top must be at least 1 and a whole number, not {top!r}")
    return np.argsort(-sizes, kind="stable")[:top]


def subject(result: Record) -> str:
    """What the values are values of, for an axis."""
    output = result.output_names[0] if len(result.output_names) == 1 else "output"
    return printing.subject(result.units, style.short(output, 30))


def sampled(full: Record, rows: int) -> Record:
    """At most this many rows, always the same ones. Their data is converted once, for reading by column."""
    if full.data is not None:
        full = replace(full, data=Table.of(full.data).cells)
    return full if len(full) <= rows else full[draw_rows(len(full), rows, seed=0)]


def row_names(result: Record) -> list[str]:
    """The rows' labels as text. The levels of one label are joined by commas."""
    index = result.index
    levels = [index.get_level_values(level).astype(str) for level in range(index.nlevels)]
    return [", ".join(map(str, parts)) for parts in zip(*levels, strict=True)]
