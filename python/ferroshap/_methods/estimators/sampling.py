"""Štrumbelj and Kononenko's estimator: one order and one background row for each difference."""

import numpy as np

from ferroshap._data.draws import Draws
from ferroshap._methods.estimators.doubt import Surprises
from ferroshap._methods.estimators.estimator import REQUEST_ROWS, Estimate, Estimating, Estimator, Game

BEFORE, ITSELF, AFTER = np.arange(3, dtype=np.uint32)
#: With and without the feature itself.
DESIGN = np.array([[True, True, False], [True, False, False]])


class Sampling(Estimator):
    @property
    def least_budget(self) -> int:
        return 4 * self.players

    @property
    def default_budget(self) -> int:
        return 1000 * self.players

    def estimate(self, game: Game, budget: int) -> Estimating:
        players, rounds = self.players, budget // (2 * self.players)
        shares, step = np.cumsum(game.weights)[:-1], max(1, REQUEST_ROWS // players)
        gains = np.empty((rounds * players, len(game.full)))
        surprises = Surprises(game.full, game.empty)
        for start in range(0, len(gains), step):
            features = np.arange(start, min(start + step, len(gains))) % players
            ranks = game.sampler.permutations(len(features), players)
            own = np.take_along_axis(ranks, features[:, None], axis=1)
            places = np.where(ranks < own, BEFORE, np.where(ranks == own, ITSELF, AFTER))
            backgrounds = np.searchsorted(shares, game.sampler.uniform(len(features)), side="right")
            [outputs] = yield [Draws(DESIGN, places, backgrounds.astype(np.uint32))]
            gains[start : start + step] = outputs[:, 0] - outputs[:, 1]
            surprises.add_outputs(outputs)
        by_round = gains.reshape(rounds, players, -1)
        values, variances = by_round.mean(axis=0), by_round.var(axis=0, ddof=1) / rounds
        surprises.add_misses(by_round - values)

        # The features are estimated apart, so those that varied most take up most of what the sum lacks.
        doubts = np.where(variances.any(axis=0), variances, game.is_active)
        blame = doubts / np.maximum(doubts.sum(axis=0), np.finfo(float).tiny)
        values += blame * (game.total - values.sum(axis=0))
        variances += game.is_active * (surprises.unseen(among=players) / rounds) ** 2
        of_the_others = variances.sum(axis=0) - variances
        return Estimate(values, (1 - blame) ** 2 * variances + blame**2 * of_the_others)
