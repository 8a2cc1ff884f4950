"""Pictures of sequences."""

import numpy as np

from ferroshap._result.record import Record
from ferroshap.errors import InputError
from ferroshap.plots import _style as style
from ferroshap.plots._one_row import waterfall
from ferroshap.plots._overview import bar
from ferroshap.plots._style import Axes
from ferroshap.plots._view import View

MOST_TICKS = 24
MOST_NUMBERS = 80


def sequence(result: Record, *, output: str | int | None = None, ax: Axes | None = None) -> Axes:
    """Events along time, features by size, or cells as a grid. Many sequences show mean absolute values."""
    if not result.cells:
        raise InputError("this picture needs the result of explain_sequence or explain_sequences")
    view = View.of(result, output)
    is_one = len(view.values) == 1
    sizes = view.values[0] if is_one else np.abs(view.values).mean(axis=0)
    events, features = (list(dict.fromkeys(side)) for side in zip(*result.cells, strict=True))
    if "" in events:
        return (waterfall if is_one else bar)(view.result, ax=ax)
    ax, label = (
        style.axes_or_new(ax, (8, 4.5)),
        f"{'SHAP value' if is_one else 'Mean |SHAP value|'} ({style.short(view.subject)})",
    )
    ticks = range(0, len(events), -(-len(events) // MOST_TICKS))
    ax.set_xticks(ticks, [events[at].removeprefix("event ") for at in ticks], rotation=40, ha="right")
    ax.set_xlabel("Event (−1 is the last)")
    if features == [""]:
        margins = 1.96 * np.sqrt((view.result.standard_errors[..., 0, 0] ** 2).sum(axis=0)) / len(view.values)
        colours = [style.RAISE if size > 0 and is_one else style.LOWER for size in sizes]
        ax.bar(range(len(sizes)), sizes, color=colours, yerr=margins if margins.any() else None, ecolor=style.INK)
        ax.axhline(0, color=style.NEUTRAL, linewidth=0.8)
        ax.set_ylabel(label)
        return style.finish(ax)
    grid, limit = np.full((len(features), len(events)), np.nan), np.abs(sizes).max() or 1
    for (event, feature), size in zip(result.cells, sizes, strict=True):
        grid[features.index(feature), events.index(event)] = size
        if len(sizes) <= MOST_NUMBERS:
            ax.text(events.index(event), features.index(feature), f"{size:.3g}", ha="center", va="center", fontsize=9)
    image = ax.imshow(grid, cmap=style.DIVERGING.with_extremes(bad=style.FAINT), vmin=-limit, vmax=limit, aspect="auto")
    style.name_lines(ax, [style.short(feature) or "all features" for feature in features])
    return style.finish(ax, ax.figure.colorbar(image, ax=ax, label=label, aspect=40).ax)
