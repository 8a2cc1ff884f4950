"""Every model as one immutable value: output = head(part 1, ..., part K)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ferroshap._model.head import Head
from ferroshap._model.inputs import Inputs
from ferroshap._model.outputs import Outputs
from ferroshap._model.parts import Function, Linear, Part, Trees
from ferroshap._model.reference import Reference
from ferroshap._types import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    inputs: Inputs
    #: The head reads their margins one after another. A black box has a function in their place.
    parts: tuple[Part, ...] = ()
    function: Function | None = None
    head: Head
    outputs: Outputs
    #: The library's own prediction, unless the model came from a file.
    reference: Reference | None = None
    #: The intercepts that a margin given for each row replaces. `None` if the model takes no such offset.
    replaced_by_offset: Floats | float | None = None
    notes: tuple[str, ...] = ()

    @property
    def is_linear(self) -> bool:
        return bool(self.parts) and all(isinstance(part.engine, Linear) for part in self.parts)

    @property
    def is_all_trees(self) -> bool:
        return bool(self.parts) and all(isinstance(part.engine, Trees) for part in self.parts)

    def margins(self, matrices: list[Any], threads: int | None = 1) -> Floats:
        """All parts' margins, from the matrix that each reads."""
        pairs = zip(self.parts, matrices, strict=True)
        margins = [part.engine.margins(matrix, threads) for part, matrix in pairs]
        return margins[0] if len(margins) == 1 else np.hstack(margins)
