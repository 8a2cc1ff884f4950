"""The exact values of one part's margins: Tree SHAP by the Rust core, and coefficients in closed form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._methods.method import Problem
from ferroshap._model.parts import Linear, Trees
from ferroshap._types import Array, Floats

Report = Callable[[float], object] | None


class TreeTerms:
    def __init__(self, trees: Trees, owners: Array, problem: Problem, background: Any, weights: Floats | None) -> None:
        self._trees = trees
        self._explainer = core.TreeExplainer(
            trees.ensemble,
            None if background is None else trees.rows(background),
            weights=weights,
            players=(owners.tolist(), problem.players),
            threads=problem.options.threads,
        )
        self.shares_combinations = self._explainer.shares_combinations

    def add_to(self, out: Floats, matrix: Any, pairs_of: list[int] | None, report: Report) -> Floats:
        """Adds the rows' values, and returns each margin's base."""
        return self._explainer.explain(self._trees.rows(matrix), pairs_of=pairs_of, out=out, progress=report)[1]


class LinearTerms:
    """A coefficient times the distance from the background's mean."""

    shares_combinations = False

    def __init__(
        self, linear: Linear, owners: Array, problem: Problem, background: Any, weights: Floats | None
    ) -> None:
        columns, margins = linear.shape
        self._mean = np.zeros(columns) if background is None else weights @ background
        self._coefficients, self._base = linear.coefficients, linear.margins(self._mean)
        self._shape = problem.players, margins
        self._credit = None
        if not np.array_equal(owners, np.arange(problem.players)):
            from scipy.sparse import csr_array

            # Takes a row of the engine's columns to its values, flattened from (players, margins).
            targets = (owners[:, None].astype(np.int64) * margins + np.arange(margins)).ravel()
            cells = (linear.coefficients.ravel(), targets, np.arange(columns + 1) * margins)
            self._credit = csr_array(cells, shape=(columns, problem.players * margins))

    def of(self, matrix: Any) -> Floats:
        """Shaped (rows, players, margins)."""
        is_dense = isinstance(matrix, np.ndarray)
        if self._credit is None:
            return ((matrix if is_dense else matrix.toarray()) - self._mean)[:, :, None] * self._coefficients
        if is_dense:
            return ((matrix - self._mean) @ self._credit).reshape(-1, *self._shape)
        return ((matrix @ self._credit).toarray() - self._mean @ self._credit).reshape(-1, *self._shape)

    def add_to(self, out: Floats, matrix: Any, pairs_of: list[int] | None, report: Report) -> Floats:
        if pairs_of is None:
            out += self.of(matrix)
        else:
            diagonal = np.arange(len(pairs_of))
            out[:, diagonal, diagonal] += self.of(matrix)[:, pairs_of]
        return self._base


def terms_of(problem: Problem, backgrounds: list[Any] | None, weights: Floats | None) -> list[TreeTerms | LinearTerms]:
    """`backgrounds` is the background as each part reads it."""
    terms: list[TreeTerms | LinearTerms] = []
    for at, (part, owners) in enumerate(zip(problem.model.parts, problem.owners or (), strict=True)):
        background = None if backgrounds is None else backgrounds[at]
        if isinstance(part.engine, Trees):
            terms.append(TreeTerms(part.engine, owners, problem, background, weights))
        else:
            terms.append(LinearTerms(part.engine, owners, problem, background, weights))
    return terms


def obstacle_to_terms(problem: Problem, has_background: bool) -> str | None:
    """Why some part's margins have no exact values, unless all do."""
    if problem.model.function:
        return "the model is not a known sum of trees or linear model"
    if problem.owners is None:
        return "a step of the Pipeline may mix features"
    ensembles = [part.engine.ensemble for part in problem.model.parts if isinstance(part.engine, Trees)]
    if any(ensemble.has_linear_leaves for ensemble in ensembles):
        return "the model's leaves are linear"
    if has_background and any(ensemble.has_combinations for ensemble in ensembles):
        return "some splits read several features at once"
    return None
