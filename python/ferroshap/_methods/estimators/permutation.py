"""Walks random orders of the features, forward and backward, and credits each step."""

from functools import cached_property

import numpy as np

from ferroshap._data.draws import Draws
from ferroshap._methods.estimators.doubt import Surprises, one_more_draw
from ferroshap._methods.estimators.estimator import REQUEST_ROWS, Estimate, Estimating, Estimator, Game, weighted_sum
from ferroshap._types import Array, Flags, Floats
from ferroshap.errors import LimitError

MAX_PLAYERS = 20_000
#: A walk and its reverse are all the orders of this many players.
WALKED_WHOLE = 2


class Permutation(Estimator):
    """Each background row gets orders of its own, so that their errors average out."""

    def __init__(self, players: int, background_rows: int) -> None:
        if players > MAX_PLAYERS:
            raise LimitError(f"there are {players} features, and the limit is {MAX_PLAYERS}; merge them with groups=")
        super().__init__(players, background_rows)

    @cached_property
    def _design(self) -> Flags:
        """The growing prefixes of an order, then their complements, which are the backward walk."""
        prefixes = np.tri(self.players - 1, self.players, dtype=bool)
        return np.vstack([prefixes, ~prefixes])

    @property
    def least_budget(self) -> int:
        return 2 * self._round_cost

    @property
    def _round_cost(self) -> int:
        return 2 * (self.players - 1) * self.background_rows

    def estimate(self, game: Game, budget: int) -> Estimating:
        backgrounds, rounds = self.background_rows, budget // self._round_cost
        surprises = Surprises(game.full, game.empty)
        sums = squares = first = np.zeros((backgrounds, self.players, len(game.full)))
        step = max(1, REQUEST_ROWS // self._round_cost)
        for start in range(0, rounds, step):
            count = min(step, rounds - start)
            places = game.sampler.permutations(count * backgrounds, self.players)
            [outputs] = yield [Draws(self._design, places, np.tile(np.arange(backgrounds, dtype=np.uint32), count))]
            gains = _gains(outputs, places, np.tile(game.full - game.empty, (count, 1))).reshape(count, *first.shape)
            # Measuring from the first round keeps the sum of squares from cancelling.
            if start == 0:
                first = gains[0].copy()
            gains -= first
            sums, squares = sums + gains.sum(axis=0), squares + (gains**2).sum(axis=0)
            surprises.add_outputs(outputs)
            surprises.add_misses(gains - sums / (start + count))
        variances = np.maximum(squares - sums**2 / rounds, 0) / (rounds - 1) / rounds
        is_sampled = game.differs.sum(axis=1) > WALKED_WHOLE
        variances += one_more_draw(surprises.unseen(among=self.players) / rounds, game.differs & is_sampled[:, None])
        return weighted_sum(game.weights, Estimate(first + sums / rounds, variances))


def _gains(outputs: Floats, places: Array, totals: Floats) -> Floats:
    """Each player's mean step in a walk and its reverse, shaped (walks, players, outputs)."""
    walks, players = places.shape
    # Twice the odd part of the game at each step of the forward walk.
    odd = np.empty((walks, players + 1, totals.shape[1]))
    odd[:, 0], odd[:, -1] = -totals, totals
    np.subtract(outputs[:, : players - 1], outputs[:, players - 1 :], out=odd[:, 1:-1])
    steps = np.diff(odd.reshape(-1, totals.shape[1]), axis=0)
    return steps.take(places + (players + 1) * np.arange(walks)[:, None], axis=0) / 2
