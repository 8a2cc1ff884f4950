"""What turns a model's margins into its outputs. `core.Head` lists the kinds of layer, and does the arithmetic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ferroshap import core
from ferroshap._types import Floats
from ferroshap.errors import ModelError


class Layer(NamedTuple):
    """Replaces the numbers from `start` to `stop` with its results."""

    #: One of the core's kinds, or "function" for a Python function in place of `numbers`.
    kind: str
    start: int
    stop: int
    numbers: Any


@dataclass(frozen=True, eq=False)
class Head:
    margins: int
    outputs: int
    layers: tuple[Layer, ...] = ()

    @staticmethod
    def identity(margins: int) -> Head:
        return Head(margins, margins)

    @staticmethod
    def side_by_side(heads: Sequence[Head]) -> Head:
        """Each head on its own margins, which stand one after another, as the outputs then do."""
        layers: list[Layer] = []
        done = 0
        for head in heads:
            layers += [layer._replace(start=layer.start + done, stop=layer.stop + done) for layer in head.layers]
            done += head.outputs
        return Head(sum(head.margins for head in heads), done, tuple(layers))

    def then(self, kind: str, numbers: Any = (), *, on: range | None = None, gives: int | None = None) -> Head:
        """One more layer, `on` some outputs or all. It `gives` as many as it reads, unless that is said."""
        on = range(self.outputs) if on is None else on
        own = numbers if kind == "function" else np.atleast_2d(np.array(numbers, float))
        outputs = self.outputs if gives is None else self.outputs - len(on) + gives
        return Head(self.margins, outputs, (*self.layers, Layer(kind, on.start, on.stop, own)))

    def affine(self, weights: Any, intercepts: Any = 0.0) -> Head:
        """`weights` is shaped (outputs now, outputs then)."""
        gives = np.shape(weights)[1]
        return self.then("affine", np.vstack([weights, np.broadcast_to(intercepts, gives)]), gives=gives)

    def scaled(self, factors: Any, intercepts: Any = 0.0) -> Head:
        if np.all(factors == 1) and not np.any(intercepts):
            return self
        return self.affine(np.eye(self.outputs) * factors, intercepts)

    def call(self, function: Callable[[Floats], Any], gives: int) -> Head:
        """One more layer that is a vectorised Python function."""
        return self.then("function", function, gives=gives)

    def followed_by(self, other: Head) -> Head:
        return Head(self.margins, other.outputs, self.layers + other.layers)

    @property
    def is_affine(self) -> bool:
        return all(layer.kind == "affine" for layer in self.layers)

    def weights(self) -> Floats:
        """Of an affine head: what each margin adds to each output."""
        layers = [layer._replace(numbers=layer.numbers.copy()) for layer in self.layers]
        for layer in layers:
            layer.numbers[-1] = 0
        return replace(self, layers=tuple(layers))(np.eye(self.margins))

    def compiled(self) -> core.Head | None:
        """The head in Rust, unless it has a Python function."""
        has_function = any(layer.kind == "function" for layer in self.layers)
        return None if has_function else core.Head(self.margins, self.layers)

    def __call__(self, margins: Floats, targets: Floats | None = None) -> Floats:
        """The outputs of rows of margins. A loss also needs the rows' targets."""
        numbers, waiting = margins, []
        for layer in self.layers:
            if layer.kind != "function":
                waiting.append(layer)
                continue
            numbers, waiting = _in_core(waiting, numbers, targets), []
            results = _checked(layer.numbers, numbers[:, layer.start : layer.stop])
            numbers = np.hstack([numbers[:, : layer.start], results, numbers[:, layer.stop :]])
        return _in_core(waiting, numbers, targets)


def _in_core(layers: list[Layer], numbers: Floats, targets: Floats | None) -> Floats:
    if not layers:
        return numbers
    head = core.Head(numbers.shape[1], layers)
    return head.apply(numbers, targets if head.targets and targets is not None else np.empty((len(numbers), 0)))


def _checked(function: Callable[[Floats], Any], numbers: Floats) -> Floats:
    if not len(numbers):
        return _checked(function, np.ones((1, numbers.shape[1])))[:0]
    with np.errstate(all="ignore"):
        results = np.asarray(function(numbers.copy()), float).reshape(len(numbers), -1)
    if not np.isfinite(results).all():
        margins = numbers[np.isfinite(results).all(axis=1).argmin()]
        raise ModelError(
            f"the model's last step gave NaN or infinity for the margins {margins[:5].tolist()}; it must give a finite "
            "number for any mix of a row and the background, so explain the model inside it instead"
        )
    return results
