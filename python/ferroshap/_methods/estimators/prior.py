"""A Gaussian prior on the odd part of a game, whose Shapley values are known in closed form.

Coalitions are vectors `z` of signs, and `t` is their mean. With a scale `b` for each player and
`u = Σ b z z'`, the covariance is a weighted sum of four parts: `u` for additive effects,
`sinh(u) - u` for interactions of every odd order, `(t t')² u` for effects that change with a
coalition's size, and noise in proportion to `1 - t²` for everything else.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from ferroshap._types import Floats

#: The sum of the players' scales. A larger one expects interactions of higher order.
ROUGHNESS = 1.5
#: Added to the diagonal, as a share of it, so that rounding in the inverse stays below the errors that are reported.
JITTER = 1e-8
#: Gauss-Legendre nodes beyond these change nothing in double precision.
MAX_NODES = 32


@dataclass(frozen=True)
class Prior:
    scales: Floats
    #: Of the four parts, in the order above.
    weights: Floats

    @classmethod
    def alike(cls, players: int, weights: Floats) -> Self:
        """The prior that gives every player the same scale."""
        return cls(np.full(players, ROUGHNESS / players), weights)


class Posterior:
    """What a prior makes of observations on some coalitions, whatever these turn out to be."""

    def __init__(self, prior: Prior, signs: Floats) -> None:
        self.prior, self.signs = prior, signs
        self._tilts = signs.mean(axis=1) ** 2
        overlap = (signs * prior.scales) @ signs.T
        #: The parts of the covariance, before they are weighted.
        self.parts = np.zeros((len(prior.weights), *overlap.shape))
        self.parts[0] = overlap
        self.parts[1] = np.sinh(overlap) - overlap
        self.parts[2] = overlap * np.outer(self._tilts, self._tilts)
        np.fill_diagonal(self.parts[3], 1 - self._tilts)
        self.precision = _inverse(np.tensordot(prior.weights, self.parts, 1))

    def to_misses(self) -> Floats:
        """The matrix from observations to how far each lies from what all the others predict."""
        return self.precision / np.diag(self.precision)[:, None]

    def to_values(self) -> Floats:
        """The matrix from observations to Shapley values less their mean."""
        matrix = self._values_of_covariances().T @ self.precision
        return matrix - matrix.mean(axis=0)

    def slope(self) -> Floats:
        """The covariance's derivative by `u`."""
        additive, interacting, by_size, _ = self.prior.weights
        return additive + interacting * (np.cosh(self.parts[0]) - 1) + np.outer(by_size * self._tilts, self._tilts)

    def _values_of_covariances(self) -> Floats:
        """For each coalition, the Shapley values of its covariance with all others."""
        additive, interacting, by_size, _ = self.prior.weights
        players = self.signs.shape[1]
        scaled = self.signs * self.prior.scales
        mean = scaled.mean(axis=1, keepdims=True)
        mean_tilt = np.mean((2 * np.arange(1, players) / players - 1) ** 2)
        of_size = self._tilts[:, None] * (mean_tilt * (scaled - mean) + mean)
        of_sinh = _values_of_sinh(self.signs, self.prior.scales)
        return 2 * additive * scaled + interacting * (of_sinh - 2 * scaled) + 2 * by_size * of_size


def _inverse(covariance: Floats) -> Floats:
    """By Cholesky's method, which overwrites the covariance."""
    from scipy.linalg import lapack

    diagonal = np.diag_indices(len(covariance))
    covariance[diagonal] *= 1 + JITTER
    factor = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = np.add(lower, lower.T, order="C")
    inverse[diagonal] /= 2
    return np.asarray(inverse)


def _values_of_sinh(signs: Floats, scales: Floats) -> Floats:
    """`exp(u)` is a product over players, so its values are an integral of a polynomial."""
    nodes, weights = _nodes(min(len(scales) // 2 + 1, MAX_NODES))
    t = (nodes[:, None] + 1) / 2
    agreeing = t * np.exp(scales) + (1 - t) * np.exp(-scales)
    opposing = t * np.exp(-scales) + (1 - t) * np.exp(scales)
    inside = (signs + 1) / 2
    products = np.exp(inside @ np.log(agreeing).T + (1 - inside) @ np.log(opposing).T) * weights
    return np.sinh(scales) * (inside * (products @ (1 / agreeing)) - (1 - inside) * (products @ (1 / opposing)))


@lru_cache(maxsize=MAX_NODES)
def _nodes(count: int) -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(count)
