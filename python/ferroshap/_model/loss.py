"""Each row's loss as a model's output, and the labels and offsets that come with rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from ferroshap._data import series
from ferroshap._model.labels import Labels, is_missing, label_text
from ferroshap._model.model import Model
from ferroshap._model.outputs import Outputs
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError, UnsupportedError, listing


def with_loss(model: Model) -> Model:
    """The log loss of a model of probabilities, and the squared error of any other. Each target has its own."""
    targets = model.outputs.targets
    kind = "log loss" if targets else "squared error"
    head = model.head
    for target, count in enumerate(model.outputs.counts() or [1] * head.outputs):
        head = head.then(kind, target, on=range(target, target + count), gives=1)
    names = (kind,) if head.outputs == 1 else tuple(f"{kind} {target}" for target in range(head.outputs))
    return replace(model, head=head, outputs=Outputs("loss", "loss", names, targets))


def read_targets(model: Model, y: Any, rows: int) -> Floats | None:
    """`y` as numbers, with a column for each target. A class is its position."""
    if model.outputs.kind != "loss":
        if y is not None:
            raise InputError("y is used only for the loss; pass output='loss', or leave y out")
        return None
    if y is None:
        raise InputError("output='loss' needs each row's label; pass y=")
    cells = _per_row(y, "y", rows, model.head.outputs)
    if not model.outputs.targets:
        return _numbers(cells, "y")
    columns = [_classes(column, classes) for column, classes in zip(cells.T, model.outputs.targets, strict=True)]
    return np.column_stack(columns)


def read_offsets(model: Model, offset: Any, rows: int) -> Floats | None:
    """What `offset` adds to each row's margins."""
    if offset is None:
        return None
    if model.replaced_by_offset is None:
        raise UnsupportedError("offset needs a model with one margin to add it to, such as a boosted or linear model")
    return _numbers(_per_row(offset, "offset", rows, model.head.margins), "offset") - model.replaced_by_offset


def _per_row(given: Any, what: str, rows: int, columns: int) -> Array:
    cells = np.asarray(given)
    if cells.shape != (rows, columns) and not (
        cells.ndim < 2 and 1 in (rows, columns) and cells.size == rows * columns
    ):
        wanted = (rows,) if columns == 1 else (rows, columns)
        raise InputError(f"{what} must have the shape {wanted}, with an entry for each row, but it has {cells.shape}")
    return cells.reshape(rows, columns)


def _numbers(cells: Array, what: str) -> Floats:
    try:
        numbers = cells.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers: {error}") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{what} is missing or infinite in row {np.isfinite(numbers).all(axis=1).argmin()}")
    return numbers


def _classes(cells: Array, classes: tuple[Any, ...] | None) -> Floats:
    if classes is None:
        shares = _numbers(cells[:, None], "y of a model that stores no class names")[:, 0]
        if len(outside := shares[(shares < 0) | (shares > 1)]):
            raise InputError(f"y holds {outside[0]:g}, but the model's labels run from 0 to 1")
        return shares
    positions, found = series.distinct(series.of(cells))
    if any(map(is_missing, found)):
        raise InputError("y has a missing label; leave those rows out")
    known = Labels(classes)
    labels = [label if label in classes else known.parse(label_text(label)) for label in found]
    if unknown := [label for label in labels if label not in classes]:
        raise InputError(f"y holds {listing(unknown)}, but the model's classes are {listing(classes)}")
    return np.array([classes.index(label) for label in labels], float)[positions]
