"""Kernel quadrature: the Shapley values of the smoothest game that fits the observed pairs.

Coalitions are vectors `z` of signs, and `t` is their mean. With a scale `b` for each player and
`u = Σ b z z'`, the prior on the odd part of a game is a sum of three kernels: `u` for additive
effects, `sinh(u) - u` for interactions of every odd order, and `(t t')² u` for effects that change
with a coalition's size. The Shapley values of each are known in closed form.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ferroshap import core
from ferroshap._methods.estimators.designs import Design, Rule
from ferroshap._methods.estimators.estimator import Estimate
from ferroshap._types import Floats

#: The sum of the players' scales. Larger ones expect interactions of higher order.
ROUGHNESS = 1.5
FIT_STEPS = 30
FIT_PAIRS = 300
#: Set by measuring how often 95% intervals hold the true values.
OPTIMISM = 5


@dataclass(frozen=True)
class Prior:
    scales: Floats
    additive: float
    interacting: float
    by_size: float
    noise: float

    @property
    def _norm(self) -> float:
        return float(np.sinh(self.scales.sum()) - self.scales.sum())

    def terms(self, signs: Floats) -> tuple[Floats, Floats, Floats]:
        """`u`, `sinh(u)` and `(t t')²` between all coalitions."""
        overlap, tilts = (signs * self.scales) @ signs.T, signs.mean(axis=1) ** 2
        return overlap, np.sinh(overlap), np.outer(tilts, tilts)

    def covariance(self, overlap: Floats, sinh: Floats, tilts: Floats) -> Floats:
        weight = self.interacting / self._norm
        covariance = (self.additive - weight + self.by_size * tilts) * overlap + weight * sinh
        covariance.flat[:: len(covariance) + 1] += self.noise
        return covariance

    def values(self, signs: Floats) -> Floats:
        """For each coalition, the Shapley values of its covariance with all others."""
        players, weight = signs.shape[1], self.interacting / self._norm
        scaled = signs * self.scales
        mean, spread = scaled.mean(axis=1, keepdims=True), np.mean((2 * np.arange(1, players) / players - 1) ** 2)
        by_size = signs.mean(axis=1, keepdims=True) ** 2 * (spread * (scaled - mean) + mean)
        return 2 * ((self.additive - weight) * scaled + self.by_size * by_size) + weight * self._values_of_sinh(signs)

    def _values_of_sinh(self, signs: Floats) -> Floats:
        """`exp(u)` is a product over players, so its values are an integral of a polynomial."""
        nodes, weights = np.polynomial.legendre.leggauss(min(signs.shape[1] // 2 + 1, 32))
        t = (nodes[:, None] + 1) / 2
        agreeing, opposing = (
            t * np.exp(side * self.scales) + (1 - t) * np.exp(-side * self.scales) for side in (1, -1)
        )
        inside = (signs + 1) / 2
        products = np.exp(inside @ np.log(agreeing).T + (1 - inside) @ np.log(opposing).T) * weights
        return np.sinh(self.scales) * (
            inside * (products @ (1 / agreeing)) - (1 - inside) * (products @ (1 / opposing))
        )


def _signs(design: Design) -> Floats:
    """The design's coalitions, then the full one."""
    return np.vstack([2.0 * design.members - 1, np.ones(design.members.shape[1])])


def _inverse(covariance: Floats) -> Floats:
    from scipy.linalg import lapack

    lower = np.tril(lapack.dpotri(lapack.dpotrf(covariance, lower=True)[0], lower=True)[0])
    return lower + np.tril(lower, -1).T


def _rule(design: Design, prior: Prior) -> tuple[Floats, Floats]:
    """The matrix from `y` to values, and the one from `y` to leave-one-out residuals."""
    signs = _signs(design)
    precision = _inverse(prior.covariance(*prior.terms(signs)))
    matrix = (prior.values(signs).T @ precision)[:, :-1]
    return matrix - matrix.mean(axis=0), (precision / np.diag(precision)[:, None])[:-1, :-1]


@lru_cache(maxsize=64)
def design_of(players: int, pairs: int) -> Design:
    return Design.draw(players, pairs)


@lru_cache(maxsize=48)
def exchangeable_rule(players: int, pairs: int) -> Rule:
    """A rule that treats all players alike, and is unbiased when they are relabelled at random."""
    design = design_of(players, pairs)
    prior = Prior(np.full(players, ROUGHNESS / players), 1e4 / ROUGHNESS, 1.0, 0.5 / ROUGHNESS, 1e-5)
    matrix, residuals = _rule(design, prior)
    # It is unbiased if, for each size, the matrix's entries on members sum to 2, or to 1 at half the players.
    # Multiples of the residuals bring that about without spoiling the games that it already gets right.
    centred, sizes = design.centred, np.arange(1, players // 2 + 1)
    of_size = (design.members.sum(axis=1)[:, None] == sizes).astype(float)
    shortfall = np.where(2 * sizes == players, 1, 2) - (matrix.T * centred).sum(axis=1) @ of_size
    effects = of_size.T @ (design.weights[:, None] * residuals * (centred @ centred.T)).T @ of_size
    amounts = np.linalg.lstsq(effects, shortfall, rcond=1e-4)[0]
    matrix = matrix + (centred.T * (design.weights * (of_size @ amounts))) @ residuals
    return Rule(design, matrix, lambda y: y @ residuals.T)


def adapted_estimate(design: Design, y: Floats, total: float, sampler: core.Sampler) -> Estimate:
    """Values from one game's observations, under a prior that is fitted to them."""
    signs = _signs(design)
    players = signs.shape[1]
    odd = np.append(y + design.tilts * total / 2, total / 2)
    slopes = np.linalg.lstsq(signs, odd, rcond=None)[0]
    rest = odd - signs @ slopes
    if rest.std() <= 1e-12 * np.abs(odd).max():
        return Estimate(2 * slopes, np.zeros(players))
    prior = _fit(signs, rest / rest.std(), np.abs(slopes) / (np.abs(slopes).mean() + 1e-300) + 0.1, sampler)
    # The additive part was taken out by a cruder fit, so it is left free to change.
    prior = Prior(prior.scales, 101 * prior.additive, prior.interacting, prior.by_size, prior.noise)
    covariance = prior.covariance(*prior.terms(signs))
    covariance[-1, -1] -= 0.999 * prior.noise
    precision = _inverse(covariance)
    matrix = prior.values(signs).T @ precision
    values = 2 * slopes + matrix @ rest
    # The prior was fitted to these same pairs, so leaving one out flatters it, the more so the fewer they are.
    residuals = (precision @ rest / np.diag(precision))[:-1] * (1 + OPTIMISM * players / len(y))
    return Estimate(values + (total - values.sum()) / players, matrix[:, :-1] ** 2 @ (residuals**2 * design.unseen))


def _fit(signs: Floats, y: Floats, importance: Floats, sampler: core.Sampler) -> Prior:
    """Climb the marginal likelihood by Adam, on the logarithms of the prior's numbers."""
    players = signs.shape[1]
    start = np.concatenate([np.log(ROUGHNESS * importance / importance.sum()), [0, 0, -1, -4]])
    logs, momentum, energy = start.copy(), np.zeros_like(start), np.zeros_like(start)
    for step, order in enumerate(sampler.permutations(FIT_STEPS, len(y)), start=1):
        batch = order[:FIT_PAIRS]
        gradient = _gradient(Prior(np.exp(logs[:players]), *np.exp(logs[players:])), signs[batch], y[batch])
        drift = (logs - start)[:players]
        gradient[:players] -= (drift - drift.mean()) / 2
        momentum += 0.3 * (gradient - momentum)
        energy += 0.1 * (gradient**2 - energy)
        rate = 0.5 * (1 - 0.8 * step / FIT_STEPS)
        logs += rate * momentum / (1 - 0.7**step) / (np.sqrt(energy / (1 - 0.9**step)) + 1e-3)
        logs[:players] = np.minimum(logs[:players], 0.7) - max(0, np.log(np.exp(logs[:players]).sum() / 30))
        logs[-1] = max(logs[-1], -13)
    return Prior(np.exp(logs[:players]), *np.exp(logs[players:]))


def _gradient(prior: Prior, signs: Floats, y: Floats) -> Floats:
    """Of twice the log likelihood, with the overall scale at its best."""
    overlap, sinh, tilts = prior.terms(signs)
    precision = _inverse(prior.covariance(overlap, sinh, tilts))
    fitted = precision @ y
    pull = np.outer(fitted, fitted) * (len(y) / (fitted @ y + 1e-300)) - precision
    weight = prior.interacting / prior._norm
    interacting = weight * np.vdot(pull, sinh - overlap)
    slope = pull * (prior.additive + weight * (np.sqrt(1 + sinh**2) - 1) + prior.by_size * tilts)
    scales = (signs * (slope @ signs)).sum(axis=0) - interacting * (np.cosh(prior.scales.sum()) - 1) / prior._norm
    others = prior.additive * np.vdot(pull, overlap), interacting, prior.by_size * np.vdot(pull, tilts * overlap)
    return np.concatenate([prior.scales * scales, others, [prior.noise * np.trace(pull)]])
