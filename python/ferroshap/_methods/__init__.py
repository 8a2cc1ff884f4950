"""Chooses how to explain a model."""

from dataclasses import replace
from functools import partial

import numpy as np

from ferroshap._data.background import DRAWN_ROWS, Background
from ferroshap._data.table import Table
from ferroshap._methods import ownership
from ferroshap._methods.method import Attribution, Call, Method, Problem
from ferroshap._methods.options import Options
from ferroshap._methods.sampled import SampledMethod
from ferroshap._methods.sparse import SparseMethod
from ferroshap._methods.sums import SumMethod
from ferroshap._methods.terms import obstacle_to_terms
from ferroshap._methods.trial import try_step
from ferroshap._methods.walks import CoalitionMethod, WalkMethod
from ferroshap._model.model import Model
from ferroshap._model.parts import Step
from ferroshap._model.reader import Reader
from ferroshap._types import Array
from ferroshap.errors import InputError, UnsupportedError

__all__ = ["Attribution", "Call", "Solver"]

#: For each name, the methods that it may take, in order of preference. Other names are black-box estimators.
CANDIDATES: dict[str, list[type[Method]]] = {
    "auto": [SumMethod, CoalitionMethod, WalkMethod, SampledMethod],
    "tree": [SumMethod],
    "linear": [SumMethod],
    "walks": [WalkMethod],
    "exact": [CoalitionMethod, SampledMethod],
}
#: Trying a step fills sparse rows in, and takes memory in the square of their width.
MOST_TRIED_COLUMNS = 1 << 12
#: What makes a model with a known structure a black box, and the way around it.
REMEDIES = {
    "the model's leaves are linear": "With constant leaves, the values would come far faster.",
    "some splits read several features at once": "Training with max_ctr_complexity=1 avoids that.",
}


class Solver:
    """Picks the method for a model and its players, and keeps it between calls."""

    def __init__(self, model: Model, options: Options, players: int, player_of_column: Array) -> None:
        self._declared = ownership.trace(model, player_of_column)
        self._problem = Problem(model, options, players, player_of_column, None, self._declared.owners)
        self._reader = Reader(model)
        self._latest: Method | None = None

    @property
    def needs_background(self) -> bool:
        problem = self._problem
        takes_trees = problem.options.method in ("auto", "tree") and SumMethod.obstacle(problem) is None
        return not (takes_trees and problem.model.is_all_trees)

    def draw_background(self, table: Table) -> Background:
        """A linear model needs only the mean, so it takes all rows."""
        problem = self._problem
        is_closed_form = problem.options.method in ("auto", "linear") and SumMethod.obstacle(problem) is None
        size = len(table) if is_closed_form and problem.model.is_linear else DRAWN_ROWS
        return Background.drawn_from(table, size, problem.options.seed)

    def method_for(self, call: Call, background: Background | None) -> Method:
        """The notes are told of steps that were tried, and of whatever makes the model a black box."""
        found, latest = self._declared, self._latest
        is_too_wide = call.table.kind == "sparse" and call.table.width > MOST_TRIED_COLUMNS
        if found.culprit and found.culprit.is_unknown and background and not is_too_wide:
            trial = partial(_try, call.table, background.table)
            found = ownership.trace(self._problem.model, self._problem.player_of_column, trial)
        if latest is None or latest.problem.background is not background or not _are_same(latest, found):
            problem = replace(self._problem, background=background, owners=found.owners)
            latest = self._latest = self._build(problem, call.table)
        if found.culprit or found.tried:
            call.notes[_step_note(found)] = None
        return latest.for_rows(call.table) if isinstance(latest, SparseMethod) else latest

    def _build(self, problem: Problem, table: Table) -> Method:
        check_name(problem)
        name = problem.options.method
        kinds = CANDIDATES.get(name, [SampledMethod])
        kind = next(kind for kind in kinds if kind.obstacle(problem) is None)
        if kind is SampledMethod and SparseMethod.suits(problem, table):
            kind = SparseMethod
        method = kind(problem, self._reader)
        if name == "auto" and (obstacle := obstacle_to_terms(problem, problem.background is not None)) in REMEDIES:
            method.notes[f"The model was explained as a black box, because {obstacle}. {REMEDIES[obstacle]}"] = None
        return method

    def check_name(self, background: Background | None) -> None:
        """Refuse a method that was asked for by name and cannot fit. A step's obstacle may yet be lifted."""
        if not self._declared.culprit:
            check_name(replace(self._problem, background=background))


def check_name(problem: Problem) -> None:
    name, model = problem.options.method, problem.model
    obstacle = CANDIDATES.get(name, [SampledMethod])[-1].obstacle(problem)
    if name == "linear" and not obstacle and not model.is_linear:
        obstacle = "the model has trees"
    if name == "tree" and not obstacle and model.is_linear:
        obstacle = "the model is linear"
    if obstacle:
        raise UnsupportedError(f"method={name!r} does not fit, because {obstacle}; use method='auto'")


def _try(table: Table, background: Table, steps: tuple[Step, ...], owners: Array) -> Array | None:
    try:
        return try_step(table, background, steps, owners)
    except InputError, TypeError:  # A step that refuses a mix, or whose cells cannot be compared, shows nothing.
        return None


def _are_same(method: Method, found: ownership.Ownership) -> bool:
    ours, theirs = method.problem.owners, found.owners
    if ours is theirs:
        return True
    return ours is not None and theirs is not None and all(map(np.array_equal, ours, theirs, strict=True))


def _step_note(found: ownership.Ownership) -> str:
    if found.culprit is None:
        names = " and ".join(dict.fromkeys(step.name for step in found.tried))
        return f"The Pipeline's {names} is not a known step. It was tried on these rows, and kept the features apart."
    verb = "mixed features when it was tried" if found.culprit in found.tried else "mixes features"
    return (
        f"The model was explained as a black box, because the Pipeline's {found.culprit.name} {verb}. "
        "To avoid that, put the features that it mixes in one of the groups=, or move it out of the Pipeline."
    )
