"""Picks an estimator and its budget, and spends the budget on each row."""

import copy
from typing import Self

import numpy as np

from ferroshap._methods.estimators import stratified
from ferroshap._methods.estimators.estimator import Estimate, Estimating, Estimator, Game
from ferroshap._methods.estimators.exact import Exact
from ferroshap._methods.estimators.kernel import Kernel
from ferroshap._methods.estimators.permutation import Permutation
from ferroshap._methods.estimators.sampling import Sampling
from ferroshap._types import Flags, Floats
from ferroshap.errors import InputError, LimitError, UnsupportedError

ESTIMATORS: dict[str, type[Estimator]] = {
    "exact": Exact,
    "kernel": Kernel,
    "permutation": Permutation,
    "sampling": Sampling,
    "stratified": stratified.Stratified,
}
#: `auto` enumerates at most this many players, whatever the budget.
AUTO_PLAYERS = 20
#: Without a budget, `auto` enumerates up to this many model rows per row, and `exact` up to the next.
AUTO_ENUMERATION = 1 << 17
MAX_ENUMERATION = 1 << 27
#: With a tolerance and no budget, sampling may go on for this many default budgets.
PATIENCE = 64


def enumeration_fits(players: int, background_rows: int, budget: int | None) -> bool:
    """Whether `auto` enumerates a game of this size."""
    return players <= AUTO_PLAYERS and (2**players - 2) * background_rows <= (budget or AUTO_ENUMERATION)


def is_precise(values: Floats, variances: Floats, tolerance: float) -> Flags:
    """Whether no standard error exceeds this share of the range of its output's values.

    The arrays are shaped (..., players, outputs), and the result is shaped (...).
    """
    largest_errors = np.sqrt(variances.max(axis=-2))
    return np.asarray((largest_errors <= tolerance * np.ptp(values, axis=-2)).all(axis=-1))


class Plan:
    """An estimator, and the most model rows that it may spend on each row."""

    def __init__(
        self, method: str, players: int, background_rows: int, budget: int | None, tolerance: float | None
    ) -> None:
        self.name = _automatic(players, background_rows, budget) if method == "auto" else method
        kind = ESTIMATORS[self.name] if players > 1 else Exact
        self._estimator = kind(players, background_rows)
        self._tolerance = tolerance
        self.is_exact = kind is Exact
        self.budget = self._checked_budget(budget)
        self.note = self._estimator.note(self.budget)

    def _checked_budget(self, given: int | None) -> int:
        estimator = self._estimator
        players, rows, least = estimator.players, estimator.background_rows, estimator.least_budget
        if self.is_exact:
            allowed = given or MAX_ENUMERATION
            if least > allowed:
                raise LimitError(
                    f"enumerating {players} features against {rows} background rows takes {least:,} model rows "
                    f"for each row, and the budget is {allowed:,}; raise it, or use method='stratified'"
                )
            return least
        if given is None:
            return estimator.default_budget * (PATIENCE if self._tolerance else 1)
        if given < least:
            raise InputError(
                f"a budget of {given:,} is too small: method={self.name!r} needs at least {least:,} model rows "
                f"for {players} features and {rows} background rows"
            )
        return int(given)

    def for_pairs(self, pairs_of: list[int]) -> Self:
        """The plan that gives these players' interactions in place of values."""
        if not isinstance(self._estimator, Exact):
            raise UnsupportedError(
                f"method={self.name!r} gives no interactions; use method='exact', "
                f"with groups= if {self._estimator.players} features are too many"
            )
        plan, estimator = copy.copy(self), copy.copy(self._estimator)
        estimator.pairs_of = pairs_of
        plan._estimator = estimator
        return plan

    def estimate(self, game: Game) -> Estimating:
        """Spend the budget at once, or in doubling rounds until the tolerance is met."""
        estimator, least = self._estimator, self._estimator.least_budget
        spent = max(least, min(self.budget // 4, estimator.default_budget // 2))
        if self._tolerance is None or self.is_exact or self.budget < spent + least:
            return (yield from estimator.estimate(game, self.budget))
        values, variances = yield from estimator.estimate(game, spent)
        while self.budget - spent >= least and not is_precise(values, variances, self._tolerance):
            more = min(spent, self.budget - spent)
            found = yield from estimator.estimate(game, more)
            if not found.variances.any():  # This round could afford to enumerate.
                return found
            spent += more
            share = more / spent
            values = (1 - share) * values + share * found.values
            variances = (1 - share) ** 2 * variances + share**2 * found.variances
        return Estimate(values, variances)


def _automatic(players: int, background_rows: int, budget: int | None) -> str:
    if enumeration_fits(players, background_rows, budget):
        return "exact"
    return "stratified" if players <= stratified.MAX_PLAYERS else "permutation"
