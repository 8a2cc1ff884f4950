"""One explanation's place in a run: a folder of artifacts, and the tags and metrics named after it."""

import hashlib
import inspect
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, RunTag
from mlflow.exceptions import MlflowException

from ferroshap.errors import FerroshapError, InputError, StorageError

DEFAULT_NAME = "ferroshap"
LATEST_TAG = "ferroshap.latest"
VALUES_FILE, IMPORTANCE_FILE = "shap_values.parquet", "shap_importance.json"
MOST_METRICS = 500
LONGEST_TAG = 4000


@contextmanager
def tracking(action: str) -> Iterator[None]:
    """Name what was being done when MLflow's store failed."""
    try:
        yield
    except FerroshapError:
        raise
    except (MlflowException, OSError) as error:
        raise StorageError(f"MLflow could not {action}: {error}") from error


class Entry:
    """Its status tag reads "incomplete" until everything has arrived."""

    def __init__(self, run_id: str, name: str = DEFAULT_NAME) -> None:
        if not re.fullmatch(r"\w[\w-]{0,59}", name, re.ASCII):
            raise InputError(f"name must be up to 60 letters, digits, '_' and '-', not {name!r}")
        self.run_id, self._client = run_id, MlflowClient()
        with tracking(f"find run {run_id}"):
            run = self._client.get_run(run_id)
        candidates = (name if number == 1 else f"{name}-{number}" for number in count(1))
        self.name = next(candidate for candidate in candidates if f"{candidate}.status" not in run.data.tags)
        self.uri = f"{run.info.artifact_uri}/{self.name}"
        self._log(self._tags({"status": "incomplete"}))

    def upload(self, folder: str) -> None:
        with tracking(f"store the explanation in run {self.run_id}"):
            self._client.log_artifacts(self.run_id, folder, self.name)

    def metrics(self, importance: Any, prefix: str = "") -> dict[str, float]:
        """The largest importances, under keys that every store accepts and no two features share."""
        kept = importance.head(MOST_METRICS)
        spellings = Counter(name.casefold() for name in importance.index)
        keys = (_key(name, is_ambiguous=spellings[name.casefold()] > 1) for name in kept.index)
        return {f"{prefix}{self.name}.importance.{key}": float(value) for key, value in zip(keys, kept, strict=True)}

    def complete(self, facts: Mapping[str, Any], metrics: Mapping[str, float], **links: str | None) -> None:
        """`links` ties the metrics to a model and a dataset, in releases of MLflow that can."""
        links = links if "model_id" in inspect.signature(Metric).parameters else {}
        now = int(time.time() * 1000)
        self._log(self._tags(facts), [Metric(key, value, now, 0, **links) for key, value in metrics.items()])
        self._log([*self._tags({"status": "complete"}), RunTag(LATEST_TAG, self.name)])

    def fail(self, cause: str) -> None:
        self._log(self._tags({"status": "failed", "error": cause}))

    def _tags(self, facts: Mapping[str, Any]) -> list[Any]:
        return [RunTag(f"{self.name}.{key}", str(fact)[:LONGEST_TAG]) for key, fact in facts.items()]

    def _log(self, tags: list[Any], metrics: list[Any] | None = None) -> None:
        with tracking(f"log to run {self.run_id}"):
            self._client.log_batch(self.run_id, metrics=metrics or [], tags=tags, synchronous=True)


def _key(name: str, is_ambiguous: bool) -> str:
    safe = re.sub(r"[^\w -]", "_", name)[:100].strip()
    if safe == name and name and not is_ambiguous:
        return name
    return f"{safe}.{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
