"""`explain_text` and `explain_image`: a value for each word of a text, or for each region of an image."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Literal

import numpy as np

from ferroshap import _loaders
from ferroshap._api.explanation import Explanation
from ferroshap._data.images import Image, ImageMasker
from ferroshap._data.text import TextMasker, spans_of
from ferroshap._loaders import media
from ferroshap._methods.options import Method, Options, Output
from ferroshap._methods.single import Solution, plan_for, solve
from ferroshap._model.outputs import Outputs
from ferroshap._result.sources import Picture, Source, Text
from ferroshap._types import Array
from ferroshap.errors import InputError

#: A batch of large images is cut to about this many numbers.
BATCH_CELLS = 1 << 25


def explain_text(
    model: Any,
    text: str,
    *,
    mask: str | None = None,
    pieces: Literal["words", "sentences"] | Iterable[str] | Iterable[tuple[int, int]] = "words",
    method: Method = "auto",
    output: Output = "auto",
    budget: int | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    batch_size: int = 32,
    progress: bool | None = None,
) -> Explanation:
    """Explain a model's output for one text, with a value for each word.

    Parameters
    ----------
    model
        A function of a list of strings, a scikit-learn text Pipeline, or a transformers text-classification pipeline.
    text : str
        The text to explain.
    mask : str, optional
        What replaces an absent word, or "" to remove it. By default a transformers pipeline gets its mask token,
        and for other models the word is removed.
    pieces : "words", "sentences" or list, default "words"
        What the players are. Words end at spaces, and in scripts without spaces each character is one. A list
        gives parts of the text in order, or their (start, stop) positions. What it leaves out is always present.
    method, output : str, default "auto"
        As for `explain`.
    budget : int, optional
        The most texts that the model gets, besides the whole one and the one with no words. By default 498.
    tolerance : float, optional
        Stop before the budget is spent, once the standard errors fall under this share of the values' range.
    seed : int, default 0
        The seed of all sampling.
    batch_size : int, default 32
        The most texts in one call of the model.
    progress : bool, optional
        Whether to show a bar. By default it shows for long work on a terminal or in a notebook.

    Returns
    -------
    Explanation
        One row, whose features are "word 0", "word 1" and so on. `data` holds the words, and `spans` their places.

    Examples
    --------
    >>> import ferroshap
    >>> result = ferroshap.explain_text(lambda texts: [text.count("good") for text in texts], "good food good")
    >>> result.data.tolist(), result.values.round(6)
    (['good', 'food', 'good'], array([1., 0., 1.]))
    """
    options = Options(method=method, output=output, budget=budget, tolerance=tolerance, seed=seed, progress=progress)
    _check_batch_size(batch_size)
    text = _checked_text(text)
    if not isinstance(mask, str | None):
        raise InputError(f"mask must be a string such as '[MASK]', or '' to remove absent words, not {mask!r}")
    spans = spans_of(text, pieces)
    loaded = media.load(model, "text", output, _loaders.load)
    masker = TextMasker(text, spans, (loaded.mask or "") if mask is None else mask)
    plan = plan_for(len(spans), options, "take fewer pieces, such as pieces='sentences'")
    solution = solve(masker, loaded.predict, plan, options, batch_size)
    noun = pieces.removesuffix("s") if isinstance(pieces, str) else "piece"
    names = [f"{noun} {at}" for at in range(len(spans))]
    return _explanation(solution, loaded.outputs, seed, names, np.array(masker.pieces, object), Text(text, spans))


def explain_image(
    model: Any,
    image: Any,
    baseline: Any = None,
    *,
    segments: Any = None,
    method: Method = "auto",
    output: Output = "auto",
    budget: int | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    batch_size: int = 32,
    progress: bool | None = None,
) -> Explanation:
    """Explain a model's output for one image, with a value for each region.

    Parameters
    ----------
    model
        A function of a batch of images, a PyTorch module, or a transformers image-classification pipeline.
        A function gets an array or a tensor with one more axis than the image, or a list of PIL images.
    image : array, tensor or PIL image
        Shaped (height, width), (height, width, channels) or (channels, height, width).
    baseline : number, colour or image, optional
        What absent regions show, on the image's own scale. By default, a strong blur of the image.
    segments : int, (rows, columns) or array, optional
        The size of a grid, or whole numbers shaped (height, width) that label each pixel's region.
        By default, a grid of 8 by 8.
    method, output : str, default "auto"
        As for `explain`.
    budget : int, optional
        The most images that the model gets, besides the whole one and the baseline. By default 498.
    tolerance : float, optional
        Stop before the budget is spent, once the standard errors fall under this share of the values' range.
    seed : int, default 0
        The seed of all sampling.
    batch_size : int, default 32
        The most images in one call of the model. Very large images go in smaller batches.
    progress : bool, optional
        Whether to show a bar. By default it shows for long work on a terminal or in a notebook.

    Returns
    -------
    Explanation
        One row, with a feature such as "region 0" for each label, in ascending order. A grid is numbered row by row.
        `data` holds each region's mean, and `values[segments]` gives each pixel the value of its region.

    Examples
    --------
    >>> import ferroshap, numpy as np
    >>> result = ferroshap.explain_image(lambda batch: batch.sum(axis=(1, 2)), np.eye(4), 0, segments=2)
    >>> result.values.round(6)
    array([2., 0., 0., 2.])
    """
    options = Options(method=method, output=output, budget=budget, tolerance=tolerance, seed=seed, progress=progress)
    _check_batch_size(batch_size)
    given = Image.of(image)
    regions, labels = given.regions(segments)
    masker = ImageMasker(given, given.baseline(baseline), regions)
    loaded = media.load(model, "image", output, _loaders.load)
    plan = plan_for(len(labels), options, "take fewer regions with segments=")
    batch_size = max(1, min(batch_size, BATCH_CELLS // given.pixels.size))
    solution = solve(masker, lambda images: loaded.predict(given.batch(images)), plan, options, batch_size)
    names = [f"region {label}" for label in labels]
    means = np.bincount(regions.ravel(), given.pixels.mean(axis=2, dtype=float).ravel()) / np.bincount(regions.ravel())
    return _explanation(solution, loaded.outputs, seed, names, means, Picture(given.pixels, regions))


def _check_batch_size(batch_size: Any) -> None:
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise InputError(f"batch_size must be a positive whole number, not {batch_size!r}")


def _checked_text(text: Any) -> str:
    if not isinstance(text, str):
        raise InputError(f"text must be one string, not a {type(text).__name__}; explain one text at a time")
    try:
        return text.encode().decode()
    except UnicodeEncodeError as error:
        raise InputError(f"the text is not valid Unicode at position {error.start}; decode it again") from None


def _explanation(
    solution: Solution, outputs: Outputs, seed: int, names: list[str], data: Array, source: Source
) -> Explanation:
    """Names tell only where features lie. What they hold is `data`, so that a result can be shared without it."""
    plan, values, errors, base = solution
    is_single = len(base) == 1
    kept = 0 if is_single else slice(None)
    return Explanation(
        values=values[:, kept],
        errors=None if errors is None else errors[:, kept],
        base_values=base[kept],
        axes=("feature",) if is_single else ("feature", "output"),
        data=data,
        sources=[source],
        feature_names=names,
        output_names=outputs.named(len(base)),
        method=plan.name,
        output=outputs.kind,
        units=outputs.units,
        background_size=1,
        budget=plan.budget,
        seed=seed,
        notes=(plan.note,) if plan.note else (),
    )
