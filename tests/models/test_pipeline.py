import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from support import assert_exact, mixed_frame, numeric
from xgboost import XGBRegressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def forest():
    return RandomForestRegressor(4, max_depth=6, random_state=0)


@pytest.mark.parametrize(
    ("final", "method"),
    [
        (forest(), "tree"),
        (XGBRegressor(n_estimators=5), "tree"),
        (LGBMRegressor(n_estimators=5, verbose=-1), "tree"),
        (Ridge(), "linear"),
    ],
)
@pytest.mark.parametrize(
    "encoder",
    [
        pre.OneHotEncoder(handle_unknown="ignore"),
        pre.OneHotEncoder(drop="first", max_categories=4, handle_unknown="infrequent_if_exist", sparse_output=False),
        pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        pre.TargetEncoder(),
    ],
)
def test_values_are_those_of_the_original_columns(encoder, final, method):
    X, y = mixed_frame()
    X = X.astype({"shop": object}).assign(empty=np.nan, unused=1.0, a=X["a"].mask(X["b"] > 1))
    numbers = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    columns = make_column_transformer(
        (encoder, ["tier", "shop"]),
        (numbers, ["empty", "a"]),
        ("drop", ["unused"]),
        remainder="passthrough",
        sparse_threshold=0.9,
    )
    model = make_pipeline(columns, final).fit(X, y)
    X.loc[0, "shop"] = "new"
    assert_exact(model, model.predict, X[:5], X[5:10], method)


@pytest.mark.parametrize(
    ("step", "method"),
    [
        (make_union(pre.MinMaxScaler(), MissingIndicator(features="all")), "tree"),
        (make_pipeline(pre.KBinsDiscretizer(3), "passthrough"), "tree"),
        (make_pipeline(pre.SplineTransformer(), SelectKBest(f_regression, k=9)), "tree"),
        (pre.FunctionTransformer(np.tanh), "tree"),
        (pre.StandardScaler(copy=False), "tree"),
        (PCA(3), "exact"),
        (pre.Normalizer(), "exact"),
        (KNNImputer(), "exact"),
        (pre.FunctionTransformer(lambda rows: rows[:, ::-1]), "tree"),
    ],
)
def test_only_steps_that_keep_columns_apart_take_the_tree_method(step, method):
    X, y = numeric()
    model = make_pipeline(step, forest()).fit(X.copy(), y)
    assert_exact(model, lambda rows: model.predict(rows.copy()), X[:5], X[5:10], method)
    assert np.array_equal(X, numeric()[0])
