"""Models of text and of images, which are known only by their outputs for a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ferroshap._data.table import ArrayTable, Table, is_a
from ferroshap._loaders import black_box, torch, transformers
from ferroshap._loaders.loader import LoadMember
from ferroshap._model.model import Model
from ferroshap._model.outputs import Outputs
from ferroshap._model.parts import Stages
from ferroshap._model.reader import Reader
from ferroshap._types import Floats
from ferroshap.errors import InputError, UnsupportedError


@dataclass(frozen=True)
class MediaModel:
    #: From a batch of texts or images to an array of (inputs, outputs).
    predict: Callable[[Any], Floats]
    outputs: Outputs
    #: The word that the model knows as hiding another.
    mask: str | None = None


def load(source: Any, medium: str, output: str, load_tabular: LoadMember) -> MediaModel:
    """`medium` is "text" or "image", and `load_tabular` loads the last step of a Pipeline."""
    if output == "loss":
        raise InputError(f"explain_{medium} takes no labels, so it has no loss; pass a function that computes one")
    if transformers.is_pipeline(source):
        classifier = transformers.Classifier.of(source, medium, output)
        return MediaModel(classifier, classifier.outputs, classifier.mask)
    if medium == "text" and is_a(source, "torch.nn", "Module") and not hasattr(source, "predict"):
        raise UnsupportedError(
            "a PyTorch module takes no strings; pass a transformers pipeline, or a function of a list of texts"
        )
    *preparing, last = _steps(source)
    if preparing and hasattr(last, "n_features_in_"):
        return _of_pipeline(preparing, load_tabular(last, output))
    if is_a(source, "sklearn.base", "BaseEstimator"):
        black_box.require_fitted(source)
    model = black_box.load(torch.as_function(source), output)
    return MediaModel(lambda inputs: _outputs(Reader(model), _Batch(inputs)), model.outputs)


def require_tabular(source: Any) -> None:
    """Point those who bring a model of documents or images to the right function."""
    if transformers.is_pipeline(source):
        raise UnsupportedError("a transformers pipeline takes no table; use explain_text or explain_image")
    if hasattr(_steps(source)[0], "build_analyzer"):
        raise UnsupportedError(
            "this model takes documents, and not rows of features; use explain_text(model, text) for each of them"
        )


def _steps(source: Any) -> list[Any]:
    """The steps that a Pipeline runs to predict, with nested ones spelled out. Another model is its only step."""
    if is_a(source, "sklearn.base", "BaseEstimator"):
        source = getattr(source, "best_estimator_", source)
    if not is_a(source, "sklearn.pipeline", "Pipeline"):
        return [source]
    busy = [step for _, step in source.steps if step not in (None, "passthrough") and not hasattr(step, "fit_resample")]
    return [inner for step in busy for inner in _steps(step)] or [source]


def _of_pipeline(preparing: list[Any], final: Model) -> MediaModel:
    """The last step decides what is explained, as it does for a table."""
    reader = Reader(final)

    def predict(inputs: Any) -> Floats:
        for step in preparing:
            inputs = step.transform(inputs)
        return _outputs(reader, Table.of(inputs))

    return MediaModel(predict, final.outputs)


def _outputs(reader: Reader, table: Table) -> Floats:
    model = reader.model
    if model.function:
        return model.head(model.function.predict(table))
    return model.head(model.margins(reader.encode(Stages(table, {}))))


class _Batch(ArrayTable):
    """Texts or images as a table of one column, which a black box takes as it is."""

    def __init__(self, inputs: Any) -> None:
        self.cells, self.shape = inputs, (len(inputs), 1)
