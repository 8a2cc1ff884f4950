"""Kernel quadrature: the Shapley values of the smoothest game that fits the observed pairs."""

from functools import lru_cache

import numpy as np

from ferroshap._methods.estimators.designs import Design, Rule
from ferroshap._methods.estimators.prior import Posterior, Prior

#: Of the prior's parts. Additive effects are all but free, and there is all but no noise.
WEIGHTS = np.array([1e4, 1.0, 1.0, 1e-5])
#: Sizes whose bias the residuals can hardly reach are left alone, since mending them would add far more noise.
SOLVABLE = 1e-4


@lru_cache(maxsize=48)
def exchangeable_rule(players: int, pairs: int) -> Rule:
    """A rule that treats all players alike, and is unbiased when they are relabelled at random."""
    design = Design.even(players, pairs)
    posterior = Posterior(Prior.alike(players, WEIGHTS), design.signs)
    matrix, residuals = posterior.to_values()[:, :-1], posterior.to_misses()[:-1, :-1]

    # It is unbiased if, for each size, the matrix's entries on members sum to 2, or to 1 at half the players.
    # Multiples of the residuals bring that about without spoiling the games that it already gets right.
    centred, sizes = design.centred, np.arange(1, players // 2 + 1)
    of_size = (design.members.sum(axis=1)[:, None] == sizes).astype(float)
    shortfall = np.where(2 * sizes == players, 1, 2) - (matrix.T * centred).sum(axis=1) @ of_size
    effects = of_size.T @ (design.weights[:, None] * residuals * (centred @ centred.T)).T @ of_size
    amounts = np.linalg.lstsq(effects, shortfall, rcond=SOLVABLE)[0]
    matrix = matrix + (centred.T * (design.weights * (of_size @ amounts))) @ residuals
    return Rule(design, matrix, lambda y: y @ residuals.T)
