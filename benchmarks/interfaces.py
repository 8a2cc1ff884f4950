"""One XGBoost model through every interface, at a small and a large size, on all cores."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import shap
from matplotlib.figure import Figure
from measuring import duration, in_new_process, print_table, seconds, table
from services import cached, command_line, consume, in_run, local_spark, tracked_folder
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
    frame = cached(spark.read.parquet(str(folder / f"{len(X)}.parquet")))

    def picture(name: str) -> None:
        getattr(result.plot, name)(ax=Figure().subplots()).figure.savefig(io.BytesIO())

    return {
        "`explain`": lambda: ferroshap.explain(model, X),
        "`explain`, background of 100": lambda: ferroshap.explain(model, X, X[:100]),
        "`interactions`": lambda: explainer.interactions(X),
        "`save`": lambda: result.save(saved),
        "`load`": lambda: ferroshap.load(saved),
        **{f"`plot.{name}`": lambda name=name: picture(name) for name in ("bar", "beeswarm", "scatter", "heatmap")},
        "`reasons`": lambda: result.reasons(),
        "`importance(by=)`": lambda: result.importance(by=X["f0"] > 0),
        "`report`": lambda: result.report(folder / "report.html"),
        "`log_explanation`": lambda: in_run(lambda: ferroshap.mlflow.log_explanation(result)),
        "`evaluate` (100,000 rows at most)": lambda: in_run(
            lambda: mlflow.models.evaluate(uri, X, model_type="explain", evaluators="ferroshap")
        ),
        "Command line, Parquet": lambda: command_line(folder, "model.ubj", f"{len(X)}.parquet"),
        "Command line, CSV": lambda: command_line(folder, "model.ubj", "rows.csv"),
        "Spark": lambda: consume(ferroshap.spark.explain(explainer, frame)),
    }


def shap_on_spark(model: Any, X: pd.DataFrame, spark: Any) -> float:
    frame = cached(spark.createDataFrame(X))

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
    model = XGBRegressor(n_estimators=100, max_depth=6).fit(*table(20_000, 8))
    with tracked_folder() as folder, local_spark() as spark:
        model.save_model(folder / "model.ubj")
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
