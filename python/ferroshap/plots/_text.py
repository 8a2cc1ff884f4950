"""Values as highlights in a text, drawn or as HTML."""

from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple

from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import TextToPath

from ferroshap._data.text import word_spans
from ferroshap._result.record import Record
from ferroshap._result.sources import Text
from ferroshap.errors import InputError
from ferroshap.plots import _style as style
from ferroshap.plots._overlay import Overlay
from ferroshap.plots._style import Axes

FONT_POINTS, POINTS_PER_INCH = 12, 72
#: A line's height, a highlight's height and its margins, and the space between words, in font sizes.
LINE, HIGHLIGHT, MARGIN, SPACE = 1.9, 1.5, 0.1, 0.3
#: A new figure's width, its margins, and the room for the caption and for the key, in inches.
WIDTH, SIDE, ABOVE, BELOW = 8.0, 0.2, 0.35, 0.75
#: Text that overflows the given axes shrinks by this factor until it fits, down to the least size.
SHRINK, LEAST_POINTS = 0.9, 2


class Html(str):
    """Markup that a notebook shows as a page."""

    def _repr_html_(self) -> str:
        return str(self)


def text(result: Record, *, output: str | int | None = None, html: bool = False, ax: Axes | None = None) -> Any:
    """The text, with red behind the words that raise the output and blue behind those that lower it.

    Parameters
    ----------
    result : Explanation
        What `explain_text` gave.
    output : str or int, optional
        One of several outputs. By default, the highest.
    html : bool, default False
        Whether to give HTML, which a notebook shows, in place of a drawing. It needs no fonts and suits every script.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes or str

    Examples
    --------
    >>> import ferroshap
    >>> ax = ferroshap.explain_text(lambda texts: [len(text) for text in texts], "a dull film").plot.text()
    """
    source = result.source(Text)
    overlay = Overlay.of(result, output)
    if html and ax is not None:
        raise InputError("HTML is not drawn on axes; pass either html=True or ax=")
    return _as_html(source, overlay) if html else _drawn(source, overlay, ax)


def _runs(source: Text) -> Iterator[tuple[str, int | None]]:
    """The whole text in order, each part with its feature if it has one."""
    done = 0
    for feature in source.spans[:, 0].argsort().tolist():
        start, stop = source.spans[feature]
        if start >= done:  # A feature may have been selected twice.
            yield source.text[done:start], None
            yield source.text[start:stop], feature
            done = stop
    yield source.text[done:], None


def _as_html(source: Text, overlay: Overlay) -> Html:
    colours, parts = overlay.colours(), []
    for part, feature in _runs(source):
        if feature is None:
            parts.append(escape(part))
            continue
        red, green, blue, opacity = colours[feature]
        colour = f"rgba({255 * red:.0f},{255 * green:.0f},{255 * blue:.0f},{opacity:.3f})"
        look = f"background:{colour};border-radius:3px;padding:2px 1px"
        parts.append(f'<span title="{style.signed(overlay.values[feature])}" style="{look}">{escape(part)}</span>')
    # The classes keep a notebook's MathJax from reading the text between two dollars as a formula.
    return Html(
        f'<div class="tex2jax_ignore mathjax_ignore"><small>{escape(overlay.summary)}</small>'
        f'<p dir="auto" style="white-space:pre-wrap;line-height:{LINE}">{"".join(parts)}</p></div>'
    )


class _Word(NamedTuple):
    text: str
    feature: int | None
    space_before: str
    #: In font sizes, with its margins.
    width: float


def _words(source: Text) -> list[_Word]:
    """Long pieces are cut into words, so that they can run over several lines."""
    font = FontProperties(size=FONT_POINTS)
    font.set_family([*font.get_family(), *style.fallback_fonts()])
    measure = TextToPath().get_text_width_height_descent
    words, space = [], ""
    for part, feature in _runs(source):
        done = 0
        for start, stop in word_spans(part):
            width = measure(part[start:stop], font, ismath=False)[0] / FONT_POINTS
            words.append(_Word(part[start:stop], feature, space + part[done:start], width + 2 * MARGIN))
            space, done = "", stop
        space += part[done:]
    return words


def _places(words: list[_Word], room: float) -> list[tuple[float, int]]:
    """Where each word starts in its line, and that line. `room` is a line's length, in font sizes."""
    places: list[tuple[float, int]] = []
    end, line = 0.0, 0
    for word in words:
        start = end + SPACE if word.space_before and places else end
        if places and ("\n" in word.space_before or start + word.width > room):
            start, line = 0.0, line + 1
        places.append((start, line))
        end = start + word.width
    return places


def _lines(places: list[tuple[float, int]]) -> int:
    return places[-1][1] + 1 if places else 1


def _new_axes(words: list[_Word]) -> tuple[Axes, dict[str, Any]]:
    """Axes that the words just fill, and the place of their key."""
    from matplotlib import pyplot

    inner_width = WIDTH - 2 * SIDE
    lines = _lines(_places(words, inner_width * POINTS_PER_INCH / FONT_POINTS))
    inner_height = lines * LINE * FONT_POINTS / POINTS_PER_INCH
    height = BELOW + inner_height + ABOVE
    figure = pyplot.figure(figsize=(WIDTH, height), layout="none")
    ax = figure.add_axes((SIDE / WIDTH, BELOW / height, inner_width / WIDTH, inner_height / height))
    return ax, {"cax": figure.add_axes((0.25, 0.7 * BELOW / height, 0.5, 0.1 * BELOW / height))}


def _drawn(source: Text, overlay: Overlay, ax: Axes | None) -> Axes:
    words = _words(source)
    key_place: dict[str, Any] = {}
    if ax is None:
        ax, key_place = _new_axes(words)
    key = overlay.key(ax, orientation="horizontal", **key_place)
    ax.set_axis_off()
    style.caption(ax, overlay.summary)
    figure = ax.figure.figure
    if layout := figure.get_layout_engine():  # The axes must have their final size before words are fitted in.
        layout.execute(figure)
    width, height = ax.bbox.size * POINTS_PER_INCH / ax.figure.dpi
    points = float(FONT_POINTS)
    while _lines(places := _places(words, width / points)) * LINE * points > height + 1 and points > LEAST_POINTS:
        points *= SHRINK
    colours = overlay.colours()
    for at, (word, (start, line)) in enumerate(zip(words, places, strict=True)):
        middle = (line + 0.5) * LINE
        ax.text(start + word.width / 2, middle, word.text, size=points, ha="center", va="center_baseline")
        if word.feature is None:
            continue
        is_continued = at > 0 and start > 0 and words[at - 1].feature == word.feature
        left = places[at - 1][0] + words[at - 1].width if is_continued else start
        corner, length = (left, middle - HIGHLIGHT / 2), start + word.width - left
        ax.add_patch(Rectangle(corner, length, HIGHLIGHT, facecolor=colours[word.feature], linewidth=0))
    ax.set(xlim=(0, width / points), ylim=(height / points, 0))
    return style.finish(ax, key.ax)
