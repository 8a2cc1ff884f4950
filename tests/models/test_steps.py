"""Other libraries' steps, a user's own, and steps that mix columns."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler
from support import assert_output, enumerated, mixed_frame, numeric, total

import ferroshap
from ferroshap.errors import InputError, UnsupportedError

pytestmark = pytest.mark.filterwarnings("ignore")


def forest():
    return RandomForestRegressor(3, max_depth=6, random_state=0)


def text_frame():
    """One name starts with another, as the results of encoders do."""
    X, y = mixed_frame()
    return X.astype({"shop": object, "tier": object}).rename(columns={"tier": "shop_tier"}), y


def one_hot():
    return make_column_transformer((OneHotEncoder(), ["shop", "shop_tier"]), remainder="passthrough")


def step(path, **options):
    module, _, name = path.rpartition(".")
    pytest.importorskip(path.partition(".")[0])
    return getattr(import_module(module), name)(**options)


@pytest.mark.parametrize(
    ("path", "options", "encodes"),
    [
        *(
            (f"category_encoders.{name}Encoder", {}, True)
            for name in ("Target", "Binary", "Ordinal", "Count", "Helmert", "CatBoost")
        ),
        ("category_encoders.OneHotEncoder", {"use_cat_names": True}, True),
        ("feature_engine.encoding.OneHotEncoder", {}, True),
        ("feature_engine.encoding.MeanEncoder", {}, True),
        ("feature_engine.encoding.RareLabelEncoder", {"n_categories": 2, "tol": 0.12}, False),
        ("feature_engine.outliers.Winsorizer", {"add_indicators": True, "fold": 1}, False),
        ("feature_engine.imputation.AddMissingIndicator", {"missing_only": False}, False),
        ("feature_engine.selection.DropFeatures", {"features_to_drop": ["b"]}, False),
        ("skrub.TableVectorizer", {}, True),
    ],
)
def test_other_libraries_steps_are_exact_without_a_trial(path, options, encodes):
    X, y = text_frame()
    model = make_pipeline(step(path, **options), "passthrough" if encodes else one_hot(), forest()).fit(X, y)
    assert not assert_output(model, model.predict, X, "tree").notes
    assert ferroshap.explain(model, X).background_size is None


def test_hashing_several_columns_mixes_them():
    X, y = text_frame()
    model = make_pipeline(step("category_encoders.HashingEncoder", n_components=4, max_process=1), forest()).fit(X, y)
    assert "HashingEncoder mixed" in assert_output(model, model.predict, X).notes[0]


def test_a_sampler_changes_neither_the_method_nor_the_units():
    X, y = numeric()
    model = step(
        "imblearn.pipeline.Pipeline",
        steps=[
            ("scale", StandardScaler()),
            ("more", step("imblearn.over_sampling.SMOTE")),
            ("fit", LogisticRegression()),
        ],
    )
    assert assert_output(model.fit(X, y > 2), model.decision_function, X, "linear").units == "log-odds"


def test_a_step_that_drops_rows_is_named():
    X, y = text_frame()
    model = make_pipeline(
        step("feature_engine.imputation.DropMissingData", missing_only=False), one_hot(), forest()
    ).fit(X, y)
    with pytest.raises(InputError, match="DropMissingData turned"):
        ferroshap.explain(model, X.assign(a=X["a"].mask(X["b"] > 1)))


class Tidy(TransformerMixin, BaseEstimator):
    """It keeps columns apart, records no names, adds a column and writes into its input."""

    def fit(self, X, y=None):
        self.is_fitted_ = True
        return self

    def transform(self, X):
        X["shop"] = X["shop"].str[-1]
        return X.assign(a=X["a"].clip(-1, 1), sign=X["b"] > 0)


def test_a_users_step_is_tried_and_the_notes_say_so():
    X, y = text_frame()
    model = make_pipeline(Tidy(), one_hot(), forest()).fit(X.copy(), y)
    for rows in (X, X[X.columns[::-1]]):
        [note] = assert_output(model, lambda rows: model.predict(rows.copy()), rows, "tree").notes
        assert "Tidy is not a known step. It was tried" in note
    pd.testing.assert_frame_equal(X, text_frame()[0])


def test_a_users_step_on_one_column_needs_no_trial():
    X, y = numeric()
    both = FunctionTransformer(lambda cells: np.hstack([cells, cells**2]))
    model = make_pipeline(make_column_transformer((both, [2]), remainder="passthrough"), forest()).fit(X, y)
    assert not assert_output(model, model.predict, X, "tree").notes
    assert not ferroshap.Explainer(model).needs_background


def rare_in_one_cell(X):
    return np.column_stack([np.where(X[:, 1] == 99, 9, X[:, 0]), X[:, 1:]])


def rare_in_two_cells(X):
    return np.column_stack([np.where((X[:, 1] > 50) & (X[:, 2] > 50), 9, X[:, 0]), X[:, 1:]])


@pytest.mark.parametrize("rows", [20, 3000])
@pytest.mark.parametrize(
    ("function", "in_row", "in_background"),
    [(rare_in_one_cell, 1, None), (rare_in_one_cell, None, 1), (rare_in_two_cells, 1, 2), (rare_in_two_cells, 2, 1)],
)
def test_a_step_that_mixes_only_on_rare_cells_gives_no_wrong_value(function, in_row, in_background, rows):
    X, y = numeric(rows=rows + 30)
    model = make_pipeline(FunctionTransformer(function), Ridge()).fit(X, y)
    X, background = X[:rows].copy(), X[rows:].copy()
    if in_background:
        background[7, in_background] = 99
    explainer = ferroshap.Explainer(model, background)
    assert (explainer(X).method == "linear") == bool(in_row)
    if in_row:
        X[13, in_row] = 99
    result = explainer(X)
    assert_allclose(result.values[13], enumerated(model.predict, X[[13]], background)[0], atol=1e-9)
    assert "black box, because the Pipeline's FunctionTransformer mixed" in result.notes[0]


def test_a_result_that_was_constant_finds_its_player_in_a_later_call():
    X, y = numeric()
    flagged = FunctionTransformer(lambda cells: np.column_stack([cells, cells[:, 3] > 2]))
    model, usual = make_pipeline(flagged, Ridge()).fit(X, y + 9 * (X[:, 3] > 2)), X[X[:, 3] < 2]
    explainer = ferroshap.Explainer(model, usual[:9])
    explainer(usual)
    assert_allclose(explainer(X[X[:, 3] > 2]).values, enumerated(model.predict, X[X[:, 3] > 2], usual[:9]), atol=1e-9)


def ratio(cells):
    return np.column_stack([cells, cells[:, 0] / (1 + cells[:, 1] ** 2)])


@pytest.mark.parametrize(
    "mixing",
    [
        make_column_transformer((PCA(1), [0, 1]), remainder="passthrough"),
        make_column_transformer((PolynomialFeatures(), [0, 1]), remainder="passthrough"),
        FunctionTransformer(ratio),
    ],
)
def test_a_mixing_step_is_exact_under_groups_and_keeps_its_last_steps_units(mixing):
    X, y = numeric()
    model = make_pipeline(mixing, LogisticRegression()).fit(X, y > 0)
    alone = assert_output(model, model.decision_function, X)
    assert alone.units == "log-odds"
    assert "groups=" in alone.notes[0]
    assert any(name in alone.notes[0] for name in ("PCA", "PolynomialFeatures", "FunctionTransformer"))
    grouped = ferroshap.explain(model, X[:4], X[4:9], groups={"both": [0, 1]})
    assert grouped.method == "linear"
    wanted = enumerated(model.decision_function, X[:4], X[4:9], player_of=[0, 0, 1, 2, 3])
    assert_allclose(grouped.values, wanted, atol=1e-12)
    assert_allclose(total(grouped), model.decision_function(X[:4]))
    with pytest.raises(UnsupportedError, match="may mix features"):
        ferroshap.explain(model, X, method="linear")
