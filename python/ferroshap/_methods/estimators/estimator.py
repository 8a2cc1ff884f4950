"""The contract between estimators, which ask for coalitions, and the driver that evaluates them.

An estimator works on one row. It is a generator that yields the draws it needs and is sent the
model's outputs, so the driver can put the needs of many rows into one predict call.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ferroshap import core
from ferroshap._data.draws import Draws
from ferroshap._types import Array, Flags, Floats

#: An estimator asks for about this many model rows at a time, at most.
REQUEST_ROWS = 1 << 20


@dataclass(frozen=True)
class Game:
    """One row against the background."""

    #: The model's output for the row, and for each background row.
    full: Floats
    empty: Floats
    weights: Floats
    #: By background row and player: whether the two rows differ at all.
    differs: Flags
    sampler: core.Sampler

    @property
    def total(self) -> Floats:
        """What the values must add up to."""
        return self.full - self.weights @ self.empty

    @property
    def is_active(self) -> Flags:
        """A column: whether each player differs from any background row."""
        return np.reshape(self.differs.any(axis=0), (-1, 1))

    def against_all(self, design: Flags, places: Array) -> Draws:
        """The same coalitions against every background row."""
        backgrounds = np.arange(len(self.weights), dtype=np.uint32)
        return Draws(design, np.broadcast_to(places, (len(backgrounds), len(places))), backgrounds)

    def worth(self, design: Flags, places: Array) -> Generator[list[Draws], list[Floats], Floats]:
        """Each coalition's mean output over the background, asked for in bounded parts."""
        step = max(1, REQUEST_ROWS // len(self.weights))
        parts: list[Floats] = [np.empty((0, len(self.full)))]
        for start in range(0, len(design), step):
            [outputs] = yield [self.against_all(design[start : start + step], places)]
            parts.append(self._mean(outputs))
        return np.concatenate(parts)

    @property
    def ends(self) -> Floats:
        """The worth of nobody and of everybody, rounded as `worth` would round them."""
        return self._mean(np.stack([self.empty, np.broadcast_to(self.full, self.empty.shape)], axis=1))

    def _mean(self, outputs: Floats) -> Floats:
        # A matrix product may round equal columns differently, and an ignored player would not get exactly zero.
        return np.asarray((self.weights[:, None, None] * outputs).sum(axis=0))


class Estimate(NamedTuple):
    """Both shaped (players, outputs), or with a second player axis."""

    values: Floats
    variances: Floats


def weighted_sum(weights: Floats, parts: Estimate) -> Estimate:
    """Of independent estimates, which are stacked on the first axis."""
    return Estimate(np.tensordot(weights, parts.values, 1), np.tensordot(weights**2, parts.variances, 1))


type Estimating = Generator[list[Draws], list[Floats], Estimate]


class Estimator(ABC):
    def __init__(self, players: int, background_rows: int) -> None:
        self.players, self.background_rows = players, background_rows

    @property
    @abstractmethod
    def least_budget(self) -> int:
        """The fewest model rows that give values and standard errors."""

    @property
    def default_budget(self) -> int:
        return max(self.least_budget, 500 * self.background_rows, 4096)

    @abstractmethod
    def estimate(self, game: Game, budget: int) -> Estimating: ...

    def note(self, budget: int) -> str | None:
        """Anything about this budget that the result should say."""
        return None
