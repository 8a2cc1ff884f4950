"""The columns that a model takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ferroshap._data.table import Table
from ferroshap._model.labels import Coder
from ferroshap.errors import InputError


@dataclass(frozen=True)
class Inputs:
    names: tuple[str, ...] | None = None
    width: int | None = None
    #: By column, for those that the model is known to treat as labels.
    labels: Mapping[int, Coder] = field(default_factory=dict)
    #: Columns that a frame may have besides, such as a ranker's `qid`.
    ignored: tuple[str, ...] = ()

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """What a model in scikit-learn's style recorded in training."""
        recorded = getattr(estimator, "feature_names_in_", None)
        width = getattr(estimator, "n_features_in_", None)
        if recorded is None:
            return cls(None, width)
        names = tuple(map(str, recorded))
        are_made_up = all(name == f"Column_{at}" for at, name in enumerate(names))  # By LightGBM, for an array.
        return cls(None if are_made_up else names, len(names))

    def order_of(self, table: Table, what: str) -> list[int] | None:
        """Where each of the model's columns is in `table`, or `None` if they are in place."""
        if self.names and table.kind == "frame":
            order = table.match(self.names, what, "the model")
            return None if order == sorted(order) else order
        if not table.width or self.width not in (None, table.width):
            raise InputError(f"{what} has {table.width} columns, but the model takes {self.width or 'at least one'}")
        return None
