"""Picks some background rows to stand for all, for budgets that cannot give each row a game."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ferroshap._methods.estimators.doubt import Surprises
from ferroshap._methods.estimators.estimator import Estimate, Game, weighted_sum
from ferroshap._types import Array, Floats

#: Fewer rows than this say too little of how rows differ.
LEAST_DRAWN_ROWS = 4
TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class BackgroundSample:
    game: Game
    #: The rows that count for so much that they are always taken, with their own weights.
    certain: Array
    #: The other rows, those drawn from them, and how many times each of these could expect to be drawn.
    others: Array
    drawn: Array
    chances: Floats

    @classmethod
    def draw(cls, game: Game, count: int) -> Self:
        """Rows are likelier the more they weigh and the more unusual their output is."""
        importance = game.weights * _unusualness(game)
        ranked = np.argsort(-importance, kind="stable")
        from_here_on = np.cumsum(importance[ranked][::-1])[::-1]
        ranks = np.arange(count - LEAST_DRAWN_ROWS)
        taken = int(np.sum(importance[ranked[ranks]] * (count - ranks) >= from_here_on[ranks]))

        # The rest are drawn at even steps along the output.
        others = ranked[taken:][np.argsort(game.empty[ranked[taken:], 0], kind="stable")]
        chances = (count - taken) * importance[others] / importance[others].sum()
        steps = np.arange(count - taken) + game.sampler.uniform(1)
        hits = np.searchsorted(np.cumsum(chances)[:-1], steps, side="right")
        return cls(game, ranked[:taken], others, others[hits], chances[hits])

    @property
    def rows(self) -> Array:
        return np.concatenate([self.certain, self.drawn])

    def combine(self, by_row: Estimate) -> Estimate:
        """The whole background's estimate, from one for each of `rows`."""
        weights, taken = self.game.weights, len(self.certain)
        rest = self._mean_of_others(Estimate(by_row.values[taken:], by_row.variances[taken:]))
        values = np.concatenate([by_row.values[:taken], rest.values[None]])
        variances = np.concatenate([by_row.variances[:taken], rest.variances[None]])
        return weighted_sum(np.append(weights[self.certain], weights[self.others].sum()), Estimate(values, variances))

    def _mean_of_others(self, drawn: Estimate) -> Estimate:
        """The weighted mean of the drawn rows, corrected by regression on the output, whose true mean is known."""
        game, count = self.game, len(self.drawn)
        shares = game.weights[self.drawn] / self.chances
        shares /= shares.sum()
        outputs = game.empty - game.empty[self.drawn[0]]  # Equal outputs become zeros, which no mean can round.
        mean_output = shares @ outputs[self.drawn]
        gap = np.average(outputs[self.others], axis=0, weights=game.weights[self.others]) - mean_output
        starts = outputs[self.drawn] - mean_output

        # The slopes add up to -1, so that the values reach the total. A sample whose outputs vary little beside
        # the gap cannot tell whose it is, so that part is shared evenly, and it counts as doubt below.
        ridge = gap**2 / count + TINY
        spread = shares @ starts**2 + ridge
        even = game.is_active / max(1, int(game.is_active.sum()))
        mean = np.tensordot(shares, drawn.values, 1)
        slopes = (np.einsum("b,bjo,bo->jo", shares, drawn.values - mean, starts) - ridge * even) / spread
        misses = drawn.values - mean - slopes * starts[:, None]

        surprises = Surprises(game.full, game.empty)
        surprises.add_misses(misses)
        chance = np.where(self.chances < 1, self.chances, 0)[:, None, None]
        by_row = (1 - chance) * misses**2 * count / (count - 2) + chance * drawn.variances
        influence = shares[:, None] * (1 + starts * gap / spread)
        variances = np.einsum("bo,bjo->jo", influence**2, by_row)
        unseen = (surprises.unseen() / count) ** 2 + (gap * ridge / spread) ** 2
        return Estimate(mean + slopes * gap, variances + even * unseen)


def _unusualness(game: Game) -> Floats:
    """About 1 for a typical row, and for a far one its distance from the mean output, in standard deviations."""
    squares = (game.empty - game.weights @ game.empty) ** 2
    return np.sqrt(1 + (squares / (game.weights @ squares + TINY)).max(axis=1))
