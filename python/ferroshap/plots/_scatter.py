"""A feature's values against its SHAP values."""

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.lines import Line2D

from ferroshap._result.record import Record
from ferroshap._types import Floats
from ferroshap.errors import InputError
from ferroshap.plots import _style as style
from ferroshap.plots._features import EPOCH, Feature
from ferroshap.plots._partner import strongest_partner
from ferroshap.plots._style import Axes
from ferroshap.plots._view import DOTS, View

MOST_LABELS = 30
#: Dots spread this far to each side of their slot.
JITTER = 0.3
#: The width of the slot for missing cells, as a share of the values' range.
MISSING_SLOT = 0.1
#: The colours span these quantiles, so that outliers wash nothing out.
COLOURED_RANGE = (0.05, 0.95)
LOOK = {"s": 12, "linewidths": 0, "alpha": 0.8, "zorder": 2}


def scatter(
    result: Record,
    feature: str | int | None = None,
    *,
    color: str | int | None = None,
    output: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A feature's values against its SHAP values. Sampled values get 95% error bars.

    Parameters
    ----------
    result : Explanation
        The values to draw.
    feature : str or int, optional
        By default, the most important one.
    color : str or int, optional
        The feature that colours the dots. "auto" takes the one that best accounts for their vertical spread.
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
    >>> ax = result.plot.scatter("x0", color="auto")
    """
    view = View.of(result, output)
    drawn = view.sampled(DOTS)
    at = int(view.leading(1)[0]) if feature is None else drawn.result.position_of(feature)
    if color == "auto" and color not in drawn.result.feature_names:
        color = strongest_partner(drawn, at)
    partner = None if color is None else drawn.result.position_of(color)
    for needed in (at, partner):
        if needed is not None and not drawn.result.has_value(needed):
            name = drawn.result.feature_names[needed]
            raise InputError(f"a scatter needs the values of {name!r}, and this explanation has none")
    ax = style.axes_or_new(ax, (8, 4.8))
    column, y = Feature.of(drawn.result, at), drawn.values[:, at]
    x = _place_labels(column, y, ax) if column.kind == "label" else _place_numbers(column, ax)
    ax.axhline(0, color=style.NEUTRAL, linewidth=0.8)
    if drawn.result.errors is not None:
        margins = style.MARGIN * drawn.result.errors[:, at, 0, 0]
        ax.errorbar(x, y, yerr=margins, fmt="none", ecolor=style.NEUTRAL, linewidth=0.6, zorder=1)
    keys = []
    if partner is None:
        ax.scatter(x, y, color=style.LOWER, **LOOK)
    else:
        other, title = Feature.of(drawn.result, partner), style.short(drawn.result.feature_names[partner])
        colour_by = _colour_by_label if other.kind == "label" else _colour_by_number
        keys = colour_by(other, title, x, y, ax)
    ax.set(xlabel=style.short(drawn.result.feature_names[at], 60), ylabel=f"SHAP value ({view.subject})")
    style.caption(ax, style.part_of(len(y), len(view.values), "rows"))
    return style.finish(ax, *keys)


def _jitter(count: int) -> Floats:
    return np.random.default_rng(0).uniform(-JITTER, JITTER, count)


def _place_labels(column: Feature, y: Floats, ax: Axes) -> Floats:
    """A slot for each common label, from the one that lowers most, then one for the others and for missing cells."""
    common = range(min(len(column.labels), MOST_LABELS))
    codes = sorted(common, key=lambda code: y[column.numbers == code].mean())
    slots = [(style.short(column.labels[code], 22), column.numbers == code) for code in codes]
    slots += [("(others)", column.numbers >= MOST_LABELS), ("(missing)", np.isnan(column.numbers))]
    x = _jitter(len(y))
    names: list[str] = []
    for name, rows in slots:
        if rows.any():
            x[rows] += len(names)
            names.append(name)
    ax.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor", fontsize=9)
    return x


def _place_numbers(column: Feature, ax: Axes) -> Floats:
    """Missing cells get a slot to the left."""
    x = column.numbers
    if column.kind == "date":
        x = x + date2num(EPOCH)
        ax.xaxis.set_major_locator(locator := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    is_known = np.isfinite(x)
    if is_known.all():
        return x
    known = x[is_known] if is_known.any() else np.zeros(1)
    width = MISSING_SLOT * (np.ptp(known) or 1)
    middle = known.min() - width
    ax.axvspan(middle - width / 2, middle + width / 2, color=style.FAINT, zorder=0)
    ax.text(middle, 1, "missing", transform=ax.get_xaxis_transform(), ha="center", va="bottom", fontsize=8)
    return np.where(is_known, x, middle + width * _jitter(len(x)))


def _colour_by_number(column: Feature, title: str, x: Floats, y: Floats, ax: Axes) -> list[Axes]:
    known = column.numbers[np.isfinite(column.numbers)]
    low, high = np.quantile(known, COLOURED_RANGE) if len(known) else (0, 1)
    if low == high:  # Most rows share one value.
        low, high = known.min(), known.max()
    colours = style.BY_VALUE.with_extremes(bad=style.NEUTRAL)
    dots = ax.scatter(x, y, c=column.numbers, cmap=colours, vmin=low, vmax=high, plotnonfinite=True, **LOOK)
    key = style.colour_key(ax, dots, title)
    if column.kind == "date":
        key.set_ticks([low, high], labels=[Feature(np.floor([day]), "date").text(0) for day in (low, high)])
    return [key.ax]


def _colour_by_label(column: Feature, title: str, x: Floats, y: Floats, ax: Axes) -> list[Axes]:
    names = [style.short(label, 22) for label in column.labels[: len(style.SERIES)]]
    palette = [*style.SERIES[: len(names)], style.UNNAMED]
    codes = np.where(column.numbers < len(names), column.numbers, len(names)).astype(int)
    # One scatter keeps the rows' order, so that no label hides another.
    ax.scatter(x, y, color=to_rgba_array(palette)[codes], **LOOK)
    if (codes == len(names)).any():
        names.append("other or missing")
    handles = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in palette[: len(names)]]
    style.legend(ax, handles, names, title=title, **style.BESIDE)
    return []
