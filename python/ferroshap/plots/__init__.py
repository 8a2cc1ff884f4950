"""Pictures of an `Explanation`. Each takes `ax=` and returns matplotlib axes."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from ferroshap._result.record import Record
from ferroshap.plots._comparison import comparison
from ferroshap.plots._one_row import force, waterfall
from ferroshap.plots._overview import bar, beeswarm, heatmap, interactions, scatter
from ferroshap.plots._sequence import sequence
from ferroshap.plots._style import size_for

__all__ = [
    "Plots",
    "bar",
    "beeswarm",
    "comparison",
    "force",
    "heatmap",
    "interactions",
    "scatter",
    "sequence",
    "size_for",
    "waterfall",
]


class Plots:
    """This module's pictures, bound to one explanation as `result.plot`."""

    def __init__(self, result: Record) -> None:
        def bound(picture: Callable[..., Any]) -> Callable[..., Any]:
            return update_wrapper(partial(picture, result), picture)

        self.bar = bound(bar)
        self.beeswarm = bound(beeswarm)
        self.force = bound(force)
        self.heatmap = bound(heatmap)
        self.interactions = bound(interactions)
        self.scatter = bound(scatter)
        self.sequence = bound(sequence)
        self.waterfall = bound(waterfall)
