"""The text or the image behind a row, and where in it each feature lies."""

import io
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ferroshap._types import Array

#: The region of the pixels that belong to none of a result's features.
NO_REGION = -1


@dataclass(frozen=True, eq=False)
class Text:
    text: str
    #: Where each feature starts and stops, shaped (features, 2).
    spans: Array

    def with_features(self, kept: Array) -> Text:
        return Text(self.text, self.spans[kept])


@dataclass(frozen=True, eq=False)
class Picture:
    #: Shaped (height, width, channels).
    pixels: Array
    #: For each pixel, the position of its feature.
    segments: Array

    def with_features(self, kept: Array) -> Picture:
        # The spare place at the end is where NO_REGION looks itself up.
        renumbered = np.full(max(self.segments.max(), kept.max(initial=0)) + 2, NO_REGION, np.int32)
        renumbered[kept] = np.arange(len(kept))
        return Picture(self.pixels, renumbered[self.segments])


type Source = Text | Picture
KINDS: dict[str, type[Source]] = {"text": Text, "image": Picture}


def kind_of(source: Source) -> str:
    return next(name for name, kind in KINDS.items() if isinstance(source, kind))


def to_columns(sources: list[Source]) -> dict[str, list[Any]]:
    """A column of a file for each field. Arrays are in NumPy's own format."""
    names = [field.name for field in fields(sources[0])]
    return {f"source_{name}": [_packed(getattr(source, name)) for source in sources] for name in names}


def from_columns(kind: str, table: Any) -> list[Source]:
    columns = [table[f"source_{field.name}"].to_pylist() for field in fields(KINDS[kind])]
    return [KINDS[kind](*map(_unpacked, row)) for row in zip(*columns, strict=True)]


def _packed(field: str | Array) -> str | bytes:
    if isinstance(field, str):
        return field
    file = io.BytesIO()
    np.save(file, field, allow_pickle=False)
    return file.getvalue()


def _unpacked(cell: str | bytes) -> Any:
    return cell if isinstance(cell, str) else np.lib.format.read_array(io.BytesIO(cell), allow_pickle=False)
