import json

import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose
from scipy import sparse
from support import STORES_LABELS, XGBOOST, assert_exact, assert_output, beside, classes, mixed_frame, numeric, total

import ferroshap
from ferroshap.errors import InputError, ModelError, UnsupportedError

SMALL = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1}


def margin(model):
    is_booster = isinstance(model, xgb.Booster)
    return lambda rows: model.predict(xgb.DMatrix(rows) if is_booster else rows, output_margin=True)


def test_rows_on_and_beside_a_cut():
    X, y = numeric()
    model = xgb.XGBRegressor(**SMALL).fit(X, y)
    root = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"][0]
    probes = beside(X, root["split_indices"][0], float(np.float32(root["split_conditions"][0])))
    assert np.ptp(model.predict(probes)) > 0
    assert_exact(model, margin(model), probes, X[:6])


@pytest.mark.parametrize(
    "options",
    [
        {"booster": "dart", "rate_drop": 0.5, "one_drop": 1},
        {"num_parallel_tree": 3, "subsample": 0.7},
        {"tree_method": "exact", "gamma": 20},
        *(
            {"objective": name}
            for name in ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "reg:logistic")
        ),
        *(
            {"objective": name}
            for name in ("reg:absoluteerror", "reg:pseudohubererror", "reg:squaredlogerror", "binary:logitraw")
        ),
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]},
        pytest.param(
            {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.5, 0.9]},
            marks=pytest.mark.skipif(XGBOOST < (3, 4), reason="needs XGBoost 3.4"),
        ),
    ],
    ids=str,
)
def test_objectives_and_boosters(options):
    X, y = numeric(holes=np.nan)
    target = y if "gamma" in options else 1 / (1 + np.exp(-y))
    model = xgb.XGBRegressor(**SMALL, **options).fit(X, target)
    assert_exact(model, margin(model), X[:6], X[6:12])


def test_ranking_and_survival_objectives():
    X, y = numeric()
    times = np.exp(y / 3)
    for objective, data in [
        ("rank:ndcg", xgb.DMatrix(X, classes(y), qid=np.arange(300) // 30)),
        ("survival:aft", xgb.DMatrix(X, label_lower_bound=times, label_upper_bound=times)),
        ("binary:hinge", xgb.DMatrix(X, y > 0)),
    ]:
        model = xgb.train({"objective": objective, "max_depth": 3}, data, 3)
        assert_exact(model, margin(model), X[:6], X[6:12])


@pytest.mark.parametrize(
    ("count", "strategy"), [(2, "one_output_per_tree"), (3, "one_output_per_tree"), (3, "multi_output_tree")]
)
def test_classifiers(count, strategy):
    X, y = numeric()
    model = xgb.XGBClassifier(**SMALL, multi_strategy=strategy).fit(X, classes(y**3, count))
    if strategy == "multi_output_tree" and XGBOOST < (3, 2):  # Its vector leaves have no covers.
        assert_output(model, margin(model), X, "tree")
        return
    assert_exact(model, margin(model), X[:6], X[6:12])


def test_a_softmax_over_two_classes_has_one_output():
    X, y = numeric()
    model = xgb.train({"objective": "multi:softprob", "num_class": 2}, xgb.DMatrix(X, y > 0), 3)
    assert_exact(model, lambda rows: margin(model)(rows)[:, 1], X[:6], X[6:12])


def test_a_linear_booster_ignores_missing_cells():
    X, y = numeric(holes=np.nan)
    model = xgb.XGBRegressor(booster="gblinear", n_estimators=5, n_jobs=1).fit(X, y)
    assert_exact(model, margin(model), X[:6], X[6:12], method="linear")


def test_the_wrappers_marker_for_missing():
    X, y = numeric(holes=-999.0)
    model = xgb.XGBRegressor(missing=-999.0, **SMALL).fit(X, y)
    assert_exact(model, margin(model), X[:6], X[6:12])


def test_absent_sparse_cells_are_missing_and_stored_zeros_are_not():
    def stored(rows):
        return sparse.csr_matrix((rows[~np.isnan(rows)], np.nonzero(~np.isnan(rows))), rows.shape)

    X, y = numeric(holes=np.nan)
    X[::3, 0] = 0
    model = xgb.XGBRegressor(**SMALL).fit(stored(X), y)
    assert_exact(model, margin(model), X[:6], X[6:12], form=stored)


def test_only_the_wrapper_stops_early(tmp_path):
    X, y = numeric()
    y = y + np.random.default_rng(1).normal(scale=3, size=len(y))
    model = xgb.XGBRegressor(n_estimators=50, learning_rate=0.9, early_stopping_rounds=4)
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    assert not np.allclose(margin(model)(X), margin(model.get_booster())(X))
    for source in (model, model.get_booster()):
        source.save_model(tmp_path / "model.json")
        assert_exact(source, margin(source), X[:6], X[6:12])
        assert_exact(tmp_path / "model.json", margin(source), X[:6], X[6:12])


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_categories_are_matched_by_label(tmp_path, suffix):
    X, y = mixed_frame(levels=70)
    X.loc[::7, "shop"] = np.nan
    model = xgb.XGBRegressor(enable_categorical=True, **SMALL).fit(X, y)
    model.save_model(path := tmp_path / f"model.{suffix}")
    assert_exact(path, margin(model), X[:8], X[8:14])
    if not STORES_LABELS:
        return
    as_text = X.astype({"shop": object, "tier": object})
    assert_allclose(ferroshap.explain(model, as_text).values, ferroshap.explain(model, X).values)
    with pytest.raises(InputError, match=r"'tier'.*'platinum'"):
        ferroshap.explain(model, as_text.assign(tier="platinum"))


def test_odd_category_codes():
    X, y = numeric()
    X[:, 1] = np.arange(300) % 6
    model = xgb.XGBRegressor(feature_types=list("qcqqq"), enable_categorical=True, **SMALL).fit(
        X, y + 9 * (X[:, 1] % 2)
    )
    rows = X[:6].copy()
    rows[:, 1] = [-1, -0.5, 1.7, 40, np.nan, 0]
    assert_exact(model, margin(model), rows, X[6:12])


def test_path_dependent_values_equal_xgboosts_own(boosted):
    model, X = boosted
    explainer, data = ferroshap.Explainer(model), xgb.DMatrix(X)
    assert_allclose(explainer(X).values, model.get_booster().predict(data, pred_contribs=True)[:, :-1], atol=1e-5)
    theirs = model.get_booster().predict(data, pred_interactions=True)[:, :-1, :-1]
    assert_allclose(explainer.interactions(X).values, theirs, atol=1e-5)


def test_subtrees_without_cover():
    X, y = numeric()
    first = xgb.train({"max_depth": 3}, xgb.DMatrix(X, y), 3)
    narrow = xgb.DMatrix(X[X[:, 0] > 1], y[X[:, 0] > 1])
    model = xgb.train(
        {"process_type": "update", "updater": "refresh", "refresh_leaf": False}, narrow, 3, xgb_model=first
    )
    assert_allclose(total(ferroshap.explain(model, X)), margin(model)(X), atol=1e-5)


def test_an_unknown_objective_is_named(boosted, tmp_path):
    (path := tmp_path / "model.json").write_bytes(
        boosted[0].get_booster().save_raw("json").replace(b"reg:squarederror", b"reg:novel")
    )
    with pytest.raises(UnsupportedError, match="reg:novel"):
        ferroshap.Explainer(path)


def test_a_library_that_disagrees_is_an_error(boosted, monkeypatch):
    monkeypatch.setattr(xgb.Booster, "inplace_predict", lambda _, data, **__: np.zeros(len(data)))
    with pytest.raises(ModelError, match="its library predicts"):
        ferroshap.explain(*boosted)


def test_large_leaves_that_cancel_raise_no_false_alarm():
    X, y = numeric(rows=3000)
    model = xgb.XGBRegressor(n_estimators=60, base_score=0, n_jobs=1).fit(X, 1e6 * y)
    row = X[np.abs(model.predict(X)).argmin()]
    result = ferroshap.explain(model, row)
    assert result.values.sum() + result.base_values == pytest.approx(model.predict([row])[0], abs=5)
