"""Explains one input of a slow model, such as a text or an image, against one baseline."""

import hashlib
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from ferroshap._data.draws import Draws
from ferroshap._data.masker import Masker
from ferroshap._methods.estimators import Plan, Requests, drive
from ferroshap._methods.estimators.plan import ESTIMATORS
from ferroshap._methods.options import Options
from ferroshap._methods.progress import Progress
from ferroshap._methods.sampled import game_of
from ferroshap._types import Floats
from ferroshap.errors import InputError, LimitError, ModelError, UnsupportedError

#: With the whole input and the baseline, this makes 500 calls.
DEFAULT_BUDGET = 498


class Solution(NamedTuple):
    plan: Plan
    #: Both shaped (players, outputs).
    values: Floats
    errors: Floats | None
    base: Floats


def plan_for(players: int, options: Options, way_out: str) -> Plan:
    """`way_out` says how to have fewer players."""
    if options.method != "auto" and options.method not in ESTIMATORS:
        raise UnsupportedError(f"method={options.method!r} needs a model of a table; use method='auto'")
    budget = options.budget or (None if options.method == "exact" else DEFAULT_BUDGET)
    try:
        return Plan(options.method, players, 1, budget, options.tolerance)
    except (InputError, LimitError) as error:
        cause = str(error).partition("; ")[0]
        is_within_reach = "budget" in cause
        raise type(error)(f"{cause}; {'pass that as budget=, or ' if is_within_reach else ''}{way_out}") from None


def solve(masker: Masker, predict: Callable[[Any], Floats], plan: Plan, options: Options, batch_size: int) -> Solution:
    players = masker.differs(0).shape[1]
    with Progress(plan.budget + 2, options.progress) as progress:
        asker = _Asker(masker, predict, batch_size, progress)
        # The whole input goes first, since a model that cannot take it should say so before any other work.
        full, empty = (asker([(0, _everyone(players, is_present))]) for is_present in (True, False))
        estimating = plan.estimate(game_of(masker, 0, full[0], empty, options.seed))
        [(_, found)] = drive([estimating], asker, max(1, batch_size // 2), full.shape[1])
    return Solution(plan, found.values, None if plan.is_exact else np.sqrt(found.variances), empty[0])


def _everyone(players: int, is_present: bool) -> Draws:
    places = np.arange(players, dtype=np.uint32)[None]
    return Draws(np.full((1, players), is_present), places, np.zeros(1, np.uint32))


class _Asker:
    """Gives the model each distinct input once. Different coalitions may make the same one, as repeated words do."""

    def __init__(self, masker: Masker, predict: Callable[[Any], Floats], batch_size: int, progress: Progress) -> None:
        self._masker, self._predict, self._batch_size, self._progress = masker, predict, batch_size, progress
        self._known: dict[Hashable, Floats] = {}
        self._answered = 0

    def __call__(self, requests: Requests) -> Floats:
        inputs = self._masker.mix(requests)
        keys = [own if isinstance(own, str) else hashlib.sha256(own.tobytes()).digest() for own in inputs]
        new = list({key: at for at, key in enumerate(keys) if key not in self._known}.values())
        for start in range(0, len(new), self._batch_size):
            some = new[start : start + self._batch_size]
            outputs = self._predict([inputs[at] for at in some] if isinstance(inputs, list) else inputs[some])
            earlier = next(iter(self._known.values()), outputs[0])
            if len(earlier) != outputs.shape[1]:
                raise ModelError(
                    f"the model returned {len(earlier)} outputs for some inputs and {outputs.shape[1]} for others"
                )
            self._known.update(zip([keys[at] for at in some], outputs, strict=True))
        self._answered += len(keys)
        self._progress.reach(self._answered)
        return np.array([self._known[key] for key in keys])
