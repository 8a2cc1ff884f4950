"""What a model's outputs are called and measured in. The rule of the positive class stands here alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ferroshap._types import Array

#: Two probabilities of one target add up to one within this.
PROBABILITY_SLACK = 1e-4


def explained_classes(count: int) -> range:
    """Which of a target's classes have an output. Of two, only the second does: the positive class."""
    return range(1, 2) if count == 2 else range(count)


def explained_columns(probabilities: Any) -> Array:
    """What `predict_proba` gave, for one target or a list of them, with only the explained classes."""
    columns = []
    for target in probabilities if isinstance(probabilities, list) else [probabilities]:
        target = np.asarray(target)
        # Two labels that can both hold have two columns as well, but theirs do not add up to one.
        is_one_target = target.ndim == 2 and np.allclose(target.sum(axis=1), 1, atol=PROBABILITY_SLACK)
        columns.append(target[:, explained_classes(target.shape[1])] if is_one_target else target)
    return np.column_stack(columns)


@dataclass(frozen=True)
class Outputs:
    #: "raw", "probability", "prediction" or "loss".
    kind: str
    units: str
    names: tuple[str, ...] | None = None
    #: For each target of a classifier, its classes. `None` stands for 0 and 1, or any share between them.
    targets: tuple[tuple[Any, ...] | None, ...] = ()

    @staticmethod
    def of_regressor(output: str) -> Outputs:
        """For a model whose raw output is its prediction."""
        return Outputs("prediction" if output == "prediction" else "raw", "prediction")

    @staticmethod
    def of_classifier(kind: str, units: str, classes: Sequence[Any]) -> Outputs:
        """`classes` is a classifier's `classes_`: the labels of one target, or a list of them for each."""
        has_one_target = np.ndim(classes[0]) == 0
        targets = tuple(map(_plain, [classes] if has_one_target else classes))
        names = [
            str(labels[at]) if has_one_target else f"{target}: {labels[at]}"
            for target, labels in enumerate(targets)
            for at in explained_classes(len(labels))
        ]
        return Outputs(kind, units, tuple(names), targets)

    def counts(self) -> list[int]:
        """How many outputs each target has."""
        return [1 if labels is None else len(explained_classes(len(labels))) for labels in self.targets]

    def named(self, count: int) -> list[str]:
        if self.names and len(self.names) == count:
            return list(self.names)
        return ["output"] if count == 1 else [str(at) for at in range(count)]


def _plain(labels: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
