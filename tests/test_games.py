import pytest
from numpy.testing import assert_allclose

import ferroshap
from ferroshap.errors import InputError, ModelError

THREE = {(1,): 5000, (2,): 5000, (3,): 0, (1, 2): 7500, (1, 3): 7500, (2, 3): 5000, (1, 2, 3): 10_000}


def test_two_players():
    result = ferroshap.shapley({"ann": 7500, "bob": 5000, frozenset({"ann", "bob"}): 10_000})
    assert dict(zip(result.feature_names, result.values, strict=True)) == {"ann": 6250, "bob": 3750}


@pytest.mark.parametrize("method", ["auto", "exact", "stratified", "kernel"])
def test_three_players(method):
    assert_allclose(ferroshap.shapley(THREE, method=method).values, [5000, 3750, 1250])


def test_a_function_of_many_players_is_sampled():
    result = ferroshap.shapley(lambda coalition: sum(coalition) ** 2, 25, budget=600)
    assert result.method == "stratified"
    assert_allclose(result.values, [300 * player for player in range(25)], atol=1e-3)


def test_a_missing_coalition_and_a_worth_that_is_no_number_are_named():
    with pytest.raises(InputError, match=r"coalition \{2, 3\}"):
        ferroshap.shapley({key: worth for key, worth in THREE.items() if key != (2, 3)})
    with pytest.raises(ModelError, match=r"\{1, 2\} is worth None"):
        ferroshap.shapley(THREE | {(1, 2): None})
