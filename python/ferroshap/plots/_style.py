"""The look that all pictures share. Nothing here touches matplotlib's global settings."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.text import Text

from ferroshap._result import printing

type Axes = Any

LOWER, RAISE, NEUTRAL, INK, FAINT = "#1f77d0", "#e0314b", "#9aa0a6", "#30343a", "#e6e8eb"
MIDDLE = "#9a5fb5"
BY_VALUE = LinearSegmentedColormap.from_list("by_value", [LOWER, MIDDLE, RAISE])
DIVERGING = LinearSegmentedColormap.from_list("diverging", [LOWER, "#ffffff", RAISE])
SERIES = ["#1f77d0", "#f08c1a", "#2a9d6f", "#e0314b", "#8e63c7", "#8c5a44", "#e377c2", "#17b0c4"]
#: The labels that a swarm names, in colours unlike those of `BY_VALUE`, and its other dots.
BY_LABEL, UNNAMED = ["#0f9d76", "#e08600", "#3b3230"], "#c3c7cc"
MUTED = "#6b7280"
LONGEST_NAME = 36
#: Standard errors to each side of a 95% interval.
MARGIN = 1.96
#: Where a legend stands so that it hides nothing.
BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
ERROR_BARS = {"fmt": "none", "ecolor": INK, "capsize": 3, "linewidth": 1}
#: matplotlib's own font covers the scripts before this character.
FIRST_FOREIGN = "\u0900"
WIDE_FONTS = ("Noto Sans CJK", "Hiragino Sans", "PingFang", "Microsoft YaHei", "Malgun", "Yu Gothic", "Arial Unicode")
SCRIPT_FONTS = ("Noto Sans Devanagari", "Noto Sans Thai", "Noto Sans Bengali", "Noto Sans Tamil", "Nirmala UI")


def size_for(lines: int) -> tuple[float, float]:
    """A figure size that suits a picture with a line for each feature.

    Parameters
    ----------
    lines : int
        The number of features that it shows.

    Returns
    -------
    tuple of float
        The width and the height in inches.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from ferroshap import plots
    >>> ax = Figure(plots.size_for(15), layout="constrained").subplots()
    """
    return 8.5, 1.3 + 0.38 * max(lines, 3)


def axes_or_new(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    # On a constrained figure with a colour bar, a later pyplot.tight_layout() would raise.
    return pyplot.subplots(figsize=size, layout="tight")[1]


def short(name: str, limit: int = LONGEST_NAME) -> str:
    """Keeps both ends, since long names often differ only in their last words."""
    name = " ".join(name.split())
    if len(name) <= limit:
        return name
    head = limit // 2
    tail = limit - head - 1
    return f"{name[:head]}…{name[-tail:]}"


def number(value: float) -> str:
    return printing.number_text(value).replace("-", "−", 1) if value < 0 else printing.number_text(value)


def size(value: float) -> str:
    """A bar's length, in three digits unless it has more before the point."""
    return number(value if abs(value) >= 1e3 else float(f"{value:.3g}"))


def signed(value: float) -> str:
    return f"+{size(value)}" if value > 0 else size(value)


def by_sign(value: float) -> str:
    return RAISE if value > 0 else LOWER


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """The names are set afterwards, because some releases of matplotlib drop those that start with "_"."""
    box = ax.legend(handles, ["name"] * len(names), frameon=False, fontsize=9, title_fontsize=9, **options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)


def colour_key(ax: Axes, colours: Any, title: str, **options: Any) -> Any:
    key = ax.figure.colorbar(colours, ax=ax, label=title, aspect=45, pad=0.02, **options)
    key.outline.set_visible(False)
    return key


def name_lines(ax: Axes, names: Sequence[str]) -> None:
    """One line for each name, from the top."""
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def caption(ax: Axes, *remarks: str | None) -> None:
    # A fixed height spares matplotlib from measuring the whole picture to place it.
    ax.set_title(" · ".join(filter(None, remarks)), loc="right", fontsize=8, color=MUTED, y=1.0)


def part_of(shown: int, total: int, what: str) -> str | None:
    return f"{shown:,} of {total:,} {what}" if shown < total else None


def finish(ax: Axes, *others: Any) -> Axes:
    """Keep users' text as text: `$` starts no formula, and other scripts find an installed font."""
    ax.spines[["top", "right"]].set_visible(False)
    for text in (text for artist in (ax, *others) for text in artist.findobj(Text)):
        content = text.get_text()
        if "$" in content and not content.startswith("$\\mathdefault"):
            text.set_parse_math(False)
        if max(content, default=" ") >= FIRST_FOREIGN:
            text.set_fontfamily([*text.get_fontfamily(), *fallback_fonts()])
    return ax


@cache
def fallback_fonts() -> list[str]:
    installed = sorted({font.name for font in font_manager.fontManager.ttflist})
    found = (
        next((name for name in installed if name.startswith(family)), None) for family in WIDE_FONTS + SCRIPT_FONTS
    )
    return [name for name in found if name]
