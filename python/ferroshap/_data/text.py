"""A text as players: its pieces, and the texts that are left when some are absent."""

import re
import unicodedata
import zlib
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ferroshap._data.draws import Draws
from ferroshap._data.masker import coalitions
from ferroshap._types import Array, Flags
from ferroshap.errors import InputError

#: The scripts that put no spaces between words.
UNSPACED = (
    "\u0e00-\u0fff"  # Thai, Lao and Tibetan
    "\u1000-\u109f\u1780-\u17ff"  # Myanmar and Khmer
    "\u2e80-\u2fdf\u3001-\u312f\u31a0-\u9fff"  # Chinese and Japanese, with their punctuation
    "\uf900-\ufaff\uff01-\uff9f\U00020000-\U000323af"  # Their variants, full-width forms and rare characters
)
WORD = re.compile(f"[{UNSPACED}]|[^\\s{UNSPACED}]+")
#: A sentence ends at a line's end, at a stop before a space, or at a full-width stop.
SENTENCE = re.compile(r"\S.*?(?:[.!?\u0964]+[\"')\]\u2019\u201d]*(?=\s)|[\u3002\uff01\uff1f]+[\u300d\u201d]*|$)", re.M)


def spans_of(text: str, pieces: Any) -> Array:
    """Where each piece starts and stops, shaped (pieces, 2)."""
    if isinstance(pieces, str) and pieces == "words":
        spans = word_spans(text)
    elif isinstance(pieces, str) and pieces == "sentences":
        spans = [(found.start(), found.start() + len(found[0].rstrip())) for found in SENTENCE.finditer(text)]
    elif isinstance(pieces, Iterable) and not isinstance(pieces, str):
        spans = _given_spans(text, pieces)
    else:
        raise InputError("pieces must be 'words', 'sentences', or a list of the text's parts or of (start, stop) pairs")
    if not spans:
        raise InputError("there is nothing to explain, because the text is empty or pieces lists none of its parts")
    return np.array(spans, np.int64)


def word_spans(text: str) -> list[tuple[int, int]]:
    """Runs without spaces. In a script that has none, each character with its marks."""
    spans: list[tuple[int, int]] = []
    for found in WORD.finditer(text):
        start, stop = found.span()
        if spans and spans[-1][1] == start and unicodedata.category(text[start]).startswith("M"):
            start, _ = spans.pop()
        spans.append((start, stop))
    return spans


def _given_spans(text: str, pieces: Iterable[Any]) -> list[tuple[int, int]]:
    spans, done = [], 0
    for at, piece in enumerate(pieces):
        if isinstance(piece, str):
            start = _position(text, piece, done)
            stop = start + len(piece)
        elif np.shape(piece) == (2,) and all(isinstance(end, Integral) for end in piece):
            start, stop = piece
        else:
            raise InputError(f"piece {at} must be a part of the text or a (start, stop) pair, not {piece!r:.80}")
        if not done <= start < stop <= len(text):
            raise InputError(
                f"piece {at}, {piece!r:.80}, is empty or is not in the text after the piece before it; "
                "list the pieces in order, as the text spells them, and without overlaps"
            )
        spans.append((start, stop))
        done = stop
    return spans


def _position(text: str, piece: str, start: int) -> int:
    """The piece's next place. One inside a later word is passed over if it also stands alone, as "is" in "this is"."""
    first = text.find(piece, start)
    if first < 0 or not text[start:first].strip():
        return first
    alone = re.compile(rf"(?<![^\W{UNSPACED}]){re.escape(piece)}(?![^\W{UNSPACED}])").search(text, start)
    return alone.start() if alone else first


class _Segment(NamedTuple):
    """A piece, or something between pieces that always stays."""

    space_before: str
    text: str
    player: int | None


class TextMasker:
    """An absent piece is replaced by `mask`. If that is empty, it is removed with one of the spaces around it."""

    def __init__(self, text: str, spans: Array, mask: str) -> None:
        self._text, self._mask = text, mask
        self.pieces = [text[start:stop] for start, stop in spans]
        self._segments: list[_Segment] = []
        self._last_space, done = "", 0
        for player, (start, stop) in enumerate(spans):
            self._add(text[done:start], None)
            self._add(text[start:stop], player)
            done = stop
        self._add(text[done:], None)

    def _add(self, text: str, player: int | None) -> None:
        """Spaces at the edges of a piece do not belong to it, unless it is nothing else."""
        core = text.strip() or ("" if player is None else text)
        before, _, after = text.partition(core) if core else (text, "", "")
        self._last_space += before
        if core:
            self._segments.append(_Segment(self._last_space, core, player))
            self._last_space = after

    def differs(self, row: int) -> Flags:
        return np.array([[piece != self._mask for piece in self.pieces]])

    def key(self, row: int) -> list[int]:
        return [zlib.crc32(self._text.encode())]

    def mix(self, requests: list[tuple[int, Draws]]) -> list[str]:
        return [self._text_with(present) for present in coalitions(*requests).tolist()]

    def _text_with(self, present: list[bool]) -> str:
        parts: list[str] = []
        spaces = []
        for space, text, player in self._segments:
            spaces.append(space)
            if shown := text if player is None or present[player] else self._mask:
                parts += [max(spaces, key=_width) if parts else spaces[0], shown]
                spaces = []
        return "".join([*parts, self._last_space]) if parts else ""


def _width(space: str) -> tuple[int, int]:
    """Of the spaces around removed words the widest stays, so that lines and paragraphs do."""
    return space.count("\n"), len(space)
