"""What every method takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ferroshap._data.background import Background
from ferroshap._data.table import Table
from ferroshap._methods.options import Options
from ferroshap._methods.progress import Progress
from ferroshap._model.labels import Notes
from ferroshap._model.model import Model
from ferroshap._model.parts import Stages
from ferroshap._model.reader import Reader
from ferroshap._types import Array, Floats

#: Rows are converted this many cells at a time, which bounds the memory that copies take.
CHUNK_CELLS = 1 << 23


@dataclass(frozen=True)
class Problem:
    """What stays the same between calls. Rows and the background have the model's columns, in its order."""

    model: Model
    options: Options
    players: int
    player_of_column: Array
    background: Background | None
    #: For each part, the player of each column that its engine reads. `None` if some column has several.
    owners: list[Array] | None


class Call(NamedTuple):
    table: Table
    #: The players whose interactions are wanted, in place of values.
    pairs_of: list[int] | None
    progress: Progress
    notes: Notes
    #: By row: what is added to the margins, and what a loss is taken against.
    offsets: Floats | None = None
    targets: Floats | None = None


class Attribution(NamedTuple):
    """Values shaped (rows, players, outputs), or with a second player axis. The base is shaped (rows, outputs)."""

    values: Floats
    base: Floats
    errors: Floats | None = None


class Method(ABC):
    name: str
    budget: int | None = None

    def __init__(self, problem: Problem, reader: Reader) -> None:
        self.problem, self.reader = problem, reader
        #: Those that hold for every call.
        self.notes: Notes = {}
        self._width = max(len(problem.player_of_column), sum(map(len, problem.owners or ())))

    @staticmethod
    @abstractmethod
    def obstacle(problem: Problem) -> str | None:
        """Why this method does not fit, unless it does."""

    @abstractmethod
    def explain(self, call: Call) -> Attribution: ...

    def encode(self, table: Table, notes: Notes) -> list[Any]:
        return self.reader.encode(Stages(table, notes))

    def shape(self, rows: int, pairs_of: list[int] | None, outputs: int) -> tuple[int, ...]:
        if pairs_of is None:
            return rows, self.problem.players, outputs
        return rows, len(pairs_of), len(pairs_of), outputs

    def chunks(self, table: Table, cells: int = CHUNK_CELLS) -> Iterator[tuple[slice, Table]]:
        return chunks(table, max(1, cells // self._width))


def chunks(table: Table, most_rows: int) -> Iterator[tuple[slice, Table]]:
    """Consecutive parts of about equal size. A table with no rows is one part."""
    count = len(table)
    if count <= most_rows:
        yield slice(0, count), table
        return
    size = -(-count // -(-count // most_rows))
    for start in range(0, count, size):
        rows = slice(start, min(start + size, count))
        yield rows, table.rows(rows)
