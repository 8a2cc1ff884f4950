"""Explains a model through its predictions alone, by enumeration or by sampling."""

import copy
from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.masker import Masker
from ferroshap._data.table import Table
from ferroshap._methods.estimators import stratified
from ferroshap._methods.estimators.driver import Requests, drive
from ferroshap._methods.estimators.estimator import Estimate, Estimating, Estimator, Game
from ferroshap._methods.estimators.exact import Exact
from ferroshap._methods.estimators.kernel import Kernel
from ferroshap._methods.estimators.permutation import Permutation
from ferroshap._methods.estimators.sampling import Sampling
from ferroshap._methods.memory import result_array
from ferroshap._methods.method import Attribution, Method
from ferroshap._methods.progress import Progress
from ferroshap._types import Floats
from ferroshap.errors import InputError, LimitError, ModelError, UnsupportedError

ESTIMATORS: dict[str, type[Estimator]] = {
    "exact": Exact,
    "kernel": Kernel,
    "permutation": Permutation,
    "sampling": Sampling,
    "stratified": stratified.Stratified,
}
#: Without a budget, `auto` enumerates up to this many model rows per row, and `exact` up to the next.
AUTO_ENUMERATION = 1 << 17
MAX_ENUMERATION = 1 << 27
#: With a tolerance and no budget, sampling may go on for this many default budgets.
PATIENCE = 64
BATCH_CELLS = 1 << 20
BATCH_ROWS = 1 << 15
POOL_CELLS = 1 << 18


class SampledMethod(Method):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._rows = len(self.background.table) if self.background else 1
        given = self.options.budget
        self.name = self.options.method
        if self.name == "auto":
            fits = self.count <= 20 and (2**self.count - 2) * self._rows <= (given or AUTO_ENUMERATION)
            self.name = "exact" if fits else "stratified" if self.count <= stratified.MAX_PLAYERS else "permutation"
        self._estimator = (ESTIMATORS[self.name] if self.count > 1 else Exact)(self.count, self._rows)
        self.budget = self._budget(self._estimator)
        self.note = self._estimator.note(self.budget)
        self._pool = self._encoded(self.background.table) if self.background else None
        self._empty: Floats | None = None

    def _budget(self, estimator: Estimator) -> int:
        given, least = self.options.budget, estimator.least_budget
        if isinstance(estimator, Exact) and least > (given or MAX_ENUMERATION):
            raise LimitError(
                f"enumerating {self.count} features against {self._rows} background rows takes {least:,} model rows "
                f"for each row, and the budget is {given or MAX_ENUMERATION:,}; raise it, or use method='stratified'"
            )
        if given is not None and given < least:
            raise InputError(
                f"a budget of {given:,} is too small: method={self.name!r} needs at least {least:,} model rows "
                f"for {self.count} features and {self._rows} background rows"
            )
        if isinstance(estimator, Exact):
            return least
        return int(given or estimator.default_budget * (PATIENCE if self.options.tolerance else 1))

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
        estimator = self._estimator if pairs_of is None else self._pair_estimator(pairs_of)
        if self.background is None or self._pool is None:
            outputs = len(self.model.output_names or [None])
            return Attribution(np.zeros(self.shape(0, pairs_of, outputs)), np.zeros(outputs))
        if self._empty is None:
            masker = Masker(self._encoded(table.rows(slice(0, 1))), self._pool, self.player_of)
            self._empty = self._predict(masker.rows(np.arange(self._rows) + min(1, len(table))))
        shape = self.shape(len(table), pairs_of, self._empty.shape[1])
        values, errors = result_array(shape), None if isinstance(estimator, Exact) else result_array(shape)
        finished = 0
        for rows, chunk in self.chunks(table, POOL_CELLS) if len(table) else ():
            for row, found in self._estimates(estimator, chunk):
                values[rows.start + row] = found.values
                if errors is not None:
                    errors[rows.start + row] = np.sqrt(found.variances)
                progress.reach(finished := finished + 1)
        return Attribution(values, self.background.weights @ self._empty, errors)

    def _pair_estimator(self, pairs_of: list[int]) -> Estimator:
        if not isinstance(self._estimator, Exact):
            raise UnsupportedError(
                f"method={self.name!r} gives no interactions; use method='exact', "
                f"with groups= if {self.count} features are too many"
            )
        estimator = copy.copy(self._estimator)
        estimator.pairs_of = pairs_of
        return estimator

    def _estimates(self, estimator: Estimator, table: Table) -> Any:
        assert self.background and self._pool and self._empty is not None
        masker, empty, weights = (
            Masker(self._encoded(table), self._pool, self.player_of),
            self._empty,
            self.background.weights,
        )
        full = self._predict(masker.rows(np.arange(len(table))))

        def start(row: int) -> Estimating:
            sampler = core.Sampler([self.options.seed, *masker.keys[row].tolist()])
            return self._until_precise(
                estimator, Game(full[row], empty, weights, masker.differs(row, self.count), sampler)
            )

        def predict(requests: Requests) -> Floats:
            return self._predict(masker.mix(requests))

        batch_rows = int(np.clip(BATCH_CELLS // len(self.player_of), 256, BATCH_ROWS))
        return drive(map(start, range(len(table))), predict, batch_rows, empty.shape[1])

    def _until_precise(self, estimator: Estimator, game: Game) -> Estimating:
        """Spend the budget at once, or in doubling rounds until the tolerance is met."""
        assert self.budget is not None
        tolerance, least = self.options.tolerance, estimator.least_budget
        first = max(least, min(self.budget // 4, estimator.default_budget // 2))
        if tolerance is None or isinstance(estimator, Exact) or self.budget < first + least:
            return (yield from estimator.estimate(game, self.budget))
        spent, (values, variances) = first, (yield from estimator.estimate(game, first))
        while (
            self.budget - spent >= least and (np.sqrt(variances.max(axis=0)) > tolerance * np.ptp(values, axis=0)).any()
        ):
            more = min(spent, self.budget - spent)
            found = yield from estimator.estimate(game, more)
            spent += more
            share = more / spent
            values = (1 - share) * values + share * found.values
            variances = (1 - share) ** 2 * variances + share**2 * found.variances
        return Estimate(values, variances)
