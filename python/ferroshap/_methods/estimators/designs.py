"""Sets of complementary coalition pairs, and linear rules that turn their worth into values.

Only the odd part of a game, (v(S) - v(not S)) / 2, carries Shapley value. So one pair gives one
observation `y`: that odd part, less what an equal split of the total would give it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from ferroshap import core
from ferroshap._methods.estimators.balance import balanced
from ferroshap._methods.estimators.exact import coalitions
from ferroshap._types import Array, Flags, Floats

#: A pair of halves weighs this much in every player's value, divided by the number of pairs.
PAIR_WEIGHT = 2


def all_pairs(players: int) -> int:
    """The number of pairs besides the empty and the full coalition."""
    return 2 ** max(players - 1, 0) - 1


@dataclass(frozen=True)
class Design:
    #: The smaller side of each pair.
    members: Flags
    #: Each pair's weight in the Shapley kernel's least squares.
    weights: Floats
    #: The share of the pairs of each one's size that were left out.
    unseen: Floats

    @classmethod
    def draw(cls, players: int, pairs: int, by_kernel: bool = False) -> Self:
        """Equally many pairs of each size, or all single players and then sizes by kernel weight."""
        sizes = np.arange(1, players // 2 + 1)
        halves = np.where(2 * sizes == players, 0.5, 1.0)
        available = halves * [float(min(math.comb(players, size), 2**60)) for size in sizes.tolist()]
        mass = halves / (sizes * (players - sizes))
        least = np.where((sizes == 1) & by_kernel, available, 1)
        counts = _allocate(min(pairs, all_pairs(players)), mass if by_kernel else halves, least, available)
        members = core.Sampler([players, pairs]).coalitions(players, counts.tolist())
        return cls(members, np.repeat(mass / counts, counts), np.repeat(1 - counts / available, counts))

    @staticmethod
    @lru_cache(maxsize=64)
    def even(players: int, pairs: int) -> Design:
        """Equally many pairs of each size, in which all players meet about equally often."""
        drawn = Design.draw(players, pairs)
        return replace(drawn, members=balanced(drawn.members))

    @cached_property
    def signs(self) -> Floats:
        """The coalitions and then the full one, with 1 for a member and -1 for anyone else."""
        return np.vstack([2.0 * self.members - 1, np.ones(self.members.shape[1])])

    @cached_property
    def least_squares(self) -> Floats:
        """From observations on `signs` to the slopes of the closest additive game."""
        return np.asarray(np.linalg.pinv(self.signs), float)

    @cached_property
    def shuffled(self) -> Array:
        """The pairs' positions in a fixed order that mixes their sizes."""
        return core.Sampler(self.members.shape).permutations(1, len(self.members))[0].astype(int)

    @cached_property
    def both_sides(self) -> Flags:
        return np.vstack([self.members, ~self.members])

    @cached_property
    def tilts(self) -> Floats:
        """From -1 for nobody to 1 for everybody."""
        return 2 * self.members.mean(axis=1) - 1

    @property
    def centred(self) -> Floats:
        return self.members - self.members.mean(axis=1, keepdims=True)

    def observe(self, outputs: Floats, totals: Floats) -> Floats:
        """From outputs on `both_sides`, shaped (draws, coalitions, outputs), to `y` as (draws, outputs, pairs)."""
        pairs = len(self.members)
        return ((outputs[:, :pairs] - outputs[:, pairs:]).transpose(0, 2, 1) - totals[..., None] * self.tilts) / 2


def _allocate(total: int, shares: Floats, least: Array, most: Floats) -> Array:
    """Whole counts within their bounds that add up to `total`, otherwise in proportion to `shares`."""
    low, high = 0.0, total / shares.min()
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(middle * shares, least, most).sum() < total else (low, middle)
    wanted = np.clip(high * shares, least, most)
    counts = np.floor(wanted + 1e-9).astype(int)
    counts[np.argsort(counts - wanted, kind="stable")[: total - counts.sum()]] += 1
    return counts


class Reading(NamedTuple):
    """What a rule makes of some draws."""

    #: Shaped (draws, places, outputs).
    values: Floats
    variances: Floats
    #: How far each pair lay from what the others predict, shaped (draws, pairs, outputs).
    misses: Floats


@dataclass(frozen=True)
class Rule:
    """Values are `total / players + matrix @ y`."""

    design: Design
    matrix: Floats
    #: Takes rows of `y` to the errors of predicting each pair from the others. `None` if no pair is left out.
    residuals: Callable[[Floats], Floats] | None

    @classmethod
    def complete(cls, players: int) -> Self:
        members = coalitions(players, 1, all_pairs(players) + 1)
        sizes = members.sum(axis=1, keepdims=True)
        weights = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)])
        matrix = 2 * np.where(members, weights[sizes - 1], -weights[sizes]).T
        return cls(Design(members, np.ones(len(members)), np.zeros(len(members))), matrix, None)

    def apply(self, outputs: Floats, totals: Floats) -> Reading:
        """Read outputs on the design's `both_sides`, shaped (draws, coalitions, outputs)."""
        y = self.design.observe(outputs, totals)
        flat = y.reshape(totals.size, y.shape[-1])
        values = flat @ self.matrix.T + totals.reshape(-1, 1) / len(self.matrix)
        if self.residuals is None:
            misses, variances = flat[:, :0], np.zeros_like(values)
        else:
            misses = self.residuals(flat)
            variances = misses**2 @ self._noise_gains
        by_draw = (part.reshape(*totals.shape, part.shape[1]) for part in (values, variances, misses))
        return Reading(*(part.transpose(0, 2, 1) for part in by_draw))

    @cached_property
    def _noise_gains(self) -> Floats:
        return (self.matrix**2 * self.design.unseen).T
