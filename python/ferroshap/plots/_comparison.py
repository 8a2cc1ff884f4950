"""The picture of importance across runs."""

from itertools import cycle
from typing import Any

import numpy as np

from ferroshap._result.printing import subject
from ferroshap.plots import _style as style
from ferroshap.plots._style import Axes

MARKERS = "oDs^v"


def comparison(table: Any, top: int = 15, ax: Axes | None = None, *, units: str | None = None) -> Axes:
    """A line for each feature, with a dot for its importance in each run or model.

    Parameters
    ----------
    table : pandas.DataFrame
        Importances, with a row for each feature in the order to draw them and a column for each run.
    top : int, default 15
        The number of features.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    units : str, optional
        What the importances are measured in, for the axis.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ferroshap, numpy as np
    >>> result = ferroshap.explain(lambda rows: rows @ [1, 2], np.eye(2), np.zeros((1, 2)))
    >>> ax = ferroshap.plots.comparison(result.importance().to_frame("first run"))
    """
    shown = table.head(top)
    lines = np.arange(len(shown))
    ax = style.axes_or_new(ax, style.size_for(len(shown)))
    ax.hlines(lines, shown.min(axis=1), shown.max(axis=1), color=style.FAINT, linewidth=4, zorder=0)
    dots = [
        ax.scatter(sizes, lines, color=colour, marker=marker, s=36, alpha=0.85)
        for (_, sizes), colour, marker in zip(shown.items(), cycle(style.SERIES), cycle(MARKERS))
    ]
    style.legend(ax, dots, [style.short(str(run), 30) for run in shown], loc="lower right")
    style.name_lines(ax, [style.short(str(name)) for name in shown.index])
    ax.set(xlim=(0, None), xlabel="Mean |SHAP value|" if units is None else f"Mean |SHAP value| ({subject(units)})")
    style.caption(ax, style.part_of(len(shown), len(table), "features"))
    return style.finish(ax)
