"""The default for black boxes: a small game for each background row, each with a design of its own.

Other estimators use the same coalitions for every background row, so all rows share one sampling
error. Relabelling the players for each row makes the errors independent, and they average out.
"""

from collections.abc import Generator
from functools import lru_cache

import numpy as np

from ferroshap._data.draws import Draws
from ferroshap._methods.estimators.adapted import AdaptedRule
from ferroshap._methods.estimators.background_sample import LEAST_DRAWN_ROWS, BackgroundSample
from ferroshap._methods.estimators.designs import PAIR_WEIGHT, Design, Rule, all_pairs
from ferroshap._methods.estimators.doubt import Surprises, one_more_draw
from ferroshap._methods.estimators.estimator import REQUEST_ROWS, Estimate, Estimating, Estimator, Game, weighted_sum
from ferroshap._methods.estimators.quadrature import exchangeable_rule
from ferroshap._types import Array, Floats
from ferroshap.errors import LimitError

MAX_PLAYERS = 1500
MAX_ENUMERATED = 18
#: A rule costs the cube of its pairs to build, so larger budgets repeat a design of this size.
RULE_PAIRS = 1200
#: With so few background rows little averages out, so the prior is fitted to each game instead.
ADAPTED_ROWS = 2
ADAPTED_PAIRS = 2000
#: The default budget is this many model rows for each player, or for each of the first background rows if more.
ROWS_PER_PLAYER = 300
ROWS_PER_GAME = 4096

complete_rule = lru_cache(maxsize=MAX_ENUMERATED)(Rule.complete)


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
    def _least_pairs(self) -> int:
        """A pair for each player, and a third more for the unbiased rule, which is noisy without them."""
        spare = 0 if self.background_rows <= ADAPTED_ROWS else self.players // 3 + 2
        return min(all_pairs(self.players), self.players + spare)

    @property
    def least_budget(self) -> int:
        return 2 * self._least_pairs * min(self.background_rows, LEAST_DRAWN_ROWS)

    @property
    def default_budget(self) -> int:
        return max(ROWS_PER_PLAYER * self.players, ROWS_PER_GAME * min(self.background_rows, ADAPTED_ROWS))

    def _affordable_rows(self, budget: int) -> int:
        return budget // (2 * self._least_pairs)

    def note(self, budget: int) -> str | None:
        if (rows := self._affordable_rows(budget)) >= self.background_rows:
            return None
        return f"The budget covers a sample of {rows} background rows for each row. The standard errors include that."

    def estimate(self, game: Game, budget: int) -> Estimating:
        count = self._affordable_rows(budget)
        if count >= self.background_rows:
            by_row = yield from self._solve(game, np.arange(self.background_rows), budget)
            return weighted_sum(game.weights, by_row)
        sample = BackgroundSample.draw(game, count)
        by_row = yield from self._solve(game, sample.rows, budget)
        return sample.combine(by_row)

    def _solve(self, game: Game, rows: Array, budget: int) -> Generator[list[Draws], list[Floats], Estimate]:
        """Each background row's own values and variances, shaped (rows, players, outputs)."""
        differs = game.differs[rows]
        active = differs.sum(axis=1)
        pairs = self._pairs_per_row(active, budget // 2)
        widths = np.array([self._width(count) for count in range(self.players + 1)])[active]
        values = np.zeros((len(rows), self.players, len(game.full)))
        variances = np.zeros_like(values)
        groups = [
            _Group(game, rows, np.flatnonzero(widths == width), width, pairs)
            for width in np.unique(widths[widths > 0]).tolist()
        ]
        surprises, is_sampled = Surprises(game.full, game.empty), differs.copy()
        for group in groups:
            is_sampled[group.own] &= not group.is_enumerated
        while groups:
            requests = [group.draws() for group in groups]
            for group, draws, outputs in zip(groups, requests, (yield requests), strict=True):
                found = group.read(draws, outputs, surprises)
                values[group.own] += found.values
                variances[group.own] += found.variances
            groups = [group for group in groups if group.remaining]
        return Estimate(values, variances + one_more_draw(PAIR_WEIGHT * surprises.unseen() / pairs, is_sampled))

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


class _Group:
    """The draws for the background rows whose games have one width."""

    def __init__(self, game: Game, rows: Array, own: Array, width: int, pairs: int) -> None:
        self.game, self.own, self.width = game, own, width
        self.rows = rows[own].astype(np.uint32)
        self.differs = game.differs[self.rows]
        self.is_enumerated = width <= MAX_ENUMERATED and all_pairs(width) <= pairs
        self.repeats = 1
        self.rule: Rule | AdaptedRule
        if self.is_enumerated:
            self.rule = complete_rule(width)
        elif len(game.weights) <= ADAPTED_ROWS and pairs <= ADAPTED_PAIRS:
            self.rule = AdaptedRule(Design.even(width, pairs))
        else:
            self.repeats = -(-pairs // max(RULE_PAIRS, 3 * width))
            self.rule = exchangeable_rule(width, pairs // self.repeats)
        self.design = self.rule.design
        self.remaining = self.repeats

    def draws(self) -> Draws:
        count = min(self.remaining, max(1, REQUEST_ROWS // max(1, len(self.design.both_sides) * len(self.rows))))
        self.remaining -= count
        orders = self.game.sampler.permutations(count * len(self.rows), self.width)
        if self.width < self.differs.shape[1] or not self.differs.all():
            ranks = np.maximum(np.cumsum(self.differs, axis=1) - 1, 0)
            orders = np.take_along_axis(orders, np.tile(ranks, (count, 1)), axis=1)
        return Draws(self.design.both_sides, orders, np.tile(self.rows, count))

    def read(self, draws: Draws, outputs: Floats, surprises: Surprises) -> Estimate:
        """This request's part of each row's mean."""
        totals = self.game.full - self.game.empty[draws.backgrounds]
        *by_place, misses = self.rule.apply(outputs, totals)
        surprises.add_outputs(outputs)
        surprises.add_misses(misses)
        shape, differs = (-1, *self.differs.shape, totals.shape[1]), self.differs[..., None]
        index = np.arange(len(totals))[:, None], draws.places
        values, variances = (part[index].reshape(shape) * differs for part in by_place)
        # Idle players are worth nothing, so whatever they were given goes back to the others.
        values += (totals.reshape(len(values), -1, 1, shape[-1]) - values.sum(axis=2, keepdims=True)) * (
            differs / differs.sum(axis=1, keepdims=True)
        )
        return Estimate(values.sum(axis=0) / self.repeats, variances.sum(axis=0) / self.repeats**2)
