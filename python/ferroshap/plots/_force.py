"""The features that push predictions up, meeting those that push them down."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.legend_handler import HandlerTuple

from ferroshap._result.printing import total_name
from ferroshap._result.record import Record
from ferroshap._types import Array, Floats
from ferroshap.plots import _style as style
from ferroshap.plots._style import Axes
from ferroshap.plots._view import Bins, View, row_names, with_rows
from ferroshap.plots._waterfall import Steps

#: One row: the bar's half height, the drop from one label to the next, and the room beside the bar.
BAR, LABEL_STEP, SIDE_ROOM = 0.4, 0.6, 0.3
#: Many rows: the most columns, the most that are named, and the shades from the first feature to the last.
COLUMNS, NAMED_COLUMNS = 100, 30
DARKEST, LIGHTEST = 0.95, 0.15


def force(
    result: Record, row: int | None = None, *, top: int = 6, output: str | int | None = None, ax: Axes | None = None
) -> Axes:
    """The features that push a prediction up, in red, meeting those that push it down, in blue.

    Many rows stand side by side, from the lowest prediction to the highest, and are averaged in bins.

    Parameters
    ----------
    result : Explanation
        The values to draw.
    row : int, optional
        The row's position. By default, all rows are drawn.
    top : int, default 6
        The number of features.
    output : str or int, optional
        One of several outputs. By default, the one that the features move most.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ferroshap, numpy as np
    >>> result = ferroshap.explain(lambda rows: rows @ [1, 2], np.eye(2), np.zeros((1, 2)))
    >>> ax = result.plot.force()
    """
    if row is None and len(with_rows(result)) > 1:
        return _many_rows(View.of(result, output), top, ax)
    return _one_row(Steps.of(result, row, top, output), ax)


def _one_row(steps: Steps, ax: Axes | None) -> Axes:
    ax = style.axes_or_new(ax, (10, 3.4))
    depth = max(_draw_side(steps, sign, ax) for sign in (1, -1))
    marks = ((steps.base, 0.7, steps.base_text, "normal"), (steps.total, 1.3, steps.total_text, "bold"))
    for value, height, text, weight in marks:
        ax.vlines(value, BAR, height, color=style.INK, linewidth=0.8)
        ax.text(value, height, text, ha="center", va="bottom", fontsize=9, weight=weight)
    ups, downs = steps.sizes.clip(min=0).sum(), -steps.sizes.clip(max=0).sum()
    room = SIDE_ROOM * (ups + downs or 1)
    ax.set(xlim=(steps.total - ups - room, steps.total + downs + room), yticks=[])
    ax.set_ylim(-2 * BAR - LABEL_STEP * depth, 2)
    ax.spines["left"].set_visible(False)
    steps.name_axes(ax)
    return style.finish(ax)


def _draw_side(steps: Steps, sign: int, ax: Axes) -> int:
    """Draw the steps of one sign, and count them."""
    own, colour = np.flatnonzero(sign * steps.sizes > 0), style.by_sign(sign)
    starts = steps.total - np.cumsum(steps.sizes[own])
    ax.barh(0, steps.sizes[own], 2 * BAR, left=starts, color=colour, edgecolor="white", linewidth=1.5)
    # Labels run outward and step down toward the middle, so that no line crosses one.
    for level, at, start in zip(range(len(own), 0, -1), own, starts, strict=True):
        middle, height = start + steps.sizes[at] / 2, -BAR - LABEL_STEP * level
        margin = f" ± {steps.margins[at]:.2g}" if steps.margins[at] else ""
        text = f" {steps.labels[at]} ({style.signed(steps.sizes[at])}{margin}) "
        ax.vlines(middle, -BAR, height, color=colour, linewidth=0.7)
        ax.text(middle, height, text, ha="right" if sign > 0 else "left", va="center", fontsize=9, color=colour)
    return len(own)


def _many_rows(view: View, top: int, ax: Axes | None) -> Axes:
    order, totals = view.leading_or_all(top), view.totals
    names, steps = view.names(order, 26), [view.values[:, at].copy() for at in order]
    if others := view.others(order):
        names.append(others)
        steps.append(totals - view.base - sum(steps))
    bins = Bins.of(totals, COLUMNS)
    meeting, edges = bins.means(totals), np.append(0, np.cumsum(bins.sizes))
    ax = style.axes_or_new(ax, (10, 5))
    ups = _stack([bins.means(step.clip(min=0)) for step in steps], meeting, edges, "Reds", ax)
    downs = _stack([bins.means(step.clip(max=0)) for step in steps], meeting, edges, "Blues", ax)
    ax.stairs(meeting, edges, baseline=None, color="white", linewidth=2)
    total = ax.stairs(meeting, edges, baseline=None, color="black", linewidth=1)
    base = ax.stairs(bins.means(view.base), edges, baseline=None, color=style.INK, linestyle=":")
    style.legend(
        ax,
        [total, base, *zip(ups, downs, strict=True)],
        [total_name(view.result), "base", *names],
        handler_map={tuple: HandlerTuple(ndivide=None, pad=0)},
        **style.BESIDE,
    )
    if len(totals) <= NAMED_COLUMNS:
        labels = [style.short(name, 20) for name in row_names(view.result)]
        ax.set_xticks(bins.of_row + 0.5, labels, rotation=40, ha="right", rotation_mode="anchor", fontsize=9)
    ax.use_sticky_edges = False
    ax.autoscale_view()
    ax.set(xlim=edges[[0, -1]], xlabel=f"Rows, sorted by {total_name(view.result)}", ylabel=view.subject)
    style.caption(ax, "red pushes up, blue pushes down", bins.remark)
    return style.finish(ax)


def _stack(steps: list[Floats], meeting: Floats, edges: Array, palette: str, ax: Axes) -> list[Any]:
    """Bands that lead to the line where they meet, with the first feature nearest."""
    bands, inner = [], meeting
    for step, shade in zip(steps, np.linspace(DARKEST, LIGHTEST, len(steps)), strict=True):
        bands.append(ax.stairs(inner - step, edges, baseline=inner, fill=True, color=colormaps[palette](shade)))
        inner = inner - step
    return bands
