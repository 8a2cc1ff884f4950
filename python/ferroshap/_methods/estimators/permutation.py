"""Walks random orders of the features, forward and backward, and credits each step."""

from functools import cached_property

import numpy as np

from ferroshap._data.draws import Draws
from ferroshap._methods.estimators.estimator import REQUEST_ROWS, Estimate, Estimating, Estimator, Game
from ferroshap._types import Flags
from ferroshap.errors import LimitError

MAX_PLAYERS = 20_000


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
        players, backgrounds, rounds = self.players, self.background_rows, budget // self._round_cost
        totals = game.full - game.empty
        sums = squares = first = np.zeros((backgrounds, players, len(game.full)))
        step = max(1, REQUEST_ROWS // self._round_cost)
        for start in range(0, rounds, step):
            count = min(step, rounds - start)
            places = game.sampler.permutations(count * backgrounds, players)
            [outputs] = yield [Draws(self._design, places, np.tile(np.arange(backgrounds, dtype=np.uint32), count))]
            # Twice the odd part of the game at each step of the forward walk.
            odd = np.empty((len(places), players + 1, len(game.full)))
            odd[:, -1] = np.tile(totals, (count, 1))
            odd[:, 0] = -odd[:, -1]
            np.subtract(outputs[:, : players - 1], outputs[:, players - 1 :], out=odd[:, 1:-1])
            by_place = np.diff(odd.reshape(-1, len(game.full)), axis=0)
            gains = (
                by_place.take(places + (players + 1) * np.arange(len(places))[:, None], axis=0).reshape(
                    count, *first.shape
                )
                / 2
            )
            # Measuring from the first round keeps the sum of squares from cancelling.
            first = gains[0].copy() if start == 0 else first
            gains -= first
            sums, squares = sums + gains.sum(axis=0), squares + (gains**2).sum(axis=0)
        variances = np.maximum(squares - sums**2 / rounds, 0) / (rounds - 1) / rounds
        return Estimate(
            np.tensordot(game.weights, first + sums / rounds, 1), np.tensordot(game.weights**2, variances, 1)
        )
