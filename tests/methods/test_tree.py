import numpy as np
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from support import assert_exact, enumerated, interactions_of, numeric, worth_table
from xgboost import XGBRegressor

import ferroshap
from ferroshap import core
from ferroshap._methods import sums
from ferroshap.errors import LimitError


@pytest.mark.parametrize("seed", range(16))
def test_random_models_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    X, y = numeric(seed, rows=200, columns=int(rng.integers(3, 8)), holes=np.nan)
    X, trees, depth = X.round(int(rng.integers(3))), int(rng.integers(1, 6)), int(rng.integers(1, 12))
    model = [
        XGBRegressor(n_estimators=trees, max_depth=depth),
        LGBMRegressor(n_estimators=trees, max_depth=depth, min_child_samples=2, verbose=-1),
        ExtraTreesRegressor(trees, max_depth=depth, random_state=seed),
        HistGradientBoostingRegressor(max_iter=trees, max_depth=depth, min_samples_leaf=2),
    ][seed % 4].fit(X, y)
    assert_exact(model, model.predict, X[:5], X[5 : int(rng.integers(6, 90))])


@pytest.mark.parametrize("model", [ExtraTreesRegressor(4, max_depth=7, random_state=0), Ridge()])
@pytest.mark.parametrize("name", ["auto", "exact"])
def test_groups_weights_and_interactions_equal_enumeration(model, name):
    X, y = numeric()
    how = {"player_of": [0, 1, 0, 2, 3], "weights": [3, 0, 1, 1, 0.5]}
    explainer = ferroshap.Explainer(
        model.fit(X, y), X[4:9], method=name, groups={"pair": [2, 0]}, background_weights=how["weights"]
    )
    result, pairs = explainer(X[:4]), explainer.interactions(X[:4])
    assert result.feature_names == ["pair", "x1", "x3", "x4"]
    assert_allclose(result.values, enumerated(model.predict, X[:4], X[4:9], **how), atol=1e-12)
    assert_allclose(pairs.values[0], interactions_of(worth_table(model.predict, X[:4], X[4:9], 0, **how)), atol=1e-12)
    assert_allclose(
        explainer.interactions(X[:4], features=["x3", "pair"]).values, pairs[:, [2, 0], [2, 0]].values, atol=1e-12
    )


@pytest.mark.parametrize("has_background", [False, True])
def test_values_depend_on_neither_threads_nor_other_rows_nor_the_vector_level(boosted, has_background):
    model, X = boosted
    many, background = numeric(1, rows=20_000)[0], X.to_numpy() if has_background else None
    values = ferroshap.explain(model, many, background, n_jobs=1).values
    assert_array_equal(ferroshap.explain(model, many, background, n_jobs=3).values, values)
    for count in (1, 3, 4, 65, 700):
        assert_allclose(ferroshap.explain(model, many[:count], background).values, values[:count], atol=1e-13)
    ensemble = core.Ensemble.from_xgboost(bytes(model.get_booster().save_raw("ubj")))
    for level in core.vector_levels():
        assert_allclose(
            core.TreeExplainer(ensemble, background, level=level).explain(many)[0][..., 0], values, atol=1e-13
        )


def test_rows_that_are_converted_in_parts(boosted, monkeypatch):
    whole = ferroshap.explain(*boosted).values
    monkeypatch.setattr(sums, "CHUNK_CELLS", 333)
    assert_allclose(ferroshap.explain(*boosted).values, whole, atol=1e-13)


def test_interactions_that_cannot_fit_are_refused_with_the_way_out():
    X, y = numeric(rows=2000, columns=5000)
    explainer = ferroshap.Explainer(XGBRegressor(n_estimators=1, max_depth=2).fit(X[:30], y[:30]))
    with pytest.raises(LimitError, match=r"400.0 GB.*features=\[...\]"):
        explainer.interactions(X)
    assert explainer.interactions(X, features=[0, 1]).shape == (2000, 2, 2)
