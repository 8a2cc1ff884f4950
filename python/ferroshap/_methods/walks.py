"""A head over trees and linear terms, by the core's kernels: all coalitions if they are few, and walks otherwise."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ferroshap import core
from ferroshap._methods.estimators import PATIENCE, Plan, enumeration_fits, is_precise
from ferroshap._methods.memory import result_array
from ferroshap._methods.method import Attribution, Call, Method, Problem
from ferroshap._methods.terms import LinearTerms, obstacle_to_terms, terms_of
from ferroshap._model.parts import Linear, Trees
from ferroshap._model.reader import Reader
from ferroshap._types import Array, Floats
from ferroshap.errors import UnsupportedError

#: The core takes this many background rows through a tree together, and four walks from each in a round.
PANEL_ROWS, WALKS_PER_ROW = 128, 4
#: A round starts from at least this many rows, repeating some if need be, so that its standard errors are steady.
LEAST_STARTS = 8
MOST_ENUMERATED = 20
#: The most players times margins, which bounds each thread's memory, and that times the rows for linear parts.
MOST_SLOTS, MOST_LINEAR_TERMS = 1 << 15, 1 << 26
#: Walks start from every background row. Without a budget, `auto` samples a larger background than this instead.
MOST_AUTOMATIC_ROWS = 1 << 14
#: Rows are taken so that their margins' values are about this many numbers at a time.
CHUNK_VALUES = 1 << 22


class _Rows(NamedTuple):
    """Some rows to explain, as the core takes them."""

    matrices: list[Any]
    terms: Floats | None
    offsets: Floats
    targets: Floats

    def taking(self, rows: Array) -> _Rows:
        terms = None if self.terms is None else self.terms[rows]
        return _Rows([matrix[rows] for matrix in self.matrices], terms, self.offsets[rows], self.targets[rows])


class _KernelMethod(Method):
    """Only the players that some part reads take part. The others are worth exactly nothing."""

    def __init__(self, problem: Problem, reader: Reader) -> None:
        super().__init__(problem, reader)
        self._active = _active_players(problem)
        model = problem.model
        self._head = model.head.compiled() or model.head
        self._first_margins = np.cumsum([0, *(part.engine.shape[1] for part in model.parts)]).tolist()
        if problem.background:
            self._backgrounds = self.encode(problem.background.table, self.notes)
            self._prepare(problem.background.weights)

    @abstractmethod
    def _prepare(self, weights: Floats) -> None: ...

    @abstractmethod
    def _solve(
        self, rows: _Rows, pairs_of: list[int] | None, out: Attribution, report: Callable[[float], None]
    ) -> None: ...

    def _start_from(self, starts: Array, weights: Floats) -> None:
        """Sets up the core for these background rows, which may repeat."""
        problem, matrices = self.problem, [matrix[starts] for matrix in self._backgrounds]
        seat = np.zeros(problem.players, np.uint32)
        seat[self._active] = np.arange(len(self._active))
        forests, self._linear = [], {}
        for at, (part, owners) in enumerate(zip(problem.model.parts, problem.owners or (), strict=True)):
            if isinstance(part.engine, Trees):
                rows = part.engine.rows(matrices[at])
                forests.append((part.engine.ensemble, seat[owners].tolist(), self._first_margins[at], rows))
            else:
                self._linear[at] = LinearTerms(part.engine, owners, problem, matrices[at], weights)
        margins = problem.model.margins(matrices, problem.options.threads)
        background = weights, margins, self._linear_terms(matrices)
        self._walker = core.Walker(forests, len(self._active), background, threads=problem.options.threads)

    def explain(self, call: Call) -> Attribution:
        head, count = self.problem.model.head, len(call.table)
        shape = self.shape(count, call.pairs_of, head.outputs)
        errors = None if self.name == "exact" else result_array(shape)
        found = Attribution(result_array(shape), np.zeros((count, head.outputs)), errors)
        offsets = np.zeros((count, head.margins)) if call.offsets is None else call.offsets
        targets = np.empty((count, 0)) if call.targets is None else call.targets
        cells = CHUNK_VALUES // (head.margins * (1 if call.pairs_of is None else self.problem.players))
        for rows, chunk in self.chunks(call.table, cells) if count else ():
            matrices = self.encode(chunk, call.notes)
            own = _Rows(matrices, self._linear_terms(matrices), offsets[rows], targets[rows])
            out = Attribution(found.values[rows], found.base[rows], None if errors is None else errors[rows])
            self._solve(own, call.pairs_of, out, partial(call.progress.reach_share, rows.start, len(chunk)))
            call.progress.reach(rows.stop)
        return found

    def _linear_terms(self, matrices: list[Any]) -> Floats | None:
        if not self._linear:
            return None
        terms = np.zeros((matrices[0].shape[0], len(self._active), self.problem.model.head.margins))
        for at, linear in self._linear.items():
            terms[..., self._margins_of(at)] = linear.of(matrices[at])[:, self._active]
        return terms

    def _margins_of(self, part: int) -> slice:
        return slice(self._first_margins[part], self._first_margins[part + 1])

    def _for_core(self, rows: _Rows) -> tuple[list[Any], Floats | None, Floats, Floats]:
        pairs = zip(self.problem.model.parts, rows.matrices, strict=True)
        forests = [part.engine.rows(matrix) for part, matrix in pairs if isinstance(part.engine, Trees)]
        return forests, rows.terms, rows.offsets, rows.targets


class CoalitionMethod(_KernelMethod):
    name = "exact"

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        if obstacle := obstacle_to_terms(problem, has_background=True):
            return obstacle
        players, rows, options = len(_active_players(problem)), _background_rows(problem), problem.options
        is_wanted = options.method == "exact" or players == 1 or enumeration_fits(players, rows, options.budget)
        return None if is_wanted and players <= MOST_ENUMERATED else "there are too many coalitions"

    def _prepare(self, weights: Floats) -> None:
        self.budget = Plan("exact", len(self._active), len(weights), self.problem.options.budget, None).budget
        self._start_from(np.arange(len(weights)), weights)

    def _solve(
        self, rows: _Rows, pairs_of: list[int] | None, out: Attribution, report: Callable[[float], None]
    ) -> None:
        active, (count, outputs) = self._active, out.base.shape
        found = np.empty((count, len(active) ** (1 if pairs_of is None else 2), outputs))
        pairs = pairs_of is not None
        self._walker.enumerate(self._for_core(rows), self._head, (found, out.base), pairs=pairs, progress=report)
        if pairs_of is None:
            out.values[:, active] = found
            return
        places = np.flatnonzero(np.isin(pairs_of, active))
        seats = np.searchsorted(active, np.array(pairs_of)[places])
        matrices = found.reshape(count, len(active), len(active), outputs)
        out.values[:, places[:, None], places] = matrices[:, seats[:, None], seats]


class WalkMethod(_KernelMethod):
    """A walk counts as a model row for each player, as it would cost a black box."""

    name = "walks"

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        if obstacle := obstacle_to_terms(problem, has_background=True):
            return obstacle
        model, options = problem.model, problem.options
        players, rows = len(_active_players(problem)), _background_rows(problem)
        slots = players * model.head.margins
        if slots > MOST_SLOTS or (not model.is_all_trees and slots * rows > MOST_LINEAR_TERMS):
            return f"{players:,} features, {model.head.margins:,} margins and {rows:,} background rows are too many"
        least = WALKS_PER_ROW * players * max(rows, LEAST_STARTS)
        if options.budget is not None and options.budget < least:
            return f"it needs a budget of at least {least:,} for {players} features and {rows} background rows"
        is_too_large = options.method == "auto" and options.budget is None and rows > MOST_AUTOMATIC_ROWS
        return "the background is too large" if is_too_large else None

    def _prepare(self, weights: Floats) -> None:
        problem, options = self.problem, self.problem.options
        start_cost = WALKS_PER_ROW * len(self._active)
        repeats = _repeats(weights, (options.budget or PANEL_ROWS * start_cost) // start_cost)
        starts = _in_panels(np.repeat(np.arange(len(weights)), repeats), problem.model.margins(self._backgrounds)[:, 0])
        self._start_from(starts, (weights / repeats)[starts])
        self._terms = terms_of(problem, self._backgrounds, weights)
        round_cost = start_cost * len(starts)
        self._rounds = options.budget // round_cost if options.budget else PATIENCE if options.tolerance else 1
        self.budget = self._rounds * round_cost

    def explain(self, call: Call) -> Attribution:
        if call.pairs_of is not None:
            raise UnsupportedError(
                "method='walks' gives no interactions; use output='raw', or method='exact', "
                f"with groups= if {self.problem.players} features are too many"
            )
        return super().explain(call)

    def _solve(
        self, rows: _Rows, pairs_of: list[int] | None, out: Attribution, report: Callable[[float], None]
    ) -> None:
        assert out.errors is not None
        exact, margins = self._exact_margins(rows)
        tolerance = self.problem.options.tolerance
        done = self._rounds if tolerance is None else 1
        values, variances, out.base[:] = self._sample(rows, exact, range(done), report)
        unfinished = np.arange(len(values))
        while tolerance is not None and done < self._rounds:
            unfinished = unfinished[~is_precise(values[unfinished], variances[unfinished], tolerance)]
            if not len(unfinished):
                break
            more = range(done, min(2 * done, self._rounds))
            found, doubts, _ = self._sample(rows.taking(unfinished), exact[unfinished], more, None)
            share, done = len(more) / more.stop, more.stop
            values[unfinished] = (1 - share) * values[unfinished] + share * found
            variances[unfinished] = (1 - share) ** 2 * variances[unfinished] + share**2 * doubts
        predictions = self.problem.model.head(margins + rows.offsets, rows.targets)
        out.values[:, self._active] = _adding_up(values, predictions - out.base)
        out.errors[:, self._active] = np.sqrt(variances)

    def _exact_margins(self, rows: _Rows) -> tuple[Floats, Floats]:
        """The margins' exact values for the active players, and the margins that they add up to."""
        values, bases = [], []
        for at, (terms, matrix) in enumerate(zip(self._terms, rows.matrices, strict=True)):
            own = np.zeros((len(rows.offsets), self.problem.players, self.problem.model.parts[at].engine.shape[1]))
            bases.append(terms.add_to(own, matrix, None, None))
            values.append(own[:, self._active])
        exact = np.concatenate(values, axis=2)
        return exact, exact.sum(axis=1) + np.concatenate(bases)

    def _sample(
        self, rows: _Rows, exact: Floats, rounds: range, report: Callable[[float], None] | None
    ) -> tuple[Floats, Floats, Floats]:
        count, outputs = len(exact), self.problem.model.head.outputs
        values, variances = np.empty((2, count, len(self._active), outputs))
        out = values, variances, np.empty((count, outputs))
        sample = int(self.problem.options.seed), rounds.start, rounds.stop, exact
        self._walker.sample(self._for_core(rows), self._head, sample, out, progress=report)
        return out


def _background_rows(problem: Problem) -> int:
    return len(problem.background.table) if problem.background else 1


def _active_players(problem: Problem) -> Array:
    """Ascending, and at least one."""
    players = []
    for part, owners in zip(problem.model.parts, problem.owners or (), strict=True):
        engine = part.engine
        used = engine.coefficients.any(axis=1) if isinstance(engine, Linear) else engine.ensemble.used_columns
        players.append(owners[used])
    active = np.unique(np.concatenate(players))
    return active if len(active) else np.zeros(1, np.uint32)


def _repeats(weights: Floats, affordable: int) -> Array:
    """How often a round starts from each background row: once, and by weight until a panel is full."""
    spare = min(affordable, PANEL_ROWS) - len(weights)
    repeats = np.ones(len(weights), np.int64)
    if spare >= len(weights) or np.ptp(weights) > 0:  # Among equals, more walks for a few would gain too little.
        for _ in range(spare):
            repeats[np.argmax(weights**2 / (repeats * (repeats + 1)))] += 1
    return repeats


def _in_panels(starts: Array, margins: Floats) -> Array:
    """Every panel is a fair sample, and has like rows side by side, which visit fewer nodes together."""
    mixed = starts[core.Sampler([0]).permutations(1, len(starts))[0]]
    return mixed[np.lexsort([margins[mixed], np.arange(len(mixed)) // PANEL_ROWS])]


def _adding_up(values: Floats, totals: Floats) -> Floats:
    """Walks run in float32. Their rounding is shared out by size, so a value of zero stays zero."""
    sizes = np.abs(values)
    gaps = totals - values.sum(axis=1)
    return values + sizes * (gaps / np.maximum(sizes.sum(axis=1), np.finfo(float).tiny))[:, None]
