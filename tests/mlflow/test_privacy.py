import logging

import mlflow
import numpy as np
import pytest
from numpy.testing import assert_allclose
from runs import evaluate, log_function, log_sklearn, uploaded
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ferroshap
from ferroshap.errors import StorageError


@pytest.mark.parametrize("log_feature_values", [False, True])
def test_rows_are_uploaded_only_on_request(labelled, tmp_path, log_feature_values):
    model, X = labelled
    X = X.assign(shop=X["shop"].astype(object).mask(X.index == 0, "top-secret"))
    _, run, explanation = evaluate(log_sklearn(model), X, {"log_feature_values": log_feature_values})
    assert any(b"top-secret" in data for data in uploaded(run, tmp_path).values()) == log_feature_values
    assert (explanation.data is not None) == log_feature_values
    assert "top-secret" not in str(run.data.tags)


@pytest.mark.parametrize("kind", ["ridge", "probability", "pyfunc", "one term"])
def test_linear_values_count_as_feature_values(boosted, tmp_path, caplog, monkeypatch, kind):
    X = boosted[1][:40]
    y = X["a"] - X["b"]
    ridge = Ridge().fit(X, y)
    uri = {
        "ridge": lambda: log_sklearn(ridge),
        "probability": lambda: log_sklearn(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y > 0)),
        "pyfunc": lambda: log_function(lambda rows: ridge.predict(rows).astype(np.float32)),
        "one term": lambda: log_function(lambda rows: rows["a"] * rows["b"] + 3 * rows["c"]),
    }[kind]()
    config = {"output": "prediction", "ignore_exceptions": False}
    monkeypatch.setattr(logging.getLogger("mlflow.ferroshap"), "handlers", [caplog.handler])
    run = evaluate(uri, X, config)[1]
    files = uploaded(run, tmp_path)
    assert set(files) == {"shap_importance.json", "shap_bar.png", "shap_beeswarm.png", "shap_report.html"}
    assert "log_feature_values" in run.data.tags["ferroshap.values"]
    assert "log_feature_values" in caplog.text
    with pytest.raises(StorageError, match="log_feature_values"):
        ferroshap.mlflow.load_explanation(run.info.run_id)

    _, open_run, explanation = evaluate(uri, X, config | {"log_feature_values": True})
    assert ferroshap.mlflow.compare_runs([run.info.run_id, open_run.info.run_id]).drift.max() < 1e-12
    explanation.report(tmp_path / "summary.html", feature_values=False, per_row=False)
    assert files["shap_report.html"] == (tmp_path / "summary.html").read_bytes()


def test_log_explanation_logs_the_linear_values_that_it_is_given(boosted):
    X = boosted[1]
    result = ferroshap.explain(Ridge().fit(X, X["a"]), X)
    with mlflow.start_run() as run:
        ferroshap.mlflow.log_explanation(result)
    assert_allclose(ferroshap.mlflow.load_explanation(run.info.run_id).values, result.values)
