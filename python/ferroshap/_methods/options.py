"""The options of an explainer, checked at the door."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from ferroshap import core
from ferroshap._data.players import Groups
from ferroshap.errors import InputError

#: The names that `method=` takes.
Method = Literal["auto", "tree", "linear", "walks", "exact", "stratified", "kernel", "permutation", "sampling"]
#: The names that `output=` takes.
Output = Literal["auto", "raw", "probability", "prediction", "loss"]

METHODS, OUTPUTS = get_args(Method), get_args(Output)
MOST_THREADS = 4096


@dataclass(frozen=True, kw_only=True)
class Options:
    method: str = "auto"
    output: str = "auto"
    groups: Groups | None = None
    budget: int | None = None
    tolerance: float | None = None
    seed: int = 0
    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        rules = {
            "method": (self.method in METHODS, f"one of {', '.join(METHODS)}"),
            "output": (self.output in OUTPUTS, f"one of {', '.join(OUTPUTS)}"),
            "groups": (isinstance(self.groups, Mapping | None), "a mapping from names to columns"),
            "budget": (self.budget is None or _within(self.budget, Integral, 0, 2**62), "a positive whole number"),
            "tolerance": (self.tolerance is None or _within(self.tolerance, Real, 0, math.inf), "a positive number"),
            "seed": (_within(self.seed, Integral, -1, 2**64), "a whole number from 0 to 2**64 - 1"),
            "n_jobs": (
                self.n_jobs is None
                or (_within(self.n_jobs, Integral, -MOST_THREADS, MOST_THREADS) and self.n_jobs != 0),
                "a number of threads, or -1 for all",
            ),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

    @property
    def threads(self) -> int | None:
        """Negative counts go down from all cores, as in scikit-learn."""
        if self.n_jobs is None or self.n_jobs > 0:
            return self.n_jobs
        return max(1, core.available_threads() + 1 + self.n_jobs)


def _within(value: Any, kind: type, low: float, high: float) -> bool:
    return bool(issubclass(type(value), kind) and low < value < high)
