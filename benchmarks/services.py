"""MLflow, Spark and the command line, as the benchmarks call them."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from pyspark.sql import SparkSession


@contextmanager
def tracked_folder() -> Iterator[Path]:
    """A temporary folder, which also holds MLflow's store."""
    with TemporaryDirectory() as name:
        mlflow.set_tracking_uri(f"sqlite:///{name}/mlflow.db")
        mlflow.set_experiment(experiment_id=mlflow.create_experiment("benchmark", Path(name, "artifacts").as_uri()))
        yield Path(name)


def in_run(work: Callable[[], Any]) -> Any:
    with mlflow.start_run():
        return work()


def local_spark() -> SparkSession:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    return SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()


def cached(frame: Any) -> Any:
    """A Spark frame in memory, with a partition for each core."""
    frame = frame.repartition(os.cpu_count()).cache()
    frame.count()
    return frame


def consume(frame: Any) -> None:
    frame.write.format("noop").mode("overwrite").save()


def command_line(folder: Path, *arguments: str) -> None:
    line = [Path(sys.executable).with_name("ferroshap"), "explain", *arguments, "-o", "out.parquet"]
    subprocess.run(line, cwd=folder, check=True, capture_output=True)
