"""One background row and a few model calls for each player, as for text and images."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ferroshap
from ferroshap import core
from ferroshap._methods.estimators.balance import balanced
from ferroshap._methods.estimators.designs import Design
from ferroshap._methods.estimators.exact import coalitions
from ferroshap._methods.estimators.prior import Posterior, Prior
from ferroshap.errors import InputError


def product_game(gains):
    """A product over the players, and its values by Owen's integral."""
    players = len(gains)
    nodes, weights = np.polynomial.legendre.leggauss(players)
    factors = 1 + (nodes[:, None] + 1) / 2 * gains
    values = gains * (weights / 2 @ (factors.prod(axis=1, keepdims=True) / factors))
    return lambda rows: (1 + (rows > 0) * gains).prod(axis=1), values


def explained(model, players, budget, repeats=6, **options):
    rows = 1 + np.arange(repeats)[:, None] + np.zeros(players)
    return ferroshap.explain(model, rows, np.zeros((1, players)), budget=budget, **options)


@pytest.mark.parametrize("players", [*range(2, 41), 77, 200, 300])
def test_two_calls_for_each_player_recover_a_sum(players):
    slopes = np.random.default_rng(players).normal(size=players)
    result = explained(lambda rows: (rows > 0) @ slopes, players, 2 * players, repeats=1, method="stratified")
    assert_allclose(result.values[0], slopes, atol=1e-9)


def test_fewer_calls_are_refused():
    with pytest.raises(InputError, match="at least 60 model rows"):
        explained(lambda rows: rows.sum(axis=1), 30, 59)


@pytest.mark.parametrize(("players", "budget"), [(20, 150), (50, 500), (30, 1000)])
def test_the_fitted_prior_finds_the_few_players_that_interact(players, budget):
    model, truth = product_game(2 * (-0.7) ** np.arange(players))
    ours, plain = (explained(model, players, budget, method=method) for method in ("stratified", "kernel"))
    assert 15 * np.mean((ours.values - truth) ** 2) < np.mean((plain.values - truth) ** 2)


@pytest.mark.parametrize(("players", "budget"), [(60, 150), (200, 500), (30, 1000)])
def test_values_are_close_and_intervals_cover(players, budget):
    gains = np.random.default_rng(0).standard_t(3, players).clip(-5, 5) / 2 / np.sqrt(players)
    model, truth = product_game(gains)
    result = explained(model, players, budget, repeats=4)
    assert np.mean((result.values - truth) ** 2) < 0.01 * np.mean(truth**2)
    assert np.mean(np.abs(result.values - truth) <= 1.96 * result.standard_errors) > 0.9


def test_a_very_close_fit_claims_no_more_than_rounding_allows():
    model, truth = product_game(np.append([3.0, 1.0, 0.2], 1e-5 * np.random.default_rng(0).normal(size=27)))
    result = explained(model, 30, 1200, repeats=4)
    assert np.mean(np.abs(result.values - truth) <= 1.96 * result.standard_errors) > 0.85


def test_outputs_share_a_prior_so_that_probabilities_cancel():
    slopes = np.random.default_rng(0).normal(size=(25, 3)) / 2

    def probabilities_and_a_sum(rows):
        odds = np.exp((rows > 0) @ slopes)
        return np.column_stack([odds / odds.sum(axis=1, keepdims=True), (rows > 0) @ slopes[:, 0]])

    values = explained(probabilities_and_a_sum, 25, 150, repeats=1).values[0]
    assert_allclose(values[:, :3].sum(axis=1), 0, atol=1e-9)
    assert_allclose(values[:, 3], slopes[:, 0], atol=1e-9)


@pytest.mark.parametrize("part", range(3))
def test_the_closed_form_values_of_each_part_of_the_prior_match_enumeration(part):
    scales = np.array([0.6, 0.1, 0.3, 0.05, 0.25, 0.2])
    signs = 2.0 * coalitions(6, 0, 64) - 1
    covariances = Posterior(Prior(scales, np.ones(4)), signs).parts[part]
    enumerated = np.array([core.enumerate_game(worth) for worth in covariances])
    posterior = Posterior(Prior(scales, np.eye(4)[part] + [0, 0, 0, 1e-3]), signs)
    found = posterior.to_values() @ np.linalg.inv(posterior.precision)
    assert_allclose(found.T, enumerated - enumerated.mean(axis=1, keepdims=True), atol=1e-6)


@pytest.mark.parametrize(("players", "pairs"), [(8, 100), (12, 12), (40, 50), (30, 600)])
def test_balancing_keeps_sizes_and_distinct_pairs_and_lowers_overlaps(players, pairs):
    drawn = Design.draw(players, pairs).members
    members = balanced(drawn)
    assert (members.sum(axis=1) == drawn.sum(axis=1)).all()
    assert len(np.unique(members ^ members[:, :1], axis=0)) == pairs
    before, after = (np.cov(design - design.mean(axis=1, keepdims=True), rowvar=False) for design in (drawn, members))
    assert np.var(np.linalg.eigvalsh(after)[1:]) < 0.6 * np.var(np.linalg.eigvalsh(before)[1:])
