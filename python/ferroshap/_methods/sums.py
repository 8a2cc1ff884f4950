"""Sums of trees and linear terms, which are exact by linearity."""

from functools import partial
from typing import Any

import numpy as np

from ferroshap._methods.memory import result_array
from ferroshap._methods.method import CHUNK_CELLS, Attribution, Call, Method, Problem
from ferroshap._methods.terms import obstacle_to_terms, terms_of
from ferroshap._model.reader import Reader
from ferroshap._types import Floats
from ferroshap.errors import UnsupportedError

#: NumPy is fastest on this many cells at a time, which stay in cache.
CACHED_CELLS = 1 << 20
COMBINATIONS_NOTE = (
    "Some splits read several features. By CatBoost's convention, each such combination was one player, "
    "and its categorical features share its value equally. Pass a background for true Shapley values."
)


class SumMethod(Method):
    def __init__(self, problem: Problem, reader: Reader) -> None:
        super().__init__(problem, reader)
        model, head = problem.model, problem.model.head
        self.name = "linear" if model.is_linear else "tree"
        self._cells = CACHED_CELLS if model.is_linear else CHUNK_CELLS
        self._terms = terms_of(problem, *self._read_background())
        if any(terms.shares_combinations for terms in self._terms):
            self.notes[COMBINATIONS_NOTE] = None
        self._is_direct = not head.layers and len(model.parts) == 1
        if not self._is_direct:
            self._weights = np.split(head.weights(), np.cumsum([part.engine.shape[1] for part in model.parts])[:-1])

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        if obstacle := obstacle_to_terms(problem, problem.background is not None):
            return obstacle
        return None if problem.model.head.is_affine else "this output is not a sum of trees or linear terms"

    def _read_background(self) -> tuple[list[Any] | None, Floats | None]:
        background = self.problem.background
        if background is None:
            return None, None
        if not self.problem.model.is_linear:
            return self.encode(background.table, self.notes), background.weights
        means = [np.zeros((1, part.engine.shape[0])) for part in self.problem.model.parts]
        for rows, chunk in self.chunks(background.table):
            for mean, matrix in zip(means, self.encode(chunk, self.notes), strict=True):
                mean += background.weights[rows] @ matrix
        return means, np.ones(1)

    def explain(self, call: Call) -> Attribution:
        if call.pairs_of is not None and COMBINATIONS_NOTE in self.notes:
            raise UnsupportedError("interactions need a background here, because some splits read several features")
        head, count = self.problem.model.head, len(call.table)
        values = result_array(self.shape(count, call.pairs_of, head.outputs))
        for rows, chunk in self.chunks(call.table, self._cells):
            matrices = self.encode(chunk, call.notes)
            if self._is_direct:
                report = partial(call.progress.reach_share, rows.start, len(chunk))
                margins = self._terms[0].add_to(values[rows], matrices[0], call.pairs_of, report)
            else:
                margins = self._add_parts(values[rows], matrices, call, rows.start)
            call.progress.reach(rows.stop)
        if call.offsets is None:
            return Attribution(values, head(margins[None]).repeat(count, axis=0))
        return Attribution(values, head(margins + call.offsets))

    def _add_parts(self, out: Floats, matrices: list[Any], call: Call, first_row: int) -> Floats:
        """Adds each part's weighted values, and returns the base of all margins."""
        bases, share = [], len(out) / len(matrices)
        for at, (terms, matrix, weights) in enumerate(zip(self._terms, matrices, self._weights, strict=True)):
            own = result_array((*out.shape[:-1], len(weights)))
            report = partial(call.progress.reach_share, first_row + at * share, share)
            bases.append(terms.add_to(own, matrix, call.pairs_of, report))
            out += own.reshape(-1, len(weights)).dot(weights).reshape(out.shape)
        return np.concatenate(bases)
