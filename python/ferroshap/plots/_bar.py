"""Importance as bars: of all rows, or of cohorts."""

from typing import Any

import numpy as np

from ferroshap._result.importance import Cohorts, mean_sizes
from ferroshap._result.printing import counted
from ferroshap._result.record import Record
from ferroshap._types import Array, Floats
from ferroshap.plots import _style as style
from ferroshap.plots._style import Axes
from ferroshap.plots._view import leading, subject, with_rows

#: The share of a feature's line that its bars fill, alone and as cohorts.
THICKNESS, COHORTS_THICKNESS = 0.68, 0.8
#: The lines' worth of height that a cohort's bar needs for its number.
LINES_PER_COHORT = 0.5
ROOM_FOR_NUMBERS = 1.14


def bar(
    result: Record, *, by: Any = None, top: int = 15, output: str | int | None = None, ax: Axes | None = None
) -> Axes:
    """Each feature's mean absolute value. Sampled values get 95% error bars.

    Parameters
    ----------
    result : Explanation
        The values to draw.
    by : str, int or array-like, optional
        Draws a bar for each cohort, as `Explanation.importance` forms them: the eight largest at most.
    top : int, default 15
        The number of features.
    output : str or int, optional
        One of several outputs. By default they are stacked, or averaged for cohorts.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ferroshap, numpy as np
    >>> result = ferroshap.explain(lambda rows: rows @ [1, 2], np.eye(2), np.zeros((1, 2)))
    >>> ax = result.plot.bar(by=["new", "old"])
    """
    full = with_rows(result)
    if output is not None:
        full = full[..., [output]]
    sizes = mean_sizes(full.per_feature()) / len(full.output_names)
    order = leading(sizes.sum(axis=1), top)
    if by is None:
        ax = style.axes_or_new(ax, style.size_for(len(order)))
        remark = _draw_outputs(full, sizes[order], order, ax)
    else:
        cohorts = Cohorts.of(full, by)
        shown = cohorts.largest(len(style.SERIES))
        ax = style.axes_or_new(ax, style.size_for(round(len(order) * max(1, len(shown) * LINES_PER_COHORT))))
        remark = _draw_cohorts(full, cohorts, shown, order, ax)
    style.name_lines(ax, [style.short(full.feature_names[at]) for at in order])
    ax.set_xlim(0, ROOM_FOR_NUMBERS * ax.dataLim.xmax or 1)
    ax.set_xlabel(f"Mean |SHAP value| ({subject(full)})")
    style.caption(ax, counted(len(full), "row"), remark, style.part_of(len(order), len(full.feature_names), "features"))
    return style.finish(ax)


def _draw_outputs(full: Record, sizes: Floats, order: Array, ax: Axes) -> str | None:
    """Stack each output's share of a feature's importance."""
    shown = leading(sizes.sum(axis=0), len(style.SERIES))
    names = [style.short(full.output_names[at], 20) for at in shown]
    stacks, colours = list(sizes.T[shown]), style.SERIES[: len(shown)]
    if others := sizes.shape[1] - len(shown):
        names.append(f"{others} others")
        stacks.append(np.delete(sizes, shown, axis=1).sum(axis=1))
        colours.append(style.NEUTRAL)
    lines, ends, handles = np.arange(len(order)), np.zeros(len(order)), []
    for widths, colour in zip(stacks, colours, strict=True):
        handles.append(ax.barh(lines, widths, THICKNESS, left=ends, color=colour))
        ends = ends + widths
    _finish_bars(ends, lines, _margins(full, order, slice(None)), ax)
    if len(names) == 1:
        return None
    style.legend(ax, handles, names, loc="lower right")
    return f"mean of {sizes.shape[1]:,} outputs"


def _draw_cohorts(full: Record, cohorts: Cohorts, shown: Array, order: Array, ax: Axes) -> str | None:
    sizes = cohorts.mean_sizes(full.per_feature()).mean(axis=2)
    thickness, handles = COHORTS_THICKNESS / len(shown), []
    for place, cohort in enumerate(shown):
        lines = np.arange(len(order)) + (place + 0.5) * thickness - COHORTS_THICKNESS / 2
        handles.append(ax.barh(lines, sizes[cohort, order], thickness, color=style.SERIES[place]))
        _finish_bars(sizes[cohort, order], lines, _margins(full, order, cohorts.of_row == cohort), ax)
    names = [f"{style.short(str(cohorts.names[at]), 24)}: {counted(cohorts.sizes[at], 'row')}" for at in shown]
    title = None if cohorts.names.name is None else style.short(str(cohorts.names.name))
    style.legend(ax, handles, names, title=title, loc="lower right")
    return style.part_of(len(shown), len(cohorts.names), "cohorts, the largest")


def _margins(full: Record, order: Array, rows: Array | slice) -> Floats:
    if full.errors is None:
        return np.zeros(len(order))
    errors = full.errors[:, order][rows]
    return style.MARGIN * np.sqrt((errors**2).sum(axis=(0, 2, 3))) / (len(errors) * len(full.output_names))


def _finish_bars(ends: Floats, lines: Array, margins: Floats, ax: Axes) -> None:
    if margins.any():
        ax.errorbar(ends, lines, xerr=margins, **style.ERROR_BARS)
    for line, end, margin in zip(lines, ends, margins, strict=True):
        ax.text(end + margin, line, f"  {style.size(end)}", va="center", fontsize=9, color=style.INK, in_layout=False)
