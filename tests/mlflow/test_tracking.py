import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from urllib.request import urlopen

import mlflow
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ferroshap
from ferroshap.errors import StorageError
from ferroshap.mlflow._entry import Entry


def test_runs_are_compared_by_importance(boosted):
    result, run_ids = ferroshap.explain(*boosted), []
    for logged in (result, replace(result, values=2 * result.values)[:, :4]):
        with mlflow.start_run(run_name="same name") as run:
            ferroshap.mlflow.log_explanation(logged)
        run_ids.append(run.info.run_id)
    comparison = ferroshap.mlflow.compare_runs(run_ids)
    assert_allclose(comparison.table.loc["a"], result.importance()["a"] * np.array([1, 2]))
    assert np.isnan(comparison.table.loc["e"].iloc[1])
    assert len(comparison.plot().get_legend().get_texts()) == 2


def test_logging_outside_a_run_makes_one_and_groups_are_joined_back(boosted):
    result = ferroshap.explain(*boosted, groups={"ab": ["a", "b"]})
    ferroshap.mlflow.log_explanation(result)
    assert mlflow.active_run() is None
    assert ferroshap.mlflow.load_explanation(mlflow.last_active_run().info.run_id, data=boosted[1]).data.equals(
        result.data
    )


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Tracking goes to a real server on loopback. Yields a function that kills it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
        "--backend-store-uri",
        f"sqlite:///{tmp_path}/server.db",
    ]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    process = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *options], cwd=tmp_path, env=environment, start_new_session=True
    )

    def kill():
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    try:
        for _ in range(600):
            try:
                urlopen(f"http://127.0.0.1:{port}/health").close()
                break
            except OSError:
                time.sleep(0.2)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        mlflow.set_tracking_uri(f"http://127.0.0.1:{port}")
        mlflow.set_experiment("served")
        yield kill
    finally:
        kill()


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_a_real_server_and_its_going_away(server, boosted, tmp_path, monkeypatch):
    model, X = boosted
    with mlflow.start_run() as run:
        logged = mlflow.xgboost.log_model(model.get_booster(), "model", pip_requirements=[])
        mlflow.models.evaluate(logged.model_uri, X, model_type="explain", evaluators="ferroshap")
    result = ferroshap.mlflow.load_explanation(run.info.run_id)
    assert_allclose(result.values, ferroshap.explain(model, X).values, atol=1e-12)

    upload = Entry.upload
    monkeypatch.setattr(Entry, "upload", lambda *arguments: (server(), upload(*arguments)))
    with pytest.raises(StorageError, match="MLflow could not store the explanation"):
        ferroshap.mlflow.log_explanation(result, run_id=run.info.run_id)
    tags = mlflow.MlflowClient(f"sqlite:///{tmp_path}/server.db").get_run(run.info.run_id).data.tags
    assert (tags["ferroshap-2.status"], tags["ferroshap.latest"]) == ("incomplete", "ferroshap")
