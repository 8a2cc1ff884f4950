"""Pictures of one row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ferroshap._result.record import Record
from ferroshap._types import Floats
from ferroshap.errors import InputError
from ferroshap.plots import _style as style
from ferroshap.plots._features import Feature, has_value
from ferroshap.plots._style import Axes
from ferroshap.plots._view import View


@dataclass(frozen=True)
class _Steps:
    """From the base to the prediction: the largest values, then all others as one."""

    base: float
    labels: list[str]
    sizes: Floats
    margins: Floats
    subject: str

    @classmethod
    def of(cls, result: Record, row: int | None, top: int, output: str | int | None) -> Self:
        full = result.with_all_axes()
        if row is None and len(full) > 1:
            raise InputError(f"this picture shows one row of the {len(full):,}; pass row=, or select it with result[0]")
        view = View.of(full if row is None else full[[row]], output)
        one, values = view.result, view.values[0]
        order = view.leading(top if len(values) > top + 1 else top + 1)
        labels = [
            style.short(one.feature_names[at], 30)
            + (f" = {style.short(Feature.of(one, at).text(0), 20)}" if has_value(one, at) else "")
            for at in order
        ]
        sizes, margins = values[order], 1.96 * one.standard_errors[0, order, 0, 0]
        if rest := len(values) - len(order):
            labels.append(f"{rest:,} other features")
            sizes, margins = np.append(sizes, np.delete(values, order).sum()), np.append(margins, 0)
        return cls(float(one.base_values[0, 0]), labels, sizes, margins, style.short(view.subject, 50))

    @property
    def total(self) -> float:
        return self.base + float(self.sizes.sum())


def _colour(size: float) -> str:
    return style.RAISE if size > 0 else style.LOWER


def _signed(size: float) -> str:
    return (f"{size:+,.0f}" if 1e3 <= abs(size) < 1e9 else f"{size:+.3g}").replace("-", "−", 1)


def waterfall(
    result: Record,
    row: int | None = None,
    *,
    top: int = 12,
    output: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How one row's values lead from the base value, at the bottom, to its prediction."""
    steps = _Steps.of(result, row, top, output)
    lines = np.arange(len(steps.sizes))
    ends = steps.base + np.cumsum(steps.sizes[::-1])[::-1]
    starts = ends - steps.sizes
    ax = style.axes_or_new(ax, style.size_for(len(lines) + 1))
    ax.barh(lines, steps.sizes, 0.62, left=starts, color=[_colour(size) for size in steps.sizes])
    ax.vlines(starts[:-1], lines[:-1], lines[1:], color=style.NEUTRAL, linewidth=0.8, zorder=0)
    if steps.margins.any():
        ax.errorbar(ends, lines, xerr=steps.margins, fmt="none", ecolor=style.INK, capsize=3, linewidth=1)
    rights = np.maximum(starts, ends + steps.margins)
    for line, right, size in zip(lines, rights, steps.sizes, strict=True):
        ax.text(right, line, f" {_signed(size)}", va="center", fontsize=9, color=_colour(size))
    style.name_lines(ax, steps.labels)
    for value, height, name in ((steps.total, -0.9, "prediction"), (steps.base, len(lines) - 0.1, "base")):
        ax.axvline(value, color=style.NEUTRAL, linewidth=0.8, linestyle=":", zorder=0)
        ax.text(value, height, f"{name} {value:.5g}", ha="center", va="center", fontsize=9, backgroundcolor="white")
    low = np.minimum(starts, ends - steps.margins).min()
    span = rights.max() - low or 1
    ax.set(xlim=(low - 0.12 * span, rights.max() + 0.16 * span), ylim=(len(lines) + 0.5, -1.4), xlabel=steps.subject)
    return style.finish(ax)


def force(
    result: Record,
    row: int | None = None,
    *,
    top: int = 6,
    output: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The features that push one row's prediction up, meeting those that push it down."""
    steps = _Steps.of(result, row, top, output)
    ax, span = style.axes_or_new(ax, (10, 3.2)), np.abs(steps.sizes).sum() or 1
    depth = 0
    for sign in (1, -1):
        own = np.flatnonzero(sign * steps.sizes > 0)
        starts = steps.total - np.cumsum(steps.sizes[own])
        ax.barh(0, steps.sizes[own], 0.8, left=starts, color=_colour(sign), edgecolor="white", linewidth=1.5)
        # Labels run outward and step down toward the middle, so that no line crosses one.
        for level, at, start in zip(range(len(own), 0, -1), own, starts, strict=True):
            middle, margin = start + steps.sizes[at] / 2, f" ± {steps.margins[at]:.2g}" if steps.margins[at] else ""
            ax.vlines(middle, -0.4, -0.3 - 0.6 * level, color=_colour(sign), linewidth=0.7)
            text = f" {steps.labels[at]} ({_signed(steps.sizes[at])}{margin}) "
            ax.text(
                middle,
                -0.3 - 0.6 * level,
                text,
                ha="right" if sign > 0 else "left",
                va="center",
                fontsize=9,
                color=_colour(sign),
            )
        depth = max(depth, len(own))
    for value, height, name, weight in ((steps.base, 0.7, "base", "normal"), (steps.total, 1.3, "prediction", "bold")):
        ax.vlines(value, 0.4, height, color=style.INK, linewidth=0.8)
        ax.text(value, height, f"{name} {value:.5g}", ha="center", va="bottom", fontsize=9, weight=weight)
    ax.set_xlim(
        steps.total - steps.sizes.clip(min=0).sum() - 0.3 * span,
        steps.total - steps.sizes.clip(max=0).sum() + 0.3 * span,
    )
    ax.set(ylim=(-0.8 - 0.6 * depth, 2), yticks=[], xlabel=steps.subject)
    ax.spines["left"].set_visible(False)
    return style.finish(ax)
