"""Which class an explanation is about."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ferroshap import Explainer, Explanation
from ferroshap.errors import InputError, listing


@dataclass(frozen=True)
class Classes:
    """The names of a classifier's classes, and the one that the user calls positive."""

    #: In the order of the model's outputs. It is empty if they are unknown.
    labels: tuple[Any, ...] = ()
    positive: Any = None
    #: Whether only the targets name the classes, so that nothing vouches for their order in the model.
    are_guessed: bool = False
    #: The one column of a black box's answer that is explained, if its name says what it is.
    column: str | None = None

    @classmethod
    def of(cls, model: Any, label_list: Any, targets: Any, pos_label: Any) -> Self:
        """As in MLflow's own metrics, a model that names no classes gives them in sorted order."""
        labels = getattr(model, "classes_", None)
        are_guessed = labels is None and label_list is None and pos_label is None
        if labels is None:
            given = targets if label_list is None else label_list
            labels = () if given is None else np.unique(pd.Series(given).dropna())
        if any(np.ndim(label) for label in labels):  # Each of several targets has classes of its own.
            return cls()
        labels = tuple(np.asarray(labels).tolist())
        if len(labels) == 2 and pos_label is not None and pos_label not in labels:
            raise InputError(f"pos_label is {pos_label!r}, but the classes are {listing(labels)}")
        return cls(labels, pos_label, are_guessed)

    @property
    def names(self) -> list[str]:
        return [str(label) for label in self.labels]

    @property
    def _is_turned_round(self) -> bool:
        return len(self.labels) == 2 and self.positive == self.labels[0]

    def with_scores(self, columns: list[str], predictions: str | None) -> Self:
        """Take into account the names of the `columns` in which a black box gives its scores."""
        if len(columns) == 1 and columns[0] in (predictions, *self.names):
            return replace(self, column=columns[0])
        return replace(self, are_guessed=False) if columns == self.names else self

    def as_known_to(self, model: Any, targets: Any, rows: Any) -> Any:
        """`targets` as the labels of `model`, which may know its classes only by their positions."""
        known = getattr(model, "classes_", None)
        if not self.labels or (known is not None and tuple(known) == self.labels and self.column is None):
            return targets
        positions = pd.Index(self.labels).get_indexer(targets)
        if (positions < 0).any():
            raise InputError(f"some targets are missing, or are none of the classes {listing(self.labels)}")
        if self.column in self.names:
            return (positions == self.names.index(self.column)).astype(int)
        if self.column is not None and self._is_turned_round:
            return 1 - positions
        count = len(known) if known is not None else max(2, len(Explainer(model, rows[:1])(rows[:1]).output_names))
        if count == len(self.labels):
            return positions
        if not all(label in range(count) for label in self.labels):
            raise InputError(f"the model has {count} classes, not {listing(self.labels)}; name them in label_list")
        return targets

    def applied(self, result: Explanation) -> Explanation:
        """`result` with its outputs named, and turned round if the first of two classes is the positive one."""
        outputs = len(result.output_names)
        if result.output == "loss":  # It is the same whichever class is positive.
            return result
        if self.column is not None:
            return replace(result, output_names=[self.column])
        if self.are_guessed:
            return replace(result, output_names=["output"]) if outputs == 1 else result
        if outputs > 1 and outputs == len(self.labels):
            return replace(result, output_names=self.names)
        if outputs > 1 or len(self.labels) != 2:
            return result
        if not self._is_turned_round:
            return replace(result, output_names=self.names[1:])
        whole = 1.0 if result.units == "probability" else 0.0
        return replace(
            result, values=-result.values, base_values=whole - result.base_values, output_names=self.names[:1]
        )
