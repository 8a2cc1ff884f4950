"""What a loader takes and gives."""

from collections.abc import Callable
from typing import Any

from ferroshap._model.model import Model

#: Loads a model that another one holds, for an output: "auto", "raw", "probability" or "prediction".
type LoadMember = Callable[[Any, str], Model]
#: Takes a model, the output that is wanted and a way to load members. Gives `None` for a model that is not its own.
type Loader = Callable[[Any, str, LoadMember], Model | None]


class Opaque(Exception):
    """A model's structure cannot be read, so it is a black box."""

    def __init__(self, cause: str, remedy: str, output: str | None = None) -> None:
        self.cause, self.remedy = cause, remedy
        #: The output that its kind of model has by default, if that is not a black box's.
        self.output = output


def library_of(model: Any, methods: tuple[str, ...] = ("predict", "predict_proba", "decision_function")) -> str | None:
    """The package whose methods the model uses. A subclass that overrides one is not that library's."""
    owners = [next((kind for kind in type(model).__mro__ if name in vars(kind)), None) for name in methods]
    packages = {owner.__module__.partition(".")[0] for owner in owners if owner}
    return packages.pop() if len(packages) == 1 else None
