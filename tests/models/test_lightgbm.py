import lightgbm as lgb
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import assert_exact, beside, classes, mixed_frame, numeric, total

import ferroshap
from ferroshap.errors import InputError, LabelWarning, UnsupportedError

SMALL = {"n_estimators": 5, "num_leaves": 8, "min_child_samples": 5, "learning_rate": 0.4, "verbose": -1, "n_jobs": 1}
BAND = float(np.float32(1e-35))


def raw(model):
    return lambda rows: model.predict(rows, raw_score=True)


def test_thresholds_are_float64_and_integer_arrays_are_not():
    X, y = numeric()
    X[:, 0] = 1.7e9 + 40 * X[:, 0]
    model = lgb.LGBMRegressor(**SMALL).fit(X, y)
    root = model.booster_.dump_model()["tree_info"][0]["tree_structure"]
    assert_exact(model, raw(model), beside(X, root["split_feature"], root["threshold"]), X[:6])
    assert_exact(model, raw(model), X[:6].astype(int), X[6:12].astype(int))


@pytest.mark.parametrize(
    ("holes", "options"), [(np.nan, {}), (0.0, {}), (0.0, {"zero_as_missing": True}), (np.nan, {"use_missing": False})]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_missing_modes_and_the_band_around_zero(holes, options, form):
    X, y = numeric(holes=holes)
    model = lgb.LGBMRegressor(**SMALL, **options).fit(X, y)
    rows = np.repeat([[0], [np.nan], [BAND], [-BAND], [1e-36], [-1e-34], [np.inf], [-np.inf]], 5, axis=1)
    assert_exact(model, raw(model), np.vstack([rows, X[:3]]), X[6:12], form=form)


@pytest.mark.parametrize(
    "options", [{"boosting_type": "dart"}, {"objective": "poisson"}, {"objective": "cross_entropy"}, {"reg_sqrt": True}]
)
def test_objectives_and_boosters(options):
    X, y = numeric()
    model = lgb.LGBMRegressor(**SMALL, **options).fit(X, 1 / (1 + np.exp(-y)))
    assert_exact(model, raw(model), X[:6], X[6:12])


def test_a_random_forest_averages():
    X, y = numeric()
    model = lgb.LGBMRegressor(boosting_type="rf", subsample=0.6, subsample_freq=1, **SMALL).fit(X, y)
    assert_exact(model, model.predict, X[:6], X[6:12])


def test_trees_after_the_best_iteration_do_not_count():
    X, y = numeric()
    y = y + np.random.default_rng(1).normal(scale=3, size=len(y))
    stopping = {"valid_sets": [lgb.Dataset(X[200:], y[200:])], "callbacks": [lgb.early_stopping(4, verbose=False)]}
    model = lgb.train(
        {"learning_rate": 0.9, "verbose": -1}, lgb.Dataset(X[:200], y[:200]), 50, keep_training_booster=True, **stopping
    )
    assert model.best_iteration < model.num_trees()
    assert_exact(model, model.predict, X[:6], X[6:12])


def test_linear_leaves_are_enumerated():
    X, y = numeric()
    model = lgb.LGBMRegressor(linear_tree=True, **SMALL).fit(X, y)
    X[0, 0] = np.nan
    assert_exact(model, raw(model), X[:6], X[6:12], method="exact")
    with pytest.raises(UnsupportedError, match="leaves are linear"):
        ferroshap.Explainer(model, method="tree")


def test_labels_are_recoded_and_unseen_ones_are_missing(tmp_path):
    X, y = mixed_frame(levels=70, rows=1500)
    X = X.assign(tier=X["tier"].cat.as_ordered()).rename(columns={"a": "unit price"})
    model = lgb.LGBMRegressor(min_data_per_group=3, **SMALL).fit(X, y)
    model.booster_.save_model(path := tmp_path / "model.txt")
    rows = X[:14].assign(shop=X["shop"].cat.set_categories(["new", *X["shop"].cat.categories[::-1]]))
    rows.loc[[0, 9], "shop"] = "new"
    assert_exact(path, raw(model), rows[:8], rows[8:])
    as_text = rows.astype({"shop": object, "tier": object})
    assert_allclose(total(ferroshap.explain(model, as_text[as_text.columns[::-1]])), model.predict(rows))


def test_odd_category_codes():
    X, y = numeric()
    X[:, 1] = np.arange(300) % 6
    model = lgb.LGBMRegressor(min_data_per_group=3, **SMALL).fit(X, y + 9 * (X[:, 1] % 2), categorical_feature=[1])
    rows = X[:6].copy()
    rows[:, 1] = [-1, -0.5, 1.7, 40, np.nan, 0]
    assert_exact(model, raw(model), rows, X[6:12])


def test_whole_numbers_are_labels_where_training_had_a_category():
    X, y = mixed_frame()
    X["shop"] = X["shop"].cat.rename_categories(lambda label: 100 - 10 * int(label[-1]))
    model = lgb.LGBMRegressor(**SMALL).fit(X, y)
    assert_allclose(total(ferroshap.explain(model, X.astype({"shop": int}))), model.predict(X))


def test_codes_in_place_of_labels_are_refused_and_near_misses_warn(labelled):
    model, X = labelled
    with pytest.raises(InputError, match="dtype that it had in training"):
        ferroshap.explain(model, X.assign(tier=X["tier"].cat.codes))
    with pytest.warns(LabelWarning, match="'Gold '"):
        ferroshap.explain(model, X.assign(tier="Gold "))


def test_path_dependent_values_equal_lightgbms_own(labelled):
    model, X = labelled
    theirs = model.predict(X, pred_contrib=True).reshape(len(X), 3, -1)[..., :-1]
    result = ferroshap.explain(model, X)
    assert_allclose(result.values, theirs.transpose(0, 2, 1), atol=1e-12)
    assert result.output_names == ["low", "mid", "top"]


@pytest.mark.parametrize(("count", "options"), [(2, {"sigmoid": 2.0}), (3, {}), (3, {"objective": "multiclassova"})])
def test_probabilities_follow_the_link(count, options):
    X, y = numeric()
    model = lgb.LGBMClassifier(**SMALL, **options).fit(X, classes(y, count))
    result = ferroshap.explain(model, X[:5], X[5:15], output="probability")
    assert_allclose(total(result), model.predict_proba(X[:5])[:, 1 if count == 2 else slice(None)])


@pytest.mark.parametrize("labels", [[10, 20, 30], [1, 2, 3]])
def test_labels_that_could_belong_to_another_column_are_refused(labels):
    X, y = mixed_frame()
    X = X.assign(shop=X["shop"].cat.codes % 3 + 1, tier=X["tier"].cat.rename_categories(labels))
    model = lgb.LGBMRegressor(**SMALL).fit(X, y, categorical_feature=["shop"])
    assert_allclose(total(ferroshap.explain(model, X)), model.predict(X))
    with pytest.raises(InputError, match="dtype that it had in training"):
        ferroshap.explain(model, X.iloc[3])
