"""Pictures that are grids of colour."""

import numpy as np

from ferroshap._result.importance import mean_sizes
from ferroshap._result.record import Record
from ferroshap.errors import InputError
from ferroshap.plots import _style as style
from ferroshap.plots._style import Axes
from ferroshap.plots._view import Bins, View, leading, one_output, subject

HEATMAP_COLUMNS = 400
#: The colours end at this quantile of the sizes, so that outliers wash nothing out.
STRONGEST_COLOUR = 0.995
#: On a cell darker than this, a number is written in white.
DARK = 0.6


def heatmap(result: Record, *, top: int = 15, output: str | int | None = None, ax: Axes | None = None) -> Axes:
    """Every row's values, from the lowest prediction to the highest. Many rows are averaged in bins.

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
    >>> ax = result.plot.heatmap()
    """
    view = View.of(result, output)
    order, totals = view.leading(top), view.totals
    bins = Bins.of(totals, HEATMAP_COLUMNS)
    cells = np.array([bins.means(view.values[:, at]) for at in order])
    limit = np.quantile(np.abs(cells), STRONGEST_COLOUR) or 1
    ax = style.axes_or_new(ax, style.size_for(len(order)))
    image = ax.imshow(cells, cmap=style.DIVERGING, vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    ax.set_xticks(bins.ticks, [style.size(total) for total in bins.means(totals)[bins.ticks]])
    style.name_lines(ax, view.names(order))
    ax.set_xlabel(f"Rows, sorted by {view.subject}")
    style.colour_key(ax, image, "SHAP value")
    style.caption(ax, bins.remark, style.part_of(len(order), view.values.shape[1], "features"))
    return style.finish(ax)


def interactions(result: Record, *, top: int = 10, output: str | int | None = None, ax: Axes | None = None) -> Axes:
    """The mean absolute interaction of each pair, both halves together. Main effects are on the diagonal.

    Parameters
    ----------
    result : Explanation
        What `Explainer.interactions` gave.
    top : int, default 10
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
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> pairs = ferroshap.Explainer(DecisionTreeRegressor().fit(np.eye(3), [1, 2, 4])).interactions(np.eye(3))
    >>> ax = pairs.plot.interactions()
    """
    if result.partner_names != result.feature_names:
        raise InputError("this picture needs the result of Explainer.interactions, with the same features on both axes")
    chosen = one_output(result, output)
    halves = mean_sizes(chosen.values)[..., 0]
    order = leading(halves.sum(axis=1), top)
    is_main = np.eye(len(order), dtype=bool)
    means = halves[np.ix_(order, order)] * np.where(is_main, 1, 2)
    pairs = np.ma.masked_where(~np.tri(len(order), k=-1, dtype=bool), means)
    ax = style.axes_or_new(ax, (8.5, 7))
    ax.imshow(np.ma.masked_where(~is_main, is_main), cmap="Greys", vmin=0, vmax=7)
    image = ax.imshow(pairs, cmap="Blues", vmin=0, vmax=np.tril(means, -1).max() or 1)
    for row, column in zip(*np.tril_indices(len(order)), strict=True):
        mean = means[row, column]
        colour = "white" if row != column and image.norm(mean) > DARK else style.INK
        text = style.size(float(f"{mean:.2g}"))
        ax.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
    names = [style.short(chosen.feature_names[at], 24) for at in order]
    ax.set_xticks(range(len(order)), names, rotation=40, ha="right", rotation_mode="anchor")
    style.name_lines(ax, names)
    key = style.colour_key(ax, image, f"Mean |interaction| ({subject(chosen)})")
    style.caption(ax, "grey: main effects", style.part_of(len(order), len(chosen.feature_names), "features"))
    return style.finish(ax, key.ax)
