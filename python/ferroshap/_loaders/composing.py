"""Models made of other models."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ferroshap._loaders.black_box import snapshot
from ferroshap._loaders.loader import LoadMember, Opaque
from ferroshap._loaders.witnesses import EstimatorWitness
from ferroshap._model.head import Head
from ferroshap._model.inputs import Inputs
from ferroshap._model.labels import Coder
from ferroshap._model.model import Model
from ferroshap._model.outputs import Outputs
from ferroshap._model.parts import Part
from ferroshap._model.reference import Reference

#: A library that hands float32 probabilities to a calibrator or a stack strays this far from the exact result.
HEAD_SLACK = 1e-3


@dataclass(frozen=True)
class Members:
    """Models on the same columns, whose outputs stand side by side."""

    parts: tuple[Part, ...]
    head: Head
    labels: dict[int, Coder]

    @classmethod
    def of(cls, models: Sequence[Model]) -> Members:
        parts = tuple(part for model in models for part in model.parts)
        labels = {at: coder for model in models for at, coder in model.inputs.labels.items()}
        return cls(parts, Head.side_by_side([model.head for model in models]), labels)

    @classmethod
    def load(cls, estimators: Iterable[Any], output: str, member: LoadMember) -> Members:
        return cls.of([member(estimator, output) for estimator in estimators])

    def averaged(self, weights: Sequence[float]) -> Members:
        """Their weighted mean. There is a weight for each member."""
        outputs, rest = divmod(self.head.outputs, len(weights))
        if rest:
            raise Opaque("its members differ in their classes", "Train each of them on all classes.")
        shares = np.array(weights, float)[:, None] / np.sum(weights)
        return replace(self, head=self.head.affine(np.kron(shares, np.eye(outputs))))

    def model(self, source: Any, method: str, outputs: Outputs, head: Head | None = None) -> Model:
        """The model of `source`, whose `method` gives what `head` does."""
        head, inputs = head or self.head, replace(Inputs.of(source), labels=self.labels)
        reference = Reference(EstimatorWitness(snapshot(source), method, inputs.names), head)
        return Model(
            inputs=inputs,
            parts=self.parts,
            head=head,
            outputs=outputs,
            reference=reference if head.is_affine else replace(reference, slack=HEAD_SLACK),
        )


def probabilities_of(classifier: Any) -> Outputs:
    return Outputs.of_classifier("probability", "probability", classifier.classes_)


def scores_of(classifier: Any) -> Outputs:
    return Outputs.of_classifier("raw", "score", classifier.classes_)
