"""Kernel quadrature under a prior that is fitted to the game, with errors from held-out pairs."""

import math
from dataclasses import dataclass

import numpy as np

from ferroshap._methods.estimators.designs import PAIR_WEIGHT, Design, Reading
from ferroshap._methods.estimators.prior import JITTER, ROUGHNESS, Posterior, Prior
from ferroshap._types import Array, Floats

#: The constants of the fit decide how accurate the values are. The errors are measured, whatever they are.
STARTING_WEIGHTS = np.array([1.0, 0.25, 0.1, 0.015])
STEPS = 5
#: The scales converge slowly and steadily, so each of their steps is taken this many times over.
STRIDE = 1.5
#: Evidence that each scale is right as it is, in degrees of freedom.
INERTIA = 0.5
#: A weight shrinks by at most this factor in a step.
LEAST_FACTOR = 1e-3
#: A step costs the cube of its pairs, so those steps see at most this many. If there are more, a few see them all.
FIT_PAIRS = 300
FULL_STEPS = 2
FOLDS = 4
#: An additive fit that leaves less than this share of the observations is exact.
EXACT_FIT = 1e-12


@dataclass(frozen=True)
class AdaptedRule:
    design: Design

    def apply(self, outputs: Floats, totals: Floats) -> Reading:
        """As `Rule.apply`."""
        observed = self.design.observe(outputs, totals)
        readings = [self._read(y.T, total) for y, total in zip(observed, totals, strict=True)]
        return Reading(*map(np.stack, zip(*readings, strict=True)))

    def _read(self, y: Floats, total: Floats) -> Reading:
        """One draw. An output that is additive on every pair needs no prior, and the others share one."""
        design = self.design
        odd = np.vstack([y + np.outer(design.tilts, total / 2), total / 2])
        slopes = design.least_squares @ odd
        values, variances, misses = 2 * slopes, np.zeros_like(slopes), np.zeros_like(y)
        is_curved = np.abs(odd - design.signs @ slopes).max(axis=0) > EXACT_FIT * np.abs(odd).max(axis=0)
        if is_curved.any():
            matrix, misses[:, is_curved] = _fitted_rule(design, odd[:, is_curved])
            values[:, is_curved] = matrix @ odd[:, is_curved]
            variances = matrix[:, :-1] ** 2 @ misses**2
            # The fit takes effects that are smaller than its jitter for noise, and drops them.
            variances += is_curved * JITTER * (PAIR_WEIGHT * np.abs(odd).max(axis=0)) ** 2 / len(y)
        return Reading(values + (total - values.sum(axis=0)) / len(values), variances, misses)


def _fitted_rule(design: Design, odd: Floats) -> tuple[Floats, Floats]:
    """The matrix from `odd` to values, and each pair's miss when neither prior nor prediction has seen it."""
    signs, order = design.signs, design.shuffled

    def fitted_to(pairs: Array) -> Posterior:
        chosen = np.append(pairs[:FIT_PAIRS], len(order))  # The full coalition comes last.
        prior = Prior.alike(signs.shape[1], STARTING_WEIGHTS)
        for _ in range(STEPS):
            prior = _improved(Posterior(prior, signs[chosen]), odd[chosen])
        return Posterior(prior, signs)

    posterior = fitted_to(order)
    misses = posterior.to_misses() @ odd

    # The pairs that shaped the prior would flatter it, so their misses come from priors fitted without them.
    seen = order[:FIT_PAIRS]
    fold_size = max(len(order) - len(seen), math.ceil(len(seen) / FOLDS))
    for start in range(0, len(seen), fold_size):
        held_out = seen[start : start + fold_size]
        misses[held_out] = fitted_to(order[~np.isin(order, held_out)]).to_misses()[held_out] @ odd

    for _ in range(FULL_STEPS if len(order) > len(seen) else 0):
        posterior = Posterior(_improved(posterior, odd), signs)
    return posterior.to_values(), misses[:-1]


def _improved(posterior: Posterior, odd: Floats) -> Prior:
    """A fixed-point step toward the prior under which the observations are likeliest.

    Each scale and weight is multiplied by the ratio of what it explains to what it was expected to explain.
    """
    prior, signs, expected = posterior.prior, posterior.signs, posterior.precision
    odd = odd[:, odd.any(axis=0)]
    if not odd.size:
        return prior
    # Every output has an equal say, whatever its units.
    odd = odd / np.abs(odd).max(axis=0)
    fitted = expected @ odd
    fitted /= np.sqrt((fitted * odd).mean(axis=0) * odd.shape[1])
    explained = fitted @ fitted.T

    slope = posterior.slope()
    found = prior.scales * (signs * ((explained * slope) @ signs)).sum(axis=0)
    due = prior.scales * (signs * ((expected * slope) @ signs)).sum(axis=0)
    scales = prior.scales * ((found + INERTIA) / (due + INERTIA)) ** STRIDE

    parts = posterior.parts.reshape(len(prior.weights), -1)
    factors = (parts @ explained.ravel()) / (parts @ expected.ravel())
    return Prior(ROUGHNESS * scales / scales.sum(), prior.weights * np.maximum(factors, LEAST_FACTOR))
