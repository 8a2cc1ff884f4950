"""The config's `model` stands in for a custom pyfunc only if it predicts the same."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from runs import evaluate, log_function
from support import total

from ferroshap.errors import InputError, ModelError


def fitted(X, trees):
    labels = np.where(X["a"] + X["b"] > 0, "yes", "no")
    return LGBMClassifier(n_estimators=trees, verbose=-1, n_jobs=1).fit(X, labels)


def explained(function, X, model, **arguments):
    config = {"model": model, "ignore_exceptions": False}
    return evaluate(
        function, X.assign(y=["no", "yes"] * 150), config, targets="y", model_type="classifier", **arguments
    )[2]


@pytest.mark.parametrize(
    "answer",
    [
        lambda model, rows: model.predict(rows),
        lambda model, rows: model.predict_proba(rows)[:, 0],
        lambda model, rows: model.predict(rows, raw_score=True),
        lambda model, rows: pd.DataFrame({"p": model.predict_proba(rows)[:, 1], "action": "call"}),
    ],
)
def test_a_model_that_gives_the_pyfuncs_answer_is_explained_by_its_trees(boosted, answer):
    X = boosted[1]
    model = fitted(X, 8)
    explanation = explained(lambda rows: answer(model, rows[X.columns]), X.assign(id=1), model)
    assert (explanation.method, explanation.output_names) == ("tree", ["yes"])
    assert_allclose(total(explanation), model.predict(X, raw_score=True), atol=1e-9)


def test_columns_in_another_order_are_matched_by_name(boosted):
    X = boosted[1]
    model = fitted(X, 8)
    explanation = explained(lambda rows: model.predict_proba(rows[X.columns]), X[X.columns[::-1]], model)
    assert_allclose(total(explanation), model.predict(X, raw_score=True), atol=1e-9)
    with pytest.raises(ModelError, match="does not reproduce"):  # LightGBM reads these columns wrongly.
        explained(lambda rows: model.predict_proba(rows), X[X.columns[::-1]], model)


def test_an_attribute_names_the_model(boosted):
    booster, X = boosted[0].get_booster(), boosted[1]
    uri = log_function(lambda rows: booster.predict(xgboost.DMatrix(rows)), inside=booster)
    assert_allclose(total(evaluate(uri, X, {"model": "inside"})[2]), boosted[0].predict(X), atol=1e-5)
    with pytest.raises(InputError, match="'outside'"):
        evaluate(uri, X, {"model": "outside", "ignore_exceptions": False})


@pytest.mark.parametrize(
    "answer",
    [
        lambda model, rows: fitted(rows, 9).predict_proba(rows),
        lambda model, rows: model.predict_proba(rows * 2),
        lambda model, rows: np.where(rows.index == 123, 0.5, model.predict_proba(rows)[:, 1]),
        lambda model, rows: pd.DataFrame({"label": model.predict(rows), "p": model.predict_proba(rows)[:, 1] ** 2}),
    ],
)
def test_a_model_that_predicts_otherwise_is_refused(boosted, answer):
    model = fitted(boosted[1], 8)
    with pytest.raises(ModelError, match="does not reproduce"):
        explained(lambda rows: answer(model, rows), boosted[1], model)
