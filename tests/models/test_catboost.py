import catboost as cb
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import assert_exact, beside, classes, mixed_frame, numeric

import ferroshap
from ferroshap.errors import InputError

SMALL = {
    "iterations": 8,
    "depth": 4,
    "learning_rate": 0.5,
    "verbose": False,
    "allow_writing_files": False,
    "thread_count": 1,
}
LABELS = {"cat_features": ["shop", "tier"]}


def raw(model):
    return lambda rows: model.predict(rows, prediction_type="RawFormulaVal")


def own_values(model, X):
    pool = cb.Pool(X, cat_features=model.get_cat_feature_indices())
    return model.get_feature_importance(pool, type="ShapValues")[..., :-1]


@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise", "Lossguide"])
def test_borders_missing_cells_and_tree_shapes(nan_mode, policy):
    X, y = numeric(holes=np.nan)
    model = cb.CatBoostRegressor(nan_mode=nan_mode, grow_policy=policy, **SMALL).fit(X, y)
    model.set_scale_and_bias(0.5, 3.0)
    border = next(border for border in model.get_borders()[0] if abs(border) < 10)
    assert_exact(model, raw(model), np.vstack([beside(X, 0, border), X[:4]]), X[6:12])


@pytest.mark.parametrize("policy", ["SymmetricTree", "Lossguide"])
def test_vector_leaves(policy):
    X, y = numeric()
    model = cb.CatBoostClassifier(grow_policy=policy, **SMALL).fit(X, np.array(["x", "y", "z"])[classes(y)])
    assert_exact(model, raw(model), X[:6], X[6:12])
    assert ferroshap.explain(model, X).output_names == ["x", "y", "z"]


@pytest.mark.parametrize("statistic", ["Borders:TargetBorderCount=3", "Buckets", "BinarizedTargetMeanValue", "Counter"])
def test_target_statistics_and_unseen_labels(statistic):
    X, y = mixed_frame(levels=20)
    model = cb.CatBoostRegressor(simple_ctr=statistic, max_ctr_complexity=1, one_hot_max_size=3, **LABELS, **SMALL).fit(
        X, y
    )
    rows = X[:14].astype({"shop": object})
    rows.loc[[0, 9], "shop"] = "new"
    assert_exact(model, raw(model), rows[:8], rows[8:])


def test_labels_of_every_length_and_script_hash_as_in_catboost():
    labels = np.array([("é名x" * 50)[:length] for length in (0, 1, 2, 3, 5, 9, 15, 17, 30, 33, 70, 140)], object)
    X = np.column_stack([np.resize(labels, 240), np.resize([7, -3, 2**40], 240).astype(object)])
    y = np.resize(np.arange(12.0) ** 2, 240)
    model = cb.CatBoostRegressor(cat_features=[0, 1], one_hot_max_size=20, **SMALL).fit(X, y)
    assert_exact(model, raw(model), X[:12], X[12:15])


def test_path_dependent_values_equal_catboosts_own():
    X, y = numeric(rows=60)
    model = cb.CatBoostRegressor(**SMALL | {"depth": 7}).fit(X, y)
    assert_allclose(ferroshap.explain(model, X).values, own_values(model, X), atol=1e-10)


@pytest.mark.parametrize("one_hot", [2, 3])
def test_combinations_follow_catboost_without_a_background_and_are_enumerated_with_one(one_hot):
    X, y = mixed_frame(rows=2000)
    model = cb.CatBoostRegressor(
        one_hot_max_size=one_hot, **LABELS, **SMALL | {"iterations": 60, "depth": 6, "max_ctr_complexity": 3}
    ).fit(X, y)
    result = ferroshap.explain(model, X[:200])
    assert "CatBoost's convention" in result.notes[0]
    assert_allclose(result.values, own_values(model, X[:200]), atol=1e-9)
    assert_exact(model, raw(model), X[:6], X[6:12], method="exact")


@pytest.mark.parametrize("file_format", ["cbm", "json"])
def test_files_and_columns_in_another_order(tmp_path, file_format):
    X, y = mixed_frame()
    model = cb.CatBoostRegressor(max_ctr_complexity=1, **LABELS, **SMALL).fit(X, y)
    model.save_model(str(path := tmp_path / "model"), format=file_format)
    assert_allclose(ferroshap.explain(path, X[X.columns[::-1]]).values[:, ::-1], own_values(model, X), atol=1e-9)
    with pytest.raises(InputError, match="'shop' has a missing"):
        ferroshap.explain(path, X.assign(shop=None))


def test_flags_as_labels():
    X, y = mixed_frame()
    X["tier"] = X["tier"] == "gold"
    model = cb.CatBoostRegressor(max_ctr_complexity=1, **LABELS, **SMALL).fit(X, y + 9 * X["tier"])
    assert_exact(model, raw(model), X[:8], X[8:14])
