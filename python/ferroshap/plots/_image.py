"""Values laid over an image."""

import numpy as np

from ferroshap._result.record import Record
from ferroshap._result.sources import Picture
from ferroshap._types import Array, Floats
from ferroshap.plots import _style as style
from ferroshap.plots._overlay import Overlay
from ferroshap.plots._style import Axes

#: The image's greys run from this to white, so that even its darkest parts show the colours over them.
DARKEST = 0.15
LONGEST_SIDE, KEY_INCHES = 5.0, 1.2


def image(result: Record, *, output: str | int | None = None, ax: Axes | None = None) -> Axes:
    """The image in grey, with red over the regions that raise the output and blue over those that lower it.

    Parameters
    ----------
    result : Explanation
        What `explain_image` gave.
    output : str or int, optional
        One of several outputs. By default, the highest.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ferroshap, numpy as np
    >>> ax = ferroshap.explain_image(lambda batch: batch.sum(axis=(1, 2)), np.eye(4), 0, segments=2).plot.image()
    """
    source = result.source(Picture)
    overlay = Overlay.of(result, output)
    height, width = LONGEST_SIDE * np.array(source.segments.shape) / max(source.segments.shape)
    ax = style.axes_or_new(ax, (max(width, 4) + KEY_INCHES, max(height, 2) + 0.5))
    ax.imshow(DARKEST + (1 - DARKEST) * _greys(source.pixels), cmap="gray", vmin=0, vmax=1)
    # Pixels of no region look up the last colour, which is clear.
    colours = np.vstack([overlay.colours(), np.zeros(4)]).astype(np.float32)
    ax.imshow(colours[source.segments], interpolation="nearest")
    ax.set_axis_off()
    style.caption(ax, overlay.summary)
    return style.finish(ax, overlay.key(ax).ax)


def _greys(pixels: Array) -> Floats:
    """From 0 to 1, whatever the scale of the pixels. A fourth channel of four is opacity."""
    channels = pixels[..., :3] if pixels.shape[2] == 4 else pixels
    brightness = channels.mean(axis=2, dtype=float)
    return (brightness - brightness.min()) / (np.ptp(brightness) or 1)
