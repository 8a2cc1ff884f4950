"""One row's way from the base value to its prediction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ferroshap._result.printing import total_name
from ferroshap._result.record import Record
from ferroshap._types import Floats
from ferroshap.errors import InputError
from ferroshap.plots import _style as style
from ferroshap.plots._features import Feature
from ferroshap.plots._style import Axes
from ferroshap.plots._view import View, row_names, with_rows

#: Room for the texts on each side of the bars, as shares of their span.
LEFT_ROOM, RIGHT_ROOM = 0.14, 0.18


@dataclass(frozen=True)
class Steps:
    """One row's largest values, then all others as one."""

    view: View
    labels: list[str]
    sizes: Floats
    margins: Floats

    @classmethod
    def of(cls, result: Record, row: int | None, top: int, output: str | int | None) -> Self:
        full = with_rows(result)
        if row is None and len(full) > 1:
            raise InputError(f"this picture shows one row of the {len(full):,}; pass row=, or select it with result[0]")
        view = View.of(full if row is None else full[[row]], output)
        one, values, order = view.result, view.values[0], view.leading_or_all(top)
        labels = view.names(order, 30)
        for line, at in enumerate(order):
            if one.has_value(at):
                labels[line] += f" = {style.short(Feature.of(one, at).text(0), 22)}"
        sizes, margins = values[order], style.MARGIN * one.standard_errors[0, order, 0, 0]
        if others := view.others(order):
            labels.append(others)
            sizes = np.append(sizes, np.delete(values, order).sum())
            margins = np.append(margins, 0)
        return cls(view, labels, sizes, margins)

    @property
    def base(self) -> float:
        return float(self.view.base[0])

    @property
    def total(self) -> float:
        return self.base + float(self.sizes.sum())

    @property
    def base_text(self) -> str:
        return f"base {style.number(self.base)}"

    @property
    def total_text(self) -> str:
        return f"{total_name(self.view.result)} {style.number(self.total)}"

    def name_axes(self, ax: Axes) -> None:
        ax.set_xlabel(self.view.subject)
        style.caption(ax, f"row {style.short(row_names(self.view.result)[0], 60)}")


def waterfall(
    result: Record, row: int | None = None, *, top: int = 12, output: str | int | None = None, ax: Axes | None = None
) -> Axes:
    """How one row's values lead from the base value, at the bottom, to its prediction.

    Parameters
    ----------
    result : Explanation
        The values to draw.
    row : int, optional
        The row's position. It is needed if the result has several rows.
    top : int, default 12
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
    >>> ax = result[0].plot.waterfall()
    """
    steps = Steps.of(result, row, top, output)
    lines = np.arange(len(steps.sizes))
    ends = steps.base + np.cumsum(steps.sizes[::-1])[::-1]
    starts = ends - steps.sizes
    ax = style.axes_or_new(ax, style.size_for(len(lines) + 1))
    ax.barh(lines, steps.sizes, 0.62, left=starts, color=[style.by_sign(size) for size in steps.sizes])
    ax.vlines(starts[:-1], lines[:-1], lines[1:], color=style.NEUTRAL, linewidth=0.8, zorder=0)
    if steps.margins.any():
        ax.errorbar(ends, lines, xerr=steps.margins, **style.ERROR_BARS)
    rights = np.maximum(starts, ends + steps.margins)
    for line, right, size in zip(lines, rights, steps.sizes, strict=True):
        ax.text(right, line, f" {style.signed(size)}", va="center", fontsize=9, color=style.by_sign(size))
    style.name_lines(ax, steps.labels)
    for value, height, text in ((steps.total, -0.9, steps.total_text), (steps.base, len(lines) - 0.1, steps.base_text)):
        ax.axvline(value, color=style.NEUTRAL, linewidth=0.8, linestyle=":", zorder=0)
        ax.text(value, height, text, ha="center", va="center", fontsize=9, backgroundcolor="white")
    low, high = np.minimum(starts, ends - steps.margins).min(), rights.max()
    span = high - low or 1
    ax.set(xlim=(low - LEFT_ROOM * span, high + RIGHT_ROOM * span), ylim=(len(lines) + 0.5, -1.4))
    steps.name_axes(ax)
    return style.finish(ax)
