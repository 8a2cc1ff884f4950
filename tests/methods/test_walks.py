import os
import signal
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor
from support import classes, interactions_of, mixed_frame, numeric, total, worth_table
from xgboost import XGBClassifier

import ferroshap
from ferroshap.errors import UnsupportedError

X, Y = numeric(rows=600, columns=12, holes=np.nan)


@pytest.fixture(scope="module")
def model():
    return XGBClassifier(n_estimators=15, max_depth=5, n_jobs=1).fit(X, Y > 0)


def assert_honest(model, rows, background, **options):
    """Against enumeration through the predictor, which shares no kernel with the walks."""
    truth = ferroshap.explain(
        model, rows, background, method="kernel", **options | {"budget": 2**13 * background.shape[0]}
    )
    result = ferroshap.explain(model, rows, background, method="walks", **options)
    errors = np.abs(result.values - truth.values)
    assert_allclose(result.predictions, truth.predictions, atol=1e-10)
    assert_allclose(result.base_values, truth.base_values, atol=1e-12)
    assert np.mean(errors <= 1.96 * result.standard_errors + 1e-6) > 0.88
    assert (errors <= 6 * result.standard_errors + 1e-6).all()
    assert np.linalg.norm(result.standard_errors) < 2.5 * np.linalg.norm(errors) < 0.25 * np.linalg.norm(truth.values)
    return result


@pytest.mark.parametrize(("background_rows", "is_weighted"), [(1, False), (9, True), (60, False), (150, True)])
def test_probabilities_lie_within_honest_errors(model, background_rows, is_weighted):
    weights = 1 + np.arange(background_rows) % 5 * 3 if is_weighted else None
    assert_honest(model, X[:6], X[-background_rows:], output="probability", background_weights=weights)


def test_classes_categories_groups_and_loss():
    frame, y = mixed_frame()
    frame = pd.concat([frame, pd.DataFrame(X[:500, :4], columns=list("wxyz"))], axis=1)
    labels = np.array(["low", "mid", "top"])[classes(y + Y[:500])]
    model = LGBMClassifier(n_estimators=10, learning_rate=0.4, verbose=-1).fit(frame, labels)
    assert_honest(model, frame[:8], frame[-20:], output="probability", groups={"ab": ["a", "b"]})
    assert_honest(model, frame[:8], frame[-20:], output="loss", y=labels[:8])


def test_linear_members_sparse_rows_and_a_python_head():
    rows = sparse.csr_matrix(np.nan_to_num(X[:, :8]))
    vote = VotingClassifier([("a", LogisticRegression()), ("b", XGBClassifier(n_estimators=5))], voting="soft")
    assert_honest(vote.fit(rows, Y > 0), rows[:8], rows[-20:])
    cubed = TransformedTargetRegressor(
        LGBMRegressor(n_estimators=20, verbose=-1), func=np.cbrt, inverse_func=lambda y: y**3
    )
    assert_honest(cubed.fit(rows, Y), rows[:8], rows[-20:])


def test_hundreds_of_players_of_which_few_matter():
    wide = np.hstack([X[:, :6], np.random.default_rng(0).normal(size=(600, 400))])
    model = LGBMClassifier(n_estimators=60, colsample_bynode=0.03, min_child_samples=5, verbose=-1).fit(wide, Y > 0)
    is_used = model.feature_importances_ > 0
    assert 255 < is_used.sum() < 406
    walked, permuted = (
        ferroshap.explain(model, wide[:2], wide[-4:], output="probability", **options)
        for options in ({}, {"method": "permutation", "budget": 60_000})
    )
    assert walked.method == "walks"
    assert not walked.values[:, ~is_used].any()
    gaps = np.abs(walked.values - permuted.values)
    assert (gaps <= 5 * np.hypot(walked.standard_errors, permuted.standard_errors) + 1e-9).all()
    assert np.linalg.norm(gaps) < 0.1 * np.linalg.norm(permuted.values)


def test_a_leaf_that_walks_seldom_reach_claims_no_certainty():
    corners = (np.arange(2**12)[:, None] >> np.arange(12) & 1).astype(float)
    is_rare = corners[:, :6].all(axis=1) & ~corners[:, 6:].any(axis=1)
    model = TransformedTargetRegressor(DecisionTreeRegressor(), func=np.log, inverse_func=np.exp).fit(
        corners, 1 + 4 * is_rare
    )
    truth = ferroshap.explain(model, corners[-1], corners[:1]).values
    for seed in range(10):
        result = ferroshap.explain(model, corners[-1], corners[:1], method="walks", seed=seed)
        assert (np.abs(result.values - truth) <= 3 * result.standard_errors).all()


def test_values_depend_on_the_seed_alone(model):
    def explain(rows, **options):
        return ferroshap.explain(model, rows, X[-100:], output="probability", **options)

    result = explain(X[:200], n_jobs=1)
    assert result.method == "walks"
    assert_array_equal(explain(X[:200], n_jobs=3).values, result.values)
    assert_allclose(explain(X[7:0:-3]).values, result.values[7:0:-3], atol=1e-12)
    assert not np.allclose(explain(X[:200], seed=1).values, result.values)
    assert_allclose(total(result), model.predict_proba(X[:200])[:, 1], atol=1e-6)


def test_budget_and_tolerance(model):
    def explain(**options):
        return ferroshap.explain(model, X[:10], X[-100:], output="probability", **options)

    default, larger, precise = explain(), explain(budget=80_000), explain(tolerance=0.003)
    assert (default.budget, larger.budget) == (4800, 76_800)
    assert np.linalg.norm(larger.standard_errors) == pytest.approx(np.linalg.norm(default.standard_errors) / 4, rel=0.2)
    assert (precise.standard_errors.max(axis=1) <= 0.003 * np.ptp(precise.values, axis=1) * 1.001).all()
    assert explain(budget=2000).method == "stratified"
    with pytest.raises(UnsupportedError, match="at least 4,800"):
        explain(budget=2000, method="walks")


def test_few_features_are_enumerated_with_interactions_too():
    rows = np.column_stack([X[:, :4], np.zeros(600)])
    model = XGBClassifier(n_estimators=5).fit(rows, Y > 0)
    explainer = ferroshap.Explainer(model, rows[-7:], output="probability")
    wanted = interactions_of(worth_table(lambda rows: model.predict_proba(rows)[:, 1], rows, rows[-7:], 0))
    assert_allclose(explainer.interactions(rows[:2]).values[0], wanted, atol=1e-6)
    assert_allclose(explainer.interactions(rows[0], features=[4, 2, 0]).values, wanted[4::-2, 4::-2], atol=1e-6)
    assert explainer(rows[:0]).shape == (0, 5)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_ctrl_c_stops_hours_of_walks(model):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        ferroshap.explain(model, X, X[-100:], output="probability", method="walks", budget=10**11)
    signal.signal(signal.SIGINT, previous)
