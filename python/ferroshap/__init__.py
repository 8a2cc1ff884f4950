"""Fast, exact Shapley-value explanations."""

from importlib import import_module
from types import ModuleType

from ferroshap import core
from ferroshap._api.explainer import Explainer, explain
from ferroshap._api.explanation import Explanation, load, save_batches
from ferroshap._api.games import shapley
from ferroshap._api.media import explain_image, explain_text
from ferroshap._api.sequences import average_event, explain_sequence, explain_sequences
from ferroshap._data.background import summarize
from ferroshap._methods.options import Method, Output
from ferroshap.errors import FerroshapError

__version__ = core.__version__
__all__ = [
    "Explainer",
    "Explanation",
    "FerroshapError",
    "Method",
    "Output",
    "average_event",
    "core",
    "explain",
    "explain_image",
    "explain_sequence",
    "explain_sequences",
    "explain_text",
    "load",
    "save_batches",
    "shapley",
    "summarize",
]


def __getattr__(name: str) -> ModuleType:
    """Import the plots and the integrations on first use, since their libraries take seconds to load."""
    if name in ("compat", "mlflow", "plots", "spark"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
