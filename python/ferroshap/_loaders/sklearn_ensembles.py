"""scikit-learn's votes, stacks, bags and AdaBoost."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import ensemble

from ferroshap._data.table import Table
from ferroshap._loaders.composing import Members, probabilities_of, scores_of
from ferroshap._loaders.loader import LoadMember, Opaque
from ferroshap._loaders.sklearn_trees import is_plain_tree, sum_of_trees
from ferroshap._model.coding import StrictCoding
from ferroshap._model.head import Head
from ferroshap._model.inputs import Inputs
from ferroshap._model.labels import Notes
from ferroshap._model.model import Model
from ferroshap._model.outputs import Outputs, explained_classes, explained_columns
from ferroshap._model.parts import Linear, Part, Step
from ferroshap._types import Array, Floats

#: The output that a stack takes from a member, by the method that it calls.
STACKED_OUTPUTS = {"predict": "prediction", "predict_proba": "probability", "decision_function": "raw"}


def load(source: Any, output: str, member: LoadMember) -> Model | None:
    method = _method(source, output)
    if method is None:
        return None
    if isinstance(source, ensemble.VotingClassifier | ensemble.VotingRegressor):
        members = _vote(source, method, member)
    elif isinstance(source, ensemble.StackingClassifier | ensemble.StackingRegressor):
        members = _stack(source, method, member)
    elif isinstance(source, ensemble.BaggingClassifier | ensemble.BaggingRegressor):
        members = _bag(source, method, member)
    elif isinstance(source, ensemble.AdaBoostClassifier):
        members = _boosted_votes(source, method)
    elif isinstance(source, ensemble.AdaBoostRegressor):
        members = _boosted_median(source, member)
    else:
        return None
    if method == "predict":
        return members.model(source, method, Outputs.of_regressor(output))
    return members.model(source, method, probabilities_of(source) if method == "predict_proba" else scores_of(source))


def _method(source: Any, output: str) -> str | None:
    """The one that gives this output, if there is one. A classifier's default is its probability."""
    if not type(source).__module__.startswith(("sklearn.ensemble", "imblearn.ensemble")):
        return None
    if not hasattr(source, "classes_"):
        return None if output == "probability" else "predict"
    is_raw = output == "raw" or (output == "auto" and not hasattr(source, "predict_proba"))
    method = "decision_function" if is_raw else "predict_proba"
    return method if hasattr(source, method) else None


def _vote(source: Any, method: str, member: LoadMember) -> Members:
    given = np.ones(len(source.estimators)) if source.weights is None else source.weights
    weights = [weight for weight, (_, voter) in zip(given, source.estimators, strict=True) if voter != "drop"]
    return Members.load(source.estimators_, STACKED_OUTPUTS[method], member).averaged(weights)


def _stack(source: Any, method: str, member: LoadMember) -> Members:
    methods = [name for name in source.stack_method_ if name != "drop"]
    if hasattr(source, "classes_") and ("predict" in methods or np.ndim(source.classes_[0])):
        raise Opaque("it stacks labels, or several targets", "A stack of one target's probabilities is far faster.")
    models = [member(one, STACKED_OUTPUTS[name]) for one, name in zip(source.estimators_, methods, strict=True)]
    if source.passthrough:
        models.append(_columns_themselves(source.n_features_in_))
    members, final = Members.of(models), source.final_estimator_
    if members.head.outputs != getattr(final, "n_features_in_", members.head.outputs):
        raise Opaque("a member gives its stack a score for each of two classes", "Stack its probabilities instead.")
    if (last := _as_linear(final, STACKED_OUTPUTS[method], member)) is not None:
        return replace(members, head=members.head.followed_by(last))
    predict = _Final(copy.deepcopy(final), method)
    gives = predict(np.zeros((1, members.head.outputs))).shape[1]
    return replace(members, head=members.head.call(predict, gives))


def _as_linear(final: Any, output: str, member: LoadMember) -> Head | None:
    """A linear model as a head on its own inputs."""
    try:
        model = member(final, output)
    except Opaque:
        return None
    [part, *others] = model.parts
    if others or part.steps or not isinstance(part.engine, Linear):
        return None
    columns = Head.identity(len(part.engine.coefficients))
    return columns.affine(part.engine.coefficients, part.engine.intercepts).followed_by(model.head)


def _columns_themselves(width: int) -> Model:
    part = Part(Linear(np.eye(width), np.zeros(width)), StrictCoding())
    return Model(inputs=Inputs(), parts=(part,), head=Head.identity(width), outputs=Outputs("raw", "output"))


@dataclass(frozen=True, eq=False)
class _Final:
    estimator: Any
    method: str

    def __call__(self, margins: Floats) -> Array:
        found = getattr(self.estimator, self.method)(margins)
        return explained_columns(found) if self.method == "predict_proba" else np.reshape(found, (len(margins), -1))


def _bag(source: Any, method: str, member: LoadMember) -> Members:
    estimators, count = source.estimators_, len(source.estimators_)
    if all(map(is_plain_tree, estimators)):

        def node_values(at: int) -> Floats:
            values = estimators[at].tree_.value / count
            return values[:, :, 0] if method == "predict" else values[:, 0] @ _placing(estimators[at], source)

        part = sum_of_trees(source, node_values, source.estimators_features_)
        return Members((part,), Head.identity(part.engine.shape[1]), {})
    if method == "predict_proba" and not hasattr(estimators[0], method):
        raise Opaque("its members vote with labels", "Members that give probabilities are far faster.")
    if method != "predict" and any(len(estimator.classes_) != source.n_classes_ for estimator in estimators):
        raise Opaque("some of its members never saw a class", "Give each of them more rows.")
    models = []
    for estimator, columns in zip(estimators, source.estimators_features_, strict=True):
        model = member(estimator, STACKED_OUTPUTS[method])
        subset = Step("bagging", _Subset(columns.copy()), tuple(frozenset([at]) for at in columns.tolist()))
        parts = tuple(replace(part, steps=(subset, *part.steps)) for part in model.parts)
        models.append(replace(model, inputs=Inputs(), parts=parts))
    return Members.of(models).averaged([1] * count)


def _placing(tree: Any, source: Any) -> Floats:
    """From a member's classes, which are positions among the ensemble's, to the ensemble's outputs."""
    return np.eye(source.n_classes_)[tree.classes_.astype(int)][:, explained_classes(source.n_classes_)]


@dataclass(frozen=True, eq=False)
class _Subset:
    columns: Array

    def __call__(self, table: Table, _: Notes) -> Table:
        cells = np.asarray(table.cells) if table.kind == "frame" else table.cells
        return Table.of(cells[:, self.columns])


def _boosted_votes(source: Any, method: str) -> Members:
    """Each tree gives its weight to one class, and takes it evenly from the others."""
    if not all(map(is_plain_tree, source.estimators_)) or source.n_classes_ < 2:
        raise Opaque("its members are not decision trees", "With trees, the values would come far faster.")
    classes, shares = source.n_classes_, source.estimator_weights_ / source.estimator_weights_.sum()
    votes = np.array([[-2.0], [2.0]]) if classes == 2 else (classes * np.eye(classes) - 1) / (classes - 1)

    def node_values(at: int) -> Floats:
        tree = source.estimators_[at]
        winners = tree.classes_[tree.tree_.value[:, 0].argmax(axis=1)]
        return shares[at] * votes[np.searchsorted(source.classes_, winners)]

    head = Head.identity(votes.shape[1])
    if method == "predict_proba":
        head = head.then("logistic") if classes == 2 else head.scaled(1 / (classes - 1)).then("softmax")
    return Members((sum_of_trees(source, node_values),), head, {})


def _boosted_median(source: Any, member: LoadMember) -> Members:
    members = Members.load(source.estimators_, "prediction", member)
    weights = source.estimator_weights_[: len(source.estimators_)].copy()
    return replace(members, head=members.head.call(_WeightedMedian(weights), 1))


@dataclass(frozen=True, eq=False)
class _WeightedMedian:
    weights: Floats

    def __call__(self, predictions: Floats) -> Floats:
        order = np.argsort(predictions, axis=1)
        reached = np.cumsum(self.weights[order], axis=1)
        middle = (reached < reached[:, -1:] / 2).sum(axis=1, keepdims=True)
        return np.take_along_axis(predictions, np.take_along_axis(order, middle, axis=1), axis=1)
