"""A CSV's text as numbers and flags, with one type for a column from its first row to its last."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ferroshap.cli._columns import Column
from ferroshap.errors import InputError

MISSING_NUMBERS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"]
#: Spaces and apostrophes group thousands under either decimal mark.
SPACERS = " \u00a0\u202f'\u2019"
THOUSANDS_MARKS = {"point": f"[,{SPACERS}]", "comma": f"[.{SPACERS}]"}


def _number_pattern(decimal: str, thousands: str | None = None) -> str:
    whole = r"\d+"
    if thousands:  # India groups by two above the first thousand.
        whole += rf"|[1-9]\d{{0,2}}({thousands}\d{{2,3}})*{thousands}\d{{3}}"
    return rf"^[+-]?((({whole})({decimal}\d*)?|{decimal}\d+)(e[+-]?\d+)?|inf|infinity)$"


#: How a number is written under each value of `--decimal`.
NUMBER = {
    None: _number_pattern(r"\."),
    "point": _number_pattern(r"\.", THOUSANDS_MARKS["point"]),
    "comma": _number_pattern(",", THOUSANDS_MARKS["comma"]),
}
ANY_NUMBER = f"{NUMBER['point']}|{NUMBER['comma']}"
MAYBE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
#: A code such as 007 would lose its zeros as a number.
CODE = r"^0[\dx]"
DECIMAL_ADVICE = "pass --decimal point if the file writes 1,234.5, or --decimal comma if it writes 1.234,5"


def is_number(text: str) -> bool:
    return re.match(ANY_NUMBER, text.strip().lower()) is not None


@dataclass
class Survey:
    """Sees all of a column's text, batch by batch, before any of it is converted."""

    column: Column
    decimal: str | None
    #: The types that hold every cell so far, best first. With none left, the column is text.
    types: list[Any] = field(default_factory=lambda: [pa.int64(), pa.float64(), pa.bool_()])
    has_gaps: bool = False
    filled: int = 0
    #: The cells that are a number under neither decimal mark.
    words: int = 0
    #: The first cell that is no number under `decimal`.
    misfit: str | None = None
    #: The first cell such as 1.234, and whether another has a point that can only be decimal.
    maybe_thousands: str | None = None
    shows_decimal_point: bool = False

    def see(self, text: Any) -> None:
        if self.column.keeps_text:
            return
        cells = _tidied(text)
        self.has_gaps |= cells.null_count > 0
        self.filled += len(cells) - cells.null_count
        if self.types:
            self.types = self._types_that_hold(cells)
        if not self.types:
            self.words += len(_unlike(cells, ANY_NUMBER))
            self.misfit = self.misfit or _first(_unlike(cells, NUMBER[self.decimal]))
        elif self.decimal is None and not self.shows_decimal_point:
            pointed = cells.filter(pc.match_substring(cells, "."))
            self.shows_decimal_point = len(_unlike(pointed, MAYBE_THOUSANDS)) > 0
            self.maybe_thousands = self.maybe_thousands or _first(pointed)

    def refuse_misfit(self) -> None:
        """Refuse a column of numbers that would become text for the way in which they are written."""
        if self.misfit is None or 2 * self.words > self.filled:
            return
        holds = f"column {self.column.name!r} holds {self.misfit!r}"
        if self.decimal is not None:
            raise InputError(f"{holds}, which is not a number with a decimal {self.decimal}")
        if is_number(self.misfit):
            raise InputError(f"{holds}; {DECIMAL_ADVICE}")

    def convert(self, text: Any) -> Any:
        """Numbers or flags if every cell of the file is one, and otherwise text in which an empty cell is missing."""
        if self.column.keeps_text or not self.types:
            return pc.if_else(pc.equal(text, ""), None, text)
        cells = self._plain(_tidied(text)).cast(self.types[0])
        dtype = self.column.dtype
        if dtype is not None and dtype.kind in "biuf":
            cells = self._as_signature_says(cells)
        if self.has_gaps and not pa.types.is_floating(cells.type):  # Also in the batches that have no gap.
            return cells.cast(pa.float64(), safe=False)
        return cells

    def _types_that_hold(self, cells: Any) -> list[Any]:
        if pc.any(pc.match_substring_regex(cells, CODE)).as_py():
            return []
        if self.decimal is not None and len(_unlike(cells, f"{NUMBER[self.decimal]}|^(true|false)$")):
            return []
        plain = self._plain(cells)
        return [kind for kind in self.types if _can_cast(plain, kind)]

    def _plain(self, cells: Any) -> Any:
        """With a decimal point and no thousands marks."""
        if self.decimal is None:
            return cells
        ungrouped = pc.replace_substring_regex(cells, THOUSANDS_MARKS[self.decimal], "")
        return pc.replace_substring(ungrouped, ",", ".")

    def _as_signature_says(self, cells: Any) -> Any:
        name, dtype = self.column.name, self.column.dtype
        try:
            return cells.cast(pa.from_numpy_dtype(dtype), safe=dtype.kind != "f")
        except pa.ArrowInvalid as error:
            message = f"column {name!r} must hold {dtype} values, as the model's signature says: {error}"
            raise InputError(message) from error


def refuse_doubtful_points(surveys: Sequence[Survey]) -> None:
    """Refuse a file in which every point could group thousands."""
    numeric = [survey for survey in surveys if survey.types]
    if any(survey.shows_decimal_point for survey in numeric):
        return
    for survey in numeric:
        if cell := survey.maybe_thousands:
            name, whole = survey.column.name, cell.replace(".", "")
            raise InputError(f"column {name!r} holds {cell!r}, which may mean {whole}; {DECIMAL_ADVICE}")


def _tidied(text: Any) -> Any:
    cells = pc.ascii_lower(pc.utf8_trim_whitespace(text))
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.is_in(cells, pa.array(MISSING_NUMBERS)), None, cells)


def _can_cast(cells: Any, kind: Any) -> bool:
    try:
        cells[:1].cast(kind)  # A cast that fails is slow, so most of them should fail early.
        cells.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True


def _unlike(cells: Any, pattern: str) -> Any:
    """The filled cells that do not match."""
    return cells.filter(pc.invert(pc.match_substring_regex(cells, pattern)))


def _first(cells: Any) -> str | None:
    return cells[0].as_py() if len(cells) else None
