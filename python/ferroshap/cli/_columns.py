"""Which columns of a file are wanted, and where its header has them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ferroshap.errors import InputError, listing


@dataclass(frozen=True)
class Column:
    """A column of a file, under the name by which it was asked for."""

    position: int
    name: str
    #: Whether a CSV's cells stay as they were written, even if they look like numbers.
    keeps_text: bool = False
    #: The NumPy dtype that the model's signature gives it.
    dtype: Any = None


@dataclass(frozen=True)
class Wanted:
    """The columns to read from a file."""

    #: The model's columns. If it has no names, they are all those that nothing else claims.
    features: Sequence[str] | None
    #: Those that the model treats as labels, by name or by position.
    labels: Sequence[str | int] = ()
    dtypes: Mapping[str, Any] = field(default_factory=dict)
    #: The target and the offset.
    extras: Sequence[str] = ()
    index: str | None = None

    def find(self, header: Sequence[str], path: Path, not_features: Sequence[str] = ()) -> list[Column]:
        """The features, then the extras, then the index."""
        others = [*self.extras] if self.index is None else [*self.extras, self.index]
        claimed = {loosely(name) for name in [*others, *not_features]}
        features = self.features or [name for name in header if loosely(name) not in claimed]
        positions = _positions([*features, *(name for name in self.extras if name not in features)], header, path)

        columns = []
        labels = {loosely(label) if isinstance(label, str) else label for label in self.labels}
        for at, (name, position) in enumerate(positions.items()):
            dtype = self.dtypes.get(name)
            is_label = at in labels or loosely(name) in labels
            is_text = dtype is not None and dtype.kind in "UO"
            columns.append(Column(position, name, is_label or is_text, dtype))
        if self.index is not None:
            position = _positions([self.index], header, path)[self.index]
            columns.append(Column(position, self.index, keeps_text=True))
        return columns


def loosely(name: str) -> str:
    """A name without its case and spacing. LightGBM writes a space as an underscore."""
    return "_".join(name.casefold().split())


def _positions(names: Sequence[str], header: Sequence[str], path: Path) -> dict[str, int]:
    """Where each name stands. An exact name goes before one that differs in case or spacing."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for at, title in enumerate(header):
        exact.setdefault(title, []).append(at)
        loose.setdefault(loosely(title), []).append(at)

    found, taken, missing = {}, set(), []
    for name in names:
        places = exact.get(name) or loose.get(loosely(name), [])
        if len(places) > 1:
            raise InputError(f"{path} has several columns named {name!r}")
        if places and places[0] not in taken:
            found[name] = places[0]
            taken.add(places[0])
        else:
            missing.append(name)
    if missing:
        raise InputError(f"{path} lacks the columns {listing(missing)}; its header has {listing(header)}")
    return found
