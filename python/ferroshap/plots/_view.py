"""The numbers behind a picture: one output, the leading features, and a sample of rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ferroshap._data.background import draw_rows
from ferroshap._result.importance import importance
from ferroshap._result.record import Record
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError

SWARM_BINS = 100


@dataclass(frozen=True)
class View:
    """One output of an explanation that has all its axes."""

    result: Record
    values: Floats
    #: What the values are values of, for an axis label.
    subject: str

    @classmethod
    def of(cls, result: Record, output: str | int | None) -> Self:
        """By default, the output that the features move most."""
        full = result.with_all_axes()
        if not len(full):
            raise InputError("there is no row to plot")
        if output is None and len(full.output_names) > 1:
            output = int(np.abs(sampled(full, 10_000).per_feature()).sum(axis=(0, 1)).argmax())
        chosen = full if output is None else full[..., [output]]
        return cls(chosen, chosen.per_feature()[..., 0], subject(chosen.output, chosen.output_names[0]))

    def leading(self, top: int) -> Array:
        """The positions of the most important features, most important first."""
        return leading(self.result, top)


def leading(result: Record, top: int) -> Array:
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    position = {name: at for at, name in enumerate(result.feature_names)}
    return np.array([position[name] for name in importance(result).index[:top]])


def subject(output: str, name: str) -> str:
    if output == "probability":
        return "probability" if name == "output" else f"probability of {name}"
    return "model output" if name == "output" else f"model output for {name}"


def sampled(full: Record, rows: int) -> Record:
    """At most this many rows, always the same ones."""
    return full if len(full) <= rows else full[draw_rows(len(full), rows, seed=0)]


def swarm_offsets(values: Floats) -> Floats:
    """Heights from -1 to 1 that pile up each column's similar values, on one scale of bins for all columns."""
    bins = np.floor((values - values.min()) / (np.ptp(values) or 1) * SWARM_BINS).astype(np.uint8)
    order = np.argsort(bins, axis=0, kind="stable")
    ordered, steps = np.take_along_axis(bins, order, axis=0).astype(int), np.arange(len(values))[:, None]
    layers = steps - np.maximum.accumulate(np.where(np.diff(ordered, axis=0, prepend=-1) > 0, steps, 0), axis=0)
    heights = (layers + 1) // 2 * np.where(layers % 2, 1, -1)
    offsets = np.empty(values.shape)
    np.put_along_axis(offsets, order, heights / np.maximum(np.abs(heights).max(axis=0), 6), axis=0)
    return offsets
