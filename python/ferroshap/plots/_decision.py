"""Each row's path from its base value to its prediction."""

import numpy as np
from matplotlib.collections import LineCollection

from ferroshap._result.printing import total_name
from ferroshap._result.record import Record
from ferroshap.plots import _style as style
from ferroshap.plots._style import Axes
from ferroshap.plots._view import View, row_names

MOST_PATHS = 200


def decision(result: Record, *, top: int = 15, output: str | int | None = None, ax: Axes | None = None) -> Axes:
    """A line for each row, which climbs from its base value through the features to its prediction.

    Up to eight rows are named. More are coloured by their prediction, and at most 200 are drawn.

    Parameters
    ----------
    result : Explanation
        The values to draw.
    top : int, default 15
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
    >>> ax = result.plot.decision()
    """
    view = View.of(result, output)
    order, drawn = view.leading_or_all(top), view.sampled(MOST_PATHS)
    names, steps, totals = view.names(order), drawn.values[:, order], drawn.totals
    if others := view.others(order):
        names.append(others)
        steps = np.column_stack([steps, np.delete(drawn.values, order, axis=1).sum(axis=1)])
    x = np.cumsum(np.column_stack([drawn.base, steps[:, ::-1]]), axis=1)
    # A feature's step is taken across its own line.
    y = np.arange(len(names), -1, -1) - 0.5
    ax = style.axes_or_new(ax, style.size_for(len(names)))
    if len(x) <= len(style.SERIES):
        paths = [ax.plot(path, y, color=colour)[0] for path, colour in zip(x, style.SERIES, strict=False)]
        style.legend(ax, paths, [style.short(name, 24) for name in row_names(drawn.result)], **style.BESIDE)
    else:
        points = np.stack(np.broadcast_arrays(x, y), axis=-1)
        ax.add_collection(LineCollection(list(points), array=totals, cmap=style.BY_VALUE, linewidths=0.9, alpha=0.7))
        ax.autoscale_view()
    for height in y:
        ax.axhline(height, color=style.FAINT, linewidth=0.6, zorder=0)
    base = "their base values"
    if np.ptp(drawn.base) == 0:
        ax.axvline(drawn.base[0], color=style.NEUTRAL, linewidth=0.8, zorder=0)
        base = f"the base, {style.number(drawn.base[0])},"
    style.name_lines(ax, names)
    ax.set(ylim=(y[0], y[-1]), xlabel=view.subject)
    style.caption(
        ax, f"from {base} up to each {total_name(view.result)}", style.part_of(len(x), len(view.values), "rows")
    )
    return style.finish(ax)
