"""Cells reach the trees as they reach the library, and the check sees it when they do not."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from catboost import CatBoostRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from support import STORES_LABELS, mixed_frame, numeric, total

import ferroshap
from ferroshap._model.labels import Labels
from ferroshap._model.parts import Trees
from ferroshap.errors import InputError, LabelWarning, ModelError

LABELS = {
    "text": ["a", "b c", "Z", "007"],
    "digits": ["1", "2", "10", "1.0"],
    "int8": np.array([-3, 0, 5, 100], "int8"),
    "uint16": np.array([3, 9, 40_000, 60_000], "uint16"),
    "long": 2**60 + np.arange(4),
}
MODELS = {
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=3, enable_categorical=True, n_jobs=1),
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=3, min_data_per_group=2, verbose=-1, n_jobs=1),
    "catboost": lambda: CatBoostRegressor(
        5, cat_features=["kind"], verbose=False, allow_writing_files=False, thread_count=1
    ),
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=3, categorical_features=["kind"]),
    "pipeline": lambda: make_pipeline(
        make_column_transformer((OneHotEncoder(sparse_output=False), ["kind"]), remainder="passthrough"),
        RandomForestRegressor(2, random_state=0),
    ),
}
FORMS = {
    "pandas": lambda frame: frame,
    "reordered": lambda frame: frame[frame.columns[::-1]],
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
}


def labelled(labels, rows=200, dtype="category"):
    rng = np.random.default_rng(0)
    kinds = rng.integers(len(labels), size=rows)
    cells = pd.Series([labels[kind] for kind in kinds], dtype=getattr(labels, "dtype", object)).astype(dtype)
    X = pd.DataFrame({"size": rng.integers(100, size=rows), "kind": cells, "my pay": rng.normal(size=rows)})
    return X, 10.0 * (kinds % 3) + X["size"] / 20 + X["my pay"]


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    library=st.sampled_from(list(MODELS)),
    labels=st.sampled_from(list(LABELS)),
    dtype=st.sampled_from(["int64", "int16", "uint8", "float32", "float64", "bool"]),
    nulls=st.sets(st.sampled_from(["kind", "my pay"])),
    form=st.sampled_from([*FORMS, "dict", "series"]),
    count=st.sampled_from([1, 5, 200]),
)
def test_values_add_up_to_the_librarys_prediction(library, labels, dtype, nulls, form, count):
    X, y = labelled(LABELS[labels])
    X["size"] = (X["size"] % 2 if dtype == "bool" else X["size"]).astype(dtype)
    for name in nulls - {"kind"} if library == "catboost" or labels == "long" else nulls:
        X.loc[::4, name] = np.nan
    if library == "xgboost" and not STORES_LABELS:
        form = "reordered"
    model = MODELS[library]().fit(X, y + 5 * X.isna().sum(axis=1))
    if (library, form) == ("histogram", "arrow"):
        # pyarrow hands NumPy a label in place of a null, so the library itself may predict for another row.
        rows = FORMS[form](X[:count])
        if not np.allclose(model.predict(rows), model.predict(X[:count])):
            with pytest.raises(ModelError, match="its library predicts"):
                ferroshap.explain(model, rows)
            return
    if form in FORMS:
        found = total(ferroshap.explain(model, FORMS[form](X[:count])))
    else:
        explainer, rows = ferroshap.Explainer(model), X[: min(count, 5)].astype(object)
        records = rows.to_dict("records") if form == "dict" else [row for _, row in rows.iterrows()]
        found = [explainer(record).predictions for record in records]
    assert_allclose(found, model.predict(X)[: len(found)], atol=1e-4)


@pytest.mark.parametrize("count", [3, 200])
@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: pl.DataFrame(frame.to_dict("list"))])
def test_none_is_a_label_to_scikit_learn(form, count):
    X, y = labelled(["a", "b", None], dtype=object)
    model = HistGradientBoostingRegressor(max_iter=20, categorical_features=["kind"]).fit(X, y)
    assert_allclose(total(ferroshap.explain(model, form(X[:count]))), model.predict(X[:count]))


def encoded_for(model, *before):
    encoder = make_pipeline(*before, OneHotEncoder(sparse_output=False))
    return make_pipeline(make_column_transformer((encoder, ["kind"]), remainder="passthrough"), model)


@pytest.mark.parametrize("form", [dict, pd.Series, lambda record: dict(reversed(record.items()))])
@pytest.mark.parametrize(
    "model",
    [
        MODELS["histogram"](),
        MODELS["pipeline"](),
        encoded_for(Ridge(), SimpleImputer(strategy="constant", fill_value="gap")),
        encoded_for(Ridge(), SimpleImputer(strategy="most_frequent")),
        encoded_for(SVR()),
    ],
)
def test_one_record_may_miss_its_text(model, form):
    X, y = labelled(["a", "b", np.nan], dtype=object)
    X = X[["kind", "size", "my pay"]]
    model.fit(X, y)
    row = X[X["kind"].isna()][:1]
    explainer = ferroshap.Explainer(model, X[:10])
    assert_allclose(explainer(form(row.to_dict("records")[0])).predictions, model.predict(row)[0])


def test_lightgbms_wrapper_and_booster_each_read_objects_their_way():
    X = np.random.default_rng(0).integers(1_700_000_000, 1_700_002_000, (300, 2)).astype(object)
    model = lightgbm.LGBMRegressor(n_estimators=5, min_child_samples=3, verbose=-1)
    model.fit(X, np.sin(X[:, 0].astype(float) / 40))
    for source in (model, model.booster_):
        assert_allclose(total(ferroshap.explain(source, X)), source.predict(X), atol=1e-12)


@pytest.mark.parametrize("count", [2, 100])
@pytest.mark.parametrize("model", [DecisionTreeRegressor(), xgboost.XGBRegressor(n_estimators=2)])
def test_long_integers_are_rounded_as_each_library_does(model, count):
    model.fit(np.array([[2**60, 0], [2**60 + 2**37, 0]] * 50), [0, 1] * 50)
    # Just past the middle between two float32 values, but on it once rounded to float64.
    X = pd.DataFrame({"id": [2**60 + 2**36 + 1] * count, "other": 0})
    for rows in (X, X.to_numpy(), X.to_numpy(object), X.astype({"other": float}), pl.from_pandas(X)):
        assert_allclose(total(ferroshap.explain(model, rows)), model.predict(rows), atol=1e-6)


def test_long_labels_that_became_floats_are_refused():
    X, y = labelled(LABELS["long"])
    with pytest.raises(InputError, match=r"'kind'.*lost digits"):
        ferroshap.explain(MODELS["histogram"]().fit(X, y), X.astype(float))


def test_lightgbms_names_without_spaces_match_inside_any_wrapper():
    X, y = labelled([1, 2], dtype=int)
    for kind in (lightgbm.LGBMClassifier, type("Own", (lightgbm.LGBMClassifier,), {})):
        model = CalibratedClassifierCV(kind(n_estimators=3, verbose=-1), cv=2).fit(X, y > 8)
        result = ferroshap.explain(model, X[:8])
        assert result.feature_names == list(X)
        assert_allclose(total(result), model.predict_proba(X[:8])[:, 1])


def test_a_rankers_qid_is_no_feature():
    X, y = numeric()
    X = pd.DataFrame(X, columns=list("abcde")).assign(qid=np.arange(300) // 10)
    model = xgboost.XGBRanker(n_estimators=3).fit(X, y > 0)
    result = ferroshap.explain(model, X, X[:20])
    assert (result.feature_names, result.units) == (list("abcde"), "score")
    assert_allclose(total(result), model.predict(X), atol=1e-5)


@pytest.mark.parametrize("library", ["lightgbm", "catboost", "histogram", "pipeline"])
def test_the_notes_tell_of_unseen_labels_without_quoting_them(library):
    X, y = labelled(LABELS["text"])
    model = MODELS[library]()
    if library == "pipeline":
        model[0].transformers[0][1].handle_unknown = "ignore"
    explainer = ferroshap.Explainer(model.fit(X, y))
    assert not any("never saw" in note for note in explainer(X).notes)
    for count in (1, 200):
        notes = " ".join(explainer(X[:count].assign(kind="secret")).notes)
        assert "'kind' holds labels that the model never saw" in notes
        assert "secret" not in notes
    with pytest.warns(LabelWarning, match="'B C'"):
        explainer(X.assign(kind="B C"))


@pytest.mark.parametrize("library", ["lightgbm", "catboost", "histogram", "pipeline"])
@pytest.mark.parametrize("labels", [["True", "False"], ["1.0", "2.0"], ["+1", "+44"], [1, 20], [False, True]], ids=str)
def test_a_files_text_becomes_the_models_labels(library, labels):
    X, y = labelled(labels, dtype=object)
    X["kind"] = X["kind"].infer_objects().astype("category")
    model = MODELS[library]().fit(X, y)
    explainer = ferroshap.Explainer(model)
    assert explainer.label_columns == ["kind"]
    assert_allclose(total(explainer(explainer.parse_labels(X.astype({"kind": str})))), model.predict(X))


@pytest.mark.parametrize("library", ["xgboost"] * STORES_LABELS + ["lightgbm", "histogram"])
def test_the_check_sees_one_misread_label_in_many_rows(library, monkeypatch):
    X, y = labelled(LABELS["text"], rows=2000)
    model = MODELS[library]().fit(X, y)
    rows = X[X["kind"] == "a"].copy()
    rows.iloc[77, 1] = "Z"
    codes = Labels.codes
    monkeypatch.setattr(
        Labels,
        "codes",
        lambda self, table, *rest: (
            np.where(table.column(1) == "Z", codes(self, table, *rest)[0] + 2, codes(self, table, *rest)) % 4
        ),
    )
    with pytest.raises(ModelError, match="its library predicts"):
        ferroshap.explain(model, rows)


def test_the_check_runs_again_only_when_dtypes_change(monkeypatch):
    X, y = mixed_frame()
    model = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(X, y)
    calls, predict = [], lightgbm.Booster.predict
    monkeypatch.setattr(
        lightgbm.Booster, "predict", lambda *given, **more: (calls.append(1), predict(*given, **more))[1]
    )
    explainer, counts = ferroshap.Explainer(model), []
    fewer_labels = X[:1].astype({"shop": object}).astype({"shop": "category"})
    for rows in (X, X[:3], fewer_labels, X.astype({"a": "float32"}), X):
        explainer(rows)
        counts.append(len(calls))
    assert counts == [1, 1, 1, 2, 2]


@pytest.mark.skipif(STORES_LABELS, reason="needs XGBoost before 3.1")
def test_a_model_without_labels_refuses_codes_that_may_differ():
    X, y = labelled([1, 2, 3])
    model = MODELS["xgboost"]().fit(X, y)
    with pytest.raises(InputError, match="'kind' needs the category dtype"):
        ferroshap.explain(model, X.astype({"kind": int}))
    with pytest.raises(InputError, match="other categories in the background"):
        ferroshap.explain(model, X, X.assign(kind=X["kind"].cat.reorder_categories([3, 2, 1])))


def test_polars_and_arrow_rows_never_become_pandas_for_trees(monkeypatch):
    X, y = mixed_frame()
    explainer = ferroshap.Explainer(lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(X, y))
    tables = [form(X) for form in (pl.from_pandas, pa.Table.from_pandas)]
    wanted = explainer(X).values
    for table in tables:
        explainer(table)  # The check hands a few rows to LightGBM as pandas.
        with monkeypatch.context() as patch, warnings.catch_warnings():
            patch.setattr(ferroshap._data.arrow, "to_pandas", None)
            for count in (1, 500):
                assert_allclose(explainer(table[:count]).values, wanted[:count], atol=1e-12)


@pytest.mark.parametrize("rows", [50, 3000])
def test_the_check_sees_a_frames_one_misread_row(monkeypatch, rows):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), columns=["a", "b"])
    frame.loc[13, "a"] = np.nan
    model = xgboost.XGBRegressor(n_estimators=3, n_jobs=1).fit(frame, frame["a"].isna() * 100)
    assert_allclose(total(ferroshap.explain(model, frame)), model.predict(frame), atol=1e-4)
    margins = Trees.margins
    monkeypatch.setattr(Trees, "margins", lambda self, matrix: margins(self, np.nan_to_num(matrix)))
    with pytest.raises(ModelError, match="its library predicts"):
        ferroshap.explain(model, frame)
