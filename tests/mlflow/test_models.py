"""What is explained for each kind of MLflow model."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMRegressor
from mlflow.models import infer_signature
from numpy.testing import assert_allclose
from runs import PICKLED, curved, evaluate, log_function
from scipy.special import expit, softmax
from support import total

from ferroshap.errors import InputError, ModelError

STRICT = {"ignore_exceptions": False}
CLASSIFIER = {"targets": "y", "model_type": "classifier"}


@pytest.fixture
def X(boosted):
    return boosted[1][["a", "b"]][:24]


def chance(rows):
    return expit(curved(rows))


def labelled(X, labels=("no", "yes")):
    return X.assign(y=np.resize(labels, len(X)))


@pytest.mark.parametrize(
    ("form", "rounds"),
    [
        ("wrapper", [0, 2]),
        ("wrapper", [3, 7]),
        ("booster", [0, 2]),
        ("booster", [4, 0]),
    ],
)
def test_a_signatures_rounds_are_explained_as_trees(boosted, form, rounds):
    model, X = boosted
    signature = infer_signature(X, params={"iteration_range": rounds, "unknown": 1})
    with mlflow.start_run():
        source = model if form == "wrapper" else model.get_booster()
        uri = mlflow.xgboost.log_model(source, "model", signature=signature, pip_requirements=[]).model_uri
    explanation = evaluate(uri, X, STRICT)[2]
    assert explanation.method == "tree"
    assert_allclose(total(explanation), mlflow.pyfunc.load_model(uri).predict(X), atol=1e-5)
    assert np.abs(total(explanation) - model.predict(X)).max() > 0.1


def test_a_signatures_rounds_override_early_stopping(boosted):
    X, y = boosted[1], np.arange(300) % 2
    model = xgboost.XGBClassifier(n_estimators=20, early_stopping_rounds=4, n_jobs=1)
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    rounds = [0, model.best_iteration + 3]
    with mlflow.start_run():
        signature = infer_signature(X, params={"iteration_range": rounds})
        uri = mlflow.xgboost.log_model(model, "model", signature=signature, pip_requirements=[]).model_uri
    margins = model.predict(X, output_margin=True, iteration_range=rounds)
    assert_allclose(total(evaluate(uri, X, STRICT)[2]), margins, atol=1e-5)


def test_params_that_a_flavor_ignores_are_ignored(boosted):
    X = boosted[1]
    model = LGBMRegressor(n_estimators=8, verbose=-1, n_jobs=1).fit(X, X["a"] * X["b"])
    with mlflow.start_run():
        signature = infer_signature(X, params={"num_iteration": 2})
        uri = mlflow.sklearn.log_model(model, "model", signature=signature, **PICKLED).model_uri
    assert_allclose(total(evaluate(uri, X, STRICT)[2]), mlflow.pyfunc.load_model(uri).predict(X), atol=1e-9)


@pytest.mark.parametrize(
    ("answer", "predictions", "name"),
    [
        (lambda p: {"yes": p, "no": 1 - p}, "yes", "yes"),
        (lambda p: {"yes": p, "no": 1 - p}, None, "yes"),
        (lambda p: {"risk": p, "other": p / 2}, "risk", "risk"),
        (lambda p: {"label": np.where(p > 0.5, "yes", "no"), "score": p}, "label", "output"),
        (lambda p: {"label": p.round(), "p0": 1 - p, "p1": p}, "label", "output"),
        (lambda p: {"label": p.round(), "score": p}, None, "output"),
        (lambda p: {"no": p}, None, "no"),
        (lambda p: np.column_stack([1 - p, p]), "unused", "output"),
    ],
)
def test_the_scores_are_found_in_a_classifiers_answer(X, answer, predictions, name):
    _, _, explanation = evaluate(
        lambda rows: answer(chance(rows)), labelled(X), STRICT, predictions=predictions, **CLASSIFIER
    )
    assert (explanation.output, explanation.output_names) == ("probability", [name])
    assert_allclose(total(explanation), chance(X))


def test_columns_named_after_many_classes_keep_their_names(X):
    def model(rows):
        scores = softmax(np.column_stack([curved(rows), rows["a"], rows["b"]]), axis=1)
        return pd.DataFrame(scores, columns=["top", "low", "mid"])

    explanation = evaluate(model, labelled(X, ["low", "mid", "top"]), STRICT, **CLASSIFIER)[2]
    assert_allclose(total(explanation[:, :, "top"]), model(X)["top"])


def test_a_regressors_column_is_picked_by_name_or_refused(X):
    def model(rows):
        return pd.DataFrame({"low": curved(rows) - 1, "mean": curved(rows)})

    arguments = {"targets": "y", "model_type": "regressor"}
    explanation = evaluate(model, X.assign(y=0.0), STRICT, predictions="mean", **arguments)[2]
    assert_allclose(total(explanation), curved(X))
    with pytest.raises(InputError, match="'median', but the model returns 'low', 'mean'"):
        evaluate(model, X.assign(y=0.0), STRICT, predictions="median", **arguments)


def test_the_margins_of_a_black_box_are_turned_round_for_the_first_class(X):
    explanation = evaluate(curved, labelled(X), STRICT | {"pos_label": "no"}, **CLASSIFIER)[2]
    assert (explanation.output, explanation.output_names) == ("raw", ["no"])
    assert_allclose(total(explanation), -curved(X))
    with pytest.raises(InputError, match="pos_label is 'maybe'"):
        evaluate(curved, labelled(X), STRICT | {"pos_label": "maybe"}, **CLASSIFIER)


def test_a_pyfuncs_integers_are_labels_unless_it_is_a_regressor(X):
    def count(rows):
        return (curved(rows) > 0).astype(int)

    uri = log_function(count)
    with pytest.raises(ModelError, match="may be labels"):
        evaluate(uri, X, STRICT)
    explanation = evaluate(uri, X.assign(y=0), STRICT, targets="y", model_type="regressor")[2]
    assert_allclose(total(explanation), count(X), atol=1e-12)
