"""One XGBoost model through every interface, at a small and a large size, on all cores."""

import io
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import shap
from matplotlib.figure import Figure
from measuring import duration, in_new_process, print_table, seconds, table
from pyspark.sql import SparkSession
from xgboost import XGBRegressor

import ferroshap

SIZES = (1000, 1_000_000)
IMPORT = "import numpy, time; start = time.perf_counter(); import ferroshap; print(time.perf_counter() - start)"
STREAM = "from ferroshap.cli import main; main(); print(megabytes('VmHWM'))"


def jobs(model: Any, X: pd.DataFrame, folder: Path, spark: Any, uri: str) -> dict[str, Callable[[], Any]]:
    explainer = ferroshap.Explainer(model)
    result, saved = explainer(X), folder / "saved.parquet"
    X.to_parquet(folder / f"{len(X)}.parquet", row_group_size=len(X) // 4)
    X.to_csv(folder / "rows.csv", index=False)
    frame = spark.read.parquet(str(folder / f"{len(X)}.parquet")).repartition(os.cpu_count()).cache()
    frame.count()

    def command(data: str) -> None:
        line = [Path(sys.executable).with_name("ferroshap"), "explain", "model.ubj", data, "-o", "out.parquet"]
        subprocess.run(line, cwd=folder, check=True, capture_output=True)

    def picture(name: str) -> None:
        getattr(result.plot, name)(ax=Figure().subplots()).figure.savefig(io.BytesIO())

    def in_run(work: Callable[[], Any]) -> None:
        with mlflow.start_run():
            work()

    return {
        "`explain`": lambda: ferroshap.explain(model, X),
        "`explain`, background of 100": lambda: ferroshap.explain(model, X, X[:100]),
        "`explain`, loss (20,000 rows at most)": lambda: ferroshap.explain(
            model, X[:20_000], output="loss", y=X["f0"][:20_000]
        ),
        "`interactions`": lambda: explainer.interactions(X),
        "`save`": lambda: result.save(saved),
        "`load`": lambda: ferroshap.load(saved),
        **{f"`plot.{name}`": lambda name=name: picture(name) for name in ("bar", "beeswarm", "scatter", "heatmap")},
        "`report`": lambda: result.report(folder / "report.html"),
        "`log_explanation`": lambda: in_run(lambda: ferroshap.mlflow.log_explanation(result)),
        "`evaluate` (100,000 rows at most)": lambda: in_run(
            lambda: mlflow.models.evaluate(uri, X, model_type="explain", evaluators="ferroshap")
        ),
        "Command line, Parquet": lambda: command(f"{len(X)}.parquet"),
        "Command line, CSV": lambda: command("rows.csv"),
        "Spark": lambda: consume(ferroshap.spark.explain(explainer, frame)),
    }


def consume(frame: Any) -> None:
    frame.write.format("noop").mode("overwrite").save()


def shap_on_spark(model: Any, X: pd.DataFrame, spark: Any) -> float:
    frame = spark.createDataFrame(X).repartition(os.cpu_count()).cache()

    def explain(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        explainer = shap.TreeExplainer(model)
        return (
            pd.DataFrame(explainer.shap_values(batch, check_additivity=False), columns=batch.columns)
            for batch in batches
        )

    return min(seconds(lambda: consume(frame.mapInPandas(explain, frame.schema)), 0) for _ in range(2))


def streaming_peak(folder: Path, millions: int) -> str:
    part = pa.Table.from_pandas(table(1_000_000, 8)[0])
    with pq.ParquetWriter(folder / "long.parquet", part.schema) as writer:
        for _ in range(millions):
            writer.write_table(part)
    arguments = ["explain", folder / "model.ubj", folder / "long.parquet", "-o", folder / "out.parquet"]
    return f"{in_new_process(STREAM, *arguments):.0f} MB"


def main() -> None:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    model = XGBRegressor(n_estimators=100, max_depth=6).fit(*table(20_000, 8))
    spark = (
        SparkSession.builder.master("local[*]")
        .config(
            map={"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
        )
        .getOrCreate()
    )
    with TemporaryDirectory() as name:
        model.save_model((folder := Path(name)) / "model.ubj")
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        mlflow.set_experiment(experiment_id=mlflow.create_experiment("benchmark", (folder / "artifacts").as_uri()))
        with mlflow.start_run():
            uri = mlflow.xgboost.log_model(model, "model", pip_requirements=[]).model_uri
        times: dict[str, list[str]] = {}
        for rows in SIZES:
            for job, run in jobs(model, table(rows, 8)[0], folder, spark, uri).items():
                times.setdefault(job, []).append(duration(min(seconds(run, 0), seconds(run, 0))))
        print_table(
            ["Interface", *(f"{rows:,} rows" for rows in SIZES)], ([job, *spent] for job, spent in times.items())
        )
        facts = [
            ["`import ferroshap`, beyond NumPy", duration(min(in_new_process(IMPORT) for _ in range(3)))],
            ["shap in `mapInPandas`, 100,000 rows", duration(shap_on_spark(model, table(100_000, 8)[0], spark))],
            *(
                [f"Command line's peak memory, {millions} million rows", streaming_peak(folder, millions)]
                for millions in (1, 10)
            ),
        ]
        print_table(["Other", "Measured"], facts)
    spark.stop()
