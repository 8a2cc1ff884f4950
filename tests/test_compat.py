"""ferroshap.compat beside the installed shap."""

import pickle
import subprocess
import sys
from functools import cache, partial

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars
import pytest
import shap
import xgboost
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import classes, enumerated, mixed_frame, numeric

from ferroshap import FerroshapError, compat

CELLS, Y = numeric()
# Some releases of shap round cells and thresholds to float32, and then fail their own check.
CELLS = CELLS.astype(np.float32).astype(float)
X = pd.DataFrame(CELLS, columns=list("abcde"))
ROWS, BACKGROUND = X[:6], X[100:112]
TARGETS = {"regression": Y, "binary": classes(Y, 2), "multiclass": classes(Y, 3)}
SMALL = {"n_estimators": 5, "max_depth": 3, "random_state": 0}
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
#: With a background, shap leaves CatBoost's bias out of its base value.
NO_BIAS = {"boost_from_average": False}
FAMILIES = {
    "xgboost": (xgboost.XGBRegressor, xgboost.XGBClassifier, SMALL | {"n_jobs": 1}),
    "lightgbm": (lightgbm.LGBMRegressor, lightgbm.LGBMClassifier, SMALL | {"n_jobs": 1, "verbose": -1}),
    "catboost": (catboost.CatBoostRegressor, catboost.CatBoostClassifier, SMALL | QUIET | NO_BIAS),
    "tree": (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier, {"max_depth": 3, "random_state": 0}),
    "forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier, SMALL),
    "boosting": (ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier, SMALL),
    "histogram": (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier, {"max_iter": 5}),
}
#: shap refuses the first, and some of its releases crash on the second.
BEYOND_SHAP = [("boosting", "multiclass"), ("catboost", "multiclass")]
MODELS = [(family, task) for family in FAMILIES for task in TARGETS if (family, task) not in BEYOND_SHAP]


@cache
def fitted(family, task):
    regressor, classifier, options = FAMILIES[family]
    return (regressor if task == "regression" else classifier)(**options).fit(X, TARGETS[task])


def assert_same(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    assert_allclose(ours, theirs, atol=2e-5)


def assert_same_explanation(ours, theirs):
    assert isinstance(ours, shap.Explanation) and ours.feature_names == theirs.feature_names
    assert_same(ours.values, theirs.values)
    assert_same(ours.base_values, theirs.base_values)
    assert_array_equal(ours.data, theirs.data)


def own_values(booster, matrix, **options):
    """XGBoost's own values and base values."""
    found = booster.predict(matrix, pred_contribs=True, **options)
    found = found if found.ndim == 2 else found.transpose(0, 2, 1)
    return found[:, :-1], found[:, -1]


@pytest.mark.parametrize("data", [None, BACKGROUND], ids=["paths", "background"])
@pytest.mark.parametrize(("family", "task"), MODELS)
def test_trees_give_shaps_values_and_shapes(family, task, data):
    model = fitted(family, task)
    ours, theirs = compat.TreeExplainer(model, data), shap.TreeExplainer(model, data)
    before = ours.expected_value
    assert np.shape(before) == np.shape(theirs.expected_value)
    assert_same(ours.shap_values(ROWS, check_additivity=False), theirs.shap_values(ROWS))
    assert_same(ours.expected_value, theirs.expected_value)
    assert_allclose(before, ours.expected_value)
    assert_same(ours.shap_values(ROWS[:1]), theirs.shap_values(ROWS[:1]))
    assert_same_explanation(ours(ROWS), theirs(ROWS))
    assert ours.feature_perturbation == theirs.feature_perturbation


@pytest.mark.parametrize(("family", "task"), MODELS)
def test_interactions_are_shaps(family, task):
    ours, theirs = compat.TreeExplainer(fitted(family, task)), shap.TreeExplainer(fitted(family, task))
    assert_same(ours.shap_interaction_values(ROWS), theirs.shap_interaction_values(ROWS))
    assert_same(ours(ROWS, interactions=True).values, theirs(ROWS, interactions=True).values)


def test_catboosts_bias_is_in_the_base_value():
    model = catboost.CatBoostRegressor(**SMALL, **QUIET).fit(X, Y + 10)
    assert_same(compat.TreeExplainer(model, BACKGROUND).expected_value, model.predict(BACKGROUND).mean())


def test_catboost_with_many_classes_gives_its_own_values():
    model = fitted("catboost", "multiclass")
    own = model.get_feature_importance(catboost.Pool(ROWS), type="ShapValues")
    explainer = compat.TreeExplainer(model)
    assert_same(explainer.expected_value, own[0, :, -1])
    assert_same(explainer.shap_values(ROWS), own[:, :, :-1].transpose(0, 2, 1))


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("row", [X.iloc[0], CELLS[0]], ids=["series", "array"])
def test_one_row_has_no_row_axis(task, row):
    ours, theirs = compat.TreeExplainer(fitted("forest", task)), shap.TreeExplainer(fitted("forest", task))
    assert_same(ours.shap_values(row), theirs.shap_values(row))
    assert_same(ours.expected_value, theirs.expected_value)
    assert_same(ours.shap_interaction_values(row), theirs.shap_interaction_values(row))
    assert_same(ours(row).base_values, theirs(ROWS)[0].base_values)


def test_arrays_and_sparse_rows_take_feature_names():
    model = xgboost.XGBRegressor(**SMALL).fit(CELLS, Y)
    ours, theirs = (library.TreeExplainer(model, feature_names=list("vwxyz")) for library in (compat, shap))
    assert_same_explanation(ours(CELLS[:6]), theirs(CELLS[:6]))
    rows = sparse.csr_matrix(np.maximum(CELLS[:6], 0))
    assert_same(ours(rows).values, theirs.shap_values(rows))


@pytest.mark.parametrize(
    ("family", "task", "model_output"),
    [
        ("xgboost", "binary", "probability"),
        ("xgboost", "binary", "predict_proba"),
        ("histogram", "binary", "predict_proba"),
        ("lightgbm", "binary", "probability"),
        ("forest", "binary", "probability"),
        ("forest", "multiclass", "probability"),
    ],
)
def test_probabilities_have_shaps_shapes_and_true_values(family, task, model_output):
    model = fitted(family, task)
    ours, theirs = (library.TreeExplainer(model, BACKGROUND, model_output=model_output) for library in (compat, shap))
    assert_same(ours.expected_value, theirs.expected_value)
    values, wanted = ours.shap_values(ROWS), enumerated(model.predict_proba, ROWS, BACKGROUND)
    assert values.shape == theirs.shap_values(ROWS).shape
    assert_same(values, wanted if values.ndim == 3 else wanted[..., 1])


def test_the_log_loss_has_a_base_value_for_each_label():
    model, labels = fitted("xgboost", "binary"), TARGETS["binary"][:6]
    ours, theirs = (library.TreeExplainer(model, BACKGROUND, model_output="log_loss") for library in (compat, shap))
    bases = np.array([ours.expected_value(label) for label in labels])
    assert_same(bases, np.ravel([theirs.expected_value(label) for label in labels]))
    values = ours.shap_values(ROWS, labels)
    assert values.shape == theirs.shap_values(ROWS, labels).shape
    assert_same(values.sum(axis=1) + bases, -np.log(model.predict_proba(ROWS)[range(6), labels]))
    assert_same(ours(ROWS, labels).base_values, bases)
    with pytest.raises(FerroshapError, match="log_loss"):
        ours.shap_values(ROWS)


def test_labels_are_ignored_outside_the_loss():
    explainer = compat.TreeExplainer(fitted("xgboost", "binary"))
    assert_array_equal(explainer.shap_values(ROWS, Y[:6]), explainer.shap_values(ROWS))


@pytest.mark.parametrize("rows", [X, CELLS], ids=["frame", "array"])
def test_a_masker_gives_the_rows_that_it_kept(rows):
    model, masker = fitted("forest", "regression"), shap.maskers.Independent(rows, max_samples=20)
    assert_same_explanation(compat.TreeExplainer(model, masker)(ROWS), shap.TreeExplainer(model, masker)(ROWS))


def test_a_large_background_is_not_cut():
    model = fitted("forest", "regression")
    assert_same(compat.TreeExplainer(model, X).expected_value, model.predict(X).mean())


def test_trees_weigh_a_kmeans_background():
    model, summary = fitted("forest", "regression"), shap.kmeans(X, 4)
    wanted = enumerated(model.predict, ROWS, pd.DataFrame(summary.data, columns=X.columns), weights=summary.weights)
    assert_same(compat.TreeExplainer(model, summary).shap_values(ROWS), wanted)


def test_interventional_without_data_warns():
    with pytest.warns(UserWarning, match="tree_path_dependent"):
        compat.TreeExplainer(fitted("forest", "regression"), feature_perturbation="interventional")


@pytest.mark.parametrize("form", [np.asarray, partial(pd.DataFrame, columns=X.columns)], ids=["array", "frame"])
@pytest.mark.parametrize("marker", [np.nan, 0.0, -999.0])
def test_a_dmatrix_keeps_its_missing_cells(form, marker):
    cells, y = numeric(holes=marker)
    cells[::7, 0] = 0
    matrix = xgboost.DMatrix(form(cells), y, missing=marker)
    booster = xgboost.train({"max_depth": 4}, matrix, 10)
    explainer, (values, bases) = compat.TreeExplainer(booster), own_values(booster, matrix)
    assert_same(explainer.expected_value, bases[:1])
    assert_same(explainer.shap_values(matrix), values)
    assert explainer(matrix).feature_names == matrix.feature_names


@pytest.mark.parametrize("kind", [xgboost.DMatrix, xgboost.QuantileDMatrix])
def test_a_dmatrix_keeps_its_categories(kind):
    frame, y = mixed_frame()
    frame.loc[::9, "shop"] = np.nan
    booster = xgboost.train({"max_depth": 4}, kind(frame, y, enable_categorical=True), 10)
    recoded = frame.assign(tier=frame["tier"].cat.reorder_categories(["basic", "silver", "gold"]))
    for rows in (frame, recoded):
        matrix = kind(rows, enable_categorical=True)
        assert_same(compat.TreeExplainer(booster).shap_values(matrix), own_values(booster, matrix)[0])


def test_a_dmatrix_of_codes_stays_codes():
    frame, y = mixed_frame()
    cells = np.column_stack([frame["a"], frame["shop"].cat.codes])
    matrix = xgboost.DMatrix(cells, y, feature_names=["a", "shop"], feature_types=["q", "c"], enable_categorical=True)
    booster = xgboost.train({"max_depth": 4}, matrix, 5)
    assert_same(compat.TreeExplainer(booster).shap_values(matrix), own_values(booster, matrix)[0])


@pytest.mark.parametrize(
    ("options", "margins"),
    [({"objective": "count:poisson"}, CELLS[:, 3]), ({"objective": "multi:softprob", "num_class": 3}, CELLS[:, :3])],
)
def test_a_base_margin_goes_to_each_rows_base_value(options, margins):
    matrix = xgboost.DMatrix(X, TARGETS["multiclass"], base_margin=margins)
    booster = xgboost.train(options, matrix, 5)
    explainer, (values, bases) = compat.TreeExplainer(booster), own_values(booster, matrix)
    found = explainer(matrix)
    assert_same(found.values, values)
    assert_same(found.base_values, bases)
    assert_same(explainer.expected_value, bases[0])


def test_a_booster_stops_at_its_best_iteration():
    held_out = [(xgboost.DMatrix(X[200:], Y[200:]), "validation")]
    training = xgboost.DMatrix(X[:200], Y[:200])
    booster = xgboost.train({"eta": 1}, training, 50, evals=held_out, early_stopping_rounds=3, verbose_eval=False)
    assert booster.best_iteration + 1 < booster.num_boosted_rounds()
    assert_same(compat.TreeExplainer(booster).shap_values(ROWS), shap.TreeExplainer(booster).shap_values(ROWS))
    with pytest.raises(FerroshapError, match="tree_limit=-1"):
        compat.TreeExplainer(booster).shap_values(ROWS, tree_limit=-1)


def test_a_pool_of_numbers_is_read_and_others_are_refused():
    explainer = compat.TreeExplainer(fitted("catboost", "regression"))
    assert_same(explainer.shap_values(catboost.Pool(ROWS)), explainer.shap_values(ROWS))
    assert_same(explainer.shap_values(catboost.Pool(CELLS[:6])), explainer.shap_values(ROWS))
    with pytest.raises(FerroshapError, match="Pool gives back"):
        explainer.shap_values(catboost.Pool(ROWS.assign(e="text"), cat_features=["e"]))
    with pytest.raises(FerroshapError, match="baseline"):
        explainer.shap_values(catboost.Pool(ROWS, baseline=Y[:6]))


@pytest.mark.parametrize(
    "train",
    [
        xgboost.XGBRegressor(enable_categorical=True, **SMALL).fit,
        lambda rows, y: lightgbm.train({"verbose": -1}, lightgbm.Dataset(rows, y), 5),
        catboost.CatBoostRegressor(cat_features=["shop", "tier"], **SMALL, **QUIET).fit,
        ensemble.HistGradientBoostingRegressor(max_iter=5).fit,
        make_pipeline(make_column_transformer((OneHotEncoder(), ["shop"])), tree.DecisionTreeRegressor()).fit,
    ],
    ids=["xgboost", "lightgbm", "catboost", "histogram", "pipeline"],
)
def test_a_model_with_categories_has_an_expected_value(train):
    frame, y = mixed_frame()
    model = train(frame, y)
    explainer = compat.TreeExplainer(model)
    if hasattr(model, "steps"):  # Its encoder accepts no made-up row.
        with pytest.raises(FerroshapError, match="call shap_values first"):
            _ = explainer.expected_value
        explainer.shap_values(frame[:1])
    assert_same(explainer.expected_value + explainer.shap_values(frame).sum(axis=1), model.predict(frame))


def curved(rows):
    """It takes only arrays, as functions that were written for shap do."""
    return np.sin(rows[:, 0]) * rows[:, 1] + rows[:, 2] * rows[:, 3] * rows[:, 4]


FUNCTIONS = {
    "function": curved,
    "column": lambda rows: curved(rows)[:, None],
    "predict": fitted("forest", "regression").predict,
    "binary": LogisticRegression().fit(CELLS, TARGETS["binary"]).predict_proba,
    "multiclass": LogisticRegression().fit(X, TARGETS["multiclass"]).predict_proba,
}
BACKGROUNDS = {
    "frame": BACKGROUND,
    "sample": shap.sample(CELLS, 5),
    "kmeans": shap.kmeans(X, 4),
    "median": X.median(),
}


@pytest.mark.parametrize("data", BACKGROUNDS.values(), ids=BACKGROUNDS)
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_kernel_gives_shaps_values_and_shapes(function, data):
    ours, theirs = compat.KernelExplainer(function, data), shap.KernelExplainer(function, data)
    assert_same(ours.expected_value, theirs.expected_value)
    for rows in (CELLS[:2], CELLS[0], X.iloc[0]):
        assert_same(ours.shap_values(rows, nsamples=100, silent=True), theirs.shap_values(rows, silent=True))
    assert_same_explanation(ours(X[:2]), theirs(X[:2], silent=True))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("data", [BACKGROUND, BACKGROUNDS["kmeans"]], ids=["frame", "kmeans"])
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_kernel_matches_columns_by_name_without_warnings(function, data):
    explainer = compat.KernelExplainer(function, data)
    assert_same(explainer.shap_values(ROWS[list("edcba")]), explainer.shap_values(ROWS)[:, ::-1])


def test_kernel_takes_text_and_sparse_rows():
    def price(rows):
        return (rows[:, 1] == "shop 3") * rows[:, 0].astype(float)

    frame, thin = mixed_frame()[0], sparse.csr_matrix(np.maximum(CELLS, 0))
    linear = LinearRegression().fit(thin, Y)
    assert_same(
        compat.KernelExplainer(price, frame[:20]).shap_values(frame[20:30]),
        enumerated(lambda rows: price(rows.to_numpy()), frame[20:30], frame[:20]),
    )
    ours, theirs = (library.KernelExplainer(linear.predict, thin[:5]) for library in (compat, shap))
    assert_same(ours.shap_values(thin[5:8]), theirs.shap_values(thin[5:8], silent=True))


def test_polars_rows_keep_their_names():
    rows, background = polars.from_pandas(ROWS), polars.from_pandas(BACKGROUND)
    assert_same_explanation(trees(data=background)(rows), trees(data=BACKGROUND)(ROWS))
    assert_same_explanation(compat.KernelExplainer(curved, background)(rows), kernel()(ROWS))


def test_nsamples_bounds_the_model_rows_and_no_feature_is_dropped():
    cells, seen = numeric(columns=20)[0], []

    def total(rows):
        seen.append(len(rows))
        return rows.sum(axis=1)

    explainer = compat.KernelExplainer(total, cells[:10])
    seen.clear()
    values = explainer.shap_values(cells[10], nsamples=200, l1_reg="num_features(20)")
    assert 1000 < sum(seen) <= 200 * 10 + 11
    assert_same(values, cells[10] - cells[:10].mean(axis=0))
    with pytest.warns(UserWarning, match="background"):
        explainer.shap_values(cells[10], nsamples=30, l1_reg=0)


def trees(**options):
    return compat.TreeExplainer(fitted("xgboost", "binary"), **options)


def kernel(**options):
    return compat.KernelExplainer(curved, BACKGROUND, **options)


REFUSALS = {
    "approximate=True": lambda: trees(approximate=True),
    "approximate": lambda: trees().shap_values(ROWS, approximate=True),
    "approximate=": lambda: trees()(ROWS, approximate=True),
    "tree_limit=2": lambda: trees().shap_values(ROWS, tree_limit=2),
    "tree_limit=3": lambda: trees().shap_interaction_values(ROWS, tree_limit=3),
    "model_output='predict'": lambda: trees(data=BACKGROUND, model_output="predict"),
    "model_output='probability' needs": lambda: trees(model_output="probability"),
    "feature_perturbation must": lambda: trees(feature_perturbation="independent"),
    "tree_path_dependent": lambda: trees(data=BACKGROUND, feature_perturbation="tree_path_dependent"),
    "Partition": lambda: trees(data=shap.maskers.Partition(BACKGROUND)),
    "data must be": lambda: trees(data="probability"),
    "link='logit' is not": lambda: trees(link=shap.links.logit),
    "linearize_link": lambda: trees(linearize_link=True),
    "LinearRegression is not a sum of trees": lambda: compat.TreeExplainer(LinearRegression().fit(X, Y)),
    "several targets": lambda: compat.TreeExplainer(tree.DecisionTreeClassifier().fit(X, CELLS[:, :2] > 0)),
    "not fitted": lambda: compat.TreeExplainer(xgboost.XGBRegressor()),
    "link='logit'": lambda: kernel(link="logit"),
    "keep_index": lambda: kernel(keep_index=True),
    "l1_reg='aic'": lambda: kernel().shap_values(ROWS, l1_reg="aic"),
    "l1_reg=10": lambda: kernel().shap_values(ROWS, l1_reg=10),
    "l1_reg='num_features": lambda: kernel()(ROWS, l1_reg="num_features(4)"),
    "nsamples must": lambda: kernel().shap_values(ROWS, nsamples=0),
    "n_samples": lambda: kernel().shap_values(ROWS, n_samples=10),
    "gives labels": lambda: compat.KernelExplainer(fitted("forest", "binary").predict, BACKGROUND),
    "not a function": lambda: compat.KernelExplainer(fitted("forest", "binary"), BACKGROUND),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_what_cannot_be_honoured_is_refused_by_name(name):
    with pytest.raises(FerroshapError, match=name):
        REFUSALS[name]()


def test_a_catboost_regressors_predict_is_not_taken_for_labels():
    model = fitted("catboost", "regression")
    assert_same(compat.KernelExplainer(model.predict, BACKGROUND).expected_value, model.predict(BACKGROUND).mean())


@pytest.mark.parametrize("build", [trees, kernel])
def test_explainers_pickle(build):
    assert_array_equal(pickle.loads(pickle.dumps(build())).shap_values(ROWS), build().shap_values(ROWS))


def test_shaps_plots_draw_the_results():
    explainer = trees()
    values, found = explainer.shap_values(X), explainer(X)
    for draw in (
        partial(shap.summary_plot, values, X),
        partial(shap.summary_plot, explainer.shap_interaction_values(X), X),
        partial(shap.dependence_plot, "a", values, X),
        partial(shap.decision_plot, explainer.expected_value, values[:6], ROWS),
        partial(shap.force_plot, explainer.expected_value, values[0], X.iloc[0], matplotlib=True),
        partial(shap.plots.beeswarm, found),
        partial(shap.plots.bar, found),
        partial(shap.plots.waterfall, found[0]),
        partial(shap.plots.scatter, found[:, "a"], color=found),
    ):
        draw(show=False)
        assert pyplot.gcf().axes[0].has_data()
        pyplot.close("all")


def test_only_calling_an_explainer_needs_shap():
    program = """
import sys
sys.modules["shap"] = None
import ferroshap
explainer = ferroshap.compat.KernelExplainer(lambda rows: rows @ [2, 1], [[0, 0]])
print(explainer.shap_values([[3, 5]]))
explainer([[3, 5]])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[[6. 5.]]\n" and "pip install shap" in done.stderr
