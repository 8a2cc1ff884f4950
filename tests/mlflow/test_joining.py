"""`load_explanation(data=)` takes the rows that were explained, and no others."""

import io

import mlflow
import numpy as np
import pandas as pd
import polars as pl
import pytest
from runs import curved, evaluate, uploaded
from scipy import sparse

import ferroshap
from ferroshap.errors import InputError
from ferroshap.mlflow import load_explanation, log_explanation


def log(result, **arguments):
    with mlflow.start_run() as run:
        log_explanation(result, **arguments)
    return run.info.run_id


def test_the_same_cells_in_other_dtypes_are_joined_and_other_cells_are_not(labelled):
    model, X = labelled
    run_id = log(ferroshap.explain(model, X))
    from_csv = pd.read_csv(io.StringIO(X.to_csv(index=False)))
    for same in (X, X[X.columns[::-1]], X.astype(object), X.convert_dtypes(), from_csv, pl.from_pandas(X)):
        joined = load_explanation(run_id, data=same).data
        assert (type(joined), list(joined["shop"])) == (type(same), list(X["shop"]))

    relabelled = X.assign(shop=X["shop"].cat.rename_categories(str.swapcase))
    filled = X.assign(b=X["b"].fillna(0))
    for other in (X[::-1].reset_index(drop=True), relabelled, filled):
        with pytest.raises(InputError, match="does not hold the rows"):
            load_explanation(run_id, data=other)


def test_the_evaluator_checks_the_columns_inside_groups(boosted):
    X = boosted[1][:20]
    run_id = evaluate(curved, X, {"groups": {"ab": ["a", "b"]}, "explainability_nsamples": 8})[1].info.run_id
    joined = load_explanation(run_id, data=X)
    assert joined.data["c"].equals(X["c"].iloc[joined.row_positions])
    with pytest.raises(InputError, match="does not hold the rows"):
        load_explanation(run_id, data=X.assign(b=X["b"] + 1))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_rows_without_names_are_checked_too(boosted, form):
    model, X = boosted[0], boosted[1].to_numpy()
    run_id = log(ferroshap.explain(model, form(X))[5:9])
    assert (load_explanation(run_id, data=form(X)).data != form(X[5:9])).sum() == 0
    with pytest.raises(InputError, match="does not hold the rows"):
        load_explanation(run_id, data=form(X[::-1]))


def test_one_row_is_joined(boosted):
    run_id = log(ferroshap.explain(*boosted)[7])
    assert load_explanation(run_id, data=boosted[1]).data.tolist() == boosted[1].iloc[7].tolist()


def test_a_run_without_a_digest_is_still_joined(boosted):
    run_id = log(ferroshap.explain(*boosted))
    mlflow.MlflowClient().delete_tag(run_id, "ferroshap.digest")
    assert load_explanation(run_id, data=boosted[1]).data.equals(boosted[1])


@pytest.mark.parametrize("log_feature_values", [False, True])
@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"secret-{at % 7}" for at in range(20)], name="customer"),
        pd.MultiIndex.from_product([["secret-a", "secret-b"], range(10)], names=["shop", "day"]),
    ],
)
def test_ids_are_uploaded_only_on_request_and_come_back_with_the_data(boosted, tmp_path, index, log_feature_values):
    X = boosted[1][:20].set_axis(index)
    switch = {"log_feature_values": log_feature_values}
    evaluated = evaluate(curved, X, switch | {"explainability_nsamples": 12})[1]
    for run in (evaluated, mlflow.get_run(log(ferroshap.explain(boosted[0], X), **switch))):
        run_id = run.info.run_id
        explanation = load_explanation(run_id)
        ids = index[explanation.row_positions]
        assert explanation.index.equals(ids) == log_feature_values
        assert any(b"secret-" in data for data in uploaded(run, tmp_path / run_id).values()) == log_feature_values
        pd.testing.assert_index_equal(load_explanation(run_id, data=X).index, ids)
