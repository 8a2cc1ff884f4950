"""A model with one part and a link, such as a booster or a linear model, for any of its outputs."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ferroshap import core
from ferroshap._model.head import Head
from ferroshap._model.inputs import Inputs
from ferroshap._model.model import Model
from ferroshap._model.outputs import Outputs, explained_classes
from ferroshap._model.parts import Part
from ferroshap._model.reference import Reference
from ferroshap._types import Floats
from ferroshap.errors import ModelError, UnsupportedError

#: For each kind of link, the units of the margin.
PROBABILITY_LINKS = {
    "logistic": "log-odds",
    "one_vs_rest": "log-odds",
    "normalised_logistic": "log-odds",
    "softmax": "logit",
    "clipped": "score",
}
PREDICTION_LINKS = {
    "identity": "prediction",
    "score": "score",
    "sign": "score",
    "exp": "log",
    "softplus": "score",
    "signed_square": "square root",
    "quantiles": "prediction",
    "expectiles": "score",
    "mean_and_spread": "output",
}
#: What XGBoost adds to each gap between expectiles.
EXPECTILE_GAP = 1e-6


class Link(NamedTuple):
    kind: str = "identity"
    scale: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Linked:
    inputs: Inputs
    part: Part
    link: Link
    #: A classifier's classes, if it names them.
    classes: Sequence[Any] | None = None
    #: What to call the model in a message.
    name: str
    #: Gives the reference for a head: with the link if the flag is set, and for the bare margins if not.
    reference: Callable[[Head, bool], Reference] | None = None
    replaced_by_offset: Floats | float = 0.0

    def model(self, output: str) -> Model:
        margins = Head.identity(self.part.engine.shape[1])
        is_raw = output in ("auto", "raw")
        head = margins if is_raw else apply_link(margins, self.link)
        outputs = self._outputs(output, margins.outputs)
        reference = self.reference and self.reference(head, not is_raw)
        if len(outputs.targets) == 1 and outputs.counts() != [head.outputs]:
            head = head.affine(np.eye(head.outputs)[:, explained_classes(head.outputs)])
        return Model(
            inputs=self.inputs,
            parts=(self.part,),
            head=head,
            outputs=outputs,
            reference=reference,
            replaced_by_offset=self.replaced_by_offset,
            notes=self._notes(margins) if output == "auto" else (),
        )

    def _outputs(self, output: str, count: int) -> Outputs:
        kind, scale = self.link
        gives_probabilities = kind in PROBABILITY_LINKS
        if output in ("auto", "raw"):
            units = (PROBABILITY_LINKS | PREDICTION_LINKS)[kind]
            is_score = scale != 1 or (self.classes is not None and not gives_probabilities)
            described = Outputs("raw", "score" if is_score else units)
        elif gives_probabilities:
            described = Outputs("probability", "probability")
        elif output == "probability" or self.classes is not None or kind == "sign":
            raise UnsupportedError(f"{self.name} gives no probabilities; use output='raw'")
        else:
            described = Outputs("prediction", "score" if kind == "score" else "prediction")
        return self._with_classes(described, count) if gives_probabilities or self.classes is not None else described

    def _with_classes(self, outputs: Outputs, count: int) -> Outputs:
        classes = self.classes
        if self.link.kind == "logistic" and (count > 1 or classes is None):  # Each output is a yes or no of its own.
            return replace(
                outputs, names=None if classes is None else tuple(map(str, classes)), targets=(None,) * count
            )
        if classes is None or len(classes) != max(count, 2):
            return replace(outputs, targets=(tuple(range(count)) if count > 1 else None,))
        return Outputs.of_classifier(outputs.kind, outputs.units, classes)

    def _notes(self, margins: Head) -> tuple[str, ...]:
        if self.link.kind in PROBABILITY_LINKS or self.classes is not None or not apply_link(margins, self.link).layers:
            return ()
        how = "sorts quantiles that cross" if self.link.kind == "quantiles" else "transforms it"
        return (f"The values explain the model's margin, while its predict {how}. Pass output='prediction' for that.",)


def apply_link(head: Head, link: Link) -> Head:
    count = head.outputs
    match link.kind:
        case "logistic" | "one_vs_rest":
            return head.scaled(link.scale).then("logistic")
        case "normalised_logistic":
            return head.then("logistic").then("normalise")
        case "clipped":
            clipped = head.then("interpolate", [[-1, 1], [0, 1]])
            return clipped if count == 1 else clipped.then("normalise")
        case "softmax" | "exp" | "softplus":
            return head.scaled(link.scale).then(link.kind)
        case "signed_square":
            return head.then("signed square")
        case "quantiles" if count > 1:
            return head.then("sort")
        case "expectiles" if count > 1:
            running_sums = np.triu(np.ones((count, count)))
            return head.then("softplus", on=range(1, count)).affine(running_sums, EXPECTILE_GAP * np.arange(count))
        case "mean_and_spread":
            return head.scaled(np.array([1, 2])).then("exp", on=range(1, 2))
    return head


def read_header(ensemble: core.Ensemble) -> tuple[dict[str, Any], Inputs, Link]:
    """What a model's file says of it."""
    header = json.loads(ensemble.header)
    names = tuple(header["feature_names"]) or None
    if names and not len(set(names)) == len(names) == ensemble.columns:
        raise ModelError(f"the model is damaged: it does not give each of its {ensemble.columns} columns one name")
    is_ranker = any(word in header["objective"].lower() for word in ("rank", "pair", "query"))
    link = Link(**header["link"]) if header["link"] else Link("score" if is_ranker else "identity")
    return header, Inputs(names, ensemble.columns), link
