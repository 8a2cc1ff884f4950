"""Explains wide sparse rows through a model's predictions.

Values are linear in the background, so a row plays one game against each background row. Only the
columns in which those two differ are players, which makes each game small.
"""

import copy
from typing import Any, Self

import numpy as np

from ferroshap._data.sparse_masker import Pair, SparseMasker, in_one_form
from ferroshap._data.table import SparseTable, Table
from ferroshap._methods.estimators import Estimating, Plan, Requests, drive, enumeration_fits
from ferroshap._methods.memory import result_array
from ferroshap._methods.method import Attribution, Call, Problem, chunks
from ferroshap._methods.sampled import BATCH_CELLS, LEAST_BATCH_ROWS, MOST_BATCH_ROWS, PredictingMethod, game_of
from ferroshap._model.reader import Reader
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError, LimitError

#: Rows are wide from this many columns on, and a background is sparse up to this share of cells.
WIDE_COLUMNS, MOST_FILL = 1024, 1 / 8
#: By default, the background rows share this many model rows for each player, and each game has at least the next.
ROWS_PER_PLAYER, LEAST_ROWS_PER_PLAYER = 300, 4
#: Trees and coefficients predict so fast that permutations with this many times the rows are the cheaper way.
PERMUTATION_FACTOR = 8
#: The pairs of a row and a background row that are held at a time.
HELD_PAIRS = 1 << 10


class SparseMethod(PredictingMethod):
    def __init__(self, problem: Problem, reader: Reader) -> None:
        super().__init__(problem, reader)
        assert problem.background
        self._background, self._weights = problem.background.table, problem.background.weights
        self._plans: dict[int, Plan] = {}

    @staticmethod
    def suits(problem: Problem, table: Table) -> bool:
        if table.kind != "sparse" or table.width < WIDE_COLUMNS or problem.background is None:
            return False
        _, background = in_one_form(table.rows(slice(0, 0)), problem.background.table)
        return bool(background.nnz <= MOST_FILL * background.shape[0] * table.width)

    def for_rows(self, table: Table) -> Self:
        """With the name and the budget that these rows' games have, which are checked before any is played."""
        rows, background = in_one_form(table, self._background)
        plans = [self._plans_of(self._pairs(rows, row, background)) for row in range(len(table))]
        method = copy.copy(self)
        sampled = {plan.name for own in plans for plan in own if not plan.is_exact}
        method.name = " and ".join(sorted(sampled)) or "exact"
        method.budget = max((sum(plan.budget for plan in own) for own in plans), default=0)
        return method

    def explain(self, call: Call) -> Attribution:
        rows, background = in_one_form(call.table, self._background)
        empty = self._margins(SparseTable(background), call)
        head = self.problem.model.head
        outputs = head.outputs if head.layers else empty.shape[1]
        shape = self.shape(len(call.table), call.pairs_of, outputs)
        variances = None if self.name == "exact" else result_array(shape)
        found = Attribution(result_array(shape), np.empty((len(call.table), outputs)), variances)
        if len(call.table):
            for own, chunk in chunks(SparseTable(rows), max(1, HELD_PAIRS // len(self._weights))):
                self._add_games(found, own.start, chunk, background, empty, call)
        if variances is not None:
            np.sqrt(variances, out=variances)
        return found

    def _add_games(
        self, out: Attribution, first: int, chunk: Table, background: Any, empty: Floats, call: Call
    ) -> None:
        """Fills in the base, the values and the variances of some rows, which start at `first`."""
        rows = first + np.arange(len(chunk))
        full = self._outputs(self._margins(chunk, call, empty), call, rows)
        starts = [self._outputs(empty, call, np.full(len(empty), row)) for row in rows]
        out.base[rows] = [self._weights @ own for own in starts]
        games = [
            (row, other, pair)
            for row in range(len(chunk))
            for other, pair in enumerate(self._pairs(chunk.cells, row, background))
            if len(pair.players)
        ]
        masker = SparseMasker([pair for *_, pair in games], chunk.cells)

        def start(at: int) -> Estimating:
            row, other, pair = games[at]
            plan = self._plan(len(pair.players))
            if call.pairs_of is not None:
                plan = plan.for_pairs(_among(call.pairs_of, pair.players)[1].tolist())
            return plan.estimate(game_of(masker, at, full[row], starts[row][[other]], self.problem.options.seed))

        def predict(requests: Requests) -> Floats:
            owners = np.repeat([rows[games[at][0]] for at, _ in requests], [draws.size for _, draws in requests])
            return self._outputs(self._margins(masker.mix(requests), call, empty), call, owners)

        widest = max((len(pair.columns) for *_, pair in games), default=1)
        batch_rows = int(np.clip(BATCH_CELLS // widest, LEAST_BATCH_ROWS, MOST_BATCH_ROWS))
        estimates = {}
        for at, estimate in drive(map(start, range(len(games))), predict, batch_rows, full.shape[1]):
            estimates[at] = estimate
            call.progress.reach_share(first, len(chunk), len(estimates) / len(games))
        # In the games' own order, so that rounding does not depend on which finished first.
        for at, (row, other, pair) in enumerate(games):
            places: tuple[Array, ...] = (pair.players,)
            if call.pairs_of is not None:
                chosen, _ = _among(call.pairs_of, pair.players)
                places = np.ix_(chosen, chosen)
            out.values[rows[row]][places] += self._weights[other] * estimates[at].values
            if out.errors is not None:
                out.errors[rows[row]][places] += self._weights[other] ** 2 * estimates[at].variances

    def _pairs(self, rows: Any, row: int, background: Any) -> list[Pair]:
        player_of = self.problem.player_of_column
        return [Pair(rows, row, background, other, player_of) for other in range(len(self._weights))]

    def _plans_of(self, pairs: list[Pair]) -> list[Plan]:
        return [self._plan(len(pair.players)) for pair in pairs if len(pair.players)]

    def _plan(self, players: int) -> Plan:
        if players not in self._plans:
            try:
                self._plans[players] = self._new_plan(players)
            except (InputError, LimitError) as error:
                raise type(error)(
                    f"a sparse row plays against each of the {len(self._weights):,} background rows with an equal "
                    f"share of the budget, and differs from one in {players:,} features. For that game, {error}"
                ) from None
        return self._plans[players]

    def _new_plan(self, players: int) -> Plan:
        options, games = self.problem.options, len(self._weights)
        method = options.method
        if method == "auto" and enumeration_fits(players, games, options.budget):
            method = "exact"
        if options.budget is not None:
            share = max(1, options.budget // games)
        elif method == "exact" or options.tolerance:
            share = None
        else:
            share = players * max(ROWS_PER_PLAYER // games, LEAST_ROWS_PER_PLAYER)
            if method == "auto" and self.problem.model.function is None:
                method, share = "permutation", PERMUTATION_FACTOR * share
        return Plan(method, players, 1, share, options.tolerance)


def _among(chosen: list[int], players: Array) -> tuple[Array, Array]:
    """Where the chosen players that take part stand among the chosen, and among `players`."""
    places = np.flatnonzero(np.isin(chosen, players))
    return places, np.searchsorted(players, np.array(chosen)[places])
