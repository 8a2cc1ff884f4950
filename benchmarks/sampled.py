"""The sampled methods through every interface that takes them, at a small and a large size, on all cores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
from measuring import classes, duration, print_table, seconds, table
from services import cached, command_line, consume, in_run, local_spark, tracked_folder
from sklearn.neural_network import MLPClassifier
from xgboost import XGBClassifier

import ferroshap

COLUMNS = 20
SIZES = (10, 5000)
SEQUENCE_COUNTS = (1, 200)


@dataclass
class Job:
    name: str
    model: Any
    uri: str
    #: What the command line reads.
    file: str
    output: str


def calls(job: Job, rows: int, folder: Path, spark: Any) -> list[Callable[[], Any]]:
    (X, y), background = table(rows, COLUMNS, seed=1), table(100, COLUMNS, seed=2)[0]
    data = X.assign(label=classes(y, 2))
    data.to_parquet(folder / "rows.parquet")
    background.to_parquet(folder / "background.parquet")
    target = "label" if job.output == "loss" else None
    options = {"background": background, "output": job.output}
    arguments = [job.file, "rows.parquet", "--background", "background.parquet", "--output", job.output]
    explainer, frame = ferroshap.Explainer(job.model, **options), cached(spark.createDataFrame(data))

    def evaluate() -> None:
        config = options | {"ignore_exceptions": False}
        mlflow.models.evaluate(
            job.uri, data, targets="label", model_type="classifier", evaluators="ferroshap", evaluator_config=config
        )

    return [
        lambda: ferroshap.explain(job.model, X, y=data.get(target), **options),
        lambda: in_run(evaluate),
        lambda: command_line(folder, *arguments, *(["--target", target] if target else [])),
        lambda: consume(ferroshap.spark.explain(explainer, frame, y=target)),
    ]


def of_tables(folder: Path, spark: Any) -> Iterator[list[str]]:
    X, y = table(5000, COLUMNS)
    boosted = XGBClassifier(n_estimators=100, max_depth=6).fit(X, classes(y, 2))
    network = MLPClassifier((64, 32), max_iter=60, random_state=0).fit(X, classes(y, 2))
    boosted.save_model(folder / "model.ubj")
    mlflow.xgboost.save_model(boosted, boosted_uri := str(folder / "boosted"), pip_requirements=[])
    network_uri = str(folder / "network")
    mlflow.sklearn.save_model(network, network_uri, pip_requirements=[], serialization_format="cloudpickle")
    for job in [
        Job("XGBoost, probability", boosted, boosted_uri, "model.ubj", "probability"),
        Job("XGBoost, loss", boosted, boosted_uri, "model.ubj", "loss"),
        Job("MLP, a black box", network, network_uri, network_uri, "probability"),
    ]:
        for rows in SIZES:
            spent = [min(seconds(call, 0), seconds(call, 0)) for call in calls(job, rows, folder, spark)]
            yield [job.name, f"{rows:,}", *map(duration, spent)]


def of_sequences() -> Iterator[list[str]]:
    history = np.random.default_rng(0).normal(size=(max(SEQUENCE_COUNTS), 30, 5))
    baseline, decay = ferroshap.average_event(history), 0.8 ** np.arange(30)[::-1]

    def forecast(batch: np.ndarray) -> np.ndarray:
        return np.tanh(batch[..., 0] @ decay) + batch[:, -1, 1]

    for count in SEQUENCE_COUNTS:
        result = ferroshap.explain_sequences(forecast, history[:count], baseline)
        explaining = seconds(lambda: ferroshap.explain_sequences(forecast, history[:count], baseline))
        logging = seconds(lambda: in_run(lambda: ferroshap.mlflow.log_explanation(result)))
        yield [str(count), duration(explaining), duration(logging)]


def main() -> None:
    with tracked_folder() as folder, local_spark() as spark:
        print_table(["Job", "Rows", "`explain`", "`evaluate`", "Command line", "Spark"], of_tables(folder, spark))
        print_table(["Sequences of 30 events", "`explain_sequences`", "`log_explanation`"], of_sequences())
