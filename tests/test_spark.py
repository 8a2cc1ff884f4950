import shutil

import mlflow
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR
from support import mixed_frame

import ferroshap
from ferroshap.errors import InputError

pytestmark = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    settings = {"driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1", "ui.enabled": "false"}
    settings["sql.warehouse.dir"] = str(tmp_path_factory.mktemp("spark"))
    session = (
        SparkSession.builder.master("local[2]")
        .config(map={f"spark.{key}": value for key, value in settings.items()})
        .getOrCreate()
    )
    yield session
    session.stop()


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
        ((ferroshap.Explainer(model, output="probability"), frame), "fixed background"),
    ]:
        with pytest.raises(InputError, match=cause):
            ferroshap.spark.explain(*arguments)
