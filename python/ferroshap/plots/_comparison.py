"""The picture of importance across runs."""

from typing import Any

import numpy as np

from ferroshap.plots import _style as style
from ferroshap.plots._style import Axes


def comparison(table: Any, top: int = 15, ax: Axes | None = None) -> Axes:
    """A line for each feature, with a dot for each run."""
    shown = table.head(top)
    ax, lines = style.axes_or_new(ax, style.size_for(len(shown))), np.arange(len(shown))
    ax.hlines(lines, shown.min(axis=1), shown.max(axis=1), color=style.FAINT, linewidth=4, zorder=0)
    dots = [
        ax.scatter(
            shown[run], lines, color=style.SERIES[at % len(style.SERIES)], marker="oDs^v"[at % 5], s=36, alpha=0.85
        )
        for at, run in enumerate(shown)
    ]
    ax.legend(dots, [style.short(str(run), 30) for run in shown], frameon=False, fontsize=9, loc="lower right")
    style.name_lines(ax, [style.short(name) for name in shown.index])
    ax.set(xlim=(0, None), xlabel="Mean |SHAP value|")
    style.caption(ax, style.part_of(len(shown), len(table), "features"))
    return style.finish(ax)
