"""Results in shap's shapes."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ferroshap import Explanation
from ferroshap.compat._rows import Rows
from ferroshap.errors import UnsupportedError


class Found(NamedTuple):
    """In shap's shapes."""

    values: NDArray[Any]
    base_values: NDArray[Any]


def import_shap() -> Any:
    try:
        import shap
    except ImportError:
        raise UnsupportedError("calling this explainer needs shap: pip install shap, or use shap_values") from None
    return shap


def for_plots(shap: Any, found: Found, rows: Rows, names: list[str] | None) -> Any:
    cells = rows.cells if hasattr(rows.cells, "tocsr") else np.asarray(rows.cells)
    return shap.Explanation(found.values, base_values=found.base_values, data=cells, feature_names=rows.names or names)


def warn_of_sampling(result: Explanation) -> None:
    """An array has no place for the notes that say what was sampled, and why."""
    if result.notes and result.method != "tree":
        warnings.warn(" ".join(result.notes), stacklevel=4)
