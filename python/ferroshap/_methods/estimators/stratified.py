"""The default for black boxes: a small game for each background row, each with a design of its own.

Other estimators use the same coalitions for every background row, so all rows share one sampling
error. Relabelling the players for each row makes the errors independent, and they average out.
"""

from collections.abc import Generator
from functools import lru_cache

import numpy as np

from ferroshap._data.draws import Draws
from ferroshap._methods.estimators.designs import Rule, all_pairs
from ferroshap._methods.estimators.estimator import REQUEST_ROWS, Estimate, Estimating, Estimator, Game
from ferroshap._methods.estimators.quadrature import adapted_estimate, design_of, exchangeable_rule
from ferroshap._types import Array, Floats
from ferroshap.errors import LimitError

MAX_PLAYERS = 1500
MAX_ENUMERATED = 18
#: A rule costs the cube of its pairs to build, so larger budgets repeat a design of this size.
RULE_PAIRS = 1200
#: With so few background rows little averages out, so the prior is fitted to each game instead.
ADAPTED_ROWS = 2
ADAPTED_PAIRS = 2000
LEAST_SAMPLED_ROWS = 4

complete_rule = lru_cache(maxsize=MAX_ENUMERATED)(Rule.complete)


def _least_pairs(players: int) -> int:
    return min(all_pairs(players), (4 * players) // 3 + 2)


def _rounded(count: int, up: bool) -> int:
    """To one of a few sizes in each octave, so that few rules are ever built."""
    unit = 1 << max(count.bit_length() - 4, 0)
    return (count + (unit - 1) * up) // unit * unit


class Stratified(Estimator):
    def __init__(self, players: int, background_rows: int) -> None:
        if players > MAX_PLAYERS:
            raise LimitError(
                f"method='stratified' takes at most {MAX_PLAYERS} features; use method='permutation' or groups="
            )
        super().__init__(players, background_rows)

    @property
    def least_budget(self) -> int:
        return 2 * _least_pairs(self.players) * min(self.background_rows, LEAST_SAMPLED_ROWS)

    @property
    def default_budget(self) -> int:
        return max(300 * self.players, 4096 * min(self.background_rows, ADAPTED_ROWS))

    def _affordable_rows(self, budget: int) -> int:
        return budget // max(1, 2 * _least_pairs(self.players))

    def note(self, budget: int) -> str | None:
        if (rows := self._affordable_rows(budget)) >= self.background_rows:
            return None
        return f"The budget covers a sample of {rows} background rows for each row. The standard errors include that."

    def estimate(self, game: Game, budget: int) -> Estimating:
        if (count := self._affordable_rows(budget)) < self.background_rows:
            return (yield from self._estimate_on_a_sample(game, budget, count))
        values, variances = yield from self._solve(game, np.arange(self.background_rows), budget)
        return Estimate(np.tensordot(game.weights, values, 1), np.tensordot(game.weights**2, variances, 1))

    def _estimate_on_a_sample(self, game: Game, budget: int, count: int) -> Estimating:
        """Sample rows evenly along the model's output, then correct by regression on that output."""
        order = np.argsort(game.empty[:, 0], kind="stable")
        points = (np.arange(count) + game.sampler.uniform(1)) / count
        rows = order[np.searchsorted(np.cumsum(game.weights[order])[:-1], points, side="right")]
        values, variances = yield from self._solve(game, rows, budget)
        starts, spread = game.empty[rows] - game.empty[rows].mean(axis=0), values - values.mean(axis=0)
        miss = game.weights @ game.empty - game.empty[rows].mean(axis=0)
        # Slopes add up to -1, so that the values reach the total. The ridge keeps a flat sample from setting them.
        ridge = miss**2 + 1e-300
        even = game.is_active / max(1, int(game.is_active.sum()))
        slopes = (np.einsum("bjo,bo->jo", spread, starts) - ridge * even) / ((starts**2).sum(axis=0) + ridge)
        between = ((spread - slopes * starts[:, None]) ** 2).sum(axis=0) / (count - 2)
        certain = min(1.0, count * game.weights.min())
        variance = ((1 - certain) * between + certain * variances.mean(axis=0)) / count
        return Estimate(values.mean(axis=0) + slopes * miss, variance)

    def _solve(self, game: Game, rows: Array, budget: int) -> Generator[list[Draws], list[Floats], Estimate]:
        """Each background row's own values and variances, shaped (rows, players, outputs)."""
        differs = game.differs[rows]
        active = differs.sum(axis=1)
        pairs = self._pairs_per_row(active, budget // 2)
        widths = np.array([self._width(count) for count in range(self.players + 1)])[active]
        values = np.zeros((len(rows), self.players, len(game.full)))
        variances = np.zeros_like(values)
        plans = [
            _Plan(game, rows, np.flatnonzero(widths == width), width, pairs)
            for width in np.unique(widths[widths > 0]).tolist()
        ]
        while plans:
            requests = [plan.draws() for plan in plans]
            for plan, draws, outputs in zip(plans, requests, (yield requests), strict=True):
                found = plan.read(draws, outputs)
                values[plan.own] += found.values
                variances[plan.own] += found.variances
            plans = [plan for plan in plans if plan.remaining]
        return Estimate(values, variances)

    def _width(self, active: int) -> int:
        """Games are padded with idle players to a few standard widths."""
        return active if active <= MAX_ENUMERATED else min(self.players, _rounded(active, up=True))

    def _pairs_per_row(self, active: Array, total: int) -> int:
        """The most pairs that each row may have, given that small games need few."""
        even = total // len(active)
        needs = np.sort(np.where(active <= MAX_ENUMERATED, 2.0 ** np.clip(active - 1, 0, 60) - 1, np.inf))
        spent = np.concatenate([[0], np.cumsum(needs)[:-1]])
        level = int(((total - spent) / np.arange(len(needs), 0, -1)).max())
        return max(even, _rounded(level, up=False))


class _Plan:
    """The draws for the background rows whose games have one width."""

    def __init__(self, game: Game, rows: Array, own: Array, width: int, pairs: int) -> None:
        self.game, self.own, self.width = game, own, width
        self.rows = rows[own].astype(np.uint32)
        self.differs = game.differs[self.rows]
        self.rule: Rule | None = None
        self.repeats = 1
        if width <= MAX_ENUMERATED and all_pairs(width) <= pairs:
            self.rule = complete_rule(width)
        elif len(game.weights) > ADAPTED_ROWS or pairs > ADAPTED_PAIRS:
            self.repeats = -(-pairs // max(RULE_PAIRS, 3 * width))
            self.rule = exchangeable_rule(width, pairs // self.repeats)
        self.design = self.rule.design if self.rule else design_of(width, pairs)
        self.remaining = self.repeats

    def draws(self) -> Draws:
        count = min(self.remaining, max(1, REQUEST_ROWS // max(1, len(self.design.both_sides) * len(self.rows))))
        self.remaining -= count
        orders = self.game.sampler.permutations(count * len(self.rows), self.width)
        if self.width < self.differs.shape[1] or not self.differs.all():
            ranks = np.maximum(np.cumsum(self.differs, axis=1) - 1, 0)
            orders = np.take_along_axis(orders, np.tile(ranks, (count, 1)), axis=1)
        return Draws(self.design.both_sides, orders, np.tile(self.rows, count))

    def read(self, draws: Draws, outputs: Floats) -> Estimate:
        """This request's part of each row's mean."""
        totals = self.game.full - self.game.empty[draws.backgrounds]
        by_place = self.rule.apply(outputs, totals) if self.rule else self._adapt(outputs, totals)
        shape, differs = (-1, *self.differs.shape, totals.shape[1]), self.differs[..., None]
        index = np.arange(len(totals))[:, None], draws.places
        values, variances = (part[index].reshape(shape) * differs for part in by_place)
        # Idle players are worth nothing, so whatever they were given goes back to the others.
        values += (totals.reshape(len(values), -1, 1, shape[-1]) - values.sum(axis=2, keepdims=True)) * (
            differs / differs.sum(axis=1, keepdims=True)
        )
        return Estimate(values.sum(axis=0) / self.repeats, variances.sum(axis=0) / self.repeats**2)

    def _adapt(self, outputs: Floats, totals: Floats) -> Estimate:
        y = self.design.observe(outputs, totals)
        sampler = self.game.sampler
        found = [adapted_estimate(self.design, y[at], float(totals[at]), sampler) for at in np.ndindex(totals.shape)]
        values, variances = (
            np.reshape(part, (*totals.shape, -1)).transpose(0, 2, 1) for part in zip(*found, strict=True)
        )
        return Estimate(values, variances)
