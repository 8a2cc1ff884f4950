"""Votes, stacks, bags and wrappers, against enumeration of their own predictions."""

import pickle

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from support import (
    SKLEARN,
    assert_output,
    classes,
    enumerated,
    interactions_of,
    mixed_frame,
    numeric,
    total,
    worth_table,
)
from xgboost import XGBClassifier, XGBRegressor

import ferroshap
from ferroshap.errors import ModelError

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = numeric()


def xgb(kind=XGBRegressor):
    return kind(n_estimators=4, max_depth=3, n_jobs=1)


def lgb(kind=LGBMRegressor, **options):
    return kind(n_estimators=4, verbose=-1, n_jobs=1, **options)


def forest(kind=ensemble.RandomForestRegressor):
    return kind(3, max_depth=4, random_state=0)


def voting_forest():
    return forest(ensemble.RandomForestClassifier)


def named(*members):
    return [(f"member {at}", member) for at, member in enumerate(members)]


def probabilities(model):
    return lambda rows: model.predict_proba(rows)[:, 1 if len(model.classes_) == 2 else slice(None)]


def name(value):
    return value if isinstance(value, str) else type(value).__name__


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (ensemble.VotingRegressor(named(xgb(), "drop", lgb(), forest(), Ridge()), weights=[1, 9, 2, 3, 4]), "tree"),
        (ensemble.StackingRegressor(named(xgb(), Ridge()), cv=2), "tree"),
        (ensemble.StackingRegressor(named(forest(), "drop", Ridge()), cv=2, passthrough=True), "tree"),
        (ensemble.StackingRegressor(named(xgb(), Ridge()), forest(), cv=2), "exact"),
        (ensemble.BaggingRegressor(max_features=0.6, bootstrap_features=True, random_state=0), "tree"),
        (ensemble.BaggingRegressor(lgb(), 3, max_features=0.6, random_state=0), "tree"),
        (
            ensemble.BaggingRegressor(make_pipeline(preprocessing.StandardScaler(), Ridge()), 3, max_features=3),
            "linear",
        ),
        (ensemble.AdaBoostRegressor(n_estimators=5, random_state=0), "exact"),
        (TransformedTargetRegressor(xgb(), transformer=preprocessing.StandardScaler()), "tree"),
        (TransformedTargetRegressor(xgb(), transformer=preprocessing.StandardScaler(with_std=False)), "tree"),
        (TransformedTargetRegressor(Ridge(), transformer=preprocessing.MinMaxScaler((2, 5))), "linear"),
        (TransformedTargetRegressor(lgb(), func=np.log1p, inverse_func=np.expm1), "exact"),
        (TransformedTargetRegressor(lgb(), transformer=preprocessing.PowerTransformer()), "exact"),
        (
            ensemble.VotingRegressor(
                named(lgb(objective="poisson"), TransformedTargetRegressor(xgb(), func=np.sqrt, inverse_func=np.square))
            ),
            "exact",
        ),
    ],
    ids=name,
)
def test_regressors(model, method):
    result = assert_output(model.fit(X, np.exp(Y / 4)), model.predict, X, method)
    assert not result.notes
    assert_allclose(
        total(pickle.loads(pickle.dumps(ferroshap.Explainer(model)))(X[:30])), model.predict(X[:30]), atol=1e-5
    )


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (
            ensemble.VotingClassifier(named(voting_forest(), DecisionTreeClassifier()), voting="soft", weights=[2, 1]),
            "tree",
        ),
        (
            ensemble.VotingClassifier(
                named(xgb(XGBClassifier), lgb(LGBMClassifier), LogisticRegression()), voting="soft"
            ),
            "exact",
        ),
        (ensemble.StackingClassifier(named(voting_forest(), xgb(XGBClassifier), LinearSVC()), cv=2), "exact"),
        (ensemble.StackingClassifier(named(voting_forest(), LogisticRegression()), voting_forest(), cv=2), "exact"),
        (ensemble.BaggingClassifier(max_features=0.6, max_samples=4, random_state=0), "tree"),
        (ensemble.BaggingClassifier(LogisticRegression(), 2, max_features=0.6), "exact"),
        (ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=6), "exact"),
        (FixedThresholdClassifier(voting_forest(), threshold=0.3), "tree"),
        (OneVsRestClassifier(lgb(LGBMClassifier)), "exact"),
        *(
            (CalibratedClassifierCV(inner, method=method, cv=2), "exact")
            for inner in (xgb(XGBClassifier), voting_forest(), LinearSVC(), LogisticRegression())
            for method in ["sigmoid", "isotonic"] + ["temperature"] * (SKLEARN >= (1, 8))
        ),
    ],
    ids=name,
)
def test_classifiers(model, method, count):
    if isinstance(model, FixedThresholdClassifier) and count > 2:
        model = TunedThresholdClassifierCV(voting_forest(), cv=2)
        count = 2
    result = assert_output(model.fit(X, classes(Y, count)), probabilities(model), X, method)
    assert (result.units, result.notes) == ("probability", ())


def test_scores_of_adaboost_and_of_a_linear_stack_are_sums():
    for model in (
        ensemble.AdaBoostClassifier(n_estimators=5),
        ensemble.StackingClassifier(named(voting_forest()), cv=2),
    ):
        assert_output(model.fit(X, Y > 0), model.decision_function, X, "tree", output="raw")


def test_several_outputs():
    model = MultiOutputRegressor(lgb()).fit(X, np.column_stack([Y, X[:, 4]]))
    assert_output(model, model.predict, X, "tree")
    model = MultiOutputClassifier(voting_forest()).fit(X, np.column_stack([Y > 0, classes(X[:, 4])]))
    result = assert_output(model, lambda rows: np.hstack(model.predict_proba(rows))[:, 1:], X, "tree")
    assert result.output_names == ["0: 1", "1: 0", "1: 1", "1: 2"]


def test_members_keep_their_own_encodings_and_groups_weights_and_interactions_work():
    frame, y = mixed_frame()
    one_hot = make_column_transformer((preprocessing.OneHotEncoder(), ["shop", "tier"]), remainder="passthrough")
    cat = CatBoostRegressor(
        4, cat_features=("shop", "tier"), max_ctr_complexity=1, verbose=False, allow_writing_files=False
    )
    model = ensemble.VotingRegressor(named(lgb(), make_pipeline(one_hot, Ridge()), make_pipeline(one_hot, xgb()), cat))
    rows, background, how = frame[:3], frame[3:7], {"player_of": [0, 1, 0, 2], "weights": [3, 1, 1, 2]}
    explainer = ferroshap.Explainer(
        model.fit(frame, y), background, groups={"ab": ["a", "b"]}, background_weights=how["weights"]
    )
    assert (explainer(rows).method, explainer.label_columns) == ("tree", ["shop", "tier"])
    assert_allclose(explainer(rows).values, enumerated(model.predict, rows, background, **how), atol=1e-5)
    wanted = interactions_of(worth_table(model.predict, rows, background, 0, **how))
    assert_allclose(explainer.interactions(rows).values[0], wanted, atol=1e-5)


def test_all_members_play_one_game():
    trees = ensemble.VotingRegressor(named(xgb(), lgb())).fit(X, Y)
    alone = [ferroshap.explain(member, X).values for member in trees.estimators_]
    assert_allclose(ferroshap.explain(trees, X).values, np.mean(alone, axis=0), atol=1e-12)
    mixed = ferroshap.explain(ensemble.VotingRegressor(named(xgb(), Ridge())).fit(X, Y), X)
    assert (mixed.method, mixed.background_size) == ("tree", 100)


def test_an_unknown_member_is_named():
    model = make_pipeline(preprocessing.StandardScaler(), ensemble.VotingRegressor(named(xgb(), KNeighborsRegressor())))
    [note] = assert_output(model.fit(X, Y), model.predict, X).notes
    assert "black box, because its KNeighborsRegressor" in note


def test_an_inverse_that_gives_nan_is_named():
    model = TransformedTargetRegressor(Ridge(), func=np.square, inverse_func=np.sqrt, check_inverse=False)
    with pytest.raises(ModelError, match="gave NaN"):
        ferroshap.explain(model.fit(X, np.exp(Y / 4)), X[:50], X[50:])
