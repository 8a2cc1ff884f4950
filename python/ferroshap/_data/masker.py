"""What tables, sequences, sparse rows, text and images share: a masker turns coalitions into a model's inputs."""

from typing import Any, Protocol

import numpy as np

from ferroshap._data.draws import Draws
from ferroshap._types import Flags


class Masker(Protocol):
    """Holds some numbered inputs to explain, and the background that stands in for their absent players."""

    def differs(self, row: int) -> Flags:
        """By background row and player: whether leaving the player out changes this input."""

    def key(self, row: int) -> list[int]:
        """What seeds this input's sampling. It does not depend on the other inputs."""

    def mix(self, requests: list[tuple[int, Draws]]) -> Any:
        """One batch for the model, with an input for each coalition of each request."""


def coalitions(*requests: tuple[int, Draws]) -> Flags:
    """Who is present in each input that the requests ask for, shaped (inputs, players)."""
    parts = [draws.design[:, places] for _, draws in requests for places in draws.places]
    return np.concatenate(parts)
