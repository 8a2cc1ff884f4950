"""Everything that is read from scikit-learn by a private name. A name that a release lacks is a clear error."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
import sklearn

from ferroshap._types import Array, Floats
from ferroshap.errors import UnsupportedError


def _private[**Arguments, Result](read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(read)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return read(*arguments, **keywords)
        except (AttributeError, KeyError, ValueError) as error:
            raise UnsupportedError(
                f"scikit-learn {sklearn.__version__} stores this model in a way that ferroshap does not know "
                f"({error}); upgrade ferroshap, or pass the model's prediction function in its place"
            ) from error

    return guarded


@_private
def tree_tables(tree: Any) -> tuple[Array, Floats]:
    """A decision tree's nodes as a structured array, and their values."""
    state = tree.tree_.__getstate__()
    return state["nodes"], state["values"]


@_private
def node_arrays(nodes: Array) -> dict[str, Any]:
    """The nodes of decision trees, as `core.Ensemble.from_arrays` takes them."""
    arrays: dict[str, Any] = {
        "left": nodes["left_child"],
        "right": nodes["right_child"],
        "column": nodes["feature"],
        "threshold": nodes["threshold"],
        "missing_left": nodes["missing_go_to_left"],
        "cover": nodes["weighted_n_node_samples"],
    }
    if "split_kind" in (nodes.dtype.names or ()):
        arrays["categories"] = nodes["split_kind"].view(np.uint8), nodes["left_cat_bitset"]
    return arrays


@_private
def histogram_trees(model: Any) -> list[dict[str, Any]]:
    """Each tree of a histogram booster as a batch for the core. Its categorical columns are numbered first."""
    batches = []
    for trees in model._predictors:
        for output, tree in enumerate(trees):
            nodes, bitsets = tree.nodes, tree.raw_left_cat_bitsets
            batch = {
                "trees": [(len(nodes), output)],
                "left": np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
                "right": nodes["right"].astype(np.int64),
                "column": nodes["feature_idx"].astype(np.int64),
                "threshold": nodes["num_threshold"].copy(),
                "missing_left": nodes["missing_go_to_left"].copy(),
                "cover": nodes["count"].astype(float),
                "values": nodes["value"].copy()[:, None],
            }
            if len(bitsets):
                batch["categories"] = nodes["is_categorical"].copy(), bitsets[nodes["bitset_idx"]]
            batches.append(batch)
    return batches


@_private
def histogram_intercepts(model: Any) -> list[float]:
    return model._baseline_prediction.ravel().tolist()


@_private
def boosting_intercepts(model: Any) -> list[float]:
    return model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0].tolist()


@_private
def categories(model: Any) -> dict[int, list[Any]]:
    """The labels of each column that a tree model treats as categorical."""
    is_categorical = getattr(model, "is_categorical_", None)
    if is_categorical is None or not np.any(is_categorical):
        return {}
    is_histogram = type(model).__name__.startswith("Hist") or hasattr(model, "_predictors")
    encoder = model._preprocessor.named_transformers_["encoder"] if is_histogram else model._categorical_encoder
    columns = np.flatnonzero(is_categorical).tolist()
    return {at: labels.tolist() for at, labels in zip(columns, encoder.categories_, strict=True)}


@_private
def isolation_takes_subsets(forest: Any) -> bool:
    return forest._max_features != forest.n_features_in_


@_private
def one_hot_widths(encoder: Any) -> list[int]:
    return encoder._n_features_outs


@_private
def columns_taken(transformer: Any, name: str) -> list[int]:
    """The positions of the columns that one part of a ColumnTransformer takes."""
    return transformer._transformer_to_input_indices[name]


class Calibrated(NamedTuple):
    """One fold of a CalibratedClassifierCV."""

    estimator: Any
    method: str
    #: For each output: a slope and an intercept, or knots and heights.
    curves: list[tuple[Any, Any]]


@_private
def calibrated_folds(model: Any) -> list[Calibrated]:
    def curve(method: str, calibrator: Any) -> tuple[Any, Any]:
        if method == "isotonic":
            return calibrator.X_thresholds_, calibrator.y_thresholds_
        return (calibrator.beta_, 0.0) if method == "temperature" else (-calibrator.a_, -calibrator.b_)

    return [
        Calibrated(fold.estimator, fold.method, [curve(fold.method, calibrator) for calibrator in fold.calibrators])
        for fold in model.calibrated_classifiers_
    ]


def calibrates_logits() -> bool:
    """Whether calibration starts from the logits of probabilities. Earlier releases prefer `decision_function`."""
    from sklearn import calibration

    return hasattr(calibration, "_ensure_logits")
