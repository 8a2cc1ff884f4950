"""Names for the array types that annotations use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Flags = NDArray[np.bool_]
