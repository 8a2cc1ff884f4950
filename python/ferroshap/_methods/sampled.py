"""Explains a model through its predictions alone, by enumeration or by sampling."""

from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.masker import Masker
from ferroshap._data.table import Table
from ferroshap._methods.estimators import Estimating, Game, Plan, Requests, drive
from ferroshap._methods.memory import result_array
from ferroshap._methods.method import Attribution, Method
from ferroshap._methods.progress import Progress
from ferroshap._types import Floats
from ferroshap.errors import ModelError

BATCH_CELLS = 1 << 20
BATCH_ROWS = 1 << 15
POOL_CELLS = 1 << 18


class SampledMethod(Method):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._rows = len(self.background.table) if self.background else 1
        options = self.options
        self._plan = Plan(options.method, self.count, self._rows, options.budget, options.tolerance)
        self.name, self.budget, self.note = self._plan.name, self._plan.budget, self._plan.note
        self._pool = self._encoded(self.background.table) if self.background else None
        self._empty: Floats | None = None

    def _encoded(self, table: Table) -> Table:
        """Trees and coefficients are masked after encoding, so that no prediction goes back to their library."""
        if callable(self.model.engine):
            return table
        matrix = self.model.prepare(table)
        if not isinstance(matrix, np.ndarray):
            stored, matrix = matrix.tocoo(), np.full(matrix.shape, self.model.absent)
            matrix[stored.row, stored.col] = stored.data
        return Table(matrix, "array")

    def _predict(self, table: Table) -> Floats:
        model = self.model
        if callable(model.engine):
            found = model.engine(table)
        else:
            found = model.margins(table.cells, self.options.threads)
            found = (model.link(found) if model.link and model.applies_link else found)[:, model.kept_outputs]
        if self._empty is not None and found.shape[1] != self._empty.shape[1]:
            raise ModelError(
                f"the model returned {self._empty.shape[1]} outputs for some rows and {found.shape[1]} for others"
            )
        return found

    def explain(self, table: Table, pairs_of: list[int] | None, progress: Progress) -> Attribution:
        plan = self._plan if pairs_of is None else self._plan.for_pairs(pairs_of)
        if self.background is None or self._pool is None:
            outputs = len(self.model.output_names or [None])
            return Attribution(np.zeros(self.shape(0, pairs_of, outputs)), np.zeros(outputs))
        if self._empty is None:
            masker = Masker(self._encoded(table.rows(slice(0, 1))), self._pool, self.player_of)
            self._empty = self._predict(masker.rows(np.arange(self._rows) + min(1, len(table))))
        shape = self.shape(len(table), pairs_of, self._empty.shape[1])
        values, errors = result_array(shape), None if plan.is_exact else result_array(shape)
        finished = 0
        for rows, chunk in self.chunks(table, POOL_CELLS) if len(table) else ():
            for row, found in self._estimates(plan, chunk):
                values[rows.start + row] = found.values
                if errors is not None:
                    errors[rows.start + row] = np.sqrt(found.variances)
                progress.reach(finished := finished + 1)
        return Attribution(values, self.background.weights @ self._empty, errors)

    def _estimates(self, plan: Plan, table: Table) -> Any:
        assert self.background and self._pool and self._empty is not None
        masker, empty, weights = (
            Masker(self._encoded(table), self._pool, self.player_of),
            self._empty,
            self.background.weights,
        )
        full = self._predict(masker.rows(np.arange(len(table))))

        def start(row: int) -> Estimating:
            sampler = core.Sampler([self.options.seed, *masker.keys[row].tolist()])
            return plan.estimate(Game(full[row], empty, weights, masker.differs(row, self.count), sampler))

        def predict(requests: Requests) -> Floats:
            return self._predict(masker.mix(requests))

        batch_rows = int(np.clip(BATCH_CELLS // len(self.player_of), 256, BATCH_ROWS))
        return drive(map(start, range(len(table))), predict, batch_rows, empty.shape[1])
