"""The classification pipelines of Hugging Face's transformers, for text and for images."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ferroshap._data.images import USUAL_CHANNELS, Image
from ferroshap._loaders.torch import Forward
from ferroshap._model.outputs import Outputs, explained_classes
from ferroshap._types import Floats
from ferroshap.errors import InputError, LimitError, UnsupportedError

#: By medium, the class of the pipelines that can be explained.
CLASSIFIERS = {"text": "TextClassificationPipeline", "image": "ImageClassificationPipeline"}


def is_pipeline(source: Any) -> bool:
    return any(kind.__module__.startswith("transformers.pipelines") for kind in type(source).__mro__)


@dataclass(frozen=True, eq=False)
class Classifier:
    """Runs a pipeline's model on whole batches. The pipeline's own results are sorted, and their labels may repeat."""

    pipeline: Any
    medium: str
    #: "softmax", "sigmoid" or "identity": what the pipeline applies to the logits.
    link: str
    is_raw: bool

    @classmethod
    def of(cls, pipeline: Any, medium: str, output: str) -> Self:
        if CLASSIFIERS[medium] not in [kind.__name__ for kind in type(pipeline).__mro__]:
            raise UnsupportedError(
                f"a {type(pipeline).__name__} does not classify {medium}; pass a {medium}-classification pipeline, "
                "or a function that gives a score for each input of a batch"
            )
        config = pipeline.model.config
        if config.problem_type == "regression":
            link = "identity"
        elif config.problem_type == "multi_label_classification" or config.num_labels == 1:
            link = "sigmoid"
        else:
            link = "softmax"
        if link == "identity" and output == "probability":
            raise UnsupportedError("this pipeline's model is a regressor, with no probabilities; use output='auto'")
        return cls(pipeline, medium, link, is_raw=output == "raw")

    @property
    def mask(self) -> str | None:
        return self.pipeline.tokenizer.mask_token if self.medium == "text" else None

    @property
    def outputs(self) -> Outputs:
        config = self.pipeline.model.config
        explained = explained_classes(config.num_labels) if self.link == "softmax" else range(config.num_labels)
        names = tuple(str(config.id2label[at]) for at in explained)
        if self.link == "identity":
            return Outputs("raw" if self.is_raw else "prediction", "prediction", names)
        if not self.is_raw:
            return Outputs("probability", "probability", names)
        return Outputs("raw", "logit" if self.link == "softmax" and len(names) > 1 else "log-odds", names)

    def __call__(self, inputs: Any) -> Floats:
        from scipy.special import expit, softmax

        logits = self._text_logits(inputs) if self.medium == "text" else self._image_logits(inputs)
        link = self.link
        if link == "softmax" and logits.shape[1] == 2:
            logits, link = logits[:, 1:] - logits[:, :1], "sigmoid"
        if self.is_raw or link == "identity":
            return logits
        return expit(logits) if link == "sigmoid" else softmax(logits, axis=1)

    def _text_logits(self, texts: list[str]) -> Floats:
        tokenizer, config = self.pipeline.tokenizer, self.pipeline.model.config
        can_pad = tokenizer.pad_token is not None and getattr(config, "pad_token_id", None) is not None
        if len(texts) > 1 and not can_pad:
            return np.concatenate([self._text_logits([text]) for text in texts])
        encoded = tokenizer(texts, padding=can_pad, return_tensors="np", verbose=False)
        length = encoded["input_ids"].shape[1]
        limit = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", None) or length)
        if length > limit:
            raise LimitError(
                f"the text comes to {length:,} tokens, and the model reads at most {limit:,}; "
                "explain a shorter part of it, or pass a function that truncates the texts"
            )
        return self._logits(encoded)

    def _image_logits(self, images: Any) -> Floats:
        return self._logits(self.pipeline.image_processor(images=[*map(_in_colour, images)], return_tensors="np"))

    def _logits(self, encoded: Any) -> Floats:
        forward = Forward(self.pipeline.model)
        return forward.run(**{name: forward.tensor(np.asarray(cells)) for name, cells in encoded.items()}).astype(float)


def _in_colour(image: Any) -> Any:
    """As a PIL image, which is what the pipeline itself would make of it."""
    from PIL.Image import fromarray

    pixels = Image.of(image).pixels
    if pixels.dtype != np.uint8 or pixels.shape[2] not in USUAL_CHANNELS:
        raise InputError("an image-classification pipeline takes grey, RGB or RGBA images of uint8 from 0 to 255")
    return fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
