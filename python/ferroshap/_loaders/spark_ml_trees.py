"""Spark ML's trees. PySpark has no public way to read their nodes, and the private names that do are all here."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ferroshap.errors import UnsupportedError

BITS_PER_WORD = 32
#: Spark's mark for a split on a threshold, in place of a number of categories.
NO_CATEGORIES = -1


@dataclass(frozen=True)
class Node:
    prediction: float
    #: The weight of each class. In a regression tree, the total weight comes first.
    stats: list[float]
    #: Both are negative at a leaf.
    left: int = -1
    right: int = -1
    feature: int | None = None
    threshold: float = 0.0
    #: If they are given, these go left and every other cell goes right.
    categories: list[int] | None = None


def read_trees(model: Any) -> list[list[Node]]:
    """The nodes of each tree, with the root first."""
    try:
        texts = _as_json(getattr(model, "trees", [model]))
    except Exception as error:  # Py4J and Spark Connect fail in many ways.
        raise UnsupportedError(
            f"cannot read the trees of this {type(model).__name__}; build the explainer while its SparkSession runs, "
            "and not through Spark Connect"
        ) from error
    return [[_node(record) for record in sorted(json.loads(text), key=lambda record: record["id"])] for text in texts]


def as_arrays(nodes: list[Node], column_of: Mapping[int, int], weight: float, classes: range | None) -> dict[str, Any]:
    """One tree as `Ensemble.from_arrays` takes it. With `classes`, it gives the share of each of them."""
    stats = np.array([node.stats for node in nodes])
    if classes is not None:
        cover = stats.sum(axis=1)
        values = stats[:, classes] / np.where(cover > 0, cover, 1)[:, None]
    else:
        cover = stats[:, 0].copy()
        values = np.array([[node.prediction] for node in nodes])

    largest = max((code for node in nodes for code in node.categories or ()), default=0)
    words = np.zeros((len(nodes), largest // BITS_PER_WORD + 1), np.uint32)
    for at, node in enumerate(nodes):
        for code in node.categories or ():
            words[at, code // BITS_PER_WORD] |= np.uint32(1 << code % BITS_PER_WORD)
    return {
        "trees": [(len(nodes), 0)],
        "left": np.array([node.left for node in nodes], np.int64),
        "right": np.array([node.right for node in nodes], np.int64),
        "column": np.array([0 if node.feature is None else column_of[node.feature] for node in nodes], np.int64),
        "threshold": np.array([node.threshold for node in nodes], float),
        "missing_left": np.zeros(len(nodes), np.uint8),
        "cover": cover,
        "values": weight * values,
        "categories": (np.array([node.categories is not None for node in nodes], np.uint8), words),
    }


def _as_json(trees: list[Any]) -> list[str]:
    """The records in which Spark saves each tree. A call to the JVM for each node would take minutes on a forest."""
    from pyspark.sql import SparkSession

    jvm = SparkSession.active()._jvm
    records = getattr(getattr(jvm.org.apache.spark.ml.tree, "DecisionTreeModelReadWrite$NodeData$"), "MODULE$")
    as_list = jvm.scala.collection.JavaConverters.seqAsJavaList
    jackson = jvm.com.fasterxml.jackson
    accessor = jackson.annotation.PropertyAccessor
    visibility = getattr(jackson.annotation, "JsonAutoDetect$Visibility")
    writer = jackson.databind.ObjectMapper()
    writer.setVisibility(accessor.ALL, visibility.NONE)
    writer.setVisibility(accessor.FIELD, visibility.ANY)
    return [writer.writeValueAsString(as_list(records.build(tree._java_obj.rootNode(), 0)._1())) for tree in trees]


def _node(record: dict[str, Any]) -> Node:
    prediction, stats = record["prediction"], record["impurityStats"]
    left, right, split = record["leftChild"], record["rightChild"], record["split"]
    if left < 0:
        return Node(prediction, stats)
    feature, count, numbers = split["featureIndex"], split["numCategories"], split["leftCategoriesOrThreshold"]
    if count == NO_CATEGORIES:
        return Node(prediction, stats, left, right, feature, threshold=float(numbers[0]))
    # Spark tests the smaller set, so a cell that is in neither goes with the larger one.
    categories = {int(number) for number in numbers}
    if len(categories) > count // 2:
        categories, left, right = set(range(count)) - categories, right, left
    return Node(prediction, stats, left, right, feature, categories=sorted(categories))
