import sys

import mlflow
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import mixed_frame, total
from xgboost import XGBClassifier, XGBRegressor

import ferroshap
from ferroshap import cli
from ferroshap.cli import _csv, _data_files


@pytest.fixture
def run(monkeypatch, tmp_path, labelled):
    """Runs the command in a folder that holds model.txt and rows.csv."""
    monkeypatch.chdir(tmp_path)
    labelled[0].booster_.save_model("model.txt")
    labelled[1].assign(id=range(500), target="x").to_csv("rows.csv", index=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["ferroshap", *line.split()])
        cli.main()

    return run


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(_data_files, "BATCH_CELLS", 50)
    monkeypatch.setattr(_csv, "LEAST_BLOCK_BYTES", 1024)
    monkeypatch.setattr(_csv, "BLOCK_BYTES_PER_COLUMN", 1)


def save_for_mlflow(model):
    mlflow.sklearn.save_model(model, "model", pip_requirements=[], serialization_format="cloudpickle")


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text,
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace(",", "\t").rstrip(),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("a,shop,b,tier", "A, Shop ,B,TIER", 1),
        lambda text: "Monthly export\n\n" + text.replace("\n", "\n,,,,,\n\n", 3) + " \n",
        lambda text: text.replace(",,", ",N/A,"),
    ],
)
def test_a_csv_as_people_save_it(run, labelled, tmp_path, rewrite, capsys):
    (tmp_path / "saved.csv").write_bytes(rewrite((tmp_path / "rows.csv").read_text()).encode())
    run("explain model.txt saved.csv -o out.parquet")
    expected = ferroshap.explain(*labelled)
    assert_allclose(ferroshap.load("out.parquet").values, expected.values, atol=1e-12)
    assert capsys.readouterr().out.splitlines()[2].split()[1] == expected.importance().index[0]


def test_parquet_streams_in_batches_with_a_background_and_a_report(run, labelled, tmp_path, monkeypatch):
    model, X = labelled
    monkeypatch.setattr(_data_files, "BATCH_CELLS", 300)
    X[X.columns[::-1]].to_parquet("rows.parquet")
    run("explain model.txt rows.parquet -o out.parquet --background rows.csv --report report.html")
    result = ferroshap.load("out.parquet")
    assert_allclose(result.values, ferroshap.explain(model, X, X).values, atol=1e-12)
    assert result.row_positions.tolist() == list(range(500))
    assert (tmp_path / "report.html").stat().st_size > 1e6


@pytest.mark.parametrize(
    ("rewrite", "cause"),
    [
        (lambda data: data.replace(b"tier", b"level"), "lacks the columns 'tier'"),
        (lambda data: data + b"tall,shop 1,0,gold,1,x\n", "'a' holds 'tall'"),
        (lambda data: data + b"1,shop 1,0,GOLD,1,x\n", "the model's label is 'gold'"),
        (lambda data: data + b"1,shop 1\n", "Expected 6 columns"),
        (lambda data: data.decode().encode("utf-16"), "save it as CSV UTF-8"),
        (lambda data: data.splitlines()[0], "has no rows"),
        (lambda data: b"", "is empty"),
        (lambda data: b"PAR1" + data, "cannot be read"),
    ],
)
def test_an_error_is_one_line_and_leaves_no_output(run, tmp_path, rewrite, cause):
    (tmp_path / "rows.csv").write_bytes(rewrite((tmp_path / "rows.csv").read_bytes()))
    with pytest.raises(SystemExit, match=f"^error: [^\n]*{cause}[^\n]*$"):
        run("explain model.txt rows.csv -o out.parquet --report report.html")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.txt", "rows.csv"]


def test_an_input_is_never_overwritten(run):
    with pytest.raises(SystemExit, match="also an input"):
        run("explain model.txt rows.csv -o rows.csv")


@pytest.mark.usefixtures("store")
def test_an_mlflow_model_with_codes_as_text_and_logging(run):
    X = pd.DataFrame({"zip": ["10", "20", "30"] * 4, "size": range(12)})
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["zip"]), remainder="passthrough"), Ridge()).fit(
        X, [1, 5, 2] * 4
    )
    with mlflow.start_run():
        signature = mlflow.models.infer_signature(X)
        logged = mlflow.sklearn.log_model(
            model, "model", signature=signature, pip_requirements=[], serialization_format="cloudpickle"
        )
    X.to_csv("codes.csv")
    run(f"explain {logged.model_uri} codes.csv -o out.parquet --log")
    assert_allclose(total(ferroshap.mlflow.load_explanation(mlflow.last_active_run().info.run_id)), model.predict(X))


@pytest.mark.usefixtures("store")
def test_the_demo(run, capsys):
    run("demo")
    printed = capsys.readouterr().out
    assert "worst" in printed
    assert "ui --backend-store-uri" in printed


def test_a_drawn_background_comes_from_the_whole_file(run, boosted, monkeypatch):
    X = boosted[1].sort_values("a")
    model = XGBClassifier(n_estimators=5, max_depth=2).fit(X, X["a"] > 0)
    model.save_model("model.json")
    X.to_parquet("sorted.parquet")
    monkeypatch.setattr(_data_files, "BATCH_CELLS", 300)
    run("explain model.json sorted.parquet -o out.parquet --output probability")
    result = ferroshap.load("out.parquet")
    assert_allclose(result.base_values, model.predict_proba(X)[:, 1].mean(), atol=0.1)
    notes = [note for note in result.notes if "background is" in note]
    assert notes == ["The background is 100 rows drawn from the whole file of 300 rows."]


def test_decimal_commas_are_read_once_the_option_says_so(run, labelled):
    labelled[1].to_csv("rows.csv", sep=";", decimal=",", index=False)
    with pytest.raises(SystemExit, match="--decimal comma"):
        run("explain model.txt rows.csv -o out.parquet")
    run("explain model.txt rows.csv -o out.parquet --decimal comma")
    assert_allclose(ferroshap.load("out.parquet").values, ferroshap.explain(*labelled).values, atol=1e-12)


LABELS = [
    ["True", "False"],
    ["1.0", "2.0", "3.0"],
    ["+1", "+44", "007"],
    ["NA", "None", "DE"],
    [3, 9, 60],
    [True, False],
]


@pytest.mark.parametrize("labels", LABELS, ids=str)
@pytest.mark.parametrize("library", ["catboost", "lightgbm", "sklearn"])
def test_labels_reach_the_model_as_it_knows_them(run, library, labels):
    X = pd.DataFrame({"pay": np.arange(120), "the kind": labels * (120 // len(labels))})
    y = np.arange(120) % len(labels) * 10 + X["pay"] / 100
    if library == "catboost":
        model = CatBoostRegressor(5, cat_features=["the kind"], verbose=0, allow_writing_files=False).fit(X, y)
        model.save_model("model")
    elif library == "lightgbm":
        X = X.astype({"the kind": "category"})
        model = LGBMRegressor(n_estimators=5, verbose=-1).fit(X, y)
        model.booster_.save_model("model")
    else:
        encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["the kind"]))
        save_for_mlflow(model := make_pipeline(encoder, RandomForestRegressor(2, random_state=0)).fit(X, y))
    X.to_csv("rows.csv", index=False)
    run("explain model rows.csv -o out.parquet")
    assert_allclose(total(ferroshap.load("out.parquet")), model.predict(X), atol=1e-6)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("labels", "early", "last"),
    [(["a", "b"], "", "b"), ([1, 2], "", "2"), ([1, 2], "1", ""), ([1, 2], "1", "new"), ([True, False], "True", "")],
)
def test_labels_that_change_late_in_a_file(run, tmp_path, labels, early, last):
    X = pd.DataFrame({"pay": range(100), "kind": pd.Categorical(labels * 50)})
    model = LGBMRegressor(n_estimators=3, verbose=-1).fit(X, [0, 9] * 50)
    model.booster_.save_model("model.txt")
    cells = [early] * 600 + [last]
    (tmp_path / "rows.csv").write_text("pay,kind\n" + "".join(f"1,{cell}\n" for cell in cells))
    run("explain model.txt rows.csv -o out.parquet")
    codes = [list(map(str, X["kind"].cat.categories)).index(cell) if cell in map(str, labels) else -1 for cell in cells]
    rows = pd.DataFrame({"pay": 1, "kind": pd.Categorical.from_codes(codes, dtype=X["kind"].dtype)})
    assert_allclose(total(ferroshap.load("out.parquet")), model.predict(rows))


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_vote_behind_a_pipeline_that_fills_missing_text(run, name):
    X, y = mixed_frame(rows=90)
    X = X.astype({"shop": object, "tier": object})
    X.loc[::5, "tier"], y[::5] = np.nan, 20
    text = make_pipeline(SimpleImputer(strategy="constant", fill_value="gap"), OneHotEncoder(sparse_output=False))
    members = [
        ("forest", RandomForestRegressor(3, random_state=0)),
        ("boosted", LGBMRegressor(n_estimators=3, verbose=-1)),
    ]
    encoder = make_column_transformer((text, ["shop", "tier"]), remainder="passthrough")
    save_for_mlflow(model := make_pipeline(encoder, VotingRegressor(members)).fit(X, y))
    X.to_csv(name) if name.endswith("csv") else X.to_parquet(name)
    run(f"explain model {name} -o out.parquet")
    result = ferroshap.load("out.parquet")
    assert result.method == "tree"
    assert_allclose(total(result), model.predict(X), atol=1e-5)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_ids_offsets_predictions_and_loss(run, boosted, form):
    X = boosted[1][:60]
    claims, exposure, ids = (X["a"] > 0) * 3, X["b"] / 2, [f"{at:05d}" for at in range(60)]
    model = XGBRegressor(n_estimators=3, max_depth=2, objective="count:poisson")
    model.fit(form(X), claims, base_margin=exposure).save_model("model.json")
    X.assign(claims=claims, exposure=exposure, id=ids).to_csv("labelled.csv", index=False)
    X.assign(exposure=exposure, id=ids).to_csv("rows.csv", index=False)
    counts = model.predict(form(X), base_margin=exposure)

    common = "-o out.parquet --index id --offset exposure"
    run(f"explain model.json rows.csv {common} --output prediction")
    result = ferroshap.load("out.parquet")
    assert (result.index.name, result.index.tolist(), result.feature_names) == ("id", ids, list(X))
    assert_allclose(total(result), counts, rtol=1e-5)

    run(f"explain model.json labelled.csv {common} --output loss --target claims --background labelled.csv")
    assert_allclose(total(ferroshap.load("out.parquet")), (counts - claims) ** 2, atol=1e-4)


def test_the_loss_of_a_classifier_with_named_classes(run, labelled):
    model, X = labelled
    grades = np.resize(model.classes_, 30)
    save_for_mlflow(model)
    X[:30].assign(grade=grades).to_csv("rows.csv")
    run("explain model rows.csv -o out.parquet --output loss --target grade")
    chance = model.predict_proba(X[:30])[np.arange(30), np.arange(30) % 3]
    assert_allclose(total(ferroshap.load("out.parquet")), -np.log(chance), atol=1e-6)


@pytest.mark.parametrize(("options", "cause"), [("--output loss", "needs --target"), ("--target id", "only for")])
def test_the_target_goes_with_the_loss(run, capsys, options, cause):
    with pytest.raises(SystemExit):
        run(f"explain model.txt rows.csv -o out.parquet {options}")
    assert cause in capsys.readouterr().err


@pytest.mark.usefixtures("small_batches")
def test_a_note_on_an_early_batch_is_printed_and_saved(run, tmp_path, capsys):
    rows = tmp_path / "rows.csv"
    rows.write_text(rows.read_text().replace("gold", "platinum", 1))
    run("explain model.txt rows.csv -o out.parquet")
    assert "'tier' holds labels that the model never saw" in capsys.readouterr().out
    assert any("'tier'" in note for note in ferroshap.load("out.parquet").notes)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_missing_text_is_none_where_training_had_none(run, name):
    X = pd.DataFrame({"kind": ["a", "b", None] * 10}, dtype=object)
    save_for_mlflow(make_pipeline(OneHotEncoder(), RandomForestRegressor(5, random_state=0)).fit(X, [1, 2, 9] * 10))
    X.to_csv(name) if name.endswith("csv") else X.to_parquet(name)
    run(f"explain model {name} -o out.parquet")
    assert_allclose(total(ferroshap.load("out.parquet")), [1, 2, 9] * 10)


@pytest.mark.parametrize("library", ["catboost", "lightgbm"])
def test_padding_and_decomposed_accents_do_not_change_a_label(run, tmp_path, library):
    X, y = pd.DataFrame({"city": pd.Categorical(["Z\u00fcrich", "Oslo", " Rome"] * 40)}), [1, 5, 9] * 40
    if library == "catboost":
        model = CatBoostRegressor(5, cat_features=["city"], verbose=0, allow_writing_files=False).fit(X, y)
    else:
        model = LGBMRegressor(n_estimators=5, verbose=-1).fit(X, y).booster_
    model.save_model("model")
    (tmp_path / "rows.csv").write_text("city\nZu\u0308rich\n Oslo \n Rome\n", "utf-8")
    run("explain model rows.csv -o out.parquet")
    assert_allclose(total(ferroshap.load("out.parquet")), model.predict(X[:3]), atol=1e-6)
