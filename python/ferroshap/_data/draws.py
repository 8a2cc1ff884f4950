"""Which mixes of a row and the background a game needs."""

from typing import NamedTuple

from ferroshap._types import Array, Flags


class Draws(NamedTuple):
    """In draw `p`, coalition `k` holds player `j` if `design[k, places[p, j]]`, against background row
    `backgrounds[p]`. The answer is shaped (draws, coalitions, outputs)."""

    design: Flags
    places: Array
    backgrounds: Array

    @property
    def size(self) -> int:
        return len(self.design) * len(self.places)
