"""Refusing results that cannot fit in memory, before any work is done."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from ferroshap._types import Floats
from ferroshap.errors import LimitError

ALWAYS_FITS = 1 << 26
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def result_array(shape: tuple[int, ...]) -> Floats:
    """Zeros of this shape. The system would grant far more than it has, and kill the process later."""
    size = 8 * math.prod(shape)
    with suppress(MemoryError):
        if size < ALWAYS_FITS or all(size < limit for limit in _limits()):
            return np.zeros(shape)
    way_out = "choose some with features=[...], or " if len(shape) == 4 else ""
    raise LimitError(
        f"the result, shaped {shape}, needs {size / 1e9:,.1f} GB, which is more memory than there is; "
        f"{way_out}merge features with groups=, or explain fewer rows at a time with Explainer.batches"
    )


def _limits() -> Iterator[int]:
    with suppress(AttributeError, ValueError):  # Windows has no sysconf, and grants only what it has.
        yield os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            yield int(Path(path).read_text())
