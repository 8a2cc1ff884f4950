import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array, csr_matrix
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import ferroshap
from ferroshap.errors import InputError

WIDTH = 1 << 16
SLOPES = np.random.default_rng(0).normal(size=WIDTH) / 4
#: Where the columns of a narrow table stand in a wide one.
PLACES = np.array([0, 5, 900, 4000, 30_000, WIDTH - 1])
NARROW = np.random.default_rng(1).integers(3, size=(40, 6)).astype(float)


def widened(narrow):
    stored = csr_array(narrow)
    return csr_array((stored.data, PLACES[stored.indices].astype(np.int32), stored.indptr), (len(narrow), WIDTH))


def documents(count, words=40):
    random = np.random.default_rng(2)
    places = np.repeat(np.arange(count), words), random.integers(WIDTH, size=count * words)
    return csr_matrix((random.random(count * words), places), (count, WIDTH))


def curved(rows):
    return np.tanh(rows @ (SLOPES if rows.shape[1] == WIDTH else SLOPES[PLACES]))


@pytest.mark.parametrize(("options", "extras"), [({}, {}), ({"output": "loss"}, {"y": [0, 1, 2], "offset": [1, 0, 2]})])
def test_values_equal_those_of_the_same_columns_in_a_narrow_table(options, extras):
    options = options | extras | {"background_weights": [1, 2, 3, 4]}
    wide = ferroshap.explain(curved, widened(NARROW[:3]), widened(NARROW[2:6]), **options)
    narrow = ferroshap.explain(curved, NARROW[:3], NARROW[2:6], **options)
    assert wide.method == "exact" and not np.delete(wide.values, PLACES, axis=1).any()
    assert_allclose(wide.values[:, PLACES], narrow.values, atol=1e-12)
    assert_allclose(wide.base_values, narrow.base_values)


def test_groups_and_interactions_equal_those_of_a_narrow_table():
    wide = ferroshap.Explainer(curved, widened(NARROW[3:6]), groups={"low": range(1000), "high": range(30_000, WIDTH)})
    narrow = ferroshap.Explainer(curved, NARROW[3:6], groups={"low": [0, 1, 2], "high": [4, 5]})
    found = wide.interactions(widened(NARROW[:3]), features=["high", "x4000", "low"])
    assert_allclose(found.values, narrow.interactions(NARROW[:3], features=["high", "x3", "low"]).values, atol=1e-12)


def test_cells_that_are_not_stored_stay_missing_to_xgboost():
    labels = NARROW[:, 0] * NARROW[:, 2] > NARROW[:, 4]
    model = XGBClassifier(n_estimators=4, min_child_weight=0, n_jobs=1).fit(widened(NARROW), labels)
    rows = widened(NARROW[:4])
    rows.data[::2] = 0
    result = ferroshap.explain(model, rows, widened(NARROW[4:7]), output="probability", method="permutation")
    exact = ferroshap.explain(lambda own: model.predict_proba(own)[:, 1], rows, widened(NARROW[4:7]))
    assert_allclose(result.predictions, model.predict_proba(rows)[:, 1], atol=1e-6)
    assert_allclose(exact.predictions, result.predictions, atol=1e-6)
    assert_allclose(result.values, exact.values, atol=0.02)


def test_a_stored_zero_differs_from_a_cell_that_is_not_stored():
    row = csr_array(([0.0, 1.0], [5, 900], [0, 2]), (1, WIDTH))
    result = ferroshap.explain(lambda rows: np.diff(rows.indptr), row, csr_array((1, WIDTH)))
    assert result.values[0, [5, 900]].tolist() == [1, 1]


def test_sampled_values_are_within_their_errors_and_ignore_other_rows():
    X = documents(5, words=7)
    exact = ferroshap.explain(curved, X[:2], X[2:], method="exact")
    result = ferroshap.explain(curved, X[:2], X[2:], budget=600)
    assert (result.method, result.budget) == ("stratified", 600)
    assert (np.abs(result.values - exact.values) <= 5 * result.standard_errors).all()
    assert 0 < result.standard_errors.max() < np.abs(exact.values).max() / 10
    assert_allclose(ferroshap.explain(curved, X[1:2], X[2:], budget=600).values[0], result.values[1], atol=1e-9)


def test_a_dense_background_of_zeros_will_do():
    X = documents(2)
    assert_allclose(
        ferroshap.explain(lambda rows: rows @ SLOPES, X, np.zeros(WIDTH)).values, X.toarray() * SLOPES, 1e-3
    )


@pytest.mark.parametrize("steps", [[], [TfidfTransformer()]])
def test_a_logistic_probability_never_fills_in_the_width(steps):
    X = documents(101)
    model = make_pipeline(*steps, LogisticRegression(max_iter=5, tol=1e-2)).fit(X, np.arange(101) % 2)
    tracemalloc.start()
    result = ferroshap.explain(model, X[:1], X[1:], output="probability", method="permutation", budget=32_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 250 * WIDTH * 8
    assert_allclose(result.predictions, model.predict_proba(X[:1])[:, 1])


def test_a_small_budget_is_explained():
    X = documents(5)
    with pytest.raises(InputError, match=r"each of the 4 background rows.*a budget of 25 is too small"):
        ferroshap.explain(curved, X[:1], X[1:], budget=100)
