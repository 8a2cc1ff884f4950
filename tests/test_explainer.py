import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from support import total
from xgboost import XGBRegressor

import ferroshap
from ferroshap.errors import InputError, ModelError, UnsupportedError

FORMS = [
    np.asarray,
    np.asfortranarray,
    pl.from_pandas,
    pa.Table.from_pandas,
    pd.DataFrame.convert_dtypes,
    lambda X: X.astype(object),
]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_values(boosted, form):
    model, X = boosted
    X = X.assign(a=X["a"].mask(X["b"] > 1), d=X["d"].round().astype(int), e=X["e"] > 0)
    assert_allclose(total(ferroshap.explain(model, form(X))), model.predict(X), atol=1e-5)


def test_labels_in_polars_and_arrow(labelled):
    model, X = labelled
    enums = pl.from_pandas(X).with_columns(pl.col("tier").cast(pl.String).cast(pl.Enum(["gold", "basic", "silver"])))
    for rows in (enums, pa.Table.from_pandas(X)):
        assert_array_equal(ferroshap.explain(model, rows).values, ferroshap.explain(model, X).values)


def test_values_follow_the_callers_column_order(boosted):
    model, X = boosted
    explainer = ferroshap.Explainer(model, X[list("edcba")][:20])
    straight, turned = explainer(X), explainer(X[list("caebd")])
    assert turned.feature_names == list("caebd")
    assert_allclose(turned.values, straight[:, list("caebd")].values, atol=1e-13)


def test_a_frame_with_a_block_per_column_in_any_order(boosted):
    model, X = boosted
    rows = pd.DataFrame(index=range(2))
    for name in "edcba":
        rows.insert(0, name, X[name][:2])
    assert_array_equal(ferroshap.explain(model, rows).values, ferroshap.explain(model, X[:2].to_numpy()).values)


def test_one_row_has_no_row_axis(boosted):
    model, X = boosted
    for row in (X.iloc[3], X.to_numpy()[3], X.iloc[3].tolist()):
        result = ferroshap.explain(model, row)
        assert (result.shape, np.shape(result.base_values)) == ((5,), ())
        assert_allclose(result.values, ferroshap.explain(model, X).values[3], atol=1e-13)


@pytest.mark.parametrize("has_background", [False, True])
def test_zero_rows_give_an_empty_result(boosted, tmp_path, has_background):
    model, X = boosted
    for source in (model, Ridge().fit(X, X["a"]), model.predict):
        ferroshap.explain(source, X[:0], X[:5] if has_background else None).save(tmp_path / "empty")
        result = ferroshap.load(tmp_path / "empty")
        assert (result.shape, result.base_values.shape, result.importance().sum()) == ((0, 5), (0,), 0)


@pytest.mark.parametrize(
    ("change", "kind", "cause"),
    [
        (lambda X: {"X": X.drop(columns="b")}, InputError, "lacks 'b'"),
        (lambda X: {"X": X.assign(target=1)}, InputError, "also has 'target'"),
        (lambda X: {"X": X.to_numpy()[:, :4]}, InputError, "4 columns, but the model takes 5"),
        (lambda X: {"X": X.assign(c="tall")}, InputError, "'c' holds 'tall'"),
        (lambda X: {"X": X[:2].assign(c=pd.Timestamp(0))}, InputError, "'c' holds Timestamp"),
        (lambda X: {"X": X.set_axis(list("abcdd"), axis=1)}, InputError, "repeat: 'd'"),
        (lambda X: {"X": np.zeros((2, 2, 5))}, InputError, "shape"),
        (lambda X: {"X": pl.from_pandas(X).lazy()}, UnsupportedError, "LazyFrame"),
        (lambda X: {"background": X.rename(columns={"a": "z"})}, InputError, "the background.*lacks 'a'"),
        (lambda X: {"background": X[:0]}, InputError, "no rows"),
        (lambda X: {"background": X[:2], "background_weights": [1, -1]}, InputError, "none negative"),
        (lambda X: {"groups": {"g": ["a"], "h": ["a", "b"]}}, InputError, "overlap"),
        (lambda X: {"groups": {"g": ["z"]}}, InputError, "'z'"),
        (lambda X: {"groups": {"g": [False, True]}}, InputError, "False"),
        (lambda X: {"X": X[list("edcba")], "background": X.to_numpy()}, InputError, "needs column names"),
        (lambda X: {"model": make_pipeline(KMeans(2)).fit(X)}, ModelError, "labels"),
        (lambda X: {"method": "magic"}, InputError, "method must be"),
        (lambda X: {"n_jobs": 0}, InputError, "n_jobs"),
        (lambda X: {"output": "probability"}, UnsupportedError, "no probabilities"),
        (lambda X: {"model": XGBRegressor()}, ModelError, "not fitted"),
        (lambda X: {"model": RandomForestRegressor()}, ModelError, "not fitted"),
        (lambda X: {"model": 7}, UnsupportedError, "not a model"),
    ],
)
def test_bad_input_is_named(boosted, change, kind, cause):
    model, X = boosted
    with pytest.raises(kind, match=cause) as caught:
        ferroshap.explain(**{"model": model, "X": X} | change(X))
    assert isinstance(caught.value, ferroshap.FerroshapError)


def test_batches_share_one_background_and_count_rows_on(boosted, tmp_path):
    model, X = boosted
    explainer = ferroshap.Explainer(model.predict)
    ferroshap.save_batches(explainer.batches([X[:8], X[8:10]]), tmp_path / "all")
    result = ferroshap.load(tmp_path / "all")
    assert result.row_positions.tolist() == list(range(10))
    assert_allclose(result.values, ferroshap.explain(model, X[:10], X[:8]).values, atol=1e-5)


def test_a_bar_shows_only_when_asked_for(boosted, capsys):
    ferroshap.explain(*boosted)
    assert not capsys.readouterr().err
    ferroshap.explain(*boosted, progress=True)
    assert "300" in capsys.readouterr().err


def test_importing_loads_no_heavy_library():
    script = "import sys, ferroshap; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {
        "mlflow",
        "matplotlib",
        "plotly",
        "pyspark",
        "pandas",
        "pyarrow",
        "scipy",
        "sklearn",
        "xgboost",
        "lightgbm",
        "catboost",
    }
