"""Which player each encoded column belongs to. Exact methods need every column to have just one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ferroshap._model.model import Model
from ferroshap._model.parts import Step
from ferroshap._types import Array

#: In place of the player of a column that reads several.
MIXED = -1

#: Tries the last of some steps, given the players of the columns that it takes. Gives those of its results, or `None`.
Trial = Callable[[tuple[Step, ...], Array], Array | None]


class Ownership(NamedTuple):
    #: For each part, the player of each column that its engine reads. `None` if some column has several.
    owners: list[Array] | None
    #: The step that mixes players, or may do so.
    culprit: Step | None = None
    #: The steps that were tried, because what they say of themselves was not enough.
    tried: tuple[Step, ...] = ()


def trace(model: Model, player_of_column: Array, trial: Trial | None = None) -> Ownership:
    if model.function:
        return Ownership(None)
    after: dict[tuple[Step, ...], Array] = {(): player_of_column.astype(np.int64)}
    tried: list[Step] = []
    for part in model.parts:
        mixing = None
        for count, step in enumerate(part.steps, start=1):
            steps, before = part.steps[:count], after[part.steps[: count - 1]]
            if steps not in after:
                found = _declared(step, before)
                if step.is_unknown and trial and MIXED not in before and (found is None or MIXED in found):
                    found = trial(steps, before)
                    tried.append(step)
                if found is None:
                    return Ownership(None, mixing or step, tuple(tried))
                after[steps] = found
            mixing = (mixing or step) if MIXED in after[steps] else None  # A later step may drop a mixed column.
        if mixing:
            return Ownership(None, mixing, tuple(tried))
    return Ownership([after[part.steps].astype(np.uint32) for part in model.parts], None, tuple(tried))


def _declared(step: Step, before: Array) -> Array | None:
    if step.sources is None:
        return None
    players = before.tolist()

    def owner(sources: frozenset[int]) -> int:
        found = {players[at] for at in sources} or {0}  # A constant is worth nothing to whoever has it.
        return found.pop() if len(found) == 1 else MIXED

    owners = {sources: owner(sources) for sources in set(step.sources)}
    return np.array([owners[sources] for sources in step.sources], np.int64)
