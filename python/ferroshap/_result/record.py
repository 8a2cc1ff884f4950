"""Explained values as a plain record, which plots and storage read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ferroshap._data.table import Table
from ferroshap._types import Array, Floats
from ferroshap.errors import SelectionError

AXES = ("row", "feature", "partner", "output")


@dataclass(kw_only=True, eq=False, repr=False)
class Record:
    """Shapley values, and how they were computed. Base plus the sum of values is the explained output.

    `axes` names the axes of `values`, among "row", "feature", "partner" (the second feature of an
    interaction) and "output". `base_values` has the row and output axes.
    """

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
    #: The rows' labels, if the caller's table has any.
    row_labels: Any = None
    partner_names: list[str] | None = None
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

    @property
    def standard_errors(self) -> Floats:
        """Shaped like `values`, and zero for exact methods."""
        return np.broadcast_to(0.0, self.shape) if self.errors is None else self.errors

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.values)

    @property
    def row_positions(self) -> Array:
        """Where each row stood in the data that was explained."""
        return np.arange(len(self) if "row" in self.axes else 1) if self.positions is None else self.positions

    @property
    def provenance(self) -> dict[str, str]:
        """How the values were computed, as text."""
        game = "path-dependent" if self.background_size is None else "interventional"
        facts = {"method": self.method, "output": self.output, "game": game, "background_size": self.background_size}
        facts |= {"budget": self.budget, "seed": self.seed, "notes": " ".join(self.notes) or None}
        return {name: str(fact) for name, fact in facts.items() if fact is not None}

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        """Select along each axis by position, slice, mask, name or list."""
        keys = list(key) if isinstance(key, tuple) else [key]
        for at in [at for at, key in enumerate(keys) if key is Ellipsis][:1]:
            keys[at : at + 1] = [slice(None)] * (len(self.axes) - len(keys) + 1)
        if len(keys) > len(self.axes):
            raise SelectionError(f"{len(keys)} indexes were given for the axes {self.axes}")
        selected, dropped = self.with_all_axes(), set(AXES) - set(self.axes)
        for axis, key in zip(self.axes, keys, strict=False):
            if isinstance(key, slice) and key == slice(None):
                continue
            index = selected._index(axis, key)
            dropped |= {axis} if np.ndim(index) == 0 and not isinstance(index, slice) else set()
            selected = selected._take(axis, index if isinstance(index, slice) else np.atleast_1d(index))
        return selected.without_axes(dropped)

    def with_all_axes(self) -> Self:
        """The same numbers, with values shaped (rows, features, partners, outputs) and 2-D data."""
        spread = tuple(slice(None) if axis in self.axes else None for axis in AXES)
        data = self.data
        if data is not None and not {"row", "feature"} <= set(self.axes) and np.ndim(data) < 2:
            is_column = "feature" not in self.axes and hasattr(data, "to_frame")
            data = (
                data.to_frame()
                if is_column
                else data
                if hasattr(data, "to_frame")
                else np.reshape(data, (-1, len(self.feature_names)))
            )
            data = Table.of(data).cells
        return replace(
            self,
            values=np.asarray(self.values)[spread],
            errors=None if self.errors is None else np.asarray(self.errors)[spread],
            base_values=np.asarray(self.base_values)[spread[0], spread[3]],
            axes=AXES,
            data=data,
        )

    def without_axes(self, dropped: set[str]) -> Self:
        """Undo `with_all_axes` for some axes, which must have length one."""
        first = tuple(0 if axis in dropped else slice(None) for axis in AXES)
        data = self.data
        if data is not None and dropped & {"row", "feature"}:
            table = Table.of(data)
            cells = (
                table.cells.iloc
                if table.kind == "frame"
                else table.cells.toarray()
                if table.kind == "sparse"
                else table.cells
            )
            data = cells[first[:2]]
        return replace(
            self,
            values=self.values[first],
            errors=None if self.errors is None else self.errors[first],
            base_values=self.base_values[first[0], first[3]],
            axes=tuple(axis for axis in AXES if axis not in dropped),
            data=data,
        )

    def _index(self, axis: str, key: Any) -> Any:
        if isinstance(key, slice):
            if isinstance(key.start, str) or isinstance(key.stop, str):
                raise SelectionError("a slice takes positions; select names with a list")
            return key
        length, keys = self.shape[AXES.index(axis)], np.asarray(key)
        if keys.dtype.kind in "UO":
            names = getattr(self, f"{axis}_names", None) or []
            if unknown := [str(name) for name in keys.flat if name not in names]:
                raise SelectionError(f"there is no {axis} named {unknown[0]!r}")
            return np.reshape([names.index(name) for name in keys.flat], keys.shape)
        try:
            return np.arange(length)[keys if keys.size else keys.astype(int)]
        except IndexError as error:
            raise SelectionError(f"cannot select from {length} {axis}s: {error}") from None

    def _take(self, axis: str, index: slice | Array) -> Self:
        along = (slice(None),) * AXES.index(axis) + (index,)
        changes: dict[str, Any] = {
            "values": self.values[along],
            "errors": None if self.errors is None else self.errors[along],
        }
        table = None if self.data is None else Table.of(self.data)
        if axis == "row":
            changes |= {"base_values": self.base_values[index], "positions": self.row_positions[index]}
            changes["row_labels"] = None if self.row_labels is None else self.row_labels[index]
            return replace(self, data=None if table is None else table.rows(index).native(), **changes)
        kept = np.arange(self.shape[AXES.index(axis)])[index]
        changes[f"{axis}_names"] = [getattr(self, f"{axis}_names")[at] for at in kept]
        if axis == "output":
            changes["base_values"] = self.base_values[:, index]
        if axis == "feature":
            changes["data"] = None if table is None else table.columns(kept).native()
            changes["cells"] = self.cells and [self.cells[at] for at in kept]
        return replace(self, **changes)

    def per_feature(self) -> Floats:
        """Values shaped (rows, features, outputs). Interactions are summed over partners."""
        values = self.with_all_axes().values
        return values[:, :, 0] if values.shape[2] == 1 else values.sum(axis=2)

    def importance(self) -> Any:
        """Each feature's mean absolute value over rows and outputs, as a pandas Series, largest first."""
        import pandas as pd

        values = self.per_feature()
        totals = np.zeros(values.shape[1])
        step = max(1, (1 << 20) // max(1, values[:1].size))
        for start in range(0, len(values), step):
            totals += np.abs(values[start : start + step]).sum(axis=(0, 2))
        means = totals / max(1, len(values) * values.shape[2])
        return pd.Series(means, self.feature_names, name="importance").sort_values(ascending=False, kind="stable")

    def to_frame(self) -> Any:
        """A pandas frame of the values. Its columns have a level for each axis after the rows."""
        import pandas as pd

        levels = [axis for axis in AXES[1:] if axis in self.axes or axis == "feature"]
        columns = pd.MultiIndex.from_product([getattr(self, f"{axis}_names") for axis in levels], names=levels)
        index = self.data.index if "row" in self.axes and hasattr(self.data, "iloc") else self.row_positions
        cells = np.reshape(self.values, (len(index), len(columns)))
        return pd.DataFrame(cells, index, columns if len(levels) > 1 else self.feature_names)
