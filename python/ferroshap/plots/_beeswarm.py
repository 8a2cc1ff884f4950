"""Every row's values as swarms of dots."""

import numpy as np
from matplotlib.cm import ScalarMappable

from ferroshap._result.record import Record
from ferroshap._types import Array, Floats
from ferroshap.plots import _style as style
from ferroshap.plots._features import Feature
from ferroshap.plots._style import Axes
from ferroshap.plots._view import DOTS, View

SHADES = 9
PALETTE = [style.UNNAMED, *style.BY_LABEL, *(style.BY_VALUE(step / (SHADES - 1)) for step in range(SHADES))]
GREY, FIRST_LABEL, FIRST_SHADE = 0, 1, 1 + len(style.BY_LABEL)
#: The dots are drawn in layers, each half the last. In the thin ones on top, no colour hides the rest.
LAYERS = 7
SWARM_BINS = 100
#: A swarm's reach to each side of its line, and the fewest dots that fill it.
SWARM_HEIGHT, LEAST_PILE = 0.4, 6
#: Up to this many rows get larger dots.
FEW_ROWS = 300
KEY_SPACING = 0.28


def beeswarm(result: Record, *, top: int = 15, output: str | int | None = None, ax: Axes | None = None) -> Axes:
    """A dot for each row and feature, coloured by the feature's value.

    Numbers go from blue to red by their order. For a feature of labels, up to three labels that ten rows share
    are coloured and named beside the line. The picture shows no other cell of the data.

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
    >>> ax = result.plot.beeswarm()
    """
    view = View.of(result, output)
    order, drawn = view.leading(top), view.sampled(DOTS)
    values = drawn.values[:, order]
    ax = style.axes_or_new(ax, style.size_for(len(order)))
    ax.axvline(0, color=style.NEUTRAL, linewidth=0.8)
    colours = np.empty(values.shape, int)
    for line, at in enumerate(order):
        feature = Feature.of(drawn.result, at)
        named = feature.telling_labels(values[:, line])
        colours[:, line] = _colours(feature, named)
        _name_labels([feature.labels[code] for code in named], line, ax)
    _draw_dots(values, np.arange(len(order)) + SWARM_HEIGHT * swarm_offsets(values), colours, ax)
    style.name_lines(ax, view.names(order))
    ax.hlines(range(len(order)), 0, 1, transform=ax.get_yaxis_transform(), color=style.FAINT, linewidth=0.6, zorder=0)
    ax.locator_params(axis="x", nbins=7)
    ax.set_xlabel(f"SHAP value ({view.subject})")
    has_grey = drawn.result.data is not None and (colours == GREY).any()
    style.caption(
        ax,
        "grey: other labels, or no value" if has_grey else None,
        style.part_of(len(values), len(view.values), "rows"),
        style.part_of(len(order), view.values.shape[1], "features"),
    )
    if (colours >= FIRST_SHADE).any():
        key = style.colour_key(ax, ScalarMappable(cmap=style.BY_VALUE), "")
        key.set_ticks([0, 1], labels=["low", "high"])
        key.set_label("Feature value", labelpad=-12)
    return style.finish(ax)


def swarm_offsets(values: Floats) -> Floats:
    """Heights from -1 to 1 that pile up each column's similar values, on one scale of bins for all columns."""
    bins = np.floor((values - values.min()) / (np.ptp(values) or 1) * SWARM_BINS).astype(np.uint8)
    order = np.argsort(bins, axis=0, kind="stable")
    ordered = np.take_along_axis(bins, order, axis=0).astype(int)
    steps = np.arange(len(values))[:, None]
    starts_a_pile = np.diff(ordered, axis=0, prepend=-1) > 0
    place_in_pile = steps - np.maximum.accumulate(np.where(starts_a_pile, steps, 0), axis=0)
    heights = (place_in_pile + 1) // 2 * np.where(place_in_pile % 2, 1, -1)
    offsets = np.empty(values.shape)
    np.put_along_axis(offsets, order, heights / np.maximum(np.abs(heights).max(axis=0), LEAST_PILE), axis=0)
    return offsets


def _colours(feature: Feature, named: list[int]) -> Array:
    """Each row's position in the palette."""
    colours = np.nan_to_num(FIRST_SHADE + np.rint(feature.shades * (SHADES - 1)), nan=GREY)
    for place, code in enumerate(named):
        colours[feature.numbers == code] = FIRST_LABEL + place
    return colours


def _name_labels(labels: list[str], line: int, ax: Axes) -> None:
    beside = ax.get_yaxis_transform()
    for place, label in enumerate(labels):
        height = line + KEY_SPACING * (place - (len(labels) - 1) / 2)
        text = f"● {style.short(label, 22)}"
        ax.text(1.005, height, text, transform=beside, va="center", fontsize=7.5, color=style.BY_LABEL[place])


def _draw_dots(values: Floats, heights: Floats, colours: Array, ax: Axes) -> None:
    """Markers of one colour are stamped many times faster than a scatter."""
    size = 4.5 if len(values) <= FEW_ROWS else 3
    layers = np.minimum(np.random.default_rng(0).geometric(0.5, values.shape), LAYERS)
    for layer in np.unique(layers):
        in_layer = layers == layer
        present = np.unique(colours[in_layer])
        for colour in present if layer % 2 else present[::-1]:
            dots = in_layer & (colours == colour)
            look = {"color": PALETTE[colour], "markersize": size, "markeredgewidth": 0}
            ax.plot(values[dots], heights[dots], "o", in_layout=False, **look)
