import sys

import mlflow
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import total
from xgboost import XGBClassifier

import ferroshap
from ferroshap import cli
from ferroshap.cli import _data_files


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


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text,
        lambda text: text.replace(",", ";"),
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
