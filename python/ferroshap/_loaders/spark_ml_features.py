"""What Spark ML's indexers, encoders and assemblers do to a cell, without Spark."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ferroshap._data.table import Table
from ferroshap._model.labels import Labels, Notes, is_inexact, is_missing, typed
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError, listing

#: From a column's numbers and its name, for messages, to other numbers.
Change = Callable[[Floats, str], Floats]


@dataclass(frozen=True)
class Indexed(Labels):
    """A StringIndexer. Unless it refuses them, unseen labels and missing cells share the code after the last."""

    @cached_property
    def _positions(self) -> dict[Any, int]:
        """Spark indexes a number or a flag by its text, so each label also stands for what it spells."""
        spelled = {typed(label): at for at, label in enumerate(self.known)}
        return spelled | {label: at for at, label in enumerate(self.known)}

    def code(self, cell: Any) -> float:
        raise KeyError(cell)

    def codes(self, table: Table, at: int, notes: Notes) -> Array:
        positions, cells = table.distinct(at)
        dtype = table.column(at).dtype
        if dtype.kind == "f":
            cells = [self._as_printed(cell, dtype.itemsize, table.name(at)) for cell in cells]
        codes = [self._position(cell) for cell in cells]
        invalid = [cell for cell, code in zip(cells, codes, strict=True) if code == len(self.known)]
        self.watch(invalid, table.name(at), notes)
        if invalid and self.refuses_unseen:
            raise _refusal(table.name(at), invalid, "StringIndexer")
        return np.array(codes, float)[positions]

    def _as_printed(self, cell: Any, size: int, name: str) -> Any:
        """A float as Spark saw it when it made text of it."""
        if is_missing(cell):
            return cell
        if is_inexact(cell) and all(isinstance(typed(label), int) for label in self.known):
            raise InputError(f"column {name} holds its labels as floats, which have lost digits; cast it to text")
        return float(str(np.float32(cell))) if size == np.float32().itemsize else cell

    def _position(self, cell: Any) -> int:
        if is_missing(cell):
            return len(self.known)
        return self._positions.get(cell, self._positions.get(str(cell), len(self.known)))


@dataclass(frozen=True, eq=False)
class Recoded:
    """A feature that a VectorIndexer found to be categorical."""

    codes: Mapping[float, int]
    keeps_invalid: bool

    def __call__(self, cells: Floats, name: str) -> Floats:
        distinct, positions = np.unique(cells, return_inverse=True)
        invalid = [cell for cell in distinct.tolist() if cell not in self.codes]
        if invalid and not self.keeps_invalid:
            raise _refusal(name, invalid, "VectorIndexer")
        return np.array([self.codes.get(cell, len(self.codes)) for cell in distinct.tolist()], float)[positions]


@dataclass(frozen=True)
class OneHot:
    """One of the features that a OneHotEncoder makes of `count` codes. Invalid codes count as the next one."""

    code: int
    count: int
    keeps_invalid: bool

    def __call__(self, cells: Floats, name: str) -> Floats:
        is_valid = (cells >= 0) & (cells < self.count)
        if not (self.keeps_invalid or is_valid.all()):
            raise _refusal(name, np.unique(cells[~is_valid]).tolist(), "OneHotEncoder")
        return (np.where(is_valid, np.floor(cells), self.count) == self.code).astype(float)


def refuse_missing(cells: Floats, name: str) -> Floats:
    if np.isnan(cells).any():
        raise _refusal(name, [math.nan], "VectorAssembler")
    return cells


def as_category(cells: Floats, name: str) -> Floats:
    """To Spark's splits a fraction is in no set of categories, where the core would cut it off."""
    return np.where(cells == np.floor(cells), cells, np.nan)


@dataclass(frozen=True)
class Feature:
    """One entry of the vector that the trees read, and how it comes from one of the caller's columns."""

    column: int
    indexer: Indexed | None = None
    changes: tuple[Change, ...] = ()

    @property
    def is_plain(self) -> bool:
        return self.indexer is None and not self.changes

    def then(self, change: Change) -> Feature:
        return Feature(self.column, self.indexer, (*self.changes, change))


@dataclass(frozen=True, eq=False)
class Encoder:
    features: tuple[Feature, ...]

    def __call__(self, table: Table, notes: Notes) -> Table:
        matrix = np.empty((len(table), len(self.features)), order="F")
        source = None
        for at, feature in enumerate(self.features):
            if source != (feature.column, feature.indexer):  # One-hot features of a column stand together.
                source = feature.column, feature.indexer
                numbers = _numbers(table, feature, notes)
            cells = numbers
            for change in feature.changes:
                cells = change(cells, table.name(feature.column))
            matrix[:, at] = cells
        return Table.of(matrix)


def _numbers(table: Table, feature: Feature, notes: Notes) -> Floats:
    if feature.indexer is not None:
        return feature.indexer.codes(table, feature.column, notes)
    return table.numbers(feature.column).astype(float)


def _refusal(name: str, cells: list[Any], stage: str) -> InputError:
    return InputError(
        f"column {name} leads to {listing(cells)}, for which the model's {stage} gives no prediction; "
        "leave those rows out, or fit that stage with handleInvalid='keep'"
    )
