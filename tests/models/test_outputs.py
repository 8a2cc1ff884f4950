"""Probabilities, predictions and losses, with their names and units."""

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import ensemble, linear_model, svm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import XGBOOST, assert_output, classes, enumerated, numeric, total

import ferroshap
from ferroshap.errors import InputError, ModelError, UnsupportedError

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = numeric()
AMOUNTS = np.exp(Y / 3)
XGB, LGB = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}, {"n_estimators": 4, "verbose": -1, "n_jobs": 1}
CAT = {"iterations": 4, "depth": 3, "verbose": False, "allow_writing_files": False, "thread_count": 1}


def name(value):
    return type(value).__name__


@pytest.mark.parametrize(
    ("model", "units"),
    [
        (xgb.XGBRegressor(objective="count:poisson", **XGB), "log"),
        (xgb.XGBRegressor(objective="reg:tweedie", **XGB), "log"),
        (xgb.XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.49, 0.5, 0.51], **XGB), "prediction"),
        pytest.param(
            xgb.XGBRegressor(objective="reg:expectileerror", expectile_alpha=[0.1, 0.5, 0.9], **XGB),
            "score",
            marks=pytest.mark.skipif(XGBOOST < (3, 4), reason="needs XGBoost 3.4"),
        ),
        (lgb.LGBMRegressor(objective="gamma", **LGB), "log"),
        (lgb.LGBMRegressor(reg_sqrt=True, **LGB), "square root"),
        (lgb.LGBMRegressor(objective="poisson", boosting_type="rf", subsample=0.5, subsample_freq=1, **LGB), "log"),
        (cb.CatBoostRegressor(loss_function="Poisson", **CAT), "log"),
        (cb.CatBoostRegressor(loss_function="RMSEWithUncertainty", **CAT), "output"),
        (ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=3), "log"),
        (linear_model.TweedieRegressor(power=1.5), "log"),
        (linear_model.TweedieRegressor(power=0), "prediction"),
    ],
    ids=name,
)
def test_a_regressors_prediction(model, units):
    assert_output(model.fit(X, AMOUNTS), model.predict, X, output="prediction")
    raw = ferroshap.explain(model, X)
    assert raw.units == units
    is_told = any("output='prediction'" in note for note in raw.notes)
    assert is_told != np.allclose(total(raw), model.predict(X), atol=1e-5)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        xgb.XGBClassifier(**XGB),
        xgb.XGBClassifier(booster="gblinear", n_estimators=3, n_jobs=1),
        lgb.LGBMClassifier(**LGB),
        cb.CatBoostClassifier(**CAT),
        cb.CatBoostClassifier(loss_function="MultiClass", **CAT),
        cb.CatBoostClassifier(loss_function="MultiClassOneVsAll", **CAT),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        ensemble.RandomForestClassifier(3, max_depth=3),
        linear_model.LogisticRegression(),
        linear_model.SGDClassifier("log_loss", random_state=0),
        linear_model.SGDClassifier("modified_huber", alpha=1, random_state=0),
        LinearDiscriminantAnalysis(),
        KNeighborsClassifier(60),
    ],
    ids=name,
)
def test_a_classifiers_probability_and_loss(model, count):
    y = classes(Y**3 + 1, count)
    model = type(model)(**model.get_params()).fit(X, y)
    result = assert_output(
        model, lambda rows: model.predict_proba(rows)[:, 1 if count == 2 else slice(None)], X, output="prediction"
    )
    assert (result.output, result.units) == ("probability", "probability")
    assert result.output_names == (["1"] if count == 2 else ["0", "1", "2"])
    loss = ferroshap.explain(model, X[:3], X[5:11], output="loss", y=y[:3])
    assert (loss.units, loss.output_names) == ("loss", ["log loss"])
    for row in range(3):

        def own_loss(rows, row=row):
            return -np.log(model.predict_proba(rows)[:, y[row]].astype(float).clip(np.finfo(float).eps))

        assert_allclose(loss.values[row], enumerated(own_loss, X[[row]], X[5:11])[0], atol=1e-4)
        assert loss.base_values[row] == pytest.approx(own_loss(X[5:11]).mean(), abs=1e-4)


@pytest.mark.parametrize("model", [xgb.XGBRegressor(**XGB), linear_model.Ridge(), KNeighborsRegressor()], ids=name)
def test_squared_error_with_labels_from_a_column_or_a_shuffled_series(model):
    frame = pd.DataFrame(X, columns=list("abcde"))
    explainer = ferroshap.Explainer(model.fit(frame, Y), frame[5:11], output="loss")
    result = explainer(frame[:3].assign(price=Y[:3]), y="price")
    wanted = enumerated(lambda rows: (model.predict(rows) - Y[2]) ** 2, frame[2:3], frame[5:11])
    assert_allclose(result.values[2:], wanted, atol=1e-4)
    assert_allclose(explainer(frame[:3], y=pd.Series(Y[:3])[::-1]).values, result.values)
    [batch] = explainer.batches([frame[:3].assign(price=Y[:3])], y="price")
    assert_allclose(batch.values, result.values)


def test_an_offset_is_each_librarys_own_and_belongs_to_the_base(tmp_path):
    offset, counts = np.log(np.arange(300) % 3 + 1), np.round(AMOUNTS)
    boosted = xgb.XGBRegressor(objective="count:poisson", base_score=3, **XGB).fit(X, counts, base_margin=offset)
    light = lgb.LGBMRegressor(objective="poisson", **LGB).fit(X, counts, init_score=offset)
    boosted.save_model(tmp_path / "model.json")
    for source, margin in [
        (boosted, lambda rows, own: boosted.predict(rows, base_margin=own, output_margin=True)),
        (tmp_path / "model.json", lambda rows, own: boosted.predict(rows, base_margin=own, output_margin=True)),
        (light, lambda rows, own: light.predict(rows, raw_score=True) + own),
    ]:
        raw = ferroshap.explain(source, X[:3], offset=offset[:3])
        assert_allclose(raw.values, ferroshap.explain(source, X[:3]).values)
        assert_allclose(total(raw), margin(X[:3], offset[:3]), atol=1e-5)
        wanted = enumerated(lambda rows: np.exp(margin(rows, np.full(len(rows), offset[2]))), X[2:3], X[5:11])  # noqa: B023
        for method in ("auto", "kernel"):
            result = ferroshap.explain(source, X[:3], X[5:11], output="prediction", offset=offset[:3], method=method)
            assert_allclose(result.values[2:], wanted, atol=1e-5)
            assert_allclose(total(result), np.exp(margin(X[:3], offset[:3])), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"output": "loss"}, InputError, "needs each row's label"),
        ({"y": ["no"] * 3}, InputError, "only for the loss"),
        ({"output": "loss", "y": ["no"] * 2}, InputError, r"y must have the shape \(3,\)"),
        ({"output": "loss", "y": ["no", "yes", "maybe"]}, InputError, "'maybe', but the model's classes"),
        ({"output": "loss", "y": ["no", "yes", None]}, InputError, "missing label"),
        ({"output": "loss", "y": "target"}, InputError, "'target', which X lacks"),
        ({"offset": [0, 1]}, InputError, "offset must have the shape"),
        ({"offset": [0, 1, np.nan]}, InputError, "missing or infinite in row 2"),
    ],
)
def test_bad_labels_and_offsets_are_named(options, kind, cause):
    model = lgb.LGBMClassifier(**LGB).fit(X, np.where(Y > 0, "yes", "no"))
    with pytest.raises(kind, match=cause):
        ferroshap.explain(model, X[:3], X[3:9], **options)


def test_a_forests_probability_takes_no_offset():
    with pytest.raises(UnsupportedError, match="one margin"):
        ferroshap.explain(ensemble.RandomForestClassifier(2).fit(X, Y > 0), X[:1], offset=[1])


def test_a_linear_booster_of_several_classes(tmp_path):
    model = xgb.XGBClassifier(booster="gblinear", n_estimators=3).fit(X, np.digitize(Y, [2, 3]))
    model.save_model(tmp_path / "model.json")
    assert_allclose(
        total(ferroshap.explain(tmp_path / "model.json", X)), model.predict(X, output_margin=True), atol=1e-5
    )


def test_a_class_that_training_never_saw_has_no_output():
    model = cb.CatBoostClassifier(classes_count=5, **CAT).fit(X, 2 * classes(Y))
    assert ferroshap.explain(model, X).output_names == ["0", "2", "4"]
    assert_output(model, lambda rows: model.predict_proba(rows)[:, ::2], X, output="probability")


def test_two_classes_one_against_all_have_one_output_and_two_labels_have_two():
    model = lgb.LGBMClassifier(objective="multiclassova", num_class=2, **LGB).fit(X, np.where(Y > 0, "yes", "no"))
    result = assert_output(
        model, lambda rows: expit(model.booster_.predict(rows, raw_score=True)[:, 1]), X, output="probability"
    )
    assert result.output_names == ferroshap.explain(model, X).output_names == ["yes"]
    labels = xgb.XGBClassifier(**XGB).fit(X, np.column_stack([Y > 0, X[:, 4] > 0]))
    assert assert_output(labels, labels.predict_proba, X, output="probability").shape[-1] == 2


def test_a_custom_objectives_scores_are_not_called_probabilities():
    def objective(y, margin):
        return expit(margin) - y, expit(margin) * expit(-margin)

    model = lgb.LGBMClassifier(objective=objective, **LGB).fit(X, Y > 0)
    assert ferroshap.explain(model, X).units == "score"
    with pytest.raises(UnsupportedError, match="custom objective gives no probabilities"):
        ferroshap.explain(model, X, output="probability")
    with pytest.raises(ModelError, match="not between 0 and 1"):
        ferroshap.explain(model.predict_proba, X[:9], output="probability")


def test_scores_of_pairs_are_named_as_pairs():
    model = make_pipeline(StandardScaler(), svm.SVC(decision_function_shape="ovo"))
    model.fit(X[:60], np.array(list("abc"))[classes(Y[:60])])
    assert ferroshap.explain(model, X[:1], X[1:3]).output_names == ["a vs b", "a vs c", "b vs c"]


@pytest.mark.parametrize("output", ["auto", "raw", "probability", "prediction"])
@pytest.mark.parametrize(
    "model",
    [
        ensemble.VotingClassifier([("a", linear_model.LogisticRegression())]),
        linear_model.RidgeClassifier(),
        svm.SVC(),
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        ensemble.IsolationForest(n_estimators=2),
    ],
    ids=name,
)
def test_advice_on_another_output_works(model, output):
    model.fit(X, Y > 0)
    try:
        ferroshap.explain(model, X[:1], X[1:3], output=output)
    except UnsupportedError as error:
        if "voting='soft'" not in str(error):
            ferroshap.explain(model, X[:1], X[1:3], output=str(error).split("output='")[1].split("'")[0])
