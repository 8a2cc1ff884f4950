"""Standard errors on games where a sample can miss what matters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ferroshap

SAMPLED = ["stratified", "kernel", "permutation", "sampling"]
every_method = pytest.mark.parametrize("method", SAMPLED)
#: The games read this many columns, so that their true values can be enumerated.
USED = 12


def unanimity(rng):
    needed = rng.integers(4, USED + 1)
    return lambda present: present[:, :needed].all(axis=1)


def vote(rng):
    votes = rng.integers(1, 20, USED)
    return lambda present: present @ votes > 0.6 * votes.sum()


def airport(rng):
    costs = rng.random(USED)
    return lambda present: (present * costs).max(axis=1)


def gloves(rng):
    left = rng.integers(2, 6)
    return lambda present: np.minimum(present[:, :left].sum(axis=1), present[:, left:].sum(axis=1))


def needle(rng):
    """A sum, and a prize for one pattern of eight players."""
    slopes, pattern = rng.normal(size=USED) / 4, rng.permutation(8) < 3
    return lambda present: present @ slopes + (present[:, :8] == pattern).all(axis=1)


def on_columns(game):
    return lambda rows: 1.0 * game(rows[:, :USED] > 0)


def enumerated(model, rows, background, used=USED, **options):
    values = np.zeros(rows.shape)
    values[:, :used] = ferroshap.explain(model, rows[:, :used], background[:, :used], method="exact", **options).values
    return values


def assert_honest(result, truth):
    errors, claimed = np.abs(result.values - truth), result.standard_errors
    assert claimed[errors > 1e-9].all()
    assert np.mean(errors <= 1.96 * claimed + 1e-9) >= 0.85
    one_walk_in_all = truth.shape[1] / result.budget
    assert np.sqrt(np.mean(claimed**2)) <= 4 * np.sqrt(np.mean(errors**2)) + 2 * one_walk_in_all


@pytest.mark.parametrize("game", [unanimity, vote, airport, gloves, needle])
@pytest.mark.parametrize("players", [18, 40])
@pytest.mark.parametrize(
    ("method", "calls_per_player"), [*((method, 12) for method in SAMPLED), ("stratified", 2), ("stratified", 3)]
)
def test_intervals_cover_on_rough_games(game, players, method, calls_per_player):
    rng = np.random.default_rng(players)
    model, rows, nobody = on_columns(game(rng)), rng.uniform(1, 2, (8, players)), np.zeros((1, players))
    result = ferroshap.explain(model, rows, nobody, method=method, budget=calls_per_player * players)
    assert_honest(result, enumerated(model, rows, nobody))


@every_method
@pytest.mark.parametrize("options", [{"budget": 4000}, {"tolerance": 0.05}])
def test_intervals_cover_on_a_conjunction_against_a_background(method, options):
    X = np.random.default_rng(1).normal(size=(22, 24)) + 0.3
    model = on_columns(lambda present: present[:, :8].all(axis=1))
    result = ferroshap.explain(model, X[:10], X[10:], method=method, **options)
    assert_honest(result, enumerated(model, X[:10], X[10:]))


def rare(rows):
    return 1.0 * (rows[:, :3] > 1.6).all(axis=1)


@pytest.mark.parametrize("budget", [300, 1500, 9000])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_intervals_cover_on_a_sample_of_a_background_with_rare_rows(budget, is_weighted):
    rng = np.random.default_rng(budget)
    rows, background = rng.normal(size=(12, 20)), rng.normal(size=(800, 20))
    background[:2, :3] = 2
    options = {"background_weights": rng.exponential(size=800) ** 3 if is_weighted else None}
    result = ferroshap.explain(rare, rows, background, budget=budget, **options)
    assert "a sample of" in result.notes[0]
    assert_honest(result, enumerated(rare, rows, background, 3, **options))
    assert_allclose(result.values.sum(axis=1) + result.base_values, rare(rows), atol=1e-12)


def test_a_rare_background_row_is_always_sampled_for_any_output():
    rng = np.random.default_rng(0)
    rows, background = -rng.random((6, 20)), -rng.random((500, 20))
    background[7, 0] = 1
    result = ferroshap.explain(
        lambda rows: np.column_stack([rows[:, 1], rows[:, 0] > 0]), rows, background, budget=4000
    )
    assert_allclose(result.values[:, 0, 1], -1 / 500, rtol=1e-3)


def test_a_gap_that_the_sampled_rows_do_not_explain_is_doubt():
    rng = np.random.default_rng(0)
    rows, background = -rng.random((20, 12)), -rng.random((400, 12))
    background[0, 0] = 1
    result = ferroshap.explain(
        lambda rows: 1e4 * (rows[:, 0] > 0) + 9 * rows[:, 1:4].prod(axis=1), rows, background, budget=150
    )
    assert np.mean(np.abs(result.values[:, 0] + 1e4 / 400) <= 4 * result.standard_errors[:, 0]) > 0.9


def test_a_sample_of_the_background_is_weighted_without_bias():
    """Feature 0 matters only against rows with a usual output, which are sampled less often."""
    rng = np.random.default_rng(0)
    outputs, weights = rng.choice([-1, 0, 1], 300, p=[0.1, 0.8, 0.1]), rng.random(300)
    background = np.column_stack([outputs == 0, outputs - (outputs == 0), rng.random((300, 10))])
    rows = 1e-9 * rng.random((50, 12))
    result = ferroshap.explain(
        lambda rows: rows[:, 0] + rows[:, 1], rows, background, background_weights=weights, budget=2000
    )
    assert_allclose(result.values[:, 0].mean(), -np.average(outputs == 0, weights=weights), rtol=0.02)


@every_method
@pytest.mark.parametrize("background_rows", [1, 2, 5])
def test_a_sample_that_saw_nothing_is_not_certain_and_does_not_stop(method, background_rows):
    calls = []

    def flat(rows):
        calls.append(len(rows))
        return np.zeros(len(rows))

    row, background = np.ones(30), np.zeros((background_rows, 30))
    row[-1] = 0
    result = ferroshap.explain(flat, row, background, method=method, tolerance=0.5, budget=4000)
    assert result.standard_errors[:-1].all()
    assert result.standard_errors[-1] == 0  # The row and the background agree there.
    assert sum(calls) > 3000


@every_method
@pytest.mark.parametrize("background_rows", [1, 4])
def test_errors_follow_the_units_of_the_output(method, background_rows):
    X = np.random.default_rng(0).normal(size=(6, 20))
    model = on_columns(vote(np.random.default_rng(0)))
    small, large = (
        ferroshap.explain(
            lambda rows, unit=unit: unit * model(rows), X[5], X[:background_rows], method=method, budget=400
        )
        for unit in (2.0**-60, 2.0**60)
    )
    assert_allclose(large.standard_errors, 2.0**120 * small.standard_errors, rtol=1e-6)


@pytest.mark.parametrize(("method", "budget"), [("kernel", 9000), ("stratified", 1000)])
def test_errors_do_not_depend_on_the_level_of_a_flat_background(method, budget):
    X = -np.random.default_rng(0).random((80, 20))
    X[:4, 0], X[4::2, 1] = 1, 1
    X[0, 0] = -1  # This row sees nothing.

    def errors(level):
        def model(rows):
            return level + (rows[:, :2] > 0).all(axis=1)

        return ferroshap.explain(model, X[:4], X[4:], method=method, budget=budget).standard_errors

    for level in (0.1, 0.3, 0.7, 1 / 3):
        assert_allclose(errors(level), errors(0), rtol=1e-6)


def test_a_round_that_enumerates_ends_the_sampling_with_exact_values():
    model, row, nobody = on_columns(vote(np.random.default_rng(0))), np.ones((1, USED)), np.zeros((3, USED))
    result = ferroshap.explain(model, row, nobody, method="stratified", tolerance=1e-6)
    assert_allclose(result.values, enumerated(model, row, nobody), atol=1e-12)
    assert not result.standard_errors.any()


def test_kernel_on_all_coalitions_gives_ignored_features_exactly_zero():
    X = np.random.default_rng(0).normal(size=(12, 9))
    result = ferroshap.explain(lambda rows: np.exp(rows[:, 0] * rows[:, 4]), X[:4], X[4:], method="kernel")
    assert not np.delete(result.values, [0, 4], axis=1).any()
    assert not result.standard_errors.any()
