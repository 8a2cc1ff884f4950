"""One explanation's place in a run: a folder of artifacts, and the tags and metrics named after it."""

import hashlib
import logging
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import Metric, RunTag
from mlflow.exceptions import MlflowException

from ferroshap.errors import FerroshapError, InputError, StorageError

DEFAULT_NAME = "ferroshap"
LATEST_TAG = "ferroshap.latest"
VALUES_FILE, IMPORTANCE_FILE = "shap_values.parquet", "shap_importance.json"
MOST_METRICS = 500
LONGEST_TAG = 4000
#: MLflow counts a key's characters, and its file store the bytes.
LONGEST_KEY = 250
LONGEST_FEATURE = 100
LONGEST_PREFIX = 120
HASH_DIGITS = 8

# Under MLflow's logger, so that these lines appear wherever its own do.
logger = logging.getLogger("mlflow.ferroshap")


@contextmanager
def tracking(action: str) -> Iterator[None]:
    """Name what was being done when MLflow's store failed."""
    try:
        yield
    except FerroshapError:
        raise
    except (MlflowException, OSError) as error:
        raise StorageError(f"MLflow could not {action}: {error}") from error


def check_name(name: Any) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]{0,59}", name, re.ASCII)):
        raise InputError(f"name must be up to 60 letters, digits, '_' and '-', not {name!r}")


def check_prefix(prefix: Any) -> None:
    if prefix is None:
        return
    is_text = isinstance(prefix, str) and re.fullmatch(r"([\w -]+[./]?)*+", prefix)
    if not is_text or len(prefix.encode()) > LONGEST_PREFIX:
        raise InputError(
            f"metric_prefix must be words joined by '.' or '/', of up to {LONGEST_PREFIX} bytes, not {prefix!r}"
        )


class Entry:
    """Its status tag reads "incomplete" until everything has arrived."""

    def __init__(self, run_id: str, name: str = DEFAULT_NAME) -> None:
        check_name(name)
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

    def metrics(self, importance: Any, gates: Mapping[str, float], prefix: str = "") -> dict[str, float]:
        """`gates` and the largest importances, under keys that every store accepts and no two features share."""
        metrics = {f"{prefix}{self.name}.{key}": value for key, value in gates.items()}
        stem = f"{prefix}{self.name}.importance."
        room = LONGEST_KEY - len(stem.encode())
        spellings = Counter(name.casefold() for name in importance.index)
        for name, value in importance.head(MOST_METRICS).items():
            metrics[stem + _key(name, room, is_ambiguous=spellings[name.casefold()] > 1)] = float(value)
        return metrics

    def complete(self, facts: Mapping[str, Any], metrics: Mapping[str, float], **links: str | None) -> None:
        """`links` ties the metrics to a model and a dataset."""
        now = int(time.time() * 1000)
        self._log(self._tags(facts), [Metric(key, value, now, 0, **links) for key, value in metrics.items()])
        self._log([*self._tags({"status": "complete"}), RunTag(LATEST_TAG, self.name)])

    def fail(self, cause: str) -> None:
        self._log(self._tags({"status": "failed", "error": cause}))

    def _tags(self, facts: Mapping[str, Any]) -> list[Any]:
        return [
            RunTag(f"{self.name}.{key}", str(fact)[:LONGEST_TAG]) for key, fact in facts.items() if fact is not None
        ]

    def _log(self, tags: list[Any], metrics: list[Any] | None = None) -> None:
        with tracking(f"log to run {self.run_id}"):
            self._client.log_batch(self.run_id, metrics=metrics or [], tags=tags, synchronous=True)


@dataclass(frozen=True)
class Logged:
    """A complete explanation in a run."""

    run_id: str
    run_name: str
    name: str
    #: Its tags, without the name that they start with.
    facts: dict[str, str]

    @classmethod
    def find(cls, run_id: str, name: str | None = None) -> Self:
        """The explanation called `name`, or else the run's latest."""
        with tracking(f"read run {run_id}"):
            run = MlflowClient().get_run(run_id)
        tags = run.data.tags
        name = name or tags.get(LATEST_TAG, DEFAULT_NAME)
        facts = {key.removeprefix(f"{name}."): fact for key, fact in tags.items() if key.startswith(f"{name}.")}
        if facts.get("status") != "complete":
            cause = facts.get("error") or f"its status is {facts.get('status', 'absent')}"
            raise StorageError(f"run {run_id} has no complete explanation named {name!r}: {cause}")
        return cls(run_id, run.info.run_name or run_id, name, facts)

    @contextmanager
    def download(self, file: str) -> Iterator[Path]:
        with TemporaryDirectory() as folder:
            with tracking(f"read {file} from run {self.run_id}"):
                path = MlflowClient().download_artifacts(self.run_id, f"{self.name}/{file}", folder)
            yield Path(path)


def _key(name: str, room: int, is_ambiguous: bool) -> str:
    """`name` if it is safe and fits in `room` bytes, and else its start and a hash."""
    safe = re.sub(r"[^\w -]", "_", name)[:LONGEST_FEATURE].strip()
    if name and safe == name and len(safe.encode()) <= room and not is_ambiguous:
        return name
    suffix = "." + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:HASH_DIGITS]
    return safe.encode()[: room - len(suffix)].decode(errors="ignore") + suffix
