"""Checks a Spark ML model against Spark while it is loaded, on made-up rows, since executors have no JVM to ask."""

from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ferroshap._data.table import Table
from ferroshap._loaders.spark_ml_features import Encoder, Feature, OneHot, Recoded
from ferroshap._loaders.spark_ml_stages import Trace
from ferroshap._loaders.spark_ml_trees import Node
from ferroshap._model.model import Model
from ferroshap._model.outputs import explained_classes
from ferroshap._model.parts import Stages
from ferroshap.errors import InputError, ModelError

CHECKED_ROWS = 64
#: Both sides add up the same float64 leaves, in another order.
ROUNDING = 1e-9
ANSWER_COLUMN = "ferroshap_answer"


def check_against_spark(stages: list[Any], trace: Trace, trees: list[list[Node]], model: Model) -> None:
    """`model` must give a regressor's prediction or a classifier's probabilities."""
    rows = _made_up_rows(trace, trees)
    (part,) = model.parts
    matrix = Stages(Table.of(rows[trace.columns]), {}).encode(part)
    ours = model.head(model.margins([matrix]))
    theirs = _predict(stages, trace, rows)
    allowed = ROUNDING * max(1.0, part.engine.magnitude(matrix))
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=0, atol=allowed):
        raise ModelError(
            f"ferroshap's reading of this {type(stages[-1]).__name__} does not give Spark's own predictions; "
            "pass a function of pandas rows that does"
        )


def _made_up_rows(trace: Trace, trees: list[list[Node]]) -> Any:
    """A column for each that the stages take, with cells that they accept and that the splits tell apart."""
    splits: dict[int, list[float]] = defaultdict(list)
    for node in chain.from_iterable(trees):
        if node.feature is not None:
            either_side = [node.threshold, np.nextafter(node.threshold, np.inf)]
            splits[trace.features[node.feature].column].extend(node.categories or either_side)

    random, columns = np.random.default_rng(0), []
    for column, features in enumerate(trace.features_by_column()):
        candidates = _listed_cells(features) or [0.0, np.nan, *dict.fromkeys(map(float, splits[column]))]
        tried = [candidates[at] for at in random.permutation(len(candidates))[:CHECKED_ROWS]]
        accepted = [cell for cell in tried if _is_accepted(cell, features)] or tried
        columns.append([accepted[at] for at in random.integers(len(accepted), size=CHECKED_ROWS)])
    return pd.DataFrame(dict(enumerate(columns)))


def _listed_cells(features: list[Feature]) -> list[Any]:
    """The cells of a column that a stage knows by heart, if one does."""
    for feature in features:
        if feature.indexer:
            return [*feature.indexer.known, None]
    for change in (change for feature in features for change in feature.changes):
        if isinstance(change, Recoded):
            return list(change.codes)
        if isinstance(change, OneHot):
            return [float(code) for code in range(change.count)]
    return []


def _is_accepted(cell: Any, features: list[Feature]) -> bool:
    readers = tuple(Feature(0, each.indexer, each.changes) for each in features if not each.is_plain)
    try:
        Encoder(readers)(Table.of(np.array([[cell]], object)), {})
    except InputError:
        return False
    return True


def _predict(stages: list[Any], trace: Trace, rows: Any) -> Any:
    final = stages[-1]
    is_classifier = hasattr(final, "probabilityCol")
    try:
        frame = _as_spark(trace, rows)
        for stage in stages[:-1]:
            frame = stage.transform(frame)
        frame = final.transform(frame, {final.probabilityCol if is_classifier else final.predictionCol: ANSWER_COLUMN})
        answers = [row[0] for row in frame.select(ANSWER_COLUMN).collect()]
    except Exception as error:  # Py4J fails in many ways.
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"Spark could not run this model on the rows that check it: {cause}") from error
    if not is_classifier:
        return np.array(answers)[:, None]
    return np.array([answer.toArray() for answer in answers])[:, explained_classes(final.numClasses)]


def _as_spark(trace: Trace, rows: Any) -> Any:
    from pyspark.ml.linalg import Vectors, VectorUDT
    from pyspark.sql import SparkSession, types

    schema, columns = types.StructType(), []
    for at, name in enumerate(trace.given):
        if name is None:
            continue
        if at in trace.indexed:
            schema.add(name, types.StringType())
            columns.append([cell if isinstance(cell, str) else None for cell in rows[at]])
        else:
            schema.add(name, types.DoubleType())
            columns.append(rows[at].tolist())
    if trace.vector_column is not None:
        entries = rows[[at for at, name in enumerate(trace.given) if name is None]].to_numpy(float)
        schema.add(trace.vector_column, VectorUDT())
        columns.append([Vectors.dense(row) for row in entries])
    return SparkSession.active().createDataFrame(list(zip(*columns, strict=True)), schema).coalesce(1)
