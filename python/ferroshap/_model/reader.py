"""Encodes tables for a model, and checks each new kind of table against the model's library."""

from collections.abc import Hashable
from typing import Any

from ferroshap._model.model import Model
from ferroshap._model.parts import Stages


class Reader:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._checked: set[Hashable] = set()
        self._latest_dtypes: list[Any] | None = None

    def encode(self, stages: Stages) -> list[Any]:
        """The matrix that each part reads."""
        parts, table = self.model.parts, stages.table
        matrices = [stages.encode(part) for part in parts]
        if self.model.reference and len(table) and not _are_same(table.dtypes, self._latest_dtypes):
            if (signature := table.signature()) not in self._checked:
                self.model.reference.verify(parts, stages, matrices)
                self._checked.add(signature)
            self._latest_dtypes = table.dtypes
        return matrices


def _are_same(dtypes: list[Any], others: list[Any] | None) -> bool:
    try:
        return dtypes == others
    except TypeError:  # NumPy's dtypes cannot be compared with all others.
        return False
