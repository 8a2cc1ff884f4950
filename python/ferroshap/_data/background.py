"""The rows that stand in for absent features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError

DRAWN_ROWS = 100
LEAST_ROWS_TO_DRAW_FROM = 5
COMMON_LABELS = 20


@dataclass(frozen=True)
class Background:
    table: Table
    weights: Floats
    note: str | None = None

    @classmethod
    def of(cls, rows: Any, weights: Any) -> Self:
        """Rows with no weight are dropped, and the other weights add up to one."""
        table = Table.of(rows, "the background")
        if not len(table):
            raise InputError("the background has no rows")
        try:
            given = np.ones(len(table)) if weights is None else np.asarray(weights, dtype=float)
        except TypeError, ValueError:
            raise InputError("background_weights must be numbers") from None
        if given.shape != (len(table),) or not (np.isfinite(given).all() and given.min() >= 0 and given.any()):
            raise InputError(f"background_weights must be {len(table)} finite numbers, none negative and not all zero")
        kept = np.flatnonzero(given)
        # Taking rows copies them, so that later edits by the caller change nothing.
        return cls(table.rows(kept), given[kept] / given.sum())

    @classmethod
    def drawn_from(cls, table: Table, size: int, seed: int) -> Self:
        if len(table) == 1 and all(isinstance(cell, str) for cell in table.listed()[0]):
            raise InputError(
                "X is a list of strings. If they are documents, use explain_text(model, text) for each; "
                "if they are the labels of one row, pass background=, such as 100 training rows"
            )
        if len(table) < LEAST_ROWS_TO_DRAW_FROM:
            raise InputError(
                f"this method needs a background, and {len(table)} rows are too few to draw one from; "
                "pass background=, such as 100 training rows"
            )
        rows = table.rows(draw_rows(len(table), size, seed)) if size < len(table) else table
        note = f"The background is {len(rows)} of the {len(table)} rows that were given to explain."
        return cls(rows, np.full(len(rows), 1 / len(rows)), note)


def draw_rows(count: int, size: int, seed: int) -> Array:
    """The ascending positions of `size` of `count` rows. A larger size keeps a smaller one's rows."""
    return np.sort(core.Sampler([seed]).permutations(1, count)[0, :size]).astype(np.int64)


def summarize(rows: Any, size: int = 50, *, seed: int = 0) -> tuple[Any, Floats]:
    """Pick at most `size` real rows that stand for all of them, and the share that each stands for.

    Pass the two as `background` and `background_weights`.
    """
    from sklearn.cluster import MiniBatchKMeans

    table = Table.of(rows, "rows")
    if not len(table) or size < 1:
        raise InputError("summarize needs at least one row, and a size of at least 1")
    if len(table) <= size:
        return table.native(), np.full(len(table), 1 / len(table))
    points = (
        table.cells
        if table.kind == "sparse"
        else np.hstack([_coordinates(table.column(at)) for at in range(table.width)])
    )
    clusters = MiniBatchKMeans(size, n_init=3, random_state=seed).fit(points)
    distances = clusters.transform(points)[np.arange(len(table)), clusters.labels_]
    by_cluster = np.lexsort([distances, clusters.labels_])
    _, nearest, counts = np.unique(clusters.labels_[by_cluster], return_index=True, return_counts=True)
    return table.rows(by_cluster[nearest]).native(), counts / len(table)


def _coordinates(column: Any) -> Array:
    """Ranks for numbers and indicators for labels, so that every column spans about 0 to 1."""
    if column.dtype.kind in "biufmM":
        return column.rank(pct=True).to_numpy(np.float32, na_value=-0.5)[:, None]
    codes = column.value_counts().index[:COMMON_LABELS].get_indexer(column)
    return (codes[:, None] == np.arange(COMMON_LABELS)).astype(np.float32) / 2
