"""An explainer keeps explaining the model as it was when the explainer was built."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostRegressor
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import numeric, total

import ferroshap
from ferroshap.errors import ModelError, UnsupportedError

X, Y = numeric(rows=120)


def boosted():
    return xgboost.XGBRegressor(n_estimators=3, n_jobs=1)


def assert_keeps(model, predict, change):
    explainers, singles = [ferroshap.Explainer(model, X[:5]) for _ in range(2)], X[:9].astype(np.float32)
    before, before_singles = predict(X[:9]), predict(singles)
    explainers[0](X[:9])
    change()
    assert not np.allclose(predict(X[:9]), before, atol=1e-3)
    for explainer in (*explainers, pickle.loads(pickle.dumps(explainers[1]))):
        assert_allclose(total(explainer(X[:9])), before, atol=1e-4)
        assert_allclose(total(explainer(singles)), before_singles, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        boosted(),
        lightgbm.LGBMRegressor(n_estimators=3, verbose=-1),
        CatBoostRegressor(3, verbose=False, allow_writing_files=False),
        ensemble.RandomForestRegressor(3),
        ensemble.GradientBoostingRegressor(n_estimators=3),
        ensemble.HistGradientBoostingRegressor(max_iter=3),
        KNeighborsRegressor(),
        make_pipeline(StandardScaler(), Ridge()),
        make_pipeline(PCA(2), boosted()),
        ensemble.VotingRegressor([("a", Ridge()), ("b", ensemble.ExtraTreesRegressor(2))]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_refit_changes_nothing(model):
    assert_keeps(model.fit(X, Y), model.predict, lambda: model.fit(3 * X + 1, 5 - 2 * Y))


def test_training_on_in_place_changes_nothing():
    data = xgboost.DMatrix(X, Y)
    booster = xgboost.train({"nthread": 1}, data, 2)
    assert_keeps(booster, booster.inplace_predict, lambda: booster.update(data, 2))
    other = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, Y), 2, keep_training_booster=True)
    assert_keeps(other, other.predict, other.update)
    linear = SGDRegressor(random_state=0).fit(X, Y)
    assert_keeps(linear, linear.predict, lambda: linear.partial_fit(X, -9 * Y))
    for model, more in [
        (ensemble.RandomForestRegressor(2, warm_start=True), {"n_estimators": 4}),
        (ensemble.GradientBoostingRegressor(n_estimators=2, warm_start=True), {"n_estimators": 4}),
        (ensemble.HistGradientBoostingRegressor(max_iter=2, warm_start=True), {"max_iter": 4}),
    ]:
        assert_keeps(model.fit(X, Y), model.predict, lambda: model.set_params(**more).fit(X, -Y))  # noqa: B023


def test_a_function_is_read_afresh():
    slopes = np.ones(5)
    explainer = ferroshap.Explainer(lambda rows: rows @ slopes, X[:5])
    explainer(X[:3])
    slopes *= -2
    assert_allclose(explainer(X[:3]).values, -2 * (X[:3] - X[:5].mean(axis=0)))


def test_a_black_box_that_cannot_be_copied_is_refused_once_its_classes_change():
    class Uncopyable(KNeighborsClassifier):
        def __deepcopy__(self, _):
            raise TypeError("it holds a connection")

    model = Uncopyable().fit(X, Y > 0)
    explainer = ferroshap.Explainer(model, X[:5])
    model.fit(X, np.where(Y > 0, "down", "up"))
    with pytest.raises(ModelError, match="changed"):
        explainer(X[:2])


def test_later_edits_of_the_background_and_the_groups_change_nothing():
    background, groups = pd.DataFrame(X[:5].copy(), columns=list("abcde")), {"ab": ["a", "b"]}
    explainer = ferroshap.Explainer(lambda rows: rows.sum(axis=1), background, groups=groups)
    background.iloc[:], groups["ab"][1] = 0, "c"
    result = explainer(background[:1])
    assert result.groups == {"ab": ["a", "b"]}
    assert result.base_values[0] == pytest.approx(X[:5].sum() / 5)


def test_a_missing_private_name_of_scikit_learn_is_a_clear_error():
    model = ensemble.HistGradientBoostingRegressor(max_iter=2).fit(X, Y)
    del model._baseline_prediction
    with pytest.raises(UnsupportedError, match=r"scikit-learn .*_baseline_prediction"):
        ferroshap.Explainer(model)
