"""Explained values as a plain record, which plots and storage read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ferroshap._data.table import Table
from ferroshap._data.tensors import is_tensor, to_array
from ferroshap._result import keys
from ferroshap._result.sources import Picture, Source, Text, kind_of
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError

AXES = ("row", "feature", "partner", "output")
EVERYTHING = slice(None)


class _NoSourceError(InputError, AttributeError):
    """Tools that list the attributes of a result pass over those that raise this."""


@dataclass(kw_only=True, eq=False, repr=False)
class Record:
    """The fields of an `Explanation`, which describes them, and selection along its axes."""

    values: Floats
    base_values: Floats
    axes: tuple[str, ...]
    feature_names: list[str]
    output_names: list[str]
    method: str
    output: str
    #: What the values are measured in, such as "log-odds" or "probability".
    units: str = "output"
    data: Any = None
    #: The rows' labels as a pandas Index, if the caller's table has any.
    row_labels: Any = None
    partner_names: list[str] | None = None
    #: Those of the axes "feature" and "partner" that hold only some of the features, and so do not add up.
    #: Interactions of chosen features have both.
    partial_axes: tuple[str, ...] = ()
    #: The standard errors of a sampled method.
    errors: Floats | None = None
    #: Where the rows stood in the caller's data, unless they are simply its first rows.
    positions: Array | None = None
    background_size: int | None = None
    budget: int | None = None
    seed: int | None = None
    notes: tuple[str, ...] = ()
    #: The columns of each player that is a group.
    groups: dict[str, list[str]] | None = None
    #: For a sequence: the event and the feature that each player covers.
    cells: list[tuple[str, str]] | None = None
    #: The text or the image of each row. They are a part of `data`, and count for nothing once that is dropped.
    sources: list[Source] | None = None

    @property
    def medium(self) -> str | None:
        """Either "text" or "image", if the result holds one."""
        return kind_of(self.sources[0]) if self.sources and self.data is not None else None

    @property
    def spans(self) -> Array:
        """For a text: where each feature starts and stops in it, shaped (features, 2)."""
        return self.source(Text).spans

    @property
    def segments(self) -> Array:
        """For an image: the position of each pixel's feature, or -1 if that was not selected."""
        return self.source(Picture).segments

    def source[Kind: (Text, Picture)](self, kind: type[Kind]) -> Kind:
        """The one row's text or image."""
        medium = "text" if kind is Text else "image"
        if self.medium != medium or not self.sources:
            raise _NoSourceError(f"this needs a result of explain_{medium} that still has its data")
        first, *others = self.sources
        if others or not isinstance(first, kind):
            raise _NoSourceError(f"this result has a {medium} for each of its rows; select one, such as result[0]")
        return first

    @property
    def standard_errors(self) -> Floats:
        """Shaped like `values`, and zero for exact methods."""
        return np.broadcast_to(0.0, self.shape) if self.errors is None else self.errors

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `values`."""
        return np.shape(self.values)

    @property
    def row_positions(self) -> Array:
        """Where each row stood in the data that was explained."""
        return np.arange(self._row_count) if self.positions is None else self.positions

    @property
    def index(self) -> Any:
        """The rows' labels as a pandas Index, or their positions if the data had no labels."""
        import pandas as pd

        if self.row_labels is not None:
            return self.row_labels
        return pd.RangeIndex(self._row_count) if self.positions is None else pd.Index(self.positions, copy=False)

    @property
    def predictions(self) -> Floats:
        """The explained output, which is the base plus the sum of values. It is shaped like `base_values`."""
        if self.partial_axes:
            raise InputError(
                "this result holds only some of the features, so its values do not add up to the predictions; "
                "take them from a result that has all features"
            )
        summed = tuple(at for at, axis in enumerate(self.axes) if axis in ("feature", "partner"))
        return self.base_values + np.sum(self.values, axis=summed)

    @property
    def provenance(self) -> dict[str, str]:
        """How the values were computed, as text."""
        facts = {
            "method": self.method,
            "output": self.output,
            "units": self.units,
            "game": "path-dependent" if self.background_size is None else "interventional",
            "background_size": self.background_size,
            "budget": self.budget,
            "seed": self.seed,
            "notes": " ".join(self.notes) or None,
        }
        return {name: str(fact) for name, fact in facts.items() if fact is not None}

    @property
    def _row_count(self) -> int:
        return len(self.values) if "row" in self.axes else 1

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Self]:
        return (self[at] for at in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Self:
        """Select along each axis by position, slice, mask, name or list."""
        selected = self.with_all_axes()
        dropped = set(AXES) - set(self.axes)
        for axis, own_key in zip(self.axes, keys.for_each_axis(key, self.axes), strict=True):
            if isinstance(own_key, slice) and own_key == EVERYTHING:
                continue
            found = selected._positions(axis, own_key)
            if not isinstance(found, slice) and found.ndim == 0:
                dropped.add(axis)
                found = found.reshape(1)
            selected = selected._take_rows(found) if axis == "row" else selected._take_names(axis, found)
        return selected.without_axes(dropped)

    def with_all_axes(self) -> Self:
        """The same numbers, with values shaped (rows, features, partners, outputs) and data as a table."""
        spread = tuple(EVERYTHING if axis in self.axes else np.newaxis for axis in AXES)
        return replace(
            self,
            values=np.asarray(self.values)[spread],
            errors=None if self.errors is None else np.asarray(self.errors)[spread],
            base_values=np.asarray(self.base_values)[spread[0], spread[-1]],
            axes=AXES,
            data=self._data_as_table(),
        )

    def without_axes(self, dropped: set[str]) -> Self:
        """Undo `with_all_axes` for some axes, which must have length one."""
        first = tuple(0 if axis in dropped else EVERYTHING for axis in AXES)
        data = self.data
        if data is not None and dropped & {"row", "feature"}:
            data = _cells_at(Table.of(data), first[0], first[1])
        return replace(
            self,
            values=self.values[first],
            errors=None if self.errors is None else self.errors[first],
            base_values=self.base_values[first[0], first[-1]],
            axes=tuple(axis for axis in AXES if axis not in dropped),
            data=data,
        )

    def per_feature(self) -> Floats:
        """Values shaped (rows, features, outputs). Interactions are summed over partners."""
        values = self.with_all_axes().values
        if values.shape[2] == 1:
            return values[:, :, 0]
        if "partner" in self.partial_axes:
            raise InputError(
                "these interactions hold only some partners, so they do not add up to the features' values; "
                "use explainer(X) for those, plot.interactions() for the pairs, or select one partner by its name"
            )
        return values.sum(axis=2)

    def position_of(self, feature: str | int) -> int:
        """Where a feature stands, given its name or its position."""
        found = keys.positions(feature, "feature", len(self.feature_names), self.feature_names)
        if isinstance(found, slice) or found.ndim:
            raise InputError(f"one feature's name or position is needed, not {feature!r}")
        return int(found)

    def has_value(self, feature: int) -> bool:
        """Whether `data` has cells for the feature at this position. A group of several columns has none."""
        name = self.feature_names[feature]
        return self.data is not None and len((self.groups or {}).get(name, [name])) == 1

    def aligned(self, series: Any) -> Any:
        """A pandas Series in the order of the rows."""
        if self.row_labels is not None:
            return keys.aligned_on_labels(series, self.row_labels)
        return keys.aligned_on_positions(series, self.index)

    def _data_as_table(self) -> Any:
        if self.data is None or {"row", "feature"} <= set(self.axes) or np.ndim(self.data) == 2:
            return self.data
        if not keys.is_series(self.data):
            cells = to_array(self.data) if is_tensor(self.data) else self.data
            return np.reshape(cells, (self._row_count, len(self.feature_names)))
        return Table.of(self.data).cells if "feature" in self.axes else self.data.to_frame()

    def _positions(self, axis: str, key: Any) -> slice | Array:
        names = None if axis == "row" else getattr(self, f"{axis}_names")
        if keys.is_series(key) and keys.is_mask(key):
            mask = self.aligned(key) if names is None else keys.aligned_on_names(key, names)
            key = mask.to_numpy(dtype=bool, na_value=False)
        return keys.positions(key, axis, self.shape[AXES.index(axis)], names)

    def _take_rows(self, rows: slice | Array) -> Self:
        if self.positions is not None:
            positions = self.positions[rows]
        elif isinstance(rows, slice):
            positions = np.arange(*rows.indices(len(self)))
        else:
            positions = rows
        return replace(
            self,
            values=self.values[rows],
            errors=None if self.errors is None else self.errors[rows],
            base_values=self.base_values[rows],
            data=None if self.data is None else Table.of(self.data).rows(rows).native(),
            row_labels=None if self.row_labels is None else self.row_labels[rows],
            positions=positions,
            sources=self.sources and [self.sources[at] for at in np.arange(len(self))[rows]],
        )

    def _take_names(self, axis: str, chosen: slice | Array) -> Self:
        names = getattr(self, f"{axis}_names")
        kept = np.arange(len(names))[chosen]
        along = (EVERYTHING,) * AXES.index(axis) + (chosen,)
        changes: dict[str, Any] = {
            "values": self.values[along],
            "errors": None if self.errors is None else self.errors[along],
            f"{axis}_names": [names[at] for at in kept],
        }
        if axis == "output":
            changes["base_values"] = self.base_values[:, chosen]
        elif not np.array_equal(np.sort(kept), np.arange(len(names))):
            changes["partial_axes"] = tuple(sorted({*self.partial_axes, axis}))
        if axis == "feature":
            changes["data"] = None if self.data is None else Table.of(self.data).columns(kept).native()
            changes["cells"] = self.cells and [self.cells[at] for at in kept]
            changes["sources"] = self.sources and [source.with_features(kept) for source in self.sources]
        return replace(self, **changes)


def _cells_at(table: Table, row: int | slice, column: int | slice) -> Any:
    if table.kind == "sparse":
        return table.cells.toarray()[row, column]
    if table.kind == "array":
        return table.cells[row, column]
    frame = table.cells
    if row == 0 and len({dtype.kind for dtype in frame.dtypes}) > 1:
        frame = frame.astype(object)  # Beside floats, pandas would round a row's large integers.
    return frame.iloc[row, column]
