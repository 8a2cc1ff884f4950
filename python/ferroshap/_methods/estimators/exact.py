"""All coalitions, against the whole background."""

from functools import lru_cache

import numpy as np

from ferroshap import core
from ferroshap._methods.estimators.estimator import Estimate, Estimating, Estimator, Game
from ferroshap._types import Flags
from ferroshap.errors import LimitError

MAX_PLAYERS = 26
PART = 1 << 16


class Exact(Estimator):
    #: The players whose interactions are wanted, in place of values.
    pairs_of: list[int] | None = None

    def __init__(self, players: int, background_rows: int) -> None:
        if players > MAX_PLAYERS:
            raise LimitError(
                f"enumerating {players} features means 2^{players} coalitions, and the "
                f"limit is {MAX_PLAYERS} features; "
                "use method='stratified', or merge features with groups="
            )
        super().__init__(players, background_rows)

    @property
    def least_budget(self) -> int:
        return (2**self.players - 2) * self.background_rows

    def estimate(self, game: Game, budget: int) -> Estimating:
        players, last = self.players, 2**self.players - 1
        worth = np.empty((len(game.full), last + 1))
        worth[:, 0], worth[:, last] = game.ends
        for start in range(1, last, PART):
            stop = min(start + PART, last)
            part = yield from game.worth(coalitions(players, start, stop), np.arange(players, dtype=np.uint32))
            worth[:, start:stop] = part.T
        values = np.stack([core.enumerate_game(output, pairs=self.pairs_of is not None) for output in worth], axis=-1)
        if self.pairs_of is not None:
            values = values.reshape(players, players, -1)[np.ix_(self.pairs_of, self.pairs_of)]
        return Estimate(values, np.zeros_like(values))


@lru_cache(maxsize=4)
def coalitions(players: int, start: int, stop: int) -> Flags:
    """The coalitions with these indexes, where player `j` is bit `j`."""
    indexes = np.arange(start, stop, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(indexes, axis=1, count=players, bitorder="little").view(bool)
