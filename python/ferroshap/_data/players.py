"""The players of a game: the caller's columns, or groups of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ferroshap._data.table import Table
from ferroshap._types import Array
from ferroshap.errors import InputError

type Groups = Mapping[Any, Iterable[str | int] | str | int]


@dataclass(frozen=True)
class Players:
    names: list[str]
    of_column: Array
    groups: dict[str, list[str]] | None = None

    @classmethod
    def of(cls, columns: list[str], groups: Groups | None) -> Self:
        """Each group stands where its first column does, and other columns play alone."""
        if not groups:
            return cls(columns, np.arange(len(columns), dtype=np.uint32))
        group_of = _group_of_column(columns, groups)
        alone = {name for at, name in enumerate(columns) if at not in group_of}
        if clashes := alone & set(group_of.values()):
            raise InputError(f"the group {min(clashes)!r} has the name of a column that is in no group; rename it")
        numbers: dict[str, int] = {}
        players = [numbers.setdefault(group_of.get(at, name), len(numbers)) for at, name in enumerate(columns)]
        members: dict[str, list[str]] = {}
        for at, group in group_of.items():
            members.setdefault(group, []).append(columns[at])
        return cls(list(numbers), np.array(players, dtype=np.uint32), members)

    def data(self, table: Table) -> Any:
        """A column of data per player. A group of several columns has no one value, so it is missing."""
        import pandas as pd

        _, first, sizes = np.unique(self.of_column, return_index=True, return_counts=True)
        index = table.cells.index if table.kind == "frame" else pd.RangeIndex(len(table))
        columns = zip(self.names, first.tolist(), sizes, strict=True)
        return pd.DataFrame(
            {name: table.column(at).array if size == 1 else np.nan for name, at, size in columns}, index
        )


class Positions:
    """Finds columns by name. Whole numbers are positions, unless the columns are named by numbers."""

    def __init__(self, names: list[str]) -> None:
        self._by_name = {name: at for at, name in enumerate(names)}
        self._allowed = range(0 if any(name.isdigit() for name in names) else len(names))

    def of(self, given: Iterable[str | int] | str | int, what: str) -> list[int]:
        members = [given] if isinstance(given, str | int | np.integer) else given
        return [self._of_one(member, what) for member in members]

    def _of_one(self, member: str | int, what: str) -> int:
        is_whole = isinstance(member, int | np.integer) and not isinstance(member, bool)
        if is_whole and int(member) in self._allowed:
            return int(member)
        if str(member) not in self._by_name:
            raise InputError(f"{what} names {member!r}, which is not a column")
        return self._by_name[str(member)]


def _group_of_column(columns: list[str], groups: Groups) -> dict[int, str]:
    group_of: dict[int, str] = {}
    positions = Positions(columns)
    for group, given in groups.items():
        if not (members := positions.of(given, f"the group {group!r}")):
            raise InputError(f"the group {group!r} has no columns")
        for at in members:
            if group_of.setdefault(at, str(group)) != str(group):
                raise InputError(f"groups must not overlap, but {columns[at]!r} is in {group_of[at]!r} and {group!r}")
    return group_of
