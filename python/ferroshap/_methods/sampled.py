"""Explains a model through its predictions alone, by enumeration or by sampling."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.masker import Masker
from ferroshap._data.table import ArrayTable, Table
from ferroshap._data.table_masker import TableMasker
from ferroshap._methods.estimators import Estimate, Estimating, Game, Plan, Requests, drive
from ferroshap._methods.memory import result_array
from ferroshap._methods.method import Attribution, Call, Method, Problem
from ferroshap._model.labels import Notes
from ferroshap._model.reader import Reader
from ferroshap._types import Array, Floats
from ferroshap.errors import ModelError

BATCH_CELLS = 1 << 20
LEAST_BATCH_ROWS, MOST_BATCH_ROWS = 1 << 8, 1 << 15
POOL_CELLS = 1 << 18


class PredictingMethod(Method):
    """Asks the model for the outputs of mixed rows, so it fits any model."""

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        return None

    def _matrices(self, mixed: Table, notes: Notes) -> list[Any]:
        return self.encode(mixed, notes)

    def _margins(self, mixed: Table, call: Call, earlier: Floats | None = None) -> Floats:
        model = self.problem.model
        if model.function is None:
            return model.margins(self._matrices(mixed, call.notes), self.problem.options.threads)
        margins = model.function.predict(mixed)
        count = margins.shape[1]
        if earlier is not None and count != earlier.shape[1]:
            raise ModelError(f"the model returned {earlier.shape[1]} outputs for some rows and {count} for others")
        if count != model.head.margins and (model.head.layers or call.offsets is not None):
            raise ModelError(f"a loss or an offset needs a black box with one output, but this one has {count}")
        return margins

    def _outputs(self, margins: Floats, call: Call, rows: Array) -> Floats:
        """`rows` names the explained row that each row of margins belongs to."""
        margins = margins if call.offsets is None else margins + call.offsets[rows]
        return self.problem.model.head(margins, None if call.targets is None else call.targets[rows])


class SampledMethod(PredictingMethod):
    """Where each encoded column has one player, rows are mixed after encoding, and never go back to a library."""

    def __init__(self, problem: Problem, reader: Reader) -> None:
        super().__init__(problem, reader)
        options, background = problem.options, problem.background
        rows = len(background.table) if background else 1
        self._plan = Plan(options.method, problem.players, rows, options.budget, options.tolerance)
        self.name, self.budget = self._plan.name, self._plan.budget
        self._player_of = problem.player_of_column if problem.owners is None else np.concatenate(problem.owners)
        self._pool = self._to_mix(background.table, self.notes) if background else None
        if self._plan.note:
            self.notes[self._plan.note] = None

    def explain(self, call: Call) -> Attribution:
        plan = self._plan if call.pairs_of is None else self._plan.for_pairs(call.pairs_of)
        table, model = call.table, self.problem.model
        if self._pool is None:
            outputs = model.head.outputs
            return Attribution(np.zeros(self.shape(0, call.pairs_of, outputs)), np.zeros((0, outputs)))
        # A black box may have changed since the last call, so the background's margins are never kept.
        first = self._to_mix(table.rows(slice(0, 1)), call.notes) if len(table) else self._pool.rows(slice(0, 0))
        masker = TableMasker(first, self._pool, self._player_of, self.problem.players)
        empty = self._margins(masker.rows(len(first) + np.arange(len(self._pool))), call)
        outputs = model.head.outputs if model.head.layers else empty.shape[1]
        shape = self.shape(len(table), call.pairs_of, outputs)
        values, errors = result_array(shape), None if plan.is_exact else result_array(shape)
        base, finished = np.empty((len(table), outputs)), 0
        for rows, chunk in self.chunks(table, POOL_CELLS) if len(table) else ():
            for row, found in self._estimates(plan, chunk, _for_rows(call, rows), empty, base[rows]):
                values[rows.start + row] = found.values
                if errors is not None:
                    errors[rows.start + row] = np.sqrt(found.variances)
                finished += 1
                call.progress.reach(finished)
        return Attribution(values, base, errors)

    def _estimates(
        self, plan: Plan, table: Table, call: Call, empty: Floats, base: Floats
    ) -> Iterator[tuple[int, Estimate]]:
        """Each row's estimate as it is finished. `empty` is the background's margins, and `base` is filled in."""
        assert self.problem.background and self._pool
        masker = TableMasker(self._to_mix(table, call.notes), self._pool, self._player_of, self.problem.players)
        weights, seed = self.problem.background.weights, self.problem.options.seed
        every_row = np.arange(len(table))
        full = self._outputs(self._margins(masker.rows(every_row), call, empty), call, every_row)

        def start(row: int) -> Estimating:
            starts = self._outputs(empty, call, np.full(len(empty), row))
            base[row] = weights @ starts
            return plan.estimate(game_of(masker, row, full[row], starts, seed, weights))

        def predict(requests: Requests) -> Floats:
            margins = self._margins(masker.mix(requests), call, empty)
            if call.offsets is None and call.targets is None:
                return self.problem.model.head(margins)
            rows, draws = zip(*requests, strict=True)
            return self._outputs(margins, call, np.repeat(rows, [own.size for own in draws]))

        batch_rows = int(np.clip(BATCH_CELLS // len(self._player_of), LEAST_BATCH_ROWS, MOST_BATCH_ROWS))
        return drive(map(start, range(len(table))), predict, batch_rows, full.shape[1])

    def _to_mix(self, table: Table, notes: Notes) -> Table:
        if self.problem.owners is None:
            return table
        pairs = zip(self.problem.model.parts, self.encode(table, notes), strict=True)
        return ArrayTable(np.hstack([_dense(matrix, part.engine.absent) for part, matrix in pairs]))

    def _matrices(self, mixed: Table, notes: Notes) -> list[Any]:
        if self.problem.owners is None:
            return self.encode(mixed, notes)
        return np.hsplit(mixed.cells, np.cumsum([len(own) for own in self.problem.owners])[:-1])


def game_of(masker: Masker, row: int, full: Floats, empty: Floats, seed: int, weights: Floats | None = None) -> Game:
    """The game of one of a masker's inputs, given the outputs for it and for the background."""
    sampler = core.Sampler([seed, *masker.key(row)])
    return Game(full, empty, np.ones(1) if weights is None else weights, masker.differs(row), sampler)


def _for_rows(call: Call, rows: slice) -> Call:
    offsets, targets = (None if cells is None else cells[rows] for cells in (call.offsets, call.targets))
    return call._replace(offsets=offsets, targets=targets)


def _dense(matrix: Any, absent: float) -> Array:
    if isinstance(matrix, np.ndarray):
        return matrix
    stored, cells = matrix.tocoo(), np.full(matrix.shape, absent)
    cells[stored.row, stored.col] = stored.data
    return cells
