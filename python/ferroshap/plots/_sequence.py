"""Pictures of sequences."""

import math

import numpy as np

from ferroshap._result.record import Record
from ferroshap._types import Floats
from ferroshap.errors import InputError
from ferroshap.plots import _style as style
from ferroshap.plots._bar import bar
from ferroshap.plots._style import Axes
from ferroshap.plots._view import View
from ferroshap.plots._waterfall import waterfall

MOST_TICKS = 24
MOST_NUMBERS = 80
#: What stands for the event of a player that covers all events, or the feature of one that covers all features.
EVERY = ""


def sequence(result: Record, *, output: str | int | None = None, ax: Axes | None = None) -> Axes:
    """Events along time, features by size, or cells as a grid. Many sequences show mean absolute values.

    Parameters
    ----------
    result : Explanation
        What `explain_sequence` or `explain_sequences` gave.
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
    >>> result = ferroshap.explain_sequence(lambda batch: batch.sum(axis=(1, 2)), np.eye(3), np.zeros(3))
    >>> ax = result.plot.sequence()
    """
    if not result.cells:
        raise InputError("this picture needs the result of explain_sequence or explain_sequences")
    view = View.of(result, output)
    is_one = len(view.values) == 1
    events = list(dict.fromkeys(event for event, _ in result.cells))
    features = list(dict.fromkeys(feature for _, feature in result.cells))
    if EVERY in events:
        return waterfall(view.result, ax=ax) if is_one else bar(view.result, ax=ax)
    sizes = view.values[0] if is_one else np.abs(view.values).mean(axis=0)
    title = f"SHAP value ({view.subject})" if is_one else f"Mean |SHAP value| ({view.subject})"
    ax = style.axes_or_new(ax, (8, 4.5))
    ticks = range(0, len(events), math.ceil(len(events) / MOST_TICKS))
    ax.set_xticks(ticks, [events[at].removeprefix("event ") for at in ticks], rotation=40, ha="right")
    ax.set_xlabel("Event (−1 is the last)")
    if features == [EVERY]:
        _draw_events(view, sizes, ax)
        ax.set_ylabel(title)
        return style.finish(ax)
    grid = np.full((len(features), len(events)), np.nan)
    for (event, feature), size in zip(result.cells, sizes, strict=True):
        x, y = events.index(event), features.index(feature)
        grid[y, x] = size
        if len(sizes) <= MOST_NUMBERS:
            ax.text(x, y, style.size(size), ha="center", va="center", fontsize=9)
    limit = np.abs(sizes).max() or 1
    image = ax.imshow(grid, cmap=style.DIVERGING.with_extremes(bad=style.FAINT), vmin=-limit, vmax=limit, aspect="auto")
    style.name_lines(ax, [style.short(feature) or "all features" for feature in features])
    return style.finish(ax, style.colour_key(ax, image, title).ax)


def _draw_events(view: View, sizes: Floats, ax: Axes) -> None:
    errors = view.result.standard_errors[..., 0, 0]
    margins = style.MARGIN * np.sqrt((errors**2).sum(axis=0)) / len(errors)
    colours = [style.by_sign(size) for size in sizes] if len(errors) == 1 else style.LOWER
    ax.bar(range(len(sizes)), sizes, color=colours, yerr=margins if margins.any() else None, ecolor=style.INK)
    ax.axhline(0, color=style.NEUTRAL, linewidth=0.8)
