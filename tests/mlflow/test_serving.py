"""An explainer as a logged model."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from runs import curved, evaluate, log_sklearn
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import ferroshap
from ferroshap.errors import InputError


def log(explainer, **arguments):
    with mlflow.start_run():
        return ferroshap.mlflow.log_explainer(explainer, **arguments).model_uri


def test_a_logged_tree_explainer_reloads_and_serves(labelled):
    model, X = labelled
    explainer = ferroshap.Explainer(model, X[:20])
    served = mlflow.pyfunc.load_model(log(explainer)).predict(X.assign(id=1))
    assert_array_equal(served["shap_shop/top"], explainer(X)[:, "shop", "top"].values)


@pytest.mark.parametrize("has_example", [False, True])
def test_the_signature_describes_the_answer_and_ids_pass_through(labelled, has_example):
    model, X = labelled
    served = mlflow.pyfunc.load_model(
        log(ferroshap.Explainer(model), keep=["id", "shop"], example=X if has_example else None)
    )
    rows = X[:4].assign(id=[2**60 + 1, 7, 7, 0]).set_axis([5, 5, 1, 0])
    answer = served.predict(rows)
    signature = served.metadata.signature
    assert list(answer.columns) == signature.outputs.input_names()
    assert (signature.inputs and signature.inputs.input_names()) == ([*X.columns, "id"] if has_example else None)
    assert answer[["id", "shop"]].to_numpy().tolist() == rows[["id", "shop"]].to_numpy().tolist()
    assert_allclose(answer.filter(like="prediction/"), model.predict(X[:4], raw_score=True))


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "black box"])
def test_a_signature_costs_the_rows_neither_their_dtypes_nor_their_names(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "shop no": pd.Categorical(rng.choice([30, 10, 20], 90), [30, 10, 20]),
            "visits": pd.array([None, *rng.integers(9, size=89)], "Int64"),
            "rate": rng.random(90, np.float32),
        }
    )

    def black_box(rows):
        assert rows.dtypes.equals(X.dtypes)
        return rows["shop no"].cat.codes * rows["rate"]

    model = {
        "xgboost": lambda: XGBRegressor(n_estimators=5, enable_categorical=True).fit(X, black_box(X)),
        "lightgbm": lambda: LGBMRegressor(n_estimators=5, verbose=-1).fit(X, black_box(X)),
        "black box": lambda: black_box,
    }[kind]()
    explainer = ferroshap.Explainer(model, X[:5])
    served = mlflow.pyfunc.load_model(log(explainer, example=X))
    for rows in (X[:3], X[7:8]):
        assert_allclose(served.predict(rows)[[f"shap_{name}" for name in X]], explainer(rows).values)


@pytest.mark.parametrize(
    ("labels", "is_array"),
    [(["a", "b", None], False), (["a", "b", np.nan], False), ([1, 2, None], False), (["a", "b", None], True)],
)
@pytest.mark.parametrize("is_black_box", [False, True])
def test_a_missing_label_arrives_as_it_was_in_training(labels, is_array, is_black_box):
    X = pd.DataFrame({"shop": pd.Series(labels, dtype=object), "size": 1.0})
    X = X.to_numpy() if is_array else X
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeRegressor()).fit(X, [1, 2, 7])
    explainer = ferroshap.Explainer((lambda rows: model.predict(rows)) if is_black_box else model, X)
    served = mlflow.pyfunc.load_model(log(explainer, example=X if is_black_box else X[:1]))
    assert_allclose(served.predict(X)["prediction"], [1, 2, 7])
    assert_allclose(served.predict(X[2:])["prediction"], [7])


@pytest.mark.parametrize(
    ("dtype", "cells"),
    [("int8", [300, 1]), ("uint64", [-1, 1]), ("int64", [0.5, 1]), ("int64", [np.nan, 1]), ("float32", [2**53 + 1, 1])],
)
def test_no_cell_is_changed_to_fit_the_examples_dtype(dtype, cells):
    example = pd.DataFrame({"id": np.ones(2, dtype), "size": np.ones(2, np.float32)})
    explainer = ferroshap.Explainer(lambda rows: rows["size"], example[["size"]])
    rows = example.assign(id=cells)
    answer = mlflow.pyfunc.load_model(log(explainer, keep="id", example=example)).predict(rows)
    pd.testing.assert_series_equal(answer["id"], rows["id"], check_exact=True)


def test_a_model_without_names_needs_an_example_for_its_signature(boosted):
    X = boosted[1].to_numpy()
    explainer = ferroshap.Explainer(XGBRegressor(n_estimators=3).fit(X, X[:, 0]))
    assert mlflow.models.get_model_info(log(explainer)).signature is None
    served = mlflow.pyfunc.load_model(log(explainer, example=X))
    answer = served.predict(X[:3])
    assert list(answer.columns) == served.metadata.signature.outputs.input_names()
    assert_allclose(answer["shap_x0"], explainer(X[:3]).values[:, 0])


def test_a_served_loss_reads_its_labels_from_a_column(boosted):
    model, X = boosted
    served = mlflow.pyfunc.load_model(log(ferroshap.Explainer(model, X[:9], output="loss"), y="truth", example=X))
    assert_allclose(served.predict(X[:3].assign(truth=2.0))["prediction"], (model.predict(X[:3]) - 2) ** 2, 1e-4)


def test_a_kept_column_cannot_hide_the_answer(boosted):
    with pytest.raises(InputError, match="keep names 'prediction'"):
        log(ferroshap.Explainer(boosted[0]), keep="prediction")


def test_the_evaluators_explainer_serves_the_same_class(boosted):
    X = boosted[1]
    model = RandomForestClassifier(3, random_state=0).fit(X, np.where(X["a"] > 0, "yes", "no"))
    _, run, explanation = evaluate(log_sklearn(model), X, {"pos_label": "no", "log_explainer": True})
    answer = mlflow.pyfunc.load_model(run.data.tags["ferroshap.explainer"]).predict(X)
    assert_allclose(answer.filter(like="shap_"), explanation.values)
    assert_allclose(answer["prediction"], model.predict_proba(X)[:, 0], atol=1e-12)


@pytest.mark.parametrize("form", [str, Path, lambda path: ("tqdm>=4",)])
def test_extra_requirements_may_be_a_file(boosted, tmp_path, form):
    (path := tmp_path / "more requirements.txt").write_text("tqdm>=4\n")
    uri = log(ferroshap.Explainer(boosted[0]), extra_pip_requirements=form(path), pip_requirements=None)
    lines = Path(mlflow.pyfunc.get_model_dependencies(uri)).read_text().splitlines()
    assert "tqdm>=4" in lines
    assert any(line.startswith("ferroshap") for line in lines)


def test_the_explainer_is_not_credited_with_the_models_metrics(boosted):
    config = {"ferroshap": {"log_explainer": True}}
    data = boosted[1][:10].assign(y=1.0)
    run = evaluate(curved, data, config, targets="y", model_type="regressor", evaluators=["regressor", "ferroshap"])[1]
    assert run.data.tags["ferroshap.explainer"] == mlflow.last_logged_model().model_uri
    assert "r2_score" in run.data.metrics
    assert not mlflow.last_logged_model().metrics
