"""Labels as the codes that a model's splits compare."""

import math
import unicodedata
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ferroshap._data.table import Table
from ferroshap._types import Array
from ferroshap.errors import InputError, LabelWarning, listing

#: Sentences for a result's notes, in order and each once. They reach MLflow's tags, so none quotes a cell.
type Notes = dict[str, None]

#: From here on, a float no longer says which whole number it was made from.
EXACT_INTEGERS = 2**53
FLAGS = {"true": True, "false": False}
MISSING_WORDS = {"na", "n/a", "#n/a", "nan", "null", "none", "<na>"}


class Coder(ABC):
    """Reads one column of labels."""

    @property
    def missing(self) -> float | None:
        """What a file's or a database's missing cell stands for."""
        return math.nan

    @abstractmethod
    def codes(self, table: Table, at: int, notes: Notes) -> Array: ...

    def code(self, cell: Any) -> float:
        """One cell's code. A `KeyError` means that it needs the care of `codes`."""
        raise KeyError(cell)

    def parse(self, text: str) -> Any:
        """The label that a file's text stands for."""
        return typed(text)


@dataclass(frozen=True)
class Labels(Coder):
    """Codes labels by their position among those of training. An unseen one counts as missing, unless it is refused."""

    known: tuple[Any, ...]
    refuses_unseen: bool = False

    @property
    def missing(self) -> float | None:
        return None if None in self.known else math.nan

    @cached_property
    def _by_label(self) -> dict[Any, float]:
        return {None: math.nan} | {label: float(at) for at, label in enumerate(self.known)}

    @cached_property
    def _by_text(self) -> dict[str, Any]:
        return {label_text(label): label for label in self.known if label is not None}

    @cached_property
    def are_text(self) -> bool:
        return any(isinstance(label, str) for label in self.known)

    def code(self, cell: Any) -> float:
        if isinstance(cell, float) and not abs(cell) < EXACT_INTEGERS:
            return math.nan if math.isnan(cell) else super().code(cell)
        return self._by_label[cell]

    def codes(self, table: Table, at: int, notes: Notes) -> Array:
        positions, cells = table.distinct(at)
        labels = self.as_trained(cells, table.name(at))
        if (unseen := self.watch(labels, table.name(at), notes)) and self.refuses_unseen:
            raise InputError(
                f"column {table.name(at)} holds {listing(unseen)}, which the model never saw and its library refuses"
            )
        return np.array([self._by_label.get(label, math.nan) for label in labels])[positions]

    def as_trained(self, cells: list[Any], name: str) -> list[Any]:
        """Numbers in place of their text, or the reverse, as training had them."""
        present = [cell for cell in cells if not is_missing(cell)]
        if any(map(is_inexact, present)) and not any(isinstance(label, float) for label in self.known):
            raise InputError(f"column {name} holds its labels as floats, which have lost digits; pass whole numbers")
        if not self.known or all(isinstance(cell, str) == self.are_text for cell in present):
            return cells
        labels = [cell if cell in self._by_label else self._by_text.get(label_text(cell), cell) for cell in cells]
        if not any(label in self._by_label for label in labels if not is_missing(label)):
            raise InputError(
                f"column {name} holds {listing(present, 3)}, but the model's labels are {listing(self.known, 3)}"
            )
        return labels

    def watch(self, labels: list[Any], name: str, notes: Notes) -> list[Any]:
        """The labels that training never saw, which the notes are told of."""
        unseen = [label for label in labels if not is_missing(label) and label not in self._by_label]
        if unseen:
            known = {loosely(label): label for label in self.known}
            tell_unseen(name, notes, ((label, known[loosely(label)]) for label in unseen if loosely(label) in known))
        return unseen

    def parse(self, text: str) -> Any:
        for spelling in (text, as_shown(text)):
            if spelling in self._by_text:
                return self._by_text[spelling]
        label = typed(text)
        if not self.are_text:
            return label
        is_respelled = isinstance(label, bool) or text.endswith(".0")
        return self._by_text.get(label_text(label), text) if is_respelled else text


@dataclass(frozen=True)
class DtypeCodes(Coder):
    """For a model that kept no labels. Its library takes a category column's codes as they are."""

    #: Whether the model is known to have been trained on codes, so that plain numbers are codes too.
    takes_numbers: bool

    def codes(self, table: Table, at: int, notes: Notes) -> Array:
        column = table.column(at)
        if column.dtype.name == "category":
            name = table.name(at)
            notes[f"The model stores no labels, so column {name} must have training's categories, in order."] = None
            return np.where(column.cat.codes < 0, np.nan, column.cat.codes)
        if not self.takes_numbers:
            raise InputError(
                f"the model stores no labels, so column {table.name(at)} needs the category dtype that it had in "
                "training; give it that, pass an array of codes, or train with XGBoost 3.1 or newer"
            )
        return table.numbers(at)


def tell_unseen(name: str, notes: Notes, near_misses: Iterable[tuple[Any, Any]]) -> None:
    """`near_misses` pairs an unseen label with a known one that is only typed differently."""
    notes[f"Column {name} holds labels that the model never saw in training."] = None
    for label, near in near_misses:
        warnings.warn(f"column {name} holds {label!r}, but the model's label is {near!r}", LabelWarning, stacklevel=2)
        return


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell))


def is_inexact(cell: Any) -> bool:
    return isinstance(cell, float) and EXACT_INTEGERS <= abs(cell) < math.inf


def label_text(label: Any) -> str:
    """A label as a file would show it, so that 3, 3.0 and "3" agree."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def loosely(label: Any) -> str:
    return tidied(str(label)).casefold().replace(" ", "")


def as_shown(text: str) -> str:
    """Without the differences that nobody sees in a file: padding, and how accents are stored."""
    return unicodedata.normalize("NFC", text.strip())


def tidied(text: str) -> str:
    """In letters of the usual width, and with no stray spaces or final period."""
    letters = unicodedata.normalize("NFKC", text)
    return " ".join("".join(filter(str.isprintable, letters)).split()).rstrip(". ")


def typed(text: str) -> Any:
    """The number, flag or missing cell that a text spells, or else the text."""
    word = text.strip().lower()
    if word in MISSING_WORDS:
        return math.nan
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word)
    return FLAGS.get(word, text)
