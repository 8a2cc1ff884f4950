"""`explain` and `Explainer` on MLflow models."""

import subprocess
import sys

import cloudpickle
import mlflow
import numpy as np
import pytest
from lightgbm import LGBMRegressor
from mlflow.models import infer_signature
from numpy.testing import assert_allclose
from runs import PICKLED, curved, log_function, log_sklearn
from sklearn.linear_model import LogisticRegression

import ferroshap
from ferroshap.errors import InputError, ModelError, StorageError


def test_a_uri_a_folder_and_a_pyfunc_give_scores_and_not_labels(boosted, tmp_path):
    X = boosted[1]
    model = LogisticRegression().fit(X, X["a"] > 0)
    uri = log_sklearn(model)
    mlflow.sklearn.save_model(model, tmp_path / "model", **PICKLED)
    for source in (uri, mlflow.pyfunc.load_model(uri), tmp_path / "model", str(tmp_path / "model")):
        assert_allclose(ferroshap.explain(source, X).predictions, model.decision_function(X))
    assert_allclose(
        ferroshap.explain(uri, X[:5], X[:9], output="probability").predictions, model.predict_proba(X[:5])[:, 1]
    )


def test_the_signature_orders_the_columns_of_a_model_without_names(boosted):
    X = boosted[1]
    model = LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1).fit(X.to_numpy(), curved(X))
    explainer = ferroshap.Explainer(log_sklearn(model, signature=infer_signature(X)))
    assert explainer.feature_names == list(X.columns)
    assert_allclose(explainer(X[X.columns[::-1]]).predictions, model.predict(X.to_numpy()))


def test_a_custom_pyfunc_is_a_black_box_that_can_be_pickled(boosted):
    X = boosted[1][:10]
    uri = log_function(
        lambda rows: rows.assign(label=1, score=curved(rows))[["label", "score"]], signature=infer_signature(X)
    )
    explainer = cloudpickle.loads(cloudpickle.dumps(ferroshap.Explainer(uri, X)))
    assert_allclose(explainer(X[X.columns[::-1]]).predictions, curved(X))
    with pytest.raises(InputError, match="signature"):
        ferroshap.explain(uri, X.to_numpy())


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["no", "yes"]])
def test_a_pyfuncs_labels_are_refused(boosted, labels):
    uri = log_function(lambda rows: np.array(labels)[1 * (rows["a"] > 0)])
    with pytest.raises(ModelError, match="labels"):
        ferroshap.explain(uri, boosted[1][:10])


def test_a_model_that_is_not_there_is_named():
    with pytest.raises(StorageError, match="models:/absent/1"):
        ferroshap.Explainer("models:/absent/1")


def test_other_models_do_not_import_mlflow():
    program = "import ferroshap, sys; ferroshap.explain(lambda X: X, [[1]], [[0]]); print('mlflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
