"""Guessing which feature another one interacts with, from its SHAP values alone."""

import numpy as np

from ferroshap._types import Array, Floats
from ferroshap.plots._features import Feature
from ferroshap.plots._view import View

#: A feature that interacts has SHAP values of its own, so only the leading ones are tried.
CANDIDATES = 30
#: The feature's own range is cut in at most this many slices, of about this many rows or more.
MOST_SLICES, ROWS_PER_SLICE = 20, 25
#: Each slice is split by the candidate into this many groups: few for numbers, more for labels.
NUMBER_GROUPS, LABEL_GROUPS = 4, 8


def strongest_partner(view: View, feature: int) -> int | None:
    """The feature that best accounts for how the SHAP values differ among rows with like values of `feature`."""
    candidates = [int(at) for at in view.leading(CANDIDATES) if at != feature and view.result.has_value(at)]
    if not candidates:
        return None
    own = Feature.of(view.result, feature)
    slices = _groups(own, MOST_SLICES if own.kind == "label" else min(MOST_SLICES, len(view.values) // ROWS_PER_SLICE))
    spread = _centred(view.values[:, feature], slices)
    if own.kind != "label":
        # A slope within a slice is the feature's own doing, and any correlated feature would get credit for it.
        spread = _without_slope(spread, _centred(np.nan_to_num(own.numbers, posinf=0, neginf=0), slices), slices)

    def variance_left(candidate: int) -> float:
        other = Feature.of(view.result, candidate)
        groups = _groups(other, LABEL_GROUPS if other.kind == "label" else NUMBER_GROUPS)
        cells = slices * (groups.max() + 1) + groups
        freedom = len(cells) - len(np.unique(cells))
        return float((_centred(spread, cells) ** 2).sum() / freedom) if freedom else np.inf

    return min(candidates, key=variance_left)


def _groups(feature: Feature, most: int) -> Array:
    """Rows with like values get the same small number, and missing cells get one of their own."""
    if feature.kind == "label":
        groups = np.minimum(feature.numbers, most - 1)
    else:
        groups = np.minimum(np.floor(feature.shades * most), max(0, most - 1))
    return np.nan_to_num(groups + 1).astype(int)


def _centred(numbers: Floats, groups: Array) -> Floats:
    means = np.bincount(groups, numbers) / np.maximum(np.bincount(groups), 1)
    return numbers - means[groups]


def _without_slope(y: Floats, x: Floats, groups: Array) -> Floats:
    squares = np.bincount(groups, x * x)
    slopes = np.bincount(groups, x * y) / np.where(squares > 0, squares, 1)
    return y - slopes[groups] * x
