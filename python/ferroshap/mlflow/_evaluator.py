"""What `mlflow.models.evaluate` runs."""

import logging
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow.models.evaluation import EvaluationResult

from ferroshap import Explanation
from ferroshap.errors import InputError, StorageError
from ferroshap.mlflow._artifacts import FileArtifact
from ferroshap.mlflow._comparison import Scale, gates_of, read_importance
from ferroshap.mlflow._config import Call, Config
from ferroshap.mlflow._entry import DEFAULT_NAME, Entry, Logged, logger
from ferroshap.mlflow._explainer_model import log_service
from ferroshap.mlflow._privacy import copies_a_column
from ferroshap.mlflow._subject import Subject
from ferroshap.mlflow._writing import facts_of, write_artifacts

WITHHELD = "they would reveal the rows, as a linear model's do; set log_feature_values to log them"


def evaluate(
    *, call: dict[str, Any], model: Any, run_id: str, evaluator_config: dict[str, Any] | None, **arguments: Any
) -> Any:
    asked = Call(**call)
    if model is None:
        return _skip("there is no model to explain")
    if asked.opts_out and arguments["model_type"] != "explain":
        return _skip("log_model_explainability is off")
    try:
        config = Config.of(evaluator_config or {}, is_shared=not asked.names_ferroshap)
    except InputError as error:
        if asked.names_ferroshap:
            raise
        # Installing ferroshap must not break an evaluation that never asked for it.
        return _skip(str(error), logging.WARNING)
    if not config.log_model_explainability:
        return _skip("log_model_explainability is off")

    entry = Entry(run_id, config.name)
    try:
        return _explain_and_log(entry, model, config, **arguments)
    except Exception as error:
        kind = type(error).__name__
        # A message may quote a cell, and tags are uploaded.
        entry.fail(f"{kind}: {error}" if config.log_feature_values else f"{kind}; the evaluation's log has the cause")
        if not config.ignore_exceptions:
            raise
        return _skip(f"it could not explain the model. {kind}: {error}", logging.WARNING)


def _skip(reason: str, level: int = logging.INFO) -> Any:
    logger.log(level, "ferroshap skipped: %s", reason)
    return EvaluationResult({}, {})


def _explain_and_log(
    entry: Entry,
    model: Any,
    config: Config,
    *,
    model_type: str,
    dataset: Any,
    model_id: str | None = None,
    predictions: str | None = None,
    **_: Any,
) -> Any:
    baseline = _baseline(config)
    subject = Subject.of(model, dataset, config, model_type, predictions)
    service = subject.service(config) if config.log_explainer else None
    result, cells = subject.explain(config)
    rows_given = len(subject.rows)
    logger.info(
        "ferroshap explained %s of %s rows by the %s method", f"{len(result):,}", f"{rows_given:,}", result.method
    )

    facts = facts_of(result, config.log_feature_values, cells) | {"rows_given": rows_given, "dataset": dataset.name}
    has_values = config.log_feature_values or not (subject.explainer.is_linear or copies_a_column(result))
    if not has_values:
        facts["values"] = WITHHELD
        logger.info("ferroshap left out the values of single rows: %s", WITHHELD)
    artifacts = _upload(entry, result, config.log_feature_values, has_values)
    if service:
        facts["explainer"] = log_service(service, f"{entry.name}-explainer", subject.rows, {}).model_uri

    importance = result.importance()
    gates = gates_of(importance, baseline and read_importance(baseline))
    metrics = entry.metrics(importance, gates, config.metric_prefix or "")
    if baseline:
        facts["baseline_run"] = baseline.run_id
        if (scale := Scale.of(baseline.facts)).differs_from(Scale.of(facts)):
            logger.warning("ferroshap measured drift between shares of %s and of %s", scale, result.units)
    links = {
        "model_id": getattr(model, "model_id", None),
        "dataset_name": dataset.name,
        "dataset_digest": getattr(dataset, "digest", None) or dataset.hash,
    }
    # Given a model id, MLflow logs the returned metrics itself.
    entry.complete(facts, {} if model_id else metrics, **links)
    return EvaluationResult(metrics, artifacts)


def _baseline(config: Config) -> Logged | None:
    """The baseline run's explanation of the same name if the config chose one, and else its latest."""
    if config.baseline_run is None:
        return None
    if config.name != DEFAULT_NAME:
        with suppress(StorageError):
            return Logged.find(config.baseline_run, config.name)
    return Logged.find(config.baseline_run)


def _upload(entry: Entry, result: Explanation, feature_values: bool, has_values: bool) -> dict[str, FileArtifact]:
    with TemporaryDirectory() as folder:
        write_artifacts(result, Path(folder), feature_values, has_values)
        entry.upload(folder)
        files = sorted(Path(folder).iterdir())
        return {path.stem: FileArtifact(f"{entry.uri}/{path.name}", data=path.read_bytes()) for path in files}
