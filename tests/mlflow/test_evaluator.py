import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models.evaluation import EvaluationResult
from numpy.testing import assert_allclose
from runs import PICKLED, evaluate
from sklearn.linear_model import LogisticRegression
from support import numeric, total

import ferroshap
from ferroshap.errors import InputError, ModelError, StorageError


@pytest.mark.parametrize("form", ["uri", "runs", "registry", "loaded"])
def test_metrics_arrive_once_and_linked_for_every_form_of_model(boosted, logged, form):
    model = {
        "uri": lambda: logged.model_uri,
        "runs": lambda: f"runs:/{logged.run_id}/model",
        "registry": lambda: f"models:/named/{mlflow.register_model(logged.model_uri, 'named').version}",
        "loaded": lambda: mlflow.pyfunc.load_model(logged.model_uri),
    }[form]()
    result, run, explanation = evaluate(model, boosted[1])
    assert_allclose(explanation.values, ferroshap.explain(*boosted).values, atol=1e-12)
    assert run.data.tags["ferroshap.method"] == "tree"
    [metric] = mlflow.MlflowClient().get_metric_history(run.info.run_id, "ferroshap.importance.a")
    assert metric.value == result.metrics["ferroshap.importance.a"] == pytest.approx(explanation.importance()["a"])
    of_model = mlflow.get_logged_model(logged.model_id).metrics
    linked = [metric for metric in of_model if metric.key == "ferroshap.importance.a"]
    assert [metric.dataset_digest for metric in linked] == [run.inputs.dataset_inputs[0].dataset.digest]


@pytest.mark.parametrize(
    ("evaluators", "config"),
    [
        (["regressor", "ferroshap"], {"ferroshap": {"explainability_nsamples": 20, "metric_prefix": "val_"}}),
        ("ferroshap", {"ferroshap": {"explainability_nsamples": 20, "metric_prefix": "val_"}}),
        (None, {"explainability_nsamples": 20, "metric_prefix": "val_"}),
    ],
)
def test_every_form_of_evaluators_and_config(boosted, logged, evaluators, config):
    model, X = boosted
    result, run, explanation = evaluate(
        logged.model_uri, X.assign(y=1.0), config, targets="y", model_type="regressor", evaluators=evaluators
    )
    assert (run.data.tags["ferroshap.rows"], run.data.tags["ferroshap.rows_given"]) == ("20", "300")
    assert "val_ferroshap.importance.a" in result.metrics
    assert_allclose(total(explanation), model.predict(X.iloc[explanation.row_positions]), atol=1e-5)
    joined = ferroshap.mlflow.load_explanation(run.info.run_id, data=X.assign(y=1.0))
    pd.testing.assert_frame_equal(joined.data, X.iloc[explanation.row_positions])
    with pytest.raises(InputError, match="made from 300"):
        ferroshap.mlflow.load_explanation(run.info.run_id, data=X[:299])


def test_the_raw_model_gets_the_signatures_column_order():
    X, y = numeric()
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = LogisticRegression().fit(X, np.where(y > 0, "yes", "no"))
    with mlflow.start_run():
        logged = mlflow.sklearn.log_model(model, "model", signature=mlflow.models.infer_signature(frame), **PICKLED)
    config = {"pos_label": "no", "log_feature_values": True}
    explanation = evaluate(logged.model_uri, frame[list("edcba")].assign(id=1), config)[2]
    assert explanation.output_names == ["no"]
    assert_allclose(total(explanation), -model.decision_function(X))


def test_a_pyfunc_keeps_its_integer_signature_and_a_short_time_limit_cuts_rows():
    class Doubling(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input):
            return model_input["n"] * 2.0

    X = pd.DataFrame({"n": np.arange(50), "word": "same"})
    with mlflow.start_run():
        logged = mlflow.pyfunc.log_model(
            "model", python_model=Doubling(), signature=mlflow.models.infer_signature(X), pip_requirements=[]
        )
    assert_allclose(
        evaluate(logged.model_uri, X, {"background": X[:1], "log_feature_values": True})[2].values,
        np.outer(X["n"], [2, 0]),
    )
    assert evaluate(logged.model_uri, X, {"max_seconds": 0})[1].data.tags["ferroshap.rows"] == "1"


def test_any_feature_name_gets_its_own_metric():
    names = ["km", "km/h", "km_h", "KM", "a (%), [b]", "é\u0301名", "..", " ", "x" * 300]
    X = pd.DataFrame(numeric(rows=6, columns=len(names))[0], columns=names)
    _, run, explanation = evaluate(lambda rows: rows.sum(axis=1) ** 2, X)
    assert explanation.feature_names == names
    logged = [value for key, value in run.data.metrics.items() if key.startswith("ferroshap.importance.")]
    assert sorted(logged) == pytest.approx(sorted(explanation.importance()))


def test_arrays_take_the_given_feature_names():
    X, y = numeric(rows=8)
    explanation = evaluate(
        lambda rows: np.asarray(rows)[:, 0] ** 2, X, targets=y, feature_names=list("vwxyz"), model_type="regressor"
    )[2]
    assert explanation.importance().index[0] == "v"


def test_two_evaluations_in_one_run_and_a_saved_result(boosted, logged, tmp_path):
    with mlflow.start_run() as run:
        for rows in (10, 20):
            result = mlflow.models.evaluate(
                logged.model_uri, boosted[1][:rows], model_type="explain", evaluators="ferroshap"
            )
    assert [
        len(ferroshap.mlflow.load_explanation(run.info.run_id, name=name))
        for name in ("ferroshap", "ferroshap-2", None)
    ] == [10, 20, 20]
    result.save(tmp_path / "result")
    loaded = EvaluationResult.load(tmp_path / "result")
    assert loaded.metrics == result.metrics
    assert_allclose(loaded.artifacts["shap_values"].content.values, result.artifacts["shap_values"].content.values)
    assert loaded.artifacts["shap_beeswarm"].content.width > 500
    assert loaded.artifacts["shap_report"].content.startswith("<!doctype html>")


def test_a_failure_is_tagged_and_the_other_results_stay(boosted):
    X, arguments = boosted[1].assign(y=np.arange(300) % 2), {"targets": "y", "model_type": "classifier"}

    def labels(rows):
        return (rows["a"] > 0).astype(int)

    with mlflow.start_run() as run:
        result = mlflow.models.evaluate(labels, X, evaluators=["classifier", "ferroshap"], **arguments)
    assert "accuracy_score" in result.metrics
    assert mlflow.get_run(run.info.run_id).data.tags["ferroshap.status"] == "failed"
    with pytest.raises(StorageError, match="ModelError"):
        ferroshap.mlflow.load_explanation(run.info.run_id)
    with pytest.raises(ModelError, match="returns labels"):
        evaluate(labels, X, {"ignore_exceptions": False}, **arguments)


def test_static_data_and_the_off_switch_are_skipped(boosted, logged):
    X = boosted[1].assign(y=1.0, guess=1.0)
    for model, config, more in [
        (None, None, {"predictions": "guess"}),
        (logged.model_uri, {"log_model_explainability": False}, {}),
    ]:
        result, run, _ = evaluate(model, X, config, targets="y", model_type="regressor", **more)
        assert not result.artifacts
        assert "ferroshap.status" not in run.data.tags


def test_the_positive_class_of_a_function_that_gives_probabilities(boosted):
    X = boosted[1][:20].assign(y=["no", "yes"] * 10)
    model = LogisticRegression().fit(X[["a"]], X["y"])
    arguments = {"targets": "y", "model_type": "classifier"}
    explanation = evaluate(lambda rows: model.predict_proba(rows[["a"]]), X, {"pos_label": "no"}, **arguments)[2]
    assert (explanation.output, explanation.output_names) == ("probability", ["no"])
    assert_allclose(total(explanation), model.predict_proba(X[["a"]])[:, 0])
