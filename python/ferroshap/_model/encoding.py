"""Users' cells as the numbers that a model's splits compare."""

import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from ferroshap._data.table import Table
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError, LabelWarning, listing

#: Turns a pandas Series into codes. It is also given the column's name, for messages.
Coder: TypeAlias = Callable[[Any, str], Array]

NUMBER_KINDS = "biuf"
SMALL_FRAME = 4096


def numbers(table: Table, coders: Mapping[int, Coder] | None = None) -> Any:
    """A float array or a CSR matrix, with NaN for missing cells, copied only if it must be."""
    cells = table.cells
    if table.kind == "sparse" and not coders:
        return cells
    if table.kind == "frame" and not coders:
        cells = _plain_cells(cells)
    if not coders and cells is not None and cells.dtype.kind in NUMBER_KINDS:
        return (
            cells if cells.dtype.char in "fd" and cells.dtype.isnative and cells.flags.aligned else cells.astype(float)
        )
    matrix = np.empty((len(table), table.width), order="F")
    for at in range(table.width):
        matrix[:, at] = (coders or {}).get(at, _column_numbers)(table.column(at), table.name(at))
    return matrix


def _plain_cells(frame: Any) -> Array | None:
    """A frame as one array, unless that would be a large array of objects."""
    rows, width = frame.shape
    if rows * width > SMALL_FRAME:
        return (
            frame.to_numpy()
            if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(frame.dtypes))
            else None
        )
    # With a block per column, as frames from Arrow have, `to_numpy` on a row takes longer than explaining it.
    with suppress(AttributeError, TypeError, ValueError):
        storage = frame._mgr
        if len(storage.blocks) == width > 1:
            columns = np.concatenate([block.values for block in storage.blocks])
            if columns.shape == (width, rows):
                return columns[storage.blknos].T
    return frame.to_numpy()


def holds_labels(column: Any) -> bool:
    """Whether a Series is categorical, or holds anything but numbers."""
    from pandas.api.types import infer_dtype

    if column.dtype.kind in NUMBER_KINDS:
        return False
    numeric = ("empty", "integer", "floating", "mixed-integer-float", "decimal", "boolean")
    return infer_dtype(column, skipna=True) not in numeric


def _column_numbers(column: Any, name: str) -> Floats:
    if column.dtype.name == "category":
        column = column.astype(object)
    if holds_labels(column) and column.notna().any():
        present = column.dropna()
        words = (cell for cell in present if isinstance(cell, str) and not _reads_as_number(cell))
        raise InputError(
            f"column {name} holds {next(words, present.iloc[0])!r} where the model takes a number; "
            "convert it as in training"
        )
    return column.to_numpy(dtype=float, na_value=np.nan)


def _reads_as_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def distinct_labels(column: Any) -> tuple[Array, Any]:
    """Each cell's position among the labels that occur, or -1 if it is missing, and those labels."""
    import pandas as pd

    positions, labels = pd.factorize(column)
    return positions, pd.Index(labels.astype(object).tolist(), dtype=object)


def label_text(label: Any) -> str:
    """A label as a file would show it, so that 3, 3.0 and "3" agree."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def label_coder(known: Sequence[Any], unseen: float | None) -> Coder:
    """Codes labels by their position in `known`. An `unseen` of `None` refuses other labels."""
    import pandas as pd

    index = pd.Index(list(known))

    def code(column: Any, name: str) -> Array:
        positions, labels = distinct_labels(column)
        if len(labels) and len(index) and isinstance(labels[0], str) != isinstance(index[0], str):
            found = index.map(label_text).get_indexer(labels.map(label_text))
            if (found < 0).all():
                raise InputError(
                    f"column {name} holds {listing(labels, 3)}, but the model's labels are {listing(index, 3)}"
                )
        else:
            found = index.astype(object).get_indexer(labels.astype(object))
        _warn_of_near_misses(labels[found < 0], index, name)
        if unseen is None and (found < 0).any():
            raise InputError(
                f"column {name} holds {listing(labels[found < 0])}, which the model never saw and its library refuses"
            )
        return np.append(np.where(found < 0, unseen or 0, found), np.nan)[positions]

    return code


def _warn_of_near_misses(unseen: Any, known: Any, name: str) -> None:
    loosely = {_loosely(label): label for label in known} if len(unseen) else {}
    for label in unseen:
        if (near := loosely.get(_loosely(label))) is not None:
            warnings.warn(
                f"column {name} holds {label!r}, but the model's label is {near!r}", LabelWarning, stacklevel=2
            )
            return


def _loosely(label: Any) -> str:
    letters = unicodedata.normalize("NFKC", str(label)).casefold().rstrip(". ")
    return "".join(letter for letter in letters if letter.isprintable() and letter != " ")


def own_codes(column: Any, name: str) -> Array:
    """For a model that kept no labels, its library takes a category column's codes as they are."""
    return column.cat.codes.replace(-1, np.nan) if column.dtype.name == "category" else _column_numbers(column, name)


def refuse_unusable(matrix: Any, table: Table, *, allows_missing: bool, largest: float) -> None:
    """Refuse the cells for which the model's library gives no prediction."""
    is_dense = isinstance(matrix, np.ndarray)
    cells = matrix if is_dense else matrix.data
    if not cells.size or max(abs(float(cells.min())), abs(float(cells.max()))) <= largest:
        return
    unusable = np.abs(cells) > np.float64(largest) if allows_missing else ~(np.abs(cells) <= np.float64(largest))
    if unusable.any():
        first = tuple(np.argwhere(unusable)[0])
        column = first[1] if is_dense else matrix.indices[first]
        raise InputError(f"column {table.name(column)} holds {cells[first]}, for which this model has no prediction")
