from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models import MetricThreshold
from mlflow.models.evaluation.validation import ModelValidationFailedException
from numpy.testing import assert_allclose
from runs import curved, evaluate

import ferroshap
from ferroshap.errors import InputError, StorageError
from ferroshap.mlflow import compare_runs, load_explanation, log_explanation, log_importance


def run_with(log, logged, **arguments):
    with mlflow.start_run() as run:
        log(logged, **arguments)
    return run.info.run_id


def test_shares_and_drift_count_a_missing_feature_as_zero():
    importances = [{"a": 3, "b": 1}, {"b": 10, "a": 30}, {"a": 1, "b": 1, "c": 2}, {7: 5}, {"a": 0}]
    run_ids = [run_with(log_importance, pd.Series(importance)) for importance in importances]
    comparison = compare_runs(run_ids)
    assert_allclose(comparison.shares.iloc[:, 2][["a", "b", "c", "7"]], [0.25, 0.25, 0.5, 0])
    assert_allclose(comparison.drift, [0, 0, 0.5, 1, 0.5])
    top_shares = [mlflow.get_run(run_id).data.metrics["ferroshap.top_share"] for run_id in run_ids]
    assert top_shares == [0.75, 0.75, 0.5, 1, 0]
    with pytest.raises(StorageError, match="only importances"):
        load_explanation(run_ids[0])


@pytest.mark.parametrize("importance", [{}, {"a": -1}, {"a": np.nan}, {"a": np.inf}, {"a": "x"}, {1: 1, "1": 1}])
def test_importances_that_have_no_shares_are_refused(importance):
    with pytest.raises(InputError, match="importance must"):
        log_importance(importance)


def test_a_leak_fails_both_gates(boosted):
    X = boosted[1][:20]
    _, baseline, _ = evaluate(curved, X[["a", "b"]])
    config = {"baseline_run": baseline.info.run_id}
    same = evaluate(curved, X[["b", "a"]], config)[0]
    leaky, run, _ = evaluate(lambda rows: curved(rows) + 50 * np.tanh(rows["c"]), X[["a", "b", "c"]], config)

    assert same.metrics["ferroshap.drift"] == pytest.approx(0, abs=1e-12)
    drift = compare_runs([baseline.info.run_id, run.info.run_id]).drift.iloc[1]
    assert run.data.metrics["ferroshap.drift"] == pytest.approx(drift)
    for key in ("ferroshap.top_share", "ferroshap.drift"):
        gate = {key: MetricThreshold(threshold=0.8, greater_is_better=False)}
        mlflow.validate_evaluation_results(gate, same)
        with pytest.raises(ModelValidationFailedException, match=key):
            mlflow.validate_evaluation_results(gate, leaky)


def test_the_baseline_is_the_explanation_of_the_same_name(boosted):
    baseline = run_with(log_importance, {"z": 1}, name="test")
    log_importance({"a": 1, "b": 1}, run_id=baseline, name="train")
    X = boosted[1][["a", "b"]][:20]
    assert evaluate(curved, X, {"baseline_run": baseline, "name": "test"})[0].metrics["test.drift"] == pytest.approx(1)
    assert evaluate(curved, X, {"baseline_run": baseline, "name": "other"})[0].metrics["other.drift"] < 0.5
    with pytest.raises(StorageError, match="no-such-run"):
        evaluate(curved, X, {"baseline_run": "no-such-run", "ignore_exceptions": False})


def test_different_units_never_share_a_table(boosted):
    result = ferroshap.explain(boosted[0], boosted[1][:5])
    odds = run_with(log_explanation, replace(result, units="log-odds"))
    logs = run_with(log_importance, result.importance(), units="log")
    chances = run_with(log_explanation, replace(result, output="probability", units="probability"))
    older = run_with(log_explanation, result)
    mlflow.MlflowClient().delete_tag(older, "ferroshap.units")

    assert compare_runs([older, odds]).table.shape == (5, 2)
    wrapped = run_with(log_explanation, ferroshap.explain(curved, boosted[1][:5]))
    assert compare_runs([run_with(log_explanation, result), wrapped]).table.shape == (5, 2)
    for runs in ([odds, logs], [older, odds, logs], [older, chances]):
        comparison = compare_runs(runs)
        with pytest.raises(InputError, match="cannot share a table"):
            comparison.plot()
        assert_allclose(comparison.drift, 0)
