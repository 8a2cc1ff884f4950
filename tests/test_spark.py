import mlflow
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR
from spark_support import spark as spark
from support import mixed_frame
from xgboost import XGBClassifier

import ferroshap
from ferroshap.errors import InputError


def distributed(spark, X):
    return spark.createDataFrame(X.astype({"shop": object, "tier": object}).assign(id=range(len(X)), other="unused"))


@pytest.mark.parametrize("final", [RandomForestRegressor(5, max_depth=5), SVR()])
def test_pipelines_and_black_boxes_equal_a_local_call_under_any_partitioning(spark, final):
    X, y = mixed_frame(rows=60)
    X = X.astype({"shop": object, "tier": object}).rename(columns={"a": "unit.`price`"})
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["shop", "tier"]), remainder="passthrough"), final
    ).fit(X, y)
    explainer = ferroshap.Explainer(
        model, X[:8], **{"method": "sampling", "budget": 200} if isinstance(final, SVR) else {}
    )
    for partitions in (1, 5):
        found = ferroshap.spark.explain(
            explainer, distributed(spark, X).repartition(partitions), keep=["id"]
        ).toPandas()
        assert list(found) == ["id", *X, "base_value"]
        assert_allclose(found.sort_values("id")[list(X)], explainer(X).values, atol=1e-10)


@pytest.mark.usefixtures("store")
def test_several_outputs_and_logged_importance(spark, labelled):
    model, X = labelled
    explainer = ferroshap.Explainer(model)
    explained, local = (
        ferroshap.spark.explain(explainer, distributed(spark, X), keep=["id", "shop"], prefix="shap_"),
        explainer(X),
    )
    assert_allclose(np.stack(explained.orderBy("id").toPandas()["shap_b"]), local[:, "b"].values, atol=1e-12)
    ferroshap.mlflow.log_importance(ferroshap.spark.importance(explained))
    logged = ferroshap.mlflow.compare_runs(mlflow.last_active_run().info.run_id).table
    assert_allclose(logged.iloc[:, 0], local.importance())


def test_mistakes_are_refused_before_any_job(spark, labelled):
    model, X = labelled
    frame, explainer = distributed(spark, X[:5]), ferroshap.Explainer(model)
    for arguments, cause in [
        ((explainer, frame.drop("b")), "lacks 'b'"),
        ((explainer, frame, ["a"]), "prefix="),
        ((ferroshap.Explainer(model, X[:5], output="loss"), frame), "y"),
        ((ferroshap.Explainer(model, output="probability"), frame), "fixed background"),
    ]:
        with pytest.raises(InputError, match=cause):
            ferroshap.spark.explain(*arguments)


def test_kept_columns_of_any_type_pass_through(spark):
    time = "timestamp'2020-01-02 03:04:05'"
    kept = {
        "at": time,
        "visit": f"named_struct('start', {time}, 'stops', array({time}))",
        "seen": f"map('first', {time})",
        "local": "timestamp_ntz'2020-01-02 03:04:05'",
        "price": "1.50",
        "gap": "cast(null as timestamp)",
    }
    frame = spark.range(2).selectExpr("double(id) as x", *(f"{cell} as {name}" for name, cell in kept.items()))
    explainer = ferroshap.Explainer(RandomForestRegressor(2, random_state=0).fit(pd.DataFrame({"x": [0, 1]}), [0, 1]))
    assert ferroshap.spark.explain(explainer, frame, list(kept)).select(*kept).collect() == frame.drop("x").collect()


def test_a_timestamp_reaches_the_model_in_local_time(spark):
    background = pd.DataFrame({"at": pd.to_datetime(["2020-01-01 01:00"])})
    explainer = ferroshap.Explainer(lambda rows: rows["at"].dt.hour, background)
    found = ferroshap.spark.explain(explainer, spark.sql("select timestamp'2020-01-02 07:04:05' as at")).first()
    assert found.asDict() == pytest.approx({"at": 6, "base_value": 1})


def test_null_text_is_missing(spark):
    X = pd.DataFrame({"kind": ["a", "b", np.nan] * 10})
    steps = [SimpleImputer(strategy="constant", fill_value="gap"), OneHotEncoder(handle_unknown="ignore")]
    model = make_pipeline(*steps, RandomForestRegressor(5, random_state=0)).fit(X, [1, 2, 9] * 10)
    frame = spark.createDataFrame([("a",), ("b",), (None,)], "kind string")
    found = ferroshap.spark.explain(ferroshap.Explainer(model), frame).toPandas()
    assert_allclose(found.sum(axis=1), [1, 2, 9])


def test_a_vote_of_two_libraries_behind_a_pipeline(spark):
    X, y = mixed_frame(rows=80)
    X = X.astype({"shop": object, "tier": object})
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), ["shop", "tier"]), remainder="passthrough")
    members = [
        ("forest", RandomForestRegressor(3, random_state=0)),
        ("boosted", LGBMRegressor(n_estimators=3, verbose=-1)),
    ]
    model = make_pipeline(encoder, VotingRegressor(members)).fit(X, y)
    explainer = ferroshap.Explainer(model)
    found = ferroshap.spark.explain(explainer, distributed(spark, X), keep=["id"]).orderBy("id").toPandas()
    assert explainer(X).method == "tree"
    assert_allclose(found[list(X)], explainer(X).values, atol=1e-10)
    assert_allclose(found[[*X, "base_value"]].sum(axis=1), model.predict(X), atol=1e-5)


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_loss_and_offset_come_from_columns(spark, boosted, form):
    X = boosted[1][:40]
    sold, margin = (X["a"] > 0).astype(int), X["b"] / 2
    model = XGBClassifier(n_estimators=3, max_depth=2, min_child_weight=0).fit(form(X), sold, base_margin=margin)
    frame = spark.createDataFrame(X.assign(id=range(40), sold=sold, margin=margin))
    explainer = ferroshap.Explainer(model, form(X[:8]), output="loss")
    explained = ferroshap.spark.explain(explainer, frame, keep=["id", "sold"], y="sold", offset="margin")
    found = explained.orderBy("id").toPandas()
    chance = model.predict_proba(form(X), base_margin=margin)[np.arange(40), sold]
    assert list(found) == ["id", "sold", *X, "base_value"]
    assert_allclose(found[[*X, "base_value"]].sum(axis=1), -np.log(chance), atol=1e-5)
    with pytest.raises(InputError, match="y names 'bought'"):
        ferroshap.spark.explain(explainer, frame, y="bought")


def test_null_text_is_none_where_training_had_none(spark):
    X = pd.DataFrame({"kind": ["a", "b", None] * 10}, dtype=object)
    model = make_pipeline(OneHotEncoder(), RandomForestRegressor(5, random_state=0)).fit(X, [1, 2, 9] * 10)
    frame = spark.createDataFrame([("a",), ("b",), (None,)], "kind string")
    assert_allclose(ferroshap.spark.explain(ferroshap.Explainer(model), frame).toPandas().sum(axis=1), [1, 2, 9])
