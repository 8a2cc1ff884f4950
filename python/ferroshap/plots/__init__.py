"""Pictures of an `Explanation`. Each takes `ax=`, returns matplotlib axes and changes no global setting."""

from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate

from ferroshap._result.record import Record
from ferroshap.plots._bar import bar
from ferroshap.plots._beeswarm import beeswarm
from ferroshap.plots._comparison import comparison
from ferroshap.plots._decision import decision
from ferroshap.plots._force import force
from ferroshap.plots._grids import heatmap, interactions
from ferroshap.plots._image import image
from ferroshap.plots._scatter import scatter
from ferroshap.plots._sequence import sequence
from ferroshap.plots._style import size_for
from ferroshap.plots._text import text
from ferroshap.plots._waterfall import waterfall

__all__ = [
    "Plots",
    "bar",
    "beeswarm",
    "comparison",
    "decision",
    "force",
    "heatmap",
    "image",
    "interactions",
    "scatter",
    "sequence",
    "size_for",
    "text",
    "waterfall",
]


class Plots:
    """This module's pictures, bound to one explanation as `result.plot`.

    Parameters
    ----------
    result : Explanation
        The values to draw.

    Examples
    --------
    >>> import ferroshap
    >>> ax = ferroshap.shapley({"a": 1, "b": 2, ("a", "b"): 5}).plot.waterfall()
    """

    def __init__(self, result: Record) -> None:
        self.bar = _bound(bar, result)
        self.beeswarm = _bound(beeswarm, result)
        self.decision = _bound(decision, result)
        self.force = _bound(force, result)
        self.heatmap = _bound(heatmap, result)
        self.image = _bound(image, result)
        self.interactions = _bound(interactions, result)
        self.scatter = _bound(scatter, result)
        self.sequence = _bound(sequence, result)
        self.text = _bound(text, result)
        self.waterfall = _bound(waterfall, result)


def _bound[**Options](picture: Callable[Concatenate[Record, Options], Any], result: Record) -> Callable[Options, Any]:
    bound = partial(picture, result)
    bound.__doc__ = picture.__doc__
    return bound
