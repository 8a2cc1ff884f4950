"""Fast, exact Shapley-value explanations."""

from importlib import import_module
from types import ModuleType

from ferroshap import core
from ferroshap._background import summarize
from ferroshap._explainer import Explainer, explain
from ferroshap._explanation import Explanation
from ferroshap._games import shapley
from ferroshap._sequences import average_event, explain_sequence, explain_sequences
from ferroshap._storage import load, save_batches
from ferroshap.errors import FerroshapError

__version__ = core.__version__
__all__ = [
    "Explainer",
    "Explanation",
    "FerroshapError",
    "average_event",
    "core",
    "explain",
    "explain_sequence",
    "explain_sequences",
    "load",
    "save_batches",
    "shapley",
    "summarize",
]


def __getattr__(name: str) -> ModuleType:
    """Import the integrations on first use, since their libraries take seconds to load."""
    if name in ("mlflow", "spark"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
