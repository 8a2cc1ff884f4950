import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from spark_support import spark as spark
from support import classes, mixed_frame, total, values_of, worth_table

import ferroshap
from ferroshap.errors import InputError, ModelError, UnsupportedError

ml = pytest.importorskip("pyspark.ml")
from pyspark.ml import classification, feature, regression, tuning  # noqa: E402

FEATURES = ["a", "shop", "b", "tier"]
REGRESSORS = {"DecisionTreeRegressor": {}, "RandomForestRegressor": {"numTrees": 3}, "GBTRegressor": {"maxIter": 3}}


@pytest.fixture(scope="module")
def rows():
    X, y = mixed_frame(rows=400, levels=40)
    return X.astype({"shop": object, "tier": object}).assign(label=y, id=range(len(X)))


@pytest.fixture(scope="module")
def frame(spark, rows):
    return spark.createDataFrame(rows).coalesce(1).cache()


def preparation(one_hot=False, invalid="keep", drop_last=True):
    stages = [feature.StringIndexer(inputCols=["shop", "tier"], outputCols=["s", "t"], handleInvalid=invalid)]
    if one_hot:
        columns = {"inputCols": ["s", "t"], "outputCols": ["s1", "t1"]}
        stages.append(feature.OneHotEncoder(**columns, handleInvalid=invalid, dropLast=drop_last))
    columns = ["a", "s1", "b", "t1"] if one_hot else ["a", "s", "b", "t"]
    return [*stages, feature.VectorAssembler(inputCols=columns, outputCol="features", handleInvalid=invalid)]


def fitted(frame, *stages):
    return ml.Pipeline(stages=list(stages)).fit(frame)


def predictor(spark, model, column="prediction"):
    """Spark's own transform, as a function of pandas rows."""

    def predict(rows):
        kinds = ["double" if dtype.kind == "f" else "string" for dtype in rows.dtypes]
        schema = ", ".join(f"{name} {kind}" for name, kind in zip(rows, kinds, strict=True))
        cells = [
            [None if kind == "string" and pd.isna(cell) else cell for cell, kind in zip(row, kinds, strict=True)]
            for row in rows.to_numpy(object).tolist()
        ]
        found = [row[0] for row in model.transform(spark.createDataFrame(cells, schema)).select(column).collect()]
        found = np.array([cell.toArray() if hasattr(cell, "toArray") else cell for cell in found])
        return found[:, 1] if found.shape[1:] == (2,) else found

    return predict


def odd_rows(rows):
    """With an unseen label, a missing one and a missing number."""
    X = rows[FEATURES][:6].copy()
    X.loc[0, "shop"], X.loc[1, "tier"], X.loc[2, "a"] = "new", None, np.nan
    return X


def assert_enumerates(model, predict, X, background, **options):
    """Spark is asked once, for the mixed rows of all of `X`."""
    asked = []
    for row in range(len(X)):
        worth_table(lambda mixed: asked.append(mixed) or np.zeros(len(mixed)), X, background, row)
    answers = np.split(predict(pd.concat(asked, ignore_index=True)), len(X))
    worths = [worth_table(lambda _, answer=answer: answer, X, background, 0) for answer in answers]
    result = ferroshap.explain(model, X, background, **options)
    assert_allclose(result.values, [values_of(worth) for worth in worths], atol=1e-9)
    assert_allclose(total(result), [worth[-1] for worth in worths], atol=1e-9)
    return result


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("DecisionTreeRegressor", {}),
        ("RandomForestRegressor", {"one_hot": True}),
        ("GBTRegressor", {"one_hot": True, "drop_last": False}),
    ],
)
def test_regressors_equal_enumeration(spark, frame, rows, name, how):
    final = getattr(regression, name)(maxBins=64, maxDepth=6, seed=0, **REGRESSORS[name])
    model = fitted(frame, *preparation(**how), final)
    result = assert_enumerates(model, predictor(spark, model), odd_rows(rows), rows[FEATURES][50:58])
    assert (result.method, result.feature_names) == ("tree", FEATURES)
    assert any("'shop' holds labels that the model never saw" in note for note in result.notes)


@pytest.mark.parametrize(
    ("name", "options", "names"),
    [
        ("DecisionTreeClassifier", {}, ["no", "yes"]),
        ("RandomForestClassifier", {"numTrees": 3}, ["high", "low", "mid"]),
        ("GBTClassifier", {"maxIter": 3}, ["no", "yes"]),
    ],
)
def test_classifiers_equal_enumeration(spark, rows, name, options, names):
    labelled = rows.assign(grade=np.array(names)[classes(rows["label"], len(names))]).drop(columns="label")
    model = fitted(
        spark.createDataFrame(labelled).coalesce(1),
        feature.StringIndexer(inputCol="grade", outputCol="label", stringOrderType="alphabetAsc"),
        *preparation(),
        getattr(classification, name)(maxBins=64, seed=0, **options),
        feature.IndexToString(inputCol="prediction", outputCol="answer", labels=names),
    )
    predict, X = predictor(spark, model, "probability"), odd_rows(rows)
    result = assert_enumerates(model, predict, X, rows[FEATURES][50:58], output="probability")
    assert result.output_names == (["yes"] if len(names) == 2 else names)

    default, probability = ferroshap.explain(model, X), total(result)
    is_boosted = name == "GBTClassifier"
    assert default.units == ("log-odds" if is_boosted else "probability")
    assert_allclose(total(default), np.log(probability / (1 - probability)) if is_boosted else probability, atol=1e-9)


def test_without_a_background_the_weights_of_training_stand_in(spark):
    cells = [(0.0, 0.0, 0.0, 3.0), (0.0, 1.0, 1.0, 1.0), (1.0, 0.0, 10.0, 2.0), (1.0, 1.0, 14.0, 6.0)]
    model = fitted(
        spark.createDataFrame(cells, ["a", "b", "label", "weight"]),
        feature.VectorAssembler(inputCols=["a", "b"], outputCol="features"),
        regression.DecisionTreeRegressor(weightCol="weight"),
    )
    # The root splits on a. These are the weighted means with nothing, a, b and both known to be 1.
    worth = np.array([105 / 12, 104 / 8, (4 * 1 + 8 * 14) / 12, 14])
    assert_allclose(ferroshap.explain(model, pd.DataFrame({"a": [1], "b": [1]})).values[0], values_of(worth))


def test_a_pipeline_is_explained_on_the_executors_and_without_spark(spark, frame, rows):
    model = fitted(frame, *preparation(), regression.GBTRegressor(maxIter=2, maxBins=64, seed=0))
    explainer = ferroshap.Explainer(ml.PipelineModel([ml.PipelineModel(model.stages[:2]), model.stages[2]]))
    found = ferroshap.spark.explain(explainer, frame.repartition(2), keep=["id"]).toPandas().sort_values("id")
    assert_allclose(found[[*FEATURES, "base_value"]].sum(axis=1), predictor(spark, model)(rows[FEATURES]))

    program = """
import pickle, sys
sys.modules["pyspark"] = sys.modules["py4j"] = None
explainer, rows = pickle.load(sys.stdin.buffer)
print(explainer(rows).values[0, 0])
"""
    pickled = pickle.dumps((explainer, rows[FEATURES][:1]))
    printed = subprocess.run([sys.executable, "-c", program], input=pickled, capture_output=True, check=True).stdout
    assert float(printed) == pytest.approx(found["a"].iloc[0])


def test_trees_alone_take_a_vector(frame):
    vectors = fitted(frame, *preparation()).transform(frame)
    model = regression.RandomForestRegressor(numTrees=2, maxBins=64, seed=0).fit(vectors)
    explainer = ferroshap.Explainer(model)
    found = ferroshap.spark.explain(explainer, model.transform(vectors), keep=["prediction"]).toPandas()
    assert list(found) == ["prediction", "a", "s", "b", "t", "base_value"]
    assert_allclose(found.iloc[:, 1:].sum(axis=1), found["prediction"])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_cell_that_is_no_category_goes_with_the_larger_set(spark, sign):
    frame = spark.range(20).selectExpr("string(id % 5) as kind", f"double(id % 5 = 3) * {sign} as label")
    indexer = feature.StringIndexer(inputCol="kind", outputCol="code")
    assembler = feature.VectorAssembler(inputCols=["code"], outputCol="features")
    tree = fitted(frame, indexer, assembler, regression.DecisionTreeRegressor()).stages[-1]
    cells = np.array([0, 3, 0.5, 3.5, -1, 99, np.nan])[:, None]
    assert_allclose(
        total(ferroshap.explain(tree, cells)), [tree.predict(ml.linalg.Vectors.dense(row)) for row in cells], atol=1e-12
    )


def test_numbers_and_flags_as_labels(spark):
    frame = spark.range(120).selectExpr(
        "int(id % 5) * 100 as whole",
        "float(id % 3 / 10) as single",
        "if(id % 4 = 3, double('NaN'), id % 4 * 1e7) as large",
        "id % 7 = 0 as flag",
        "double(id % 6) * 2.5 as step",
        "double(id % 5 * (id % 3) + id % 4 + id % 6 % 4 + if(id % 7 = 0, 9, 0)) as label",
    )
    model = fitted(
        frame,
        feature.StringIndexer(inputCols=["whole", "single", "large"], outputCols=["w", "s", "l"], handleInvalid="keep"),
        feature.VectorAssembler(inputCols=["w", "s", "l", "flag", "step"], outputCol="vector"),
        feature.VectorIndexer(inputCol="vector", outputCol="features", maxCategories=6),
        regression.DecisionTreeRegressor(maxDepth=7),
    )
    predicted = model.transform(frame)
    found = ferroshap.spark.explain(ferroshap.Explainer(model), predicted, keep=["prediction"]).toPandas()
    assert_allclose(found.iloc[:, 1:].sum(axis=1), found["prediction"], atol=1e-9)
    with pytest.raises(InputError, match=r"'step'.*VectorIndexer"):
        ferroshap.explain(model, frame.drop("label").toPandas().assign(step=1.0))


def test_cells_that_spark_refuses_are_refused(frame, rows):
    model = fitted(frame, *preparation(True, "error"), regression.DecisionTreeRegressor(maxDepth=1))
    explainer, X = ferroshap.Explainer(model), odd_rows(rows)
    for row, cause in enumerate(["'shop'.*StringIndexer", "'tier'.*StringIndexer", "'a'.*VectorAssembler"]):
        with pytest.raises(InputError, match=cause):
            explainer(X[row : row + 1])


def test_other_models_and_stages_are_refused_by_name(frame):
    assembler = feature.VectorAssembler(inputCols=["a", "b"], outputCol="vector")
    scaler = feature.StandardScaler(inputCol="vector", outputCol="features")
    scaled = fitted(frame, assembler, scaler, regression.DecisionTreeRegressor(maxDepth=1))
    linear = fitted(frame, assembler, regression.LinearRegression(featuresCol="vector"))
    twice = feature.VectorAssembler(inputCols=["vector"], outputCol="features")
    of_a_vector = fitted(assembler.transform(frame), twice, regression.DecisionTreeRegressor(maxDepth=1))
    for model, cause in [
        (scaled, "StandardScalerModel is not a supported stage"),
        (linear, "LinearRegressionModel is not supported"),
        (linear.stages[-1], "LinearRegressionModel is not supported"),
        (of_a_vector, "the trees read 2 features"),
    ]:
        with pytest.raises(UnsupportedError, match=cause):
            ferroshap.Explainer(model)
    with pytest.raises(ModelError, match="not fitted"):
        ferroshap.Explainer(ml.Pipeline(stages=[assembler]))


def test_a_misread_model_is_caught_by_sparks_own_prediction(frame, monkeypatch):
    from ferroshap._loaders import spark_ml

    model = fitted(frame, *preparation(), regression.DecisionTreeRegressor(maxBins=64))
    assert ferroshap.Explainer(tuning.CrossValidatorModel(model)).feature_names == FEATURES
    trees = spark_ml.read_trees(model.stages[-1])
    lowered = [[replace(node, threshold=np.nextafter(node.threshold, -np.inf)) for node in tree] for tree in trees]
    monkeypatch.setattr(spark_ml, "read_trees", lambda _: lowered)
    with pytest.raises(ModelError, match="Spark's own predictions"):
        ferroshap.Explainer(model)
