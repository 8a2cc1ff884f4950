"""The parts of a model: trees, coefficients or a function, each behind the steps that prepare its cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._model.coding import Coding
from ferroshap._model.labels import Notes
from ferroshap._types import Floats


@dataclass(frozen=True, eq=False)
class Trees:
    ensemble: core.Ensemble
    #: What a cell that a sparse matrix does not store stands for.
    absent: float = 0.0

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of columns and of margins."""
        return self.ensemble.columns, len(self.ensemble.base)

    def rows(self, matrix: Any) -> Any:
        """An encoded matrix as the core takes it."""
        if isinstance(matrix, np.ndarray):
            return matrix
        starts = np.ascontiguousarray(matrix.indptr, np.int64)
        columns = np.ascontiguousarray(matrix.indices, np.int32)
        return starts, columns, np.ascontiguousarray(matrix.data, np.float64), matrix.shape[1], self.absent

    def margins(self, matrix: Any, threads: int | None = 1) -> Floats:
        return self.ensemble.predict(self.rows(matrix), threads=threads)

    def magnitude(self, matrix: Any) -> float:
        """The size of a margin's terms, which sets its rounding even where they cancel."""
        return self.ensemble.magnitude


@dataclass(frozen=True, eq=False)
class Linear:
    #: Shaped (columns, margins).
    coefficients: Floats
    intercepts: Floats
    absent = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.coefficients.shape[0], self.coefficients.shape[1]

    def margins(self, matrix: Any, threads: int | None = 1) -> Floats:
        return matrix @ self.coefficients + self.intercepts

    def magnitude(self, matrix: Any) -> float:
        return float((abs(matrix) @ np.abs(self.coefficients) + np.abs(self.intercepts)).max())


@dataclass(frozen=True, eq=False)
class Function:
    """A black box. It may change between calls, so nothing that it returns is kept."""

    #: From the caller's form of rows to an array of (rows, outputs).
    predict: Callable[[Table], Floats]


@dataclass(frozen=True, eq=False)
class Step:
    """One transformation of the columns, such as a Pipeline's step."""

    name: str
    transform: Callable[[Table, Notes], Table]
    #: For each column that it gives, the columns that it may read. `None` if even their number is unknown.
    sources: tuple[frozenset[int], ...] | None
    #: Whether it may read fewer than `sources` says, which only trying it can show.
    is_unknown: bool = False


@dataclass(frozen=True, eq=False)
class Part:
    engine: Trees | Linear
    coding: Coding
    steps: tuple[Step, ...] = ()


class Stages:
    """One table as it stands after each run of steps. Parts that share steps share the work."""

    def __init__(self, table: Table, notes: Notes) -> None:
        self.table, self.notes = table, notes
        self._after: dict[tuple[Step, ...], Table] = {(): table}

    def after(self, steps: tuple[Step, ...]) -> Table:
        if steps not in self._after:
            self._after[steps] = steps[-1].transform(self.after(steps[:-1]), self.notes)
        return self._after[steps]

    def encode(self, part: Part) -> Any:
        """The float array or CSR matrix that a part's engine reads."""
        if not len(self.table):
            return np.empty((0, part.engine.shape[0]))
        return part.coding(self.after(part.steps), self.notes)
