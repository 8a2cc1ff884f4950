"""Spark ML's trees, alone or in a pipeline. What is loaded holds nothing of the JVM."""

from dataclasses import replace
from typing import Any

from ferroshap import core
from ferroshap._loaders.links import Link, Linked
from ferroshap._loaders.loader import LoadMember
from ferroshap._loaders.spark_ml_check import check_against_spark
from ferroshap._loaders.spark_ml_features import Encoder, as_category
from ferroshap._loaders.spark_ml_stages import Trace, kind_of
from ferroshap._loaders.spark_ml_trees import Node, as_arrays, read_trees
from ferroshap._model.coding import Coding
from ferroshap._model.head import Head
from ferroshap._model.inputs import Inputs
from ferroshap._model.model import Model
from ferroshap._model.outputs import Outputs, explained_classes
from ferroshap._model.parts import Part, Step, Trees
from ferroshap.errors import ModelError, UnsupportedError

REGRESSORS = {"DecisionTreeRegressionModel", "RandomForestRegressionModel", "GBTRegressionModel"}
#: Their leaves hold the weight of each class.
VOTERS = {"DecisionTreeClassificationModel", "RandomForestClassificationModel"}
BOOSTED_CLASSIFIER = "GBTClassificationModel"
SEARCHES = {"CrossValidatorModel", "TrainValidationSplitModel"}
#: Spark's boosted classifier sums to half of the log-odds.
LOG_ODDS_PER_MARGIN = 2.0
UNKNOWN_LABEL = "__unknown"


def load(source: Any, output: str, _: LoadMember) -> Model:
    *stages, final = _stages(source)
    if kind_of(final) not in {*REGRESSORS, *VOTERS, BOOSTED_CLASSIFIER}:
        raise UnsupportedError(
            f"Spark ML's {type(final).__name__} is not supported; only its decision trees, random forests and "
            "gradient-boosted trees are. Pass a function of pandas rows that gives the same predictions"
        )
    trees = read_trees(final)
    trace = Trace(stages, final.getFeaturesCol(), final.numFeatures)
    inputs, part = _read(final, trees, trace)

    check_against_spark([*stages, final], trace, trees, _model(final, trace, inputs, part, "prediction"))
    return _model(final, trace, inputs, part, output)


def _stages(source: Any) -> list[Any]:
    """The stages up to the one that predicts."""
    stages = _flattened(source)
    while len(stages) > 1 and kind_of(stages[-1]) == "IndexToString":
        stages.pop()
    return stages or [source]


def _flattened(source: Any) -> list[Any]:
    if hasattr(source, "fit"):
        raise ModelError(f"this {type(source).__name__} is not fitted; pass the model that its fit returns")
    if kind_of(source) in SEARCHES:
        return _flattened(source.bestModel)
    if kind_of(source) == "PipelineModel":
        return [inner for stage in source.stages for inner in _flattened(stage)]
    return [source]


def _read(final: Any, trees: list[list[Node]], trace: Trace) -> tuple[Inputs, Part]:
    """The caller's columns, and the trees behind a step that builds only the features which they split on."""
    nodes = [node for tree in trees for node in tree]
    categorical = {node.feature for node in nodes if node.categories is not None}
    # One feature of each column that a stage may refuse is built even if no tree reads it.
    one_of_each = {feature.column: at for at, feature in enumerate(trace.features) if not feature.is_plain}
    built = sorted({0, *one_of_each.values(), *(node.feature for node in nodes if node.feature is not None)})

    place = {column: at for at, column in enumerate(trace.columns)}
    features = []
    for at in built:
        feature = replace(trace.features[at], column=place[trace.features[at].column])
        features.append(feature.then(as_category) if at in categorical else feature)
    sources = tuple(frozenset([feature.column]) for feature in features)
    step = Step("the pipeline's stages", Encoder(tuple(features)), sources)

    names = tuple(name for column in trace.columns if (name := trace.given[column]) is not None)
    labels = {feature.column: feature.indexer for feature in features if feature.indexer}
    ensemble = _ensemble(final, trees, {feature: at for at, feature in enumerate(built)})
    return Inputs(names or None, len(place), labels), Part(Trees(ensemble), Coding(), (step,))


def _ensemble(final: Any, trees: list[list[Node]], column_of: dict[int, int]) -> core.Ensemble:
    kind = kind_of(final)
    weights = [1 / len(trees)] * len(trees)
    if kind.startswith("GBT"):
        scale = LOG_ODDS_PER_MARGIN if kind == BOOSTED_CLASSIFIER else 1.0
        weights = [scale * weight for weight in final.treeWeights]
    classes = explained_classes(final.numClasses) if kind in VOTERS else None
    batches = (as_arrays(tree, column_of, weight, classes) for tree, weight in zip(trees, weights, strict=True))
    base = [0.0] * (len(classes) if classes else 1)
    return core.Ensemble.from_arrays(batches, columns=len(column_of), base=base, float32=False)


def _model(final: Any, trace: Trace, inputs: Inputs, part: Part, output: str) -> Model:
    name = f"this {type(final).__name__}"
    if kind_of(final) in REGRESSORS:
        return Linked(inputs=inputs, part=part, link=Link(), name=name).model(output)

    classes = _classes(trace.labels_of(final.getLabelCol()), final.numClasses)
    if kind_of(final) == BOOSTED_CLASSIFIER:
        return Linked(inputs=inputs, part=part, link=Link("logistic"), classes=classes, name=name).model(output)
    outputs = Outputs.of_classifier("probability", "probability", classes)
    return Model(inputs=inputs, parts=(part,), head=Head.identity(part.engine.shape[1]), outputs=outputs)


def _classes(labels: tuple[str, ...] | None, count: int) -> list[Any]:
    """An indexer that keeps invalid labels adds a class for them."""
    if labels is None or count > len(labels) + 1:
        return list(range(count))
    return [*labels, UNKNOWN_LABEL][:count]
