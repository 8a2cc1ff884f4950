import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_regression
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from support import mixed_frame, numeric, total

import ferroshap
from ferroshap.errors import InputError, LimitError, ModelError

SAMPLED = ["stratified", "kernel", "permutation", "sampling"]
every_method = pytest.mark.parametrize("method", ["exact", *SAMPLED])


def curved(rows):
    """Its last column has no effect, and its first two are interchangeable."""
    return np.tanh(rows[:, :-1].sum(axis=1) / 2) + rows[:, 0] * rows[:, 1] * rows[:, 2] / 2


def counting(function, calls):
    return lambda rows: (calls.append(len(rows)), function(rows))[1]


@every_method
def test_a_sum_of_two_terms(method):
    result = ferroshap.explain(lambda rows: 10 + 5 * rows[:, 0] + 10 * rows[:, 1], [10, 15], [[0, 0]], method=method)
    assert_allclose([*result.values, result.base_values], [50, 150, 10])


@every_method
def test_a_linear_regression_gives_coefficient_times_value(method):
    X, y = make_regression(10, 3, noise=1, random_state=42)
    model = LinearRegression().fit(X := scale(X), y)
    result = ferroshap.explain(model, X, X, method=method)
    assert result.method == method
    assert (np.abs(result.values - model.coef_ * X) <= 4 * result.standard_errors + 1e-9).all()


@every_method
@pytest.mark.parametrize("seed", range(3))
def test_efficiency_symmetry_the_null_player_and_linearity(method, seed):
    X, _ = numeric(seed, rows=12, columns=11)
    X[:, 1] = X[:, 0]

    def three(rows):
        return np.column_stack([curved(rows), rows[:, 3] ** 2, 2 * curved(rows) - rows[:, 3] ** 2])

    result = ferroshap.explain(
        three, X[:4], X[4:], method=method, seed=seed, budget=None if method == "exact" else 3000
    )
    values, slack = result.values, 5 * result.standard_errors + 1e-7
    assert_allclose(total(result), three(X[:4]), atol=1e-10)
    assert (np.abs(values[:, 0] - values[:, 1]) <= slack[:, 0] + slack[:, 1]).all()
    assert (np.abs(values[:, -1]) <= slack[:, -1]).all()
    gap = np.abs(values[..., 2] - 2 * values[..., 0] + values[..., 1])
    assert (gap <= (slack @ [2, 1, 1] if method == "sampling" else 1e-7)).all()


@pytest.mark.parametrize(
    ("method", "background_rows", "budget"),
    [
        *((method, 20, 3000) for method in SAMPLED),
        ("stratified", 1, 300),
        ("stratified", 200, 1200),
        ("stratified", 3, 9000),
    ],
)
def test_the_budget_holds_and_intervals_cover(method, background_rows, budget):
    X, calls = numeric(rows=220, columns=13)[0], []
    rows, background = X[:12], X[20 : 20 + background_rows]
    weights = np.arange(background_rows) % 3 + 1
    truth = ferroshap.explain(curved, rows, background, method="exact", background_weights=weights).values
    result = ferroshap.explain(
        counting(curved, calls), rows, background, method=method, budget=budget, background_weights=weights
    )
    errors = np.abs(result.values - truth)
    assert sum(calls) <= len(rows) * (budget + 1) + background_rows
    assert len(calls) <= 8
    assert np.mean(errors <= 1.96 * result.standard_errors + 1e-12) > 0.85
    assert np.sqrt(np.mean(result.standard_errors**2)) < 4 * np.sqrt(np.mean(errors**2))
    assert_allclose(total(result), curved(rows), atol=1e-10)
    assert bool(result.notes) == (background_rows == 200)


def test_equal_cells_are_dropped_and_small_games_enumerated():
    X = (np.random.default_rng(0).random((30, 14)) < 0.15).astype(float)
    result = ferroshap.explain(curved, X[:5], X[5:], method="stratified")
    assert_allclose(result.values, ferroshap.explain(curved, X[:5], X[5:], method="exact").values, atol=1e-12)
    assert not result.standard_errors.any()


@pytest.mark.parametrize(("columns", "method"), [(150, "stratified"), (1600, "permutation")])
def test_wide_additive_models_are_recovered(columns, method):
    X = numeric(rows=4, columns=columns)[0] * (np.arange(columns) % 4 > 0)
    result = ferroshap.explain(lambda rows: (rows**2).sum(axis=1), X[0], X[1:])
    assert result.method == method
    assert_allclose(result.values, X[0] ** 2 - (X[1:] ** 2).mean(axis=0), atol=1e-3)


@pytest.mark.parametrize("method", SAMPLED)
def test_a_tolerance_stops_sampling(method):
    X, spent = numeric(rows=12, columns=16)[0], {}
    for tolerance in (0.2, 0.004):
        result = ferroshap.explain(
            counting(curved, calls := []), X[0], X[2:], method=method, tolerance=tolerance, budget=10**7
        )
        assert result.standard_errors.max() <= tolerance * np.ptp(result.values)
        spent[tolerance] = sum(calls)
    assert spent[0.2] < spent[0.004] < 10**7


@pytest.mark.parametrize("method", SAMPLED)
def test_a_rows_values_depend_on_the_seed_but_not_on_other_rows(method):
    X = numeric(rows=20, columns=15)[0]
    values = [
        ferroshap.explain(curved, rows, X[10:], method=method, seed=seed).values
        for rows, seed in [(X[:6], 0), (X[4::-2], 0), (X[:6], 1)]
    ]
    assert_allclose(values[0][4::-2], values[1], atol=1e-10)
    assert not np.allclose(values[0], values[2])


@pytest.mark.parametrize("form", [lambda frame: frame, pl.from_pandas, lambda frame: pl.from_pandas(frame).to_arrow()])
def test_masked_rows_keep_the_callers_form_and_dtypes(form):
    frame = mixed_frame(rows=12)[0].astype({"b": "float32", "shop": object})
    frame = frame.assign(
        count=np.arange(12),
        maybe=pd.array([2**60 + 1, None, 3] * 4, "Int64"),
        flag=[True, False] * 6,
        day=pd.date_range("2020-01-01", periods=12),
    )
    X = form(frame)

    def model(rows):
        assert type(rows) is type(X)
        assert rows.dtypes.equals(X.dtypes) if isinstance(X, pd.DataFrame) else rows.schema == X.schema
        cells = pl.DataFrame(rows)
        return ((cells["maybe"] == 2**60 + 1).fill_null(False) + cells["count"] * (cells["tier"] == "gold")).to_numpy()

    result = ferroshap.explain(model, X)
    assert_allclose(total(result), model(X), atol=1e-12)
    assert_allclose(result[:, "maybe"].values[:2], [2 / 3, -1 / 3])


def test_a_background_takes_the_rows_dtypes_and_column_order():
    X = pd.DataFrame({"n": np.array([1, 2], "int32"), "c": pd.Categorical(["x", "y"])})

    def model(rows):
        assert list(rows.dtypes.map(str)) == ["int32", "category"]
        return rows["n"] + 10 * (rows["c"] == "z")

    assert_allclose(ferroshap.explain(model, X, pd.DataFrame({"c": ["z"], "n": [0.0]})).values, [[1, -10], [2, -10]])


def test_a_classifier_is_explained_by_its_probability_against_a_drawn_background():
    X, y = numeric()
    model = KNeighborsClassifier().fit(X, np.where(y > 0, "yes", "no"))
    explainer = ferroshap.Explainer(model).with_background_from(X)
    result = explainer(X[:3])
    assert (result.output, result.output_names, result.background_size) == ("probability", ["yes"], 100)
    assert "100 of the 300 rows" in result.notes[0]
    assert_allclose(total(result), model.predict_proba(X[:3])[:, 1], atol=1e-12)
    with pytest.raises(InputError, match="too few"):
        ferroshap.explain(model, X[:2])


@pytest.mark.parametrize(
    ("model", "options", "kind", "cause"),
    [
        (lambda rows: np.where(rows[:, 0] > 0, np.nan, 1), {}, ModelError, "NaN"),
        (lambda rows: np.array(["yes"] * len(rows)), {}, ModelError, "labels such as 'yes'"),
        (lambda rows: np.zeros(3), {}, ModelError, r"shape \(3,\)"),
        (lambda rows: 1 / 0, {}, ZeroDivisionError, "division"),
        (curved, {"budget": 50}, InputError, "needs at least"),
        (curved, {"method": "exact"}, LimitError, "2\\^30"),
    ],
)
def test_bad_models_and_budgets_are_named(model, options, kind, cause):
    X = numeric(rows=10, columns=30)[0]
    with pytest.raises(kind, match=cause):
        ferroshap.explain(model, X, **options)


def test_a_summary_is_real_rows_with_weights():
    X = pd.DataFrame({"size": [1.0] * 70 + [9.0] * 30, "kind": ["a"] * 50 + ["b"] * 50})
    rows, weights = ferroshap.summarize(X, 3)
    pd.testing.assert_frame_equal(rows, X.loc[rows.index])
    assert dict(zip(map(tuple, rows.to_numpy()), weights, strict=True)) == {(1, "a"): 0.5, (1, "b"): 0.2, (9, "b"): 0.3}


def test_polars_keeps_nan_apart_from_null_and_takes_a_fractional_background():
    def model(rows):
        return (rows["a"].fill_nan(100).fill_null(-1) + rows["n"]).to_numpy()

    X = pl.DataFrame({"a": [np.nan, None, 2], "n": [1, 2, 3]})
    result = ferroshap.explain(model, X, pl.DataFrame({"a": [0.0], "n": [0.5]}))
    assert_allclose(result.values, [[100, 0.5], [-1, 1.5], [2, 2.5]])
