"""The rows and backgrounds that shap takes, such as a DMatrix or a masker."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ferroshap.errors import InputError, UnsupportedError


class Rows(NamedTuple):
    cells: Any
    names: list[Any] | None
    offset: NDArray[Any] | None = None


class _Background(NamedTuple):
    rows: Any
    weights: NDArray[Any] | None = None


def rows_of(X: Any) -> Rows:
    libraries = libraries_of(X)
    if "xgboost" in libraries:
        margins = X.get_base_margin()
        return Rows(_cells_of_dmatrix(X), X.feature_names, margins.reshape(X.num_row(), -1) if margins.size else None)
    if "catboost" in libraries:
        X = _cells_of_pool(X)
    return Rows(X, columns_of(X))


def columns_of(rows: Any) -> list[Any] | None:
    if isinstance(rows, pd.Series):
        return list(rows.index)
    names = getattr(rows, "column_names", getattr(rows, "columns", None))  # Arrow's `columns` are its cells.
    return None if names is None else list(names)


def _cells_of_dmatrix(matrix: Any) -> Any:
    """A DMatrix leaves out its missing cells, and holds categories as codes. Newer ones keep the labels too."""
    stored = matrix.get_data().tocoo()
    cells = np.full((matrix.num_row(), matrix.num_col()), np.nan, np.float32)
    cells[stored.row, stored.col] = stored.data

    has_categories = "c" in (matrix.feature_types or ())
    labels = {}
    if has_categories and hasattr(matrix, "get_categories"):
        columns = matrix.get_categories(export_to_arrow=True).to_arrow()
        labels = {name: own.to_pylist() for name, own in columns if own is not None}
    if matrix.feature_names is None or (has_categories and not labels):
        return cells

    frame = pd.DataFrame(cells, columns=matrix.feature_names)
    for name, own in labels.items():
        frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), own)
    return frame


def _cells_of_pool(pool: Any) -> Any:
    has_labels = pool.get_cat_feature_indices() or pool.get_text_feature_indices()
    if has_labels or pool.get_embedding_feature_indices() or pool.is_quantized():
        raise UnsupportedError("a Pool gives back its rows only if they are plain numbers; pass the table itself")
    if pool.get_baseline().size:
        raise UnsupportedError("a Pool's baseline is not supported; pass it to ferroshap.explain as offset=")
    names = pool.get_feature_names()
    return pd.DataFrame(pool.get_features(), columns=names) if all(names) else pool.get_features()


def background_of(data: Any) -> _Background:
    if "shap" in libraries_of(data):
        return _unwrapped(data)
    if isinstance(data, pd.Series):
        return _Background(data.to_frame().T.infer_objects())
    rows = rows_of(data).cells
    if hasattr(rows, "tocsr"):
        return _Background(rows.tocsr())
    if isinstance(rows, np.ndarray | list | tuple):
        return _Background(np.atleast_2d(rows))
    if not hasattr(rows, "shape"):
        raise InputError(f"data must be a table of background rows, not a {type(data).__name__}")
    return _Background(rows)


def _unwrapped(data: Any) -> _Background:
    """The rows that one of shap's own objects holds, with the column names that they had."""
    kind, weights = type(data).__name__, None
    if kind == "Independent":
        names = getattr(data, "feature_names", None)
    elif kind == "DenseData" and len(data.groups) == data.data.shape[1]:
        # Rows that came as an array have a list of made-up names.
        names = data.group_names if isinstance(data.group_names, pd.Index) else None
        weights = data.weights
    else:
        raise UnsupportedError(
            f"this {kind} is not supported as data; pass the rows themselves, "
            "or use ferroshap.Explainer with groups= for features that belong together"
        )
    return _Background(data.data if names is None else pd.DataFrame(data.data, columns=names).infer_objects(), weights)


def names_of(background: _Background | None, given: Sequence[str] | None) -> list[str] | None:
    if given is not None:
        return list(given)
    return None if background is None else columns_of(background.rows)


def libraries_of(thing: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(thing).__mro__}
