"""Few rows through a large forest are planned and shared out otherwise than many, and must give the same values."""

import numpy as np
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
