"""Few rows through a large forest are planned and shared out otherwise than many, and must give the same values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor

import ferroshap

X = np.random.default_rng(0).normal(size=(3000, 6))


@pytest.fixture(scope="module")
def forest():
    return ExtraTreesRegressor(30, random_state=0).fit(X, np.sin(X).prod(axis=1))


@pytest.mark.parametrize("background", [None, X[-20:]])
def test_calls_of_mixed_sizes_agree_on_any_number_of_threads(forest, background):
    alone, shared = (ferroshap.Explainer(forest, background, n_jobs=threads) for threads in (1, 3))
    expected = alone(X[:300]).values
    for rows in (1, 40, 1, 5, 40, 70, 5):
        found = shared(X[:rows]).values
        assert_array_equal(found, alone(X[:rows]).values)
        assert_allclose(found, expected[:rows], atol=1e-12)


@pytest.mark.parametrize("dtypes", [["float32"], ["float64"], ["int64"], ["bool"], ["float32", "int64", "bool"]])
def test_one_row_of_a_wide_frame_gets_the_values_that_it_has_among_many(dtypes):
    cells = np.random.default_rng(0).integers(0, 4, size=(80, 60))
    frame = pd.DataFrame({f"x{at}": own.astype(dtypes[at % len(dtypes)]) for at, own in enumerate(cells.T)}, copy=False)
    model = ExtraTreesRegressor(3, random_state=0).fit(frame, cells[:, ::7].sum(axis=1))
    alone = ferroshap.explain(model, frame.iloc[[17]])
    assert_allclose(alone.values, ferroshap.explain(model, frame).values[[17]], atol=1e-12)
    assert_allclose(alone.predictions, model.predict(frame.iloc[[17]]))
