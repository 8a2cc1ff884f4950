"""The look that all pictures share. Nothing here touches matplotlib's global settings."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

from matplotlib import font_manager
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.text import Text

Axes: TypeAlias = Any

LOWER, RAISE, NEUTRAL, INK, FAINT = "#1f77d0", "#e0314b", "#9aa0a6", "#30343a", "#e6e8eb"
BY_VALUE = LinearSegmentedColormap.from_list("by_value", [LOWER, "#9a5fb5", RAISE])
DIVERGING = LinearSegmentedColormap.from_list("diverging", [LOWER, "#ffffff", RAISE])
SERIES = ["#1f77d0", "#f08c1a", "#2a9d6f", "#e0314b", "#8e63c7", "#8c5a44", "#e377c2", "#17b0c4"]
LONGEST_NAME = 36
WIDE_FONTS = ("Noto Sans CJK", "Hiragino Sans", "PingFang", "Microsoft YaHei", "Malgun", "Yu Gothic", "Arial Unicode")
SCRIPT_FONTS = ("Noto Sans Devanagari", "Noto Sans Thai", "Noto Sans Bengali", "Noto Sans Tamil", "Nirmala UI")


def size_for(lines: int) -> tuple[float, float]:
    return 8, 1.3 + 0.34 * max(lines, 3)


def axes_or_new(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def short(name: str, limit: int = LONGEST_NAME) -> str:
    """Keeps both ends, since long names often differ only in their last words."""
    name = " ".join(name.split())
    return name if len(name) <= limit else f"{name[: limit // 2]}…{name[-(limit - limit // 2 - 1) :]}"


def name_lines(ax: Axes, names: Sequence[str]) -> None:
    """One line for each name, from the top."""
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def caption(ax: Axes, *remarks: str | None) -> None:
    # A fixed height spares matplotlib from measuring the whole picture to place it.
    ax.set_title(" · ".join(filter(None, remarks)), loc="right", fontsize=8, color="#6b7280", y=1.0)


def part_of(shown: int, total: int, what: str) -> str | None:
    return f"{shown:,} of {total:,} {what}" if shown < total else None


def finish(ax: Axes, *others: Any) -> Axes:
    """Keep users' text as text: `$` starts no formula, and other scripts find an installed font."""
    ax.spines[["top", "right"]].set_visible(False)
    for text in (text for artist in (ax, *others) for text in artist.findobj(Text)):
        content = text.get_text()
        if "$" in content and not content.startswith("$\\mathdefault"):
            text.set_parse_math(False)
        if max(content, default=" ") > "\u0900":
            text.set_fontfamily([*text.get_fontfamily(), *_fallback_fonts()])
    return ax


@cache
def _fallback_fonts() -> list[str]:
    installed = sorted({font.name for font in font_manager.fontManager.ttflist})
    found = (
        next((name for name in installed if name.startswith(family)), None) for family in WIDE_FONTS + SCRIPT_FONTS
    )
    return [name for name in found if name]
