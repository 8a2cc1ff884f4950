"""An image as players: its regions, and the images that are left when some are absent."""

import zlib
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from ferroshap._data.draws import Draws
from ferroshap._data.masker import coalitions
from ferroshap._data.table import is_a
from ferroshap._data.tensors import TensorForm, is_tensor, to_array
from ferroshap._types import Array, Flags
from ferroshap.errors import InputError

#: The default grid has this many regions along each side.
GRID_SIDE = 8
#: The default blur is some passes of a box, whose side is this share of the image's longer side.
BLUR_SHARE, BLUR_PASSES = 1 / 4, 3
USUAL_CHANNELS = (1, 3, 4)
#: PIL's modes whose arrays say all about their colours.
PLAIN_MODES = ("L", "RGB", "RGBA", "I", "I;16", "F")


@dataclass(frozen=True, eq=False)
class Image:
    """Pixels shaped (height, width, channels), and the form in which the caller gave them."""

    pixels: Array
    #: Where the caller has the channels: 0, 2, or `None` for no such axis.
    channel_axis: int | None
    is_pil: bool
    tensor_form: TensorForm | None

    @classmethod
    def of(cls, image: Any) -> Self:
        cells = _cells(image, "the image")
        if cells.ndim == 4 and len(cells) == 1:  # A batch of one image is that image.
            cells = cells[0]
        if cells.ndim not in (2, 3) or not cells.size:
            raise InputError(
                "an image is shaped (height, width), (height, width, channels) or (channels, height, width), "
                f"not {cells.shape}; explain one image at a time"
            )
        is_pil = is_a(image, "PIL.Image", "Image")
        axis = None if cells.ndim == 2 else _channel_axis(cells.shape, usually_first=is_tensor(image), is_pil=is_pil)
        form = TensorForm.of(image) if is_tensor(image) else None
        return cls(_channels_last(cells, axis).copy(), axis, is_pil, form)

    def batch(self, images: Array) -> Any:
        """Images shaped (batch, height, width, channels) in the caller's form."""
        if self.channel_axis is None:
            images = images[..., 0]
        elif self.channel_axis == 0:
            images = np.ascontiguousarray(np.moveaxis(images, 3, 1))
        if self.is_pil:
            from PIL.Image import fromarray

            return [fromarray(image) for image in images]
        return self.tensor_form(images) if self.tensor_form else images

    def baseline(self, given: Any) -> Array:
        """What stands in for absent regions, in the shape and the dtype of the pixels."""
        pixels = self.pixels
        cells = _blurred(pixels) if given is None else self._fitted(_cells(given, "the baseline"))
        if pixels.dtype.kind != "f":
            cells = np.rint(cells.astype(float))
            low, high = (0, 1) if pixels.dtype.kind == "b" else (np.iinfo(pixels.dtype).min, np.iinfo(pixels.dtype).max)
            if cells.min() < low or cells.max() > high:
                raise InputError(f"the image holds {pixels.dtype}, so the baseline must lie from {low} to {high}")
        return np.broadcast_to(cells.astype(pixels.dtype), pixels.shape)

    def _fitted(self, cells: Array) -> Array:
        channels = self.pixels.shape[2]
        if cells.size in (1, channels) and cells.size == max(cells.shape, default=1):
            return cells.reshape(-1)
        if cells.ndim == 4 and len(cells) == 1:
            cells = cells[0]
        is_alike = cells.ndim == (2 if self.channel_axis is None else 3)
        if is_alike and (fitted := _channels_last(cells, self.channel_axis)).shape == self.pixels.shape:
            return fitted
        raise InputError(
            f"the baseline is shaped {cells.shape}; it must be one number, a colour of {channels} channels, "
            "or an image of the same shape as the image"
        )

    def regions(self, segments: Any) -> tuple[Array, list[int]]:
        """Each pixel's region, counted from 0, and the label of each region."""
        height, width, _ = self.pixels.shape
        if segments is None:
            segments = min(GRID_SIDE, height), min(GRID_SIDE, width)
        elif isinstance(segments, Integral):
            segments = segments, segments
        labels = _cells(segments, "segments")
        if labels.shape == (2,):
            labels = _grid(labels, height, width)
        if labels.shape != (height, width) or (labels.dtype.kind == "f" and (labels % 1).any()):
            raise InputError(
                f"segments must be a grid's (rows, columns), or whole numbers shaped {(height, width)} that label "
                f"each pixel's region, but it holds {labels.dtype} shaped {labels.shape}"
            )
        distinct, regions = np.unique(labels, return_inverse=True)
        return regions.reshape(height, width).astype(np.int32), [int(label) for label in distinct]


class ImageMasker:
    """An absent region shows the baseline."""

    def __init__(self, image: Image, baseline: Array, regions: Array) -> None:
        self._image, self._baseline, self._regions = image, baseline, regions

    def differs(self, row: int) -> Flags:
        unequal = (self._image.pixels != self._baseline).any(axis=2)
        return np.bincount(self._regions.ravel(), unequal.ravel())[None] > 0

    def key(self, row: int) -> list[int]:
        return [zlib.crc32(self._image.pixels.tobytes())]

    def mix(self, requests: list[tuple[int, Draws]]) -> Array:
        """Shaped (batch, height, width, channels)."""
        is_present = coalitions(*requests).take(self._regions, axis=1)
        return np.where(is_present[..., None], self._image.pixels, self._baseline)


def _cells(given: Any, what: str) -> Array:
    if is_a(given, "PIL.Image", "Image") and given.mode not in PLAIN_MODES:
        raise InputError(f"{what} is a PIL image in mode {given.mode!r}; pass its .convert('RGB')")
    try:
        cells = to_array(given) if is_tensor(given) else np.asarray(given)
    except ValueError:
        raise InputError(f"the rows of {what} differ in length") from None
    if cells.dtype.kind not in "biuf":
        raise InputError(f"{what} must be numbers, a tensor or a PIL image, not a {type(given).__name__}")
    if not np.isfinite(cells).all():
        raise InputError(f"{what} holds NaN or infinity; replace them with numbers")
    return cells


def _channel_axis(shape: tuple[int, ...], usually_first: bool, is_pil: bool) -> int:
    """The end with a usual number of channels. If both or neither have one, the library's custom decides."""
    may_be_first, may_be_last = shape[0] in USUAL_CHANNELS, shape[2] in USUAL_CHANNELS
    is_first = usually_first if may_be_first == may_be_last else may_be_first
    return 0 if is_first and not is_pil else 2


def _channels_last(cells: Array, axis: int | None) -> Array:
    return cells[..., None] if axis is None else np.moveaxis(cells, axis, 2)


def _blurred(pixels: Array) -> Array:
    from scipy.ndimage import uniform_filter

    side = 2 * max(1, round(BLUR_SHARE * max(pixels.shape[:2]) / 2)) + 1
    blurred = pixels.astype(float)
    for _ in range(BLUR_PASSES):
        blurred = uniform_filter(blurred, (side, side, 1))
    return blurred


def _grid(sides: Array, height: int, width: int) -> Array:
    """Regions of nearly equal size, numbered row by row."""
    rows, columns = sides.tolist()
    if sides.dtype.kind not in "iu" or not (1 <= rows <= height and 1 <= columns <= width):
        raise InputError(f"a grid needs 1 to {height} rows and 1 to {width} columns here, not {rows, columns}")
    row_of, column_of = np.arange(height) * rows // height, np.arange(width) * columns // width
    return row_of[:, None] * columns + column_of
