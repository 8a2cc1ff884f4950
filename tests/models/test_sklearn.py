import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import ensemble, linear_model, svm, tree
from sklearn.model_selection import GridSearchCV
from support import assert_exact, beside, classes, enumerated, mixed_frame, numeric, total

import ferroshap
from ferroshap.errors import InputError, ModelError

FOREST = {"n_estimators": 10, "max_depth": 4, "random_state": 0}
has_categories = pytest.mark.skipif(
    "categorical_features" not in inspect.signature(ensemble.RandomForestRegressor).parameters,
    reason="needs scikit-learn 1.10",
)


def test_cells_are_float32_and_thresholds_are_not():
    X, y = numeric()
    X[:, 0] = 1.7e9 + 300 * X[:, 0]
    model = tree.DecisionTreeRegressor(max_depth=5).fit(X, y)
    assert_exact(model, model.predict, beside(X, model.tree_.feature[0], model.tree_.threshold[0]), X[:6])


@pytest.mark.parametrize("kind", [ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor])
@pytest.mark.parametrize(("holes", "form"), [(np.nan, np.asarray), (0.0, sparse.csc_matrix)])
def test_forests_with_gaps_and_several_targets(kind, holes, form):
    X, y = numeric(holes=holes)
    model = kind(**FOREST).fit(form(X), np.column_stack([y, y**2]))
    assert_exact(model, model.predict, X[:6], X[6:12], form=form)


@pytest.mark.parametrize("count", [2, 4])
def test_classifiers_give_probabilities(count):
    X, y = numeric()
    model = ensemble.RandomForestClassifier(5, class_weight="balanced", random_state=0).fit(X, classes(y, count))
    assert_exact(model, lambda rows: model.predict_proba(rows)[:, 1 if count == 2 else slice(None)], X[:6], X[6:12])


def test_a_classifier_of_several_targets():
    X, y = numeric()
    model = ensemble.RandomForestClassifier(**FOREST).fit(X, np.column_stack([classes(y, 2), classes(-y, 3)]))
    assert_exact(model, lambda rows: np.hstack(model.predict_proba(rows))[:, 1:], X[:6], X[6:12])
    assert ferroshap.explain(model, X).output_names == ["0: 1", "1: 0", "1: 1", "1: 2"]


def test_a_tree_over_a_thousand_levels_deep():
    X = np.column_stack([np.arange(1100), np.arange(1100)[::-1] / 3])
    model = tree.DecisionTreeRegressor(random_state=0).fit(X, np.arange(1100) % 2)
    assert model.get_depth() > 1000
    assert_exact(model, model.predict, X[::97], X[5::201])
    assert_allclose(total(ferroshap.explain(model, X)), model.predict(X), atol=1e-12)


def test_a_tree_too_large_for_one_piece():
    X, y = numeric(rows=60_000, columns=4)
    model = tree.DecisionTreeRegressor(random_state=0).fit(X, y)
    assert_exact(model, model.predict, X[:5], X[5:105])


@has_categories
@pytest.mark.parametrize("kind", [ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor])
def test_categorical_splits(kind):
    X, y = mixed_frame()
    model = kind(categorical_features="from_dtype", **FOREST).fit(X, y)
    rows = X[:14].assign(shop=X["shop"].cat.set_categories(["new", *X["shop"].cat.categories[::-1]]))
    rows.loc[[0, 1], "shop"] = ["new", np.nan]
    assert_exact(model, model.predict, rows[:8], rows[8:])


@pytest.mark.parametrize("options", [{}, {"init": "zero"}, {"n_iter_no_change": 1, "learning_rate": 1.5}])
@pytest.mark.parametrize("count", [2, 3])
def test_gradient_boosting(count, options):
    X, y = numeric()
    model = ensemble.GradientBoostingClassifier(**FOREST, **options).fit(X, classes(y**3, count))
    assert_exact(model, model.decision_function, X[:6], X[6:12])


def test_a_fitted_init_is_enumerated():
    X, y = numeric()
    model = ensemble.GradientBoostingRegressor(init=tree.DecisionTreeRegressor(max_depth=3), **FOREST).fit(X, y)
    assert_exact(model, model.predict, X[:6], X[6:12], method="exact")


def test_histogram_boosting_compares_in_float64_and_moves_categories():
    X, y = mixed_frame()
    X["a"] = (1.7e9 + 40 * X["a"]).mask(X["b"] > 1)
    model = ensemble.HistGradientBoostingClassifier(max_iter=5, categorical_features="from_dtype").fit(X, classes(y))
    rows = X[:14].assign(shop=X["shop"].cat.set_categories(["new", *X["shop"].cat.categories[::-1]]))
    rows.loc[[0, 1], "shop"] = ["new", np.nan]
    assert_exact(model, model.decision_function, rows[:8], rows[8:])


@pytest.mark.parametrize("max_features", [0.6, 1.0])
def test_an_isolation_forest_gives_path_lengths(max_features):
    X, _ = numeric()
    model = ensemble.IsolationForest(n_estimators=5, max_samples=50, max_features=max_features, random_state=0).fit(X)
    typical = 2 * (np.log(49) + np.euler_gamma) - 2 * 49 / 50
    assert_exact(model, lambda rows: -typical * np.log2(-model.score_samples(rows)), X[:6], X[6:12])


@pytest.mark.parametrize(
    "model",
    [
        linear_model.LogisticRegression(),
        ensemble.GradientBoostingClassifier(loss="exponential", **FOREST),
        ensemble.HistGradientBoostingClassifier(max_iter=5),
    ],
)
def test_true_values_of_the_probability(model):
    X, y = numeric()
    result = ferroshap.explain(model.fit(X, y > 0), X[:5], X[5:12], output="probability")
    assert result.output == "probability"
    assert_allclose(result.values, enumerated(lambda rows: model.predict_proba(rows)[:, 1], X[:5], X[5:12]), atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_linear_models_in_closed_form(form):
    X, y = numeric(holes=0.0)
    for model, method in [
        (linear_model.Ridge().fit(X, np.column_stack([y, -y])), "predict"),
        (linear_model.SGDRegressor().fit(X, y), "predict"),
        (linear_model.LogisticRegression().fit(X, classes(y)), "decision_function"),
        (svm.LinearSVC().fit(X, y > 0), "decision_function"),
    ]:
        assert_exact(model, getattr(model, method), X[:6], X[6:12], method="linear", form=form)
    counts = linear_model.PoissonRegressor().fit(X, np.abs(y))
    assert_exact(counts, lambda rows: np.log(counts.predict(rows)), X[:6], X[6:12], method="linear")


def test_search_objects_are_unwrapped():
    X, y = numeric()
    search = GridSearchCV(tree.DecisionTreeRegressor(), {"max_depth": [2, 3]}, cv=2)
    with pytest.raises(ModelError, match="best_estimator_"):
        ferroshap.Explainer(search)
    assert_exact(search.fit(X, y), search.predict, X[:6], X[6:12])


def test_a_subclass_with_its_own_predict_is_a_black_box():
    class Clipped(tree.DecisionTreeRegressor):
        def predict(self, X):
            return super().predict(X).clip(min=0)

    X, y = numeric()
    model = Clipped(max_depth=4).fit(X, y)
    assert_exact(model, model.predict, X[:6], X[6:12], method="exact")


@pytest.mark.parametrize(
    ("model", "cell"),
    [
        (tree.DecisionTreeRegressor(), np.inf),
        (ensemble.GradientBoostingRegressor(**FOREST), np.nan),
        (linear_model.Ridge(), np.nan),
    ],
)
def test_cells_that_the_library_refuses_are_refused_in_any_row(model, cell):
    X, y = numeric()
    model.fit(X, y)
    X[299, 3] = cell
    with pytest.raises(InputError, match=f"column 3 holds {cell}"):
        ferroshap.explain(model, X)
