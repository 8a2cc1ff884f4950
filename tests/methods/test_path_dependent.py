"""Path-dependent values against their definition, on trees that are read from each library's own dump."""

import json
from typing import Any, NamedTuple

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn import ensemble, tree
from support import values_of

import ferroshap

COLUMNS, LONG_PATH = 10, 9
COALITIONS = np.arange(2**COLUMNS)


class Node(NamedTuple):
    cover: float
    value: float = 0.0
    column: int = -1
    children: Any = ()


def data():
    """Flags, so that every threshold parts 0 from 1, and uneven ones, so that covers matter."""
    rng = np.random.default_rng(0)
    X = (rng.random((4000, COLUMNS)) < np.linspace(0.3, 0.7, COLUMNS)).astype(float)
    return X, X.sum(axis=1) ** 2 / 10 + rng.normal(size=4000), rng.integers(1, 5, 4000).astype(float)


def worth(node, row):
    if not node.children:
        return np.full(len(COALITIONS), node.value)
    below, covers = [worth(child, row) for child in node.children], [child.cover for child in node.children]
    mean = np.average(below, axis=0, weights=covers if sum(covers) else None)
    return np.where(COALITIONS >> node.column & 1, below[int(row[node.column])], mean)


def longest_path(node, seen=frozenset()):
    return max((longest_path(child, seen | {node.column}) for child in node.children), default=len(seen))


def of_sklearn(member, values, at=0):
    nodes = member.tree_
    sides = [nodes.children_left[at], nodes.children_right[at]] if nodes.children_left[at] >= 0 else []
    children = [of_sklearn(member, values, side) for side in sides]
    return Node(nodes.weighted_n_node_samples[at], values[at], nodes.feature[at], children)


def single_tree(X, y, weights):
    model = tree.DecisionTreeRegressor(random_state=0).fit(X, y, weights)
    return model, [of_sklearn(model, model.tree_.value[:, 0, 0])]


def forest(X, y, weights):
    model = ensemble.RandomForestClassifier(2, random_state=0).fit(X, y > 3, weights)
    return model, [of_sklearn(member, member.tree_.value[:, 0, 1] / 2) for member in model.estimators_]


def bagging(X, y, weights):
    model = ensemble.BaggingRegressor(n_estimators=2, random_state=0).fit(X, y)
    return model, [of_sklearn(member, member.tree_.value[:, 0, 0] / 2) for member in model.estimators_]


def boosting(X, y, weights):
    model = ensemble.GradientBoostingRegressor(n_estimators=2, max_depth=COLUMNS).fit(X, y, weights)
    return model, [of_sklearn(member, 0.1 * member.tree_.value[:, 0, 0]) for [member] in model.estimators_]


def histogram_boosting(X, y, weights):
    model = ensemble.HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=None, min_samples_leaf=2).fit(X, y)

    def read(nodes, at=0):
        node = nodes[at]
        children = [] if node["is_leaf"] else [read(nodes, node["left"]), read(nodes, node["right"])]
        return Node(int(node["count"]), node["value"], node["feature_idx"], children)

    return model, [read(predictor.nodes) for [predictor] in model._predictors]


def of_xgboost(X, y, weights):
    model = xgboost.XGBRegressor(n_estimators=2, max_depth=COLUMNS, reg_lambda=0, n_jobs=1)
    model.fit(X, y, sample_weight=weights)

    def read(node):
        children = [read(child) for child in node.get("children", [])]
        return Node(node["cover"], float(np.float32(node.get("leaf", 0))), int(node.get("split", "f0")[1:]), children)

    return model, [read(json.loads(dump)) for dump in model.get_booster().get_dump(with_stats=True, dump_format="json")]


def of_lightgbm(X, y, weights):
    model = lightgbm.LGBMRegressor(n_estimators=2, num_leaves=600, min_child_samples=2, verbose=-1, n_jobs=1)

    def read(node):
        if "leaf_value" in node:
            return Node(node["leaf_count"], node["leaf_value"])
        return Node(
            node["internal_count"], 0, node["split_feature"], [read(node["left_child"]), read(node["right_child"])]
        )

    return model.fit(X, y), [read(one["tree_structure"]) for one in model.booster_.dump_model()["tree_info"]]


def of_catboost(X, y, weights):
    model = catboost.CatBoostRegressor(2, depth=COLUMNS, verbose=False, allow_writing_files=False, thread_count=1)
    model.fit(X, y, sample_weight=weights).save_model("model.json", format="json")

    def read(one, splits, leaf=0):
        if not splits:
            return Node(one["leaf_weights"][leaf], one["leaf_values"][leaf])
        children = [read(one, splits[:-1], 2 * leaf + side) for side in (0, 1)]
        return Node(children[0].cover + children[1].cover, 0, splits[-1]["float_feature_index"], children)

    with open("model.json") as file:  # noqa: PTH123
        return model, [read(one, one["splits"]) for one in json.load(file)["oblivious_trees"]]


@pytest.mark.parametrize(
    "build", [single_tree, forest, bagging, boosting, histogram_boosting, of_xgboost, of_lightgbm, of_catboost]
)
def test_values_equal_their_definition_on_long_paths(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, weights = data()
    model, trees = build(X, y, weights)
    assert max(map(longest_path, trees)) >= LONG_PATH
    wanted = np.array([values_of(sum(worth(root, row) for root in trees)) for row in X[:2]])
    # Each of these counts takes another kernel.
    for count in (2, 40, 4000):
        assert_allclose(ferroshap.explain(model, X[:count]).values[:2], wanted, rtol=0, atol=1e-11)
