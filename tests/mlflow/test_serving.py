"""An explainer as a logged model."""

from pathlib import Path

import mlflow
import pytest
from numpy.testing import assert_array_equal
from runs import curved, evaluate

import ferroshap


def log(explainer, **arguments):
    with mlflow.start_run():
        return ferroshap.mlflow.log_explainer(explainer, **arguments).model_uri


def test_a_logged_tree_explainer_reloads_and_serves(labelled):
    model, X = labelled
    explainer = ferroshap.Explainer(model, X[:20])
    served = mlflow.pyfunc.load_model(log(explainer)).predict(X.assign(id=1))
    assert_array_equal(served["shap_shop/top"], explainer(X)[:, "shop", "top"].values)


@pytest.mark.parametrize("form", [str, Path, lambda path: ("tqdm>=4",)])
def test_extra_requirements_may_be_a_file(boosted, tmp_path, form):
    (path := tmp_path / "more requirements.txt").write_text("tqdm>=4\n")
    uri = log(ferroshap.Explainer(boosted[0]), extra_pip_requirements=form(path), pip_requirements=None)
    lines = Path(mlflow.pyfunc.get_model_dependencies(uri)).read_text().splitlines()
    assert "tqdm>=4" in lines
    assert any(line.startswith("ferroshap") for line in lines)


@pytest.mark.skipif(not hasattr(mlflow, "last_logged_model"), reason="models have no metrics before MLflow 3")
def test_the_explainer_is_not_credited_with_the_models_metrics(boosted):
    config = {"ferroshap": {"log_explainer": True}}
    data = boosted[1][:10].assign(y=1.0)
    run = evaluate(curved, data, config, targets="y", model_type="regressor", evaluators=["regressor", "ferroshap"])[1]
    assert run.data.tags["ferroshap.explainer"] == mlflow.last_logged_model().model_uri
    assert "r2_score" in run.data.metrics
    assert not mlflow.last_logged_model().metrics
