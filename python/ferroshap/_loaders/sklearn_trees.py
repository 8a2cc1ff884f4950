"""scikit-learn's trees, forests, boosting and isolation forests."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._loaders import black_box
from ferroshap._model.encoding import Coder, label_coder, numbers, refuse_unusable
from ferroshap._model.model import Link, Model, fitted_names
from ferroshap._types import Array, Floats

#: Trees cross into Rust about this many nodes at a time, which keeps the copies in cache.
BATCH_NODES = 8192
#: scikit-learn predicts slowly per tree, and a forest's trees are all stored alike.
CHECKED_TREES = 8


def load(source: Any) -> Model | None:
    from sklearn import ensemble, tree

    forests = ensemble.RandomForestRegressor, ensemble.RandomForestClassifier
    if isinstance(
        source, (tree.BaseDecisionTree, ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier, *forests)
    ):
        return _checked_in_part(source, _forest)
    if isinstance(source, ensemble.GradientBoostingRegressor | ensemble.GradientBoostingClassifier):
        return _boosting(source)
    if isinstance(source, ensemble.HistGradientBoostingRegressor | ensemble.HistGradientBoostingClassifier):
        return _histogram_boosting(source)
    return _isolation_forest(source) if isinstance(source, ensemble.IsolationForest) else None


def _checked_in_part(source: Any, build: Callable[[Any], Model]) -> Model:
    model = build(source)
    if hasattr(source, "estimators_"):
        part = copy.copy(source)
        part.estimators_, part.n_jobs, part.verbose = source.estimators_[:CHECKED_TREES], None, 0
        if len(part.estimators_) > 1 and source.estimators_[0].tree_.node_count > BATCH_NODES:
            del part.estimators_[1:]
        model.check = build(part).check
    return model


def _forest(source: Any) -> Model:
    members = getattr(source, "estimators_", [source])
    is_classifier = hasattr(source, "classes_")
    picks = [(target, 0) for target in range(source.n_outputs_)]
    if is_classifier:
        counts = np.atleast_1d(source.n_classes_).tolist()
        picks = [(target, label) for target, count in enumerate(counts) for label in range(count == 2, count)]
    targets, labels = np.transpose(picks)
    batches = _batches(members, lambda _, values: values[:, targets, labels] / len(members))
    model = _model(source, batches, [0.0] * len(picks))
    if is_classifier:
        model.output, model.output_names = "probability", black_box.class_names(source)
    predict = black_box.probabilities(source) if is_classifier else source.predict
    model.check_against(black_box.quietly(predict))
    return model


def _boosting(source: Any) -> Model | None:
    from sklearn.dummy import DummyClassifier, DummyRegressor

    start = source.init_
    if not (
        start == "zero"
        or isinstance(start, DummyRegressor)
        or (isinstance(start, DummyClassifier) and start.strategy == "prior")
    ):
        model = black_box.load(source, "raw")
        model.note = "The model starts from a fitted init, so it was explained as a black box."
        return model
    base = source._raw_predict_init(np.zeros((1, source.n_features_in_), np.float32))[0]
    batches = _batches(source.estimators_.ravel(), lambda _, values: source.learning_rate * values[:, 0], len(base))
    model = _model(source, batches, base.tolist())
    _add_link(model, source, len(base))
    model.check_against(black_box.quietly(getattr(source, "decision_function", source.predict)))
    return model


def _isolation_forest(source: Any) -> Model:
    members = source.estimators_
    has_subsets = source._max_features != source.n_features_in_

    def batch(at: int) -> dict[str, Any]:
        lengths = members[at].tree_.compute_node_depths() - 1 + _typical_depth(members[at].tree_.n_node_samples)
        [arrays] = _batches([members[at]], lambda *_: lengths[:, None] / len(members))
        return arrays | (
            {"column": source.estimators_features_[at][arrays["column"].clip(0)].astype(np.int64)}
            if has_subsets
            else {}
        )

    model = _model(source, map(batch, range(len(members))), [0.0])
    model.output_names = ["path length"]
    typical = _typical_depth(np.array([source.max_samples_]))
    model.check_against(black_box.quietly(lambda rows: -typical * np.log2(-source.score_samples(rows))))
    return model


def _typical_depth(samples: Array) -> Floats:
    """The mean depth of a failed search in a binary tree of this many samples."""
    many = 2 * (np.log(np.maximum(samples - 1, 1)) + np.euler_gamma) - 2 * (samples - 1) / np.maximum(samples, 1)
    return np.where(samples > 2, many, samples == 2)


def _batches(
    members: Sequence[Any], leaf_values: Callable[[Array, Floats], Floats], outputs: int = 1
) -> Iterator[dict[str, Any]]:
    """Tree `i` serves output `i % outputs`."""
    states, trees, total = [], [], 0
    for at, member in enumerate(members):
        state = member.tree_.__getstate__()
        states.append(state)
        trees.append((state["node_count"], at % outputs))
        total += state["node_count"]
        if total < BATCH_NODES and at + 1 < len(members):
            continue
        nodes, values = (_joined([state[key] for state in states]) for key in ("nodes", "values"))
        fields = {"left": "left_child", "right": "right_child", "column": "feature", "threshold": "threshold"}
        fields |= {"missing_left": "missing_go_to_left", "cover": "weighted_n_node_samples"}
        arrays: dict[str, Any] = {name: nodes[field] for name, field in fields.items()}
        if "split_kind" in (nodes.dtype.names or ()):
            arrays["categories"] = (nodes["split_kind"].view(np.uint8), nodes["left_cat_bitset"])
        yield arrays | {"trees": trees, "values": leaf_values(nodes, values)}
        states, trees, total = [], [], 0


def _joined(arrays: list[Array]) -> Array:
    """Many times faster than `np.concatenate` on small structured arrays."""
    if len(arrays) == 1:
        return arrays[0]
    return np.frombuffer(b"".join(arrays), arrays[0].dtype).reshape(-1, *arrays[0].shape[1:])  # type: ignore[arg-type]


def _model(source: Any, batches: Iterator[dict[str, Any]], base: list[float]) -> Model:
    from sklearn.utils import get_tags

    ensemble = core.Ensemble.from_arrays(batches, columns=source.n_features_in_, base=base, float32=True)
    coders = _coders(source, getattr(source, "_categorical_encoder", None))
    allows_missing = get_tags(source).input_tags.allow_nan

    def encode(table: Table) -> Any:
        matrix = numbers(table, coders)
        is_dense = isinstance(matrix, np.ndarray)
        refuse_unusable(
            matrix, table, allows_missing=allows_missing and is_dense, largest=float(np.finfo(np.float32).max)
        )
        return matrix

    return Model(engine=ensemble, encode=encode, names=fitted_names(source), width=source.n_features_in_)


def _coders(source: Any, encoder: Any) -> dict[int, Coder]:
    if encoder is None or not hasattr(encoder, "categories_"):
        return {}
    columns = zip(np.flatnonzero(source.is_categorical_).tolist(), encoder.categories_, strict=True)
    return {
        at: label_coder([label for label in labels.tolist() if label == label and label is not None], np.nan)
        for at, labels in columns
    }


def _add_link(model: Model, source: Any, outputs: int) -> None:
    if hasattr(source, "classes_"):
        model.link = Link("softmax") if outputs > 1 else Link("logistic", 2.0 if source.loss == "exponential" else 1.0)
        model.name_classes(source.classes_)


def _histogram_boosting(source: Any) -> Model:
    encoder = None if source._preprocessor is None else source._preprocessor.named_transformers_["encoder"]
    coders = _coders(source, encoder)
    # Inside the model, categorical columns come first.
    column_of = np.array(sorted(range(source.n_features_in_), key=lambda at: at not in coders))

    def batch(predictor: Any, output: int) -> dict[str, Any]:
        nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
        arrays = {
            "trees": [(len(nodes), output)],
            "left": np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
            "right": nodes["right"].astype(np.int64),
            "column": column_of[nodes["feature_idx"]].astype(np.int64),
            "threshold": nodes["num_threshold"].copy(),
            "missing_left": nodes["missing_go_to_left"].copy(),
            "cover": nodes["count"].astype(float),
            "values": nodes["value"].copy()[:, None],
        }
        return arrays | (
            {"categories": (nodes["is_categorical"].copy(), bitsets[nodes["bitset_idx"]])} if len(bitsets) else {}
        )

    batches = (batch(predictor, output) for round_ in source._predictors for output, predictor in enumerate(round_))
    base = source._baseline_prediction.ravel().tolist()
    ensemble = core.Ensemble.from_arrays(batches, columns=len(column_of), base=base, float32=False)
    model = Model(
        engine=ensemble, encode=lambda table: numbers(table, coders), names=fitted_names(source), width=len(column_of)
    )
    _add_link(model, source, len(base))
    model.check_against(lambda _, matrix: _raw_histogram_prediction(source, matrix, column_of))
    return model


def _raw_histogram_prediction(source: Any, matrix: Any, column_of: Array) -> Floats:
    """The model's own walk of its trees, on cells that are already coded."""
    coded = copy.copy(source)
    coded._preprocess_X = lambda rows, reset: rows
    return coded._raw_predict(
        np.ascontiguousarray((matrix if isinstance(matrix, np.ndarray) else matrix.toarray())[:, column_of], float),
        n_threads=1,
    )
