"""Predictions, losses, offsets and composed models, through the evaluator."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from runs import curved, evaluate, log_sklearn
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor, VotingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ferroshap
from ferroshap.errors import InputError

STRICT = {"ignore_exceptions": False}
CLASSIFIER = {"targets": "y", "model_type": "classifier"}
REGRESSOR = {"targets": "y", "model_type": "regressor"}
SMALL = {"n_estimators": 5, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}


@pytest.fixture
def X(boosted):
    """Its index is no help in finding a row."""
    return boosted[1][:60].set_axis([7, 3, 7] * 20)


def labels(X):
    return np.where(X["a"] + X["b"] * X["c"] > 0, "yes", "no")


def log_loss(chances, is_yes):
    return -np.log(np.where(is_yes, chances, 1 - chances))


def log_xgboost(model):
    with mlflow.start_run():
        return mlflow.xgboost.log_model(model, "model", pip_requirements=[]).model_uri


@pytest.mark.parametrize("output", ["raw", "probability", "prediction", "loss"])
def test_the_first_class_as_the_positive_one_in_every_output(X, output):
    y = labels(X)
    model = LGBMClassifier(**SMALL).fit(X, y)
    config = STRICT | {"output": output, "pos_label": "no", "explainability_nsamples": 25}
    explanation = evaluate(log_sklearn(model), X.assign(y=y), config, **CLASSIFIER)[2]
    no = model.predict_proba(X)[:, 0]
    expected = {"raw": np.log(no / (1 - no)), "loss": log_loss(no, y == "no")}.get(output, no)
    assert_allclose(explanation.predictions, expected[explanation.row_positions], atol=1e-9)
    assert explanation.output_names == ["log loss" if output == "loss" else "no"]


def test_the_first_class_of_a_forest_whose_raw_output_is_a_probability(X):
    model = RandomForestClassifier(3, random_state=0).fit(X, labels(X))
    explanation = evaluate(log_sklearn(model), X, STRICT | {"pos_label": "no"})[2]
    assert_allclose(explanation.predictions, model.predict_proba(X)[:, 0], atol=1e-9)


@pytest.mark.parametrize("classes", [["no", "yes"], [1, 2], [0, 1]])
def test_the_loss_of_a_booster_that_knows_no_class_names(X, classes):
    is_yes = labels(X) == "yes"
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(X, is_yes), 4)
    data = X.assign(y=np.array(classes)[1 * is_yes])
    explanation = evaluate(log_xgboost(booster), data, STRICT | {"output": "loss"}, **CLASSIFIER)[2]
    assert_allclose(explanation.predictions, log_loss(booster.predict(xgboost.DMatrix(X)), is_yes), atol=1e-5)


@pytest.mark.parametrize(
    ("answer", "predictions", "pos_label"),
    [
        (lambda p: p, None, None),
        (lambda p: p, None, "no"),
        (lambda p: {"yes": p, "no": 1 - p}, "no", None),
        (lambda p: {"risk": 1 - p, "other": p / 2}, "risk", "no"),
    ],
)
def test_the_loss_of_a_black_box_classifier(X, answer, predictions, pos_label):
    def model(rows):
        return answer(expit(curved(rows)))

    config = STRICT | {"output": "loss", "pos_label": pos_label}
    explanation = evaluate(model, X.assign(y=labels(X)), config, predictions=predictions, **CLASSIFIER)[2]
    assert_allclose(explanation.predictions, log_loss(expit(curved(X)), labels(X) == "yes"), atol=1e-9)


def test_the_loss_needs_targets_that_name_every_class(X):
    def model(rows):
        return expit(curved(rows))

    config, data = STRICT | {"output": "loss"}, X.assign(y="yes")
    with pytest.raises(InputError, match="pass targets="):
        evaluate(model, X, config)
    with pytest.raises(InputError, match="label_list"):
        evaluate(model, data, config, **CLASSIFIER)
    explanation = evaluate(model, data, config | {"label_list": ["no", "yes"]}, **CLASSIFIER)[2]
    assert_allclose(explanation.predictions, -np.log(model(X)), atol=1e-9)


@pytest.mark.parametrize("form", ["column", "array", "series", "column of an array", "inner model"])
def test_counts_with_an_offset(boosted, form):
    X = boosted[1][:60]
    exposure = np.linspace(-1, 1, len(X))
    y = np.exp(X["a"] + exposure).round()
    model = xgboost.XGBRegressor(n_estimators=5, objective="count:poisson", n_jobs=1).fit(X, y, base_margin=exposure)
    source, data, arguments = log_xgboost(model.get_booster()), X.assign(exposure=exposure), {}
    config = STRICT | {"output": "prediction", "offset": "exposure", "explainability_nsamples": 25}
    config["background"] = data[:10]
    if form in ("array", "series"):
        config |= {"offset": exposure if form == "array" else pd.Series(exposure)[::-1], "background": X[:10]}
        data = X
    if form == "column of an array":
        data, arguments = data.to_numpy(), {"targets": y.to_numpy(), "feature_names": list(data.columns)}
        config["background"] = data[:10]
    if form == "inner model":
        source, config["model"] = lambda rows: model.predict(rows[X.columns], base_margin=rows["exposure"]), model

    explanation = evaluate(source, data, config, **arguments)[2]
    assert explanation.feature_names == list(X.columns)
    assert_allclose(explanation.predictions, model.predict(X, base_margin=exposure)[explanation.row_positions], 1e-5)


@pytest.mark.parametrize("offset", ["exposure", [0.0, 1.0], 1.0])
def test_an_offset_that_is_not_for_these_rows_is_refused(boosted, logged, offset):
    with pytest.raises(InputError, match="offset"):
        evaluate(logged.model_uri, boosted[1], STRICT | {"offset": offset})


def test_an_arrays_columns_are_grouped_by_the_datasets_names(X):
    rows, y = X.to_numpy(), curved(X).to_numpy()
    model = RandomForestRegressor(3, random_state=0).fit(rows, y)
    arguments = {"targets": y, "feature_names": list("vwxyz"), "model_type": "regressor"}
    _, run, explanation = evaluate(log_sklearn(model), rows, STRICT | {"groups": {"ends": ["v", "z"]}}, **arguments)
    assert explanation.feature_names == ["ends", "w", "x", "y"]
    assert_allclose(explanation.values, ferroshap.explain(model, rows, groups={"ends": [0, 4]}).values, atol=1e-12)
    joined = ferroshap.mlflow.load_explanation(run.info.run_id, data=pd.DataFrame(rows, columns=list("vwxyz")))
    assert_allclose(joined.data["w"], rows[:, 1])


def test_an_unnamed_array_takes_the_models_names(boosted, logged):
    explanation = evaluate(logged.model_uri, boosted[1].to_numpy(), STRICT, targets=np.zeros(300))[2]
    assert explanation.feature_names == list("abcde")


def test_a_vote_of_two_libraries_behind_a_pipeline_is_exact(X):
    members = [("forest", RandomForestRegressor(3, random_state=0)), ("boosted", LGBMRegressor(**SMALL))]
    model = make_pipeline(StandardScaler(), VotingRegressor(members, weights=[1, 3])).fit(X, curved(X))
    explanation = evaluate(log_sklearn(model), X.assign(y=curved(X)), STRICT | {"background": X[:10]}, **REGRESSOR)[2]
    assert explanation.method == "tree"
    assert_allclose(
        explanation.values, ferroshap.explain(lambda rows: model.predict(rows), X, X[:10]).values, atol=1e-9
    )


def test_a_calibrated_classifier(X):
    model = CalibratedClassifierCV(LGBMClassifier(**SMALL), cv=2).fit(X, labels(X))
    config = STRICT | {"background": X[:10], "pos_label": "no"}
    explanation = evaluate(log_sklearn(model), X.assign(y=labels(X)), config, **CLASSIFIER)[2]
    expected = ferroshap.explain(lambda rows: model.predict_proba(rows)[:, 0], X, X[:10])
    assert (explanation.units, explanation.output_names) == ("probability", ["no"])
    assert_allclose(explanation.values, expected.values, atol=1e-9)


@pytest.mark.parametrize("config", [{}, {"background": np.zeros((1, 5))}, {"method": "walks", "output": "loss"}])
def test_a_fast_method_is_tried_on_one_row_and_then_given_the_rest(boosted, logged, monkeypatch, config):
    sizes, call = [], ferroshap.Explainer.__call__

    def counted(explainer, rows, **per_row):
        sizes.append(len(rows))
        return call(explainer, rows, **per_row)

    monkeypatch.setattr(ferroshap.Explainer, "__call__", counted)
    config = STRICT | {"explainability_nsamples": 300} | config
    assert len(evaluate(logged.model_uri, boosted[1].assign(y=0.0), config, **REGRESSOR)[2]) == 300
    assert len(sizes) == 2
