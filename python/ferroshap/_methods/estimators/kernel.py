"""Kernel SHAP: weighted least squares under the Shapley kernel, with the sum as a constraint."""

from functools import lru_cache

import numpy as np

from ferroshap._methods.estimators.designs import PAIR_WEIGHT, Design, Rule, all_pairs
from ferroshap._methods.estimators.doubt import Surprises
from ferroshap._methods.estimators.estimator import Estimate, Estimating, Estimator, Game
from ferroshap._methods.estimators.exact import Exact
from ferroshap.errors import LimitError

MAX_DESIGN_CELLS = 1 << 25
#: A pair that alone settles a coefficient has a leverage of 1, and its residual must not be divided by zero.
MAX_LEVERAGE = 0.98


class Kernel(Estimator):
    @property
    def least_budget(self) -> int:
        return 2 * min(2 * self.players, all_pairs(self.players)) * self.background_rows

    @property
    def default_budget(self) -> int:
        return (4 * self.players + 2048) * self.background_rows

    def estimate(self, game: Game, budget: int) -> Estimating:
        pairs = min(budget // (2 * self.background_rows), all_pairs(self.players))
        if pairs * self.players > MAX_DESIGN_CELLS:
            raise LimitError(
                f"method='kernel' would solve for {self.players} features on {2 * pairs:,} coalitions, "
                "which is past its limit; "
                "lower the budget, or use method='permutation'"
            )
        if pairs == all_pairs(self.players):  # On all coalitions, the regression's solution is the Shapley value.
            return (yield from Exact(self.players, self.background_rows).estimate(game, budget))
        rule = _least_squares(self.players, pairs)
        [places] = game.sampler.permutations(1, self.players)
        worth = yield from game.worth(rule.design.both_sides, places)
        values, variances, misses = rule.apply(worth[None], game.total[None])
        surprises = Surprises(game.full, game.empty, worth)
        surprises.add_misses(misses)
        unseen = game.is_active * (PAIR_WEIGHT * surprises.unseen() / pairs) ** 2
        return Estimate(values[0, places], variances[0, places] + unseen)


@lru_cache(maxsize=4)
def _least_squares(players: int, pairs: int) -> Rule:
    design = Design.draw(players, pairs, by_kernel=True)
    centred = design.centred
    weighted = centred.T * design.weights
    # Centred rows say nothing about the sum, so a constant term pins it at zero.
    matrix = np.asarray(np.linalg.solve(weighted @ centred + 1 / players, weighted), float)
    kept = 1 - np.minimum(np.einsum("kj,jk->k", centred, matrix), MAX_LEVERAGE)
    return Rule(design, matrix, lambda y: (y - y @ matrix.T @ centred.T) / kept)
