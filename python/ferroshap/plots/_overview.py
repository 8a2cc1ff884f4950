"""Pictures of many rows."""

import numpy as np
from matplotlib.cm import ScalarMappable

from ferroshap._result.record import Record
from ferroshap.errors import InputError
from ferroshap.plots import _style as style
from ferroshap.plots._features import Feature, has_value
from ferroshap.plots._style import Axes
from ferroshap.plots._view import View, leading, sampled, subject, swarm_offsets

POINTS = 3000
SHADES = 9
HEATMAP_COLUMNS = 400
SCATTER_LABELS = 20


def bar(result: Record, *, top: int = 15, output: str | int | None = None, ax: Axes | None = None) -> Axes:
    """Mean absolute values. Several outputs are stacked, and sampled values get 95% error bars."""
    full = result.with_all_axes() if output is None else result.with_all_axes()[..., [output]]
    if not len(full):
        raise InputError("there is no row to plot")
    order, outputs = leading(full, top), len(full.output_names)
    values = full.per_feature()
    means = np.array([np.abs(values[:, at]).mean(axis=0) for at in order]) / outputs
    ax, lines = style.axes_or_new(ax, style.size_for(len(order))), np.arange(len(order))
    shown = np.argsort(-means.sum(axis=0), kind="stable")[: len(style.SERIES)]
    stacks = [
        (style.short(full.output_names[at], 20), means[:, at], colour)
        for at, colour in zip(shown, style.SERIES, strict=False)
    ]
    if outputs > len(shown):
        stacks.append((f"{outputs - len(shown)} others", np.delete(means, shown, axis=1).sum(axis=1), style.NEUTRAL))
    ends, handles = np.zeros(len(order)), []
    for _, widths, colour in stacks:
        handles.append(ax.barh(lines, widths, 0.68, left=ends, color=colour))
        ends = ends + widths
    margins = np.zeros(len(order))
    if full.errors is not None:
        margins = 1.96 * np.sqrt((full.errors[:, order] ** 2).sum(axis=(0, 2, 3))) / (len(full) * outputs)
        ax.errorbar(ends, lines, xerr=margins, fmt="none", ecolor=style.INK, capsize=3, linewidth=1)
    for line, end, margin in zip(lines, ends, margins, strict=True):
        ax.text(end + margin, line, f"  {end:.3g}", va="center", fontsize=9, color=style.INK, in_layout=False)
    if outputs > 1:
        ax.legend(handles, [stack[0] for stack in stacks], frameon=False, fontsize=9, loc="lower right")
    style.name_lines(ax, [style.short(full.feature_names[at]) for at in order])
    ax.set_xlim(0, 1.14 * (ends + margins).max() or 1)
    what = subject(full.output, full.output_names[0] if outputs == 1 else "output")
    ax.set_xlabel(f"Mean |SHAP value| ({style.short(what, 50)})")
    style.caption(ax, f"{len(full):,} rows", style.part_of(len(order), len(full.feature_names), "features"))
    return style.finish(ax)


def beeswarm(result: Record, *, top: int = 15, output: str | int | None = None, ax: Axes | None = None) -> Axes:
    """A dot for each row and feature, coloured by the rank of the feature's value."""
    view = View.of(result, output)
    order = view.leading(top)
    drawn = sampled(view.result, POINTS)
    values = drawn.per_feature()[:, order, 0]
    heights = np.arange(len(order)) + 0.4 * swarm_offsets(values)
    shades = np.column_stack([Feature.of(drawn, at).shades for at in order])
    ax = style.axes_or_new(ax, style.size_for(len(order)))
    ax.axvline(0, color=style.NEUTRAL, linewidth=0.8)
    # Markers of one colour are stamped many times faster than a scatter. Layers keep any colour from hiding the rest.
    steps, layers = np.rint(np.nan_to_num(shades * (SHADES - 1), nan=-1)), np.arange(len(values))[:, None] % 4
    for layer in range(4):
        for step in range(-1, SHADES)[:: 1 if layer % 2 else -1]:
            if (dots := (steps == step) & (layers == layer)).any():
                colour = style.NEUTRAL if step < 0 else style.BY_VALUE(step / (SHADES - 1))
                size = 3 if len(values) > 300 else 4.5
                ax.plot(
                    values[dots], heights[dots], "o", color=colour, markersize=size, markeredgewidth=0, in_layout=False
                )
    style.name_lines(ax, [style.short(drawn.feature_names[at]) for at in order])
    ax.set_xlabel(f"SHAP value ({style.short(view.subject, 50)})")
    grey = "grey: a label or a missing value" if (steps < 0).any() and drawn.data is not None else None
    style.caption(
        ax,
        grey,
        style.part_of(len(drawn), len(view.result), "rows"),
        style.part_of(len(order), len(drawn.feature_names), "features"),
    )
    if (steps >= 0).any():
        key = ax.figure.colorbar(ScalarMappable(cmap=style.BY_VALUE), ax=ax, aspect=50, pad=0.02)
        key.set_ticks([0, 1], labels=["low", "high"])
        key.set_label("Feature value", labelpad=-12)
        key.outline.set_visible(False)
    return style.finish(ax)


def scatter(
    result: Record,
    feature: str | int | None = None,
    *,
    color: str | int | None = None,
    output: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A feature's values against its SHAP values, coloured by the feature `color`. By default the most important."""
    view = View.of(result, output)
    drawn = sampled(view.result, POINTS)
    own = drawn[:, [int(view.leading(1)[0]) if feature is None else feature]]
    if not has_value(own, 0):
        raise InputError(f"a scatter needs the values of {own.feature_names[0]!r}, and this explanation has none")
    column, ax = Feature.of(own, 0), style.axes_or_new(ax, (7, 4.5))
    x, y = _place(column, ax), own.per_feature()[:, 0, 0]
    ax.axhline(0, color=style.NEUTRAL, linewidth=0.8)
    if own.errors is not None:
        ax.errorbar(x, y, yerr=1.96 * own.errors[:, 0, 0, 0], fmt="none", ecolor=style.NEUTRAL, linewidth=0.6, zorder=1)
    dots, keys = {"s": 12, "linewidths": 0, "alpha": 0.8, "zorder": 2}, []
    if color is None:
        ax.scatter(x, y, color=style.LOWER, **dots)
    else:
        other = drawn[:, [color]]
        keys = _colour_by(Feature.of(other, 0), style.short(other.feature_names[0]), x, y, dots, ax)
    name = style.short(own.feature_names[0], 60)
    ax.set(
        xlabel=f"{name} (percentile)" if column.is_ranked else name, ylabel=f"SHAP value ({style.short(view.subject)})"
    )
    style.caption(ax, style.part_of(len(drawn), len(view.result), "rows"))
    return style.finish(ax, *keys)


def _place(column: Feature, ax: Axes) -> np.ndarray:
    """Positions along the axis. Labels get a slot each, and missing cells one to the left."""
    x, jitter = column.numbers, np.random.default_rng(0).uniform(-0.3, 0.3, len(column.numbers))
    is_off = ~np.isfinite(x)
    if column.labels is not None:
        names = [style.short(label, 20) for label in column.labels[:SCATTER_LABELS]] + ["(others)"] * (
            len(column.labels) > SCATTER_LABELS
        )
        ax.set_xticks(
            range(-int(is_off.any()), len(names)), ["missing"] * int(is_off.any()) + names, rotation=40, ha="right"
        )
        return np.where(is_off, -1, np.minimum(x, SCATTER_LABELS)) + jitter
    if not is_off.any():
        return x
    low, span = (x[~is_off].min(), np.ptp(x[~is_off]) or 1) if not is_off.all() else (0, 1)
    ax.axvspan(low - 0.14 * span, low - 0.04 * span, color=style.FAINT, zorder=0)
    ax.text(low - 0.09 * span, 1, "missing", transform=ax.get_xaxis_transform(), ha="center", va="bottom", fontsize=8)
    return np.where(is_off, low - 0.09 * span + 0.1 * span * jitter, x)


def _colour_by(
    column: Feature, name: str, x: np.ndarray, y: np.ndarray, dots: dict[str, float], ax: Axes
) -> list[Axes]:
    if column.labels is None:
        known = column.numbers[np.isfinite(column.numbers)]
        low, high = np.quantile(known, [0.05, 0.95]) if len(known) else (0, 1)
        colours = style.BY_VALUE.with_extremes(bad=style.NEUTRAL)
        points = ax.scatter(x, y, c=column.numbers, cmap=colours, vmin=low, vmax=high, plotnonfinite=True, **dots)
        return [ax.figure.colorbar(points, ax=ax, label=name, aspect=40).ax]
    labels = [style.short(label, 20) for label in column.labels[: len(style.SERIES)]]
    rest = ~(column.numbers < len(labels))
    ax.scatter(x[rest], y[rest], color=style.NEUTRAL, **dots)
    handles = [
        ax.scatter(x[column.numbers == at], y[column.numbers == at], color=style.SERIES[at], **dots)
        for at in range(len(labels))
    ]
    ax.legend(handles, labels, title=name, frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    return []


def heatmap(result: Record, *, top: int = 15, output: str | int | None = None, ax: Axes | None = None) -> Axes:
    """Every row's values, from the lowest prediction to the highest. Many rows are averaged in bins."""
    view = View.of(result, output)
    order, totals = view.leading(top), view.values.sum(axis=1) + view.result.base_values[:, 0]
    rows = np.argsort(totals)
    starts = np.unique(np.linspace(0, len(rows), HEATMAP_COLUMNS, endpoint=False).astype(int))
    cells = np.array([np.add.reduceat(view.values[rows, at], starts) for at in order]) / np.diff(
        starts, append=len(rows)
    )
    ax, limit = style.axes_or_new(ax, style.size_for(len(order))), np.quantile(np.abs(cells), 0.995) or 1
    image = ax.imshow(cells, cmap=style.DIVERGING, vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    ticks = np.unique(np.linspace(0, len(starts) - 1, 6).astype(int))
    ax.set_xticks(ticks, [f"{total:.3g}" for total in totals[rows[starts[ticks]]]])
    style.name_lines(ax, [style.short(view.result.feature_names[at]) for at in order])
    ax.set_xlabel(f"Rows, sorted by {style.short(view.subject, 50)}")
    ax.figure.colorbar(image, ax=ax, label="SHAP value", aspect=40, pad=0.02).outline.set_visible(False)
    binned = f"{len(rows):,} rows in {len(starts)} bins" if len(starts) < len(rows) else None
    style.caption(ax, binned, style.part_of(len(order), view.values.shape[1], "features"))
    return style.finish(ax)


def interactions(result: Record, *, top: int = 10, output: str | int | None = None, ax: Axes | None = None) -> Axes:
    """The mean absolute interaction of each pair, both halves together. Main effects are on the diagonal."""
    if result.partner_names != result.feature_names:
        raise InputError("this picture needs the result of Explainer.interactions, with the same features on both axes")
    view = View.of(result, output)
    order = view.leading(top)
    means = np.array([[np.abs(view.result.values[:, a, b, 0]).mean() * (1 + (a != b)) for b in order] for a in order])
    pairs = np.ma.masked_where(~np.tri(len(order), k=-1, dtype=bool), means)
    ax = style.axes_or_new(ax, (8, 6.5))
    ax.imshow(np.ma.masked_equal(np.eye(len(order)), 0), cmap="Greys", vmin=0, vmax=7)
    image = ax.imshow(pairs, cmap="Blues", vmin=0, vmax=np.tril(means, -1).max() or 1)
    for row, column in zip(*np.tril_indices(len(order)), strict=True):
        is_dark = row != column and image.norm(means[row, column]) > 0.6
        ax.text(
            column,
            row,
            f"{means[row, column]:.2g}",
            ha="center",
            va="center",
            fontsize=8,
            color="white" if is_dark else style.INK,
        )
    names = [style.short(view.result.feature_names[at], 24) for at in order]
    ax.set_xticks(range(len(order)), names, rotation=40, ha="right")
    style.name_lines(ax, names)
    key = ax.figure.colorbar(image, ax=ax, label=f"Mean |interaction| ({style.short(view.subject)})", aspect=40)
    style.caption(ax, "grey: main effects", style.part_of(len(order), view.values.shape[1], "features"))
    return style.finish(ax, key.ax)
