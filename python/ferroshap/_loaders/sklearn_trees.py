"""scikit-learn's trees, forests, boosting and isolation forests."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import get_tags

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._loaders import sklearn_private
from ferroshap._loaders.links import Link, Linked
from ferroshap._loaders.loader import LoadMember, Opaque
from ferroshap._loaders.witnesses import EstimatorWitness
from ferroshap._model.coding import Coding, StrictCoding
from ferroshap._model.head import Head
from ferroshap._model.inputs import Inputs
from ferroshap._model.labels import Labels
from ferroshap._model.model import Model
from ferroshap._model.outputs import Outputs, explained_classes
from ferroshap._model.parts import Part, Trees
from ferroshap._model.reference import Reference
from ferroshap._types import Array, Floats
from ferroshap.errors import UnsupportedError

#: Trees cross into Rust about this many nodes at a time, which keeps the copies in cache.
BATCH_NODES = 8192
#: scikit-learn predicts slowly per tree, and a forest's trees are all stored alike.
CHECKED_TREES = 8
FORESTS = (
    tree.BaseDecisionTree,
    ensemble.RandomForestRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier,
)


def load(source: Any, output: str, _: LoadMember) -> Model | None:
    if isinstance(source, FORESTS):
        return _forest(source, output)
    if isinstance(source, ensemble.GradientBoostingRegressor | ensemble.GradientBoostingClassifier):
        return _boosting(source, output)
    if isinstance(source, ensemble.HistGradientBoostingRegressor | ensemble.HistGradientBoostingClassifier):
        return _histogram_boosting(source, output)
    return _isolation_forest(source, output) if isinstance(source, ensemble.IsolationForest) else None


def _forest(source: Any, output: str) -> Model | None:
    is_classifier = hasattr(source, "classes_")
    if output == "probability" and not is_classifier:
        return None
    if is_classifier:
        outputs = Outputs.of_classifier("probability", "probability", source.classes_)
        counts = np.atleast_1d(source.n_classes_).tolist()
        picks = [(target, label) for target, count in enumerate(counts) for label in explained_classes(count)]
    else:
        outputs, picks = Outputs.of_regressor(output), [(target, 0) for target in range(source.n_outputs_)]
    targets, labels = np.transpose(picks)

    def mean_of(members: Sequence[Any]) -> Trees:
        batches = _batches(members, lambda values: values[:, targets, labels] / len(members))
        return _trees(batches, source.n_features_in_, [0.0] * len(picks))

    members, few = getattr(source, "estimators_", [source]), _snapshot(source)
    engine, engines = mean_of(members), None
    checked = 1 if members[0].tree_.node_count > BATCH_NODES else CHECKED_TREES
    if len(members) > checked:
        few.estimators_ = members[:checked]
        engines = (mean_of(few.estimators_),)
    inputs, head = _inputs(source), Head.identity(len(picks))
    witness = EstimatorWitness(few, "predict_proba" if is_classifier else "predict", inputs.names, inputs.labels)
    return Model(
        inputs=inputs,
        parts=(Part(engine, _coding(source, inputs)),),
        head=head,
        outputs=outputs,
        reference=Reference(witness, head, engines=engines),
        replaced_by_offset=None if is_classifier else 0.0,
    )


def _boosting(source: Any, output: str) -> Model:
    start = source.init_
    is_prior = isinstance(start, DummyClassifier) and start.strategy == "prior"
    if not (start == "zero" or is_prior or isinstance(start, DummyRegressor)):
        remedy = "With the default init, the values would be exact."
        raise Opaque("its gradient boosting starts from a fitted init", remedy, "raw" if output == "auto" else None)
    base = sklearn_private.boosting_intercepts(source)
    batches = _batches(source.estimators_.ravel(), lambda values: source.learning_rate * values[:, 0], len(base))
    inputs = _inputs(source)
    part = Part(_trees(batches, source.n_features_in_, base), _coding(source, inputs))
    return _linked(source, inputs, part, output)


def _histogram_boosting(source: Any, output: str) -> Model:
    inputs = _inputs(source)
    column_of = np.array(sorted(range(source.n_features_in_), key=lambda at: at not in inputs.labels))
    batches = (batch | {"column": column_of[batch["column"]]} for batch in sklearn_private.histogram_trees(source))
    base = sklearn_private.histogram_intercepts(source)
    trees = core.Ensemble.from_arrays(batches, columns=len(column_of), base=base, float32=False)
    return _linked(source, inputs, Part(Trees(trees), Coding(coders=inputs.labels)), output)


def _linked(source: Any, inputs: Inputs, part: Part, output: str) -> Model:
    if not hasattr(source, "classes_"):
        link = Link("exp" if source.loss in ("poisson", "gamma") else "identity")
    elif part.engine.shape[1] > 1:
        link = Link("softmax")
    else:
        link = Link("logistic", 2.0 if source.loss == "exponential" else 1.0)
    return linked_estimator(_snapshot(source), inputs, part, link, output)


def linked_estimator(snapshot: Any, inputs: Inputs, part: Part, link: Link, output: str) -> Model:
    """The model of an estimator that has one margin and a link, checked against its own methods."""
    classes = getattr(snapshot, "classes_", None)
    linked = Linked(inputs=inputs, part=part, link=link, classes=classes, name=f"this {type(snapshot).__name__}")

    def reference(head: Head, is_linked: bool) -> Reference:
        witness = partial(EstimatorWitness, snapshot, names=inputs.names, coders=inputs.labels)
        if classes is not None:
            return Reference(witness("predict_proba" if is_linked else "decision_function"), head)
        return Reference(witness("predict"), linked.model("prediction").head)

    return replace(linked, reference=reference).model(output)


def _isolation_forest(source: Any, output: str) -> Model:
    if output not in ("auto", "raw"):
        raise UnsupportedError("an IsolationForest predicts only labels and path lengths; use output='raw'")
    members = source.estimators_

    def path_lengths(at: int) -> Floats:
        nodes = members[at].tree_
        return (nodes.compute_node_depths() - 1 + _typical_depth(nodes.n_node_samples))[:, None] / len(members)

    subsets = source.estimators_features_ if sklearn_private.isolation_takes_subsets(source) else None
    inputs, head = _inputs(source), Head.identity(1)
    typical = float(_typical_depth(np.array([source.max_samples_]))[0])
    witness = _PathLengths(EstimatorWitness(_snapshot(source), "score_samples", inputs.names), typical)
    return Model(
        inputs=inputs,
        parts=(sum_of_trees(source, path_lengths, subsets),),
        head=head,
        outputs=Outputs("raw", "path length", ("path length",)),
        reference=Reference(witness, head),
    )


@dataclass(frozen=True)
class _PathLengths:
    scores: EstimatorWitness
    typical: float

    def __call__(self, table: Table, matrix: Any) -> Any:
        return -self.typical * np.log2(-self.scores(table, matrix))


def _typical_depth(samples: Array) -> Floats:
    """The mean depth of a failed search in a binary tree of this many samples."""
    many = 2 * (np.log(np.maximum(samples - 1, 1)) + np.euler_gamma) - 2 * (samples - 1) / np.maximum(samples, 1)
    return np.where(samples > 2, many, samples == 2)


def is_plain_tree(member: Any) -> bool:
    is_own = isinstance(member, tree.BaseDecisionTree) and type(member).__module__.startswith("sklearn.")
    return is_own and not sklearn_private.categories(member)


def sum_of_trees(source: Any, node_values: Callable[[int], Floats], subsets: Sequence[Array] | None = None) -> Part:
    """An ensemble's `estimators_` as one part, given each one's values by node and the columns that it was given."""

    def batch(at: int, member: Any) -> dict[str, Any]:
        nodes, _ = sklearn_private.tree_tables(member)
        arrays = sklearn_private.node_arrays(nodes)
        if subsets is not None:
            arrays["column"] = subsets[at][arrays["column"].clip(0)].astype(np.int64)
        return arrays | {"trees": [(len(nodes), 0)], "values": node_values(at)}

    batches = (batch(at, member) for at, member in enumerate(source.estimators_))
    trees = _trees(batches, source.n_features_in_, [0.0] * node_values(0).shape[1])
    return Part(trees, _coding(source, Inputs()))


def _batches(members: Sequence[Any], leaves: Callable[[Floats], Floats], outputs: int = 1) -> Iterator[dict[str, Any]]:
    """Tree `i` serves output `i % outputs`."""
    tables, trees, total = [], [], 0
    for at, member in enumerate(members):
        nodes, values = sklearn_private.tree_tables(member)
        tables.append((nodes, values))
        trees.append((len(nodes), at % outputs))
        total += len(nodes)
        if total >= BATCH_NODES or at + 1 == len(members):
            nodes, values = map(_joined, zip(*tables, strict=True))
            yield sklearn_private.node_arrays(nodes) | {"trees": trees, "values": leaves(values)}
            tables, trees, total = [], [], 0


def _joined(arrays: Sequence[Array]) -> Array:
    """Many times faster than `np.concatenate` on small structured arrays."""
    if len(arrays) == 1:
        return arrays[0]
    return np.frombuffer(b"".join(arrays), arrays[0].dtype).reshape(-1, *arrays[0].shape[1:])  # type: ignore[arg-type]


def _trees(batches: Iterable[dict[str, Any]], columns: int, base: list[float]) -> Trees:
    return Trees(core.Ensemble.from_arrays(batches, columns=columns, base=base, float32=True))


def _inputs(source: Any) -> Inputs:
    """To scikit-learn's encoders NaN is a missing cell, and None is a label like any other."""
    labels = {
        at: Labels(tuple(label for label in known if label == label))
        for at, known in sklearn_private.categories(source).items()
    }
    return replace(Inputs.of(source), labels=labels)


def _coding(source: Any, inputs: Inputs) -> Coding:
    allows_missing = get_tags(source).input_tags.allow_nan
    return StrictCoding(coders=inputs.labels, is_single=True, casts_together=True, allows_missing=allows_missing)


def _snapshot(source: Any) -> Any:
    """Training makes new trees and never changes one, so a copy may share them. A warm start extends their list."""
    snapshot = copy.copy(source)
    vars(snapshot).update({name: value.copy() for name, value in vars(source).items() if isinstance(value, list)})
    vars(snapshot).update({name: quiet for name, quiet in (("n_jobs", None), ("verbose", 0)) if name in vars(source)})
    return snapshot
