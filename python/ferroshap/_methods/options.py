"""The options of an explainer, checked at the door."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from ferroshap import core
from ferroshap._data.players import Groups
from ferroshap.errors import InputError, UnsupportedError, listing

METHODS = ("auto", "tree", "linear", "exact", "stratified", "kernel", "permutation", "sampling")
OUTPUTS = ("auto", "raw", "probability")


@dataclass(frozen=True, kw_only=True)
class Options:
    method: str = "auto"
    output: str = "auto"
    groups: Groups | None = None
    background_weights: Any = None
    budget: int | None = None
    tolerance: float | None = None
    seed: int = 0
    n_jobs: int | None = None
    progress: bool | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        if unknown := set(given) - set(OPTION_NAMES):
            raise UnsupportedError(
                f"unknown option {listing(sorted(unknown))}; the options are {', '.join(OPTION_NAMES)}"
            )
        return cls(**given)

    def __post_init__(self) -> None:
        rules = {
            "method": (self.method in METHODS, f"one of {', '.join(METHODS)}"),
            "output": (self.output in OUTPUTS, f"one of {', '.join(OUTPUTS)}"),
            "groups": (isinstance(self.groups, Mapping | None), "a mapping from names to columns"),
            "budget": (self.budget is None or _within(self.budget, Integral, 0, 2**62), "a positive whole number"),
            "tolerance": (self.tolerance is None or _within(self.tolerance, Real, 0, math.inf), "a positive number"),
            "seed": (_within(self.seed, Integral, -1, 2**64), "a whole number from 0 to 2**64 - 1"),
            "n_jobs": (
                self.n_jobs is None or (_within(self.n_jobs, Integral, -4096, 4096) and self.n_jobs != 0),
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


OPTION_NAMES = tuple(field.name for field in fields(Options))


def _within(value: Any, kind: type, low: float, high: float) -> bool:
    return bool(issubclass(type(value), kind) and low < value < high)
