"""The doubt that a sample owes to whatever it did not see.

The spread of a sample says nothing of events that it missed. So every sampled variance gains the
effect of one more draw, which is taken to be as surprising as the most surprising one so far.
"""

import numpy as np

from ferroshap._types import Flags, Floats

#: A surprise under this share of the outputs' range is rounding, as in a model that works in float32.
ROUNDING = 1e-5
#: Outputs that differ by less than this share of their size never changed.
UNCHANGED = 1e-13


class Surprises:
    """For each output, its range over the model rows so far and the largest surprise among them."""

    def __init__(self, *outputs: Floats) -> None:
        """Every array that this class takes has the outputs on its last axis."""
        count = outputs[0].shape[-1]
        self._lowest, self._highest = np.full(count, np.inf), np.full(count, -np.inf)
        self._largest = np.zeros(count)
        for seen in outputs:
            self.add_outputs(seen)

    def add_outputs(self, outputs: Floats) -> None:
        flat = _by_output(outputs)
        self._lowest = np.minimum(self._lowest, flat.min(axis=1, initial=np.inf))
        self._highest = np.maximum(self._highest, flat.max(axis=1, initial=-np.inf))

    def add_misses(self, misses: Floats) -> None:
        """Take in how far some draws fell from what the others foretold."""
        self._largest = np.maximum(self._largest, np.abs(_by_output(misses)).max(axis=1, initial=0))

    def unseen(self, among: int = 1) -> Floats:
        """The size of the next surprise: the largest miss so far.

        Without any miss it is half the outputs' range, which is taken to be 1 if they never changed. Where a
        draw tells of just one of `among` players, nothing says whose it would be, so they share its square.
        """
        spread = self._highest - self._lowest
        scale = np.where(spread > UNCHANGED * np.abs(self._highest), spread, 1.0)
        return np.where(self._largest > ROUNDING * scale, self._largest, scale / 2 / np.sqrt(among))


def _by_output(numbers: Floats) -> Floats:
    """A contiguous row for each output, which NumPy searches much faster than a column."""
    return np.ascontiguousarray(np.moveaxis(numbers, -1, 0)).reshape(numbers.shape[-1], -1)


def one_more_draw(effect: Floats, is_sampled: Flags) -> Floats:
    """Variances shaped (background rows, players, outputs), for one unseen draw among all those rows.

    `effect` is what the draw would do to its own row's values, and `is_sampled` is by row and player.
    """
    shares = is_sampled / np.maximum(is_sampled.sum(axis=0), 1)
    return shares[..., None] * effect**2
