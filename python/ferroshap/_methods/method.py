"""What every method takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from ferroshap._data.background import Background
from ferroshap._data.players import Players
from ferroshap._data.table import Table
from ferroshap._methods.options import Options
from ferroshap._methods.progress import Progress
from ferroshap._model.model import Model
from ferroshap._types import Floats

#: Rows are converted this many cells at a time, which bounds the memory that copies take.
CHUNK_CELLS = 1 << 23


class Attribution(NamedTuple):
    """Values shaped (rows, players, outputs), or with a second player axis, and a base for each output."""

    values: Floats
    base: Floats
    errors: Floats | None = None


class Method(ABC):
    """Rows and the background come with the model's columns, in the model's order."""

    name: str
    budget: int | None = None
    note: str | None = None

    def __init__(self, model: Model, players: Players, background: Background | None, options: Options) -> None:
        self.model, self.background, self.options = model, background, options
        self.count = len(players.names)
        #: The player of each column that the model's engine reads.
        self.player_of = players.of_column if model.sources is None else players.of_column[model.sources]

    @abstractmethod
    def explain(self, table: Table, pairs_of: list[int] | None, progress: Progress) -> Attribution:
        """Values, or the interactions among the players in `pairs_of`."""

    def shape(self, rows: int, pairs_of: list[int] | None, outputs: int) -> tuple[int, ...]:
        return (rows, self.count, outputs) if pairs_of is None else (rows, len(pairs_of), len(pairs_of), outputs)

    def chunks(self, table: Table, cells: int = CHUNK_CELLS) -> Iterator[tuple[slice, Table]]:
        """Consecutive parts of about equal size. A table with no rows is one part."""
        parts = -(-len(table) * len(self.player_of) // cells)
        if parts <= 1:
            yield slice(0, len(table)), table
            return
        size = -(-len(table) // parts)
        for start in range(0, len(table), size):
            rows = slice(start, min(start + size, len(table)))
            yield rows, table.rows(rows)
