"""Reading explanations back from runs."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import narwhals as nw
import pandas as pd
from mlflow import MlflowClient

from ferroshap import Explanation, load
from ferroshap.errors import InputError, StorageError
from ferroshap.mlflow._entry import IMPORTANCE_FILE, LATEST_TAG, VALUES_FILE, tracking
from ferroshap.mlflow._rows import as_table, cells_behind, digest, is_other_frame, with_cells
from ferroshap.plots import comparison


def load_explanation(run_id: str, *, name: str | None = None, data: Any = None) -> Explanation:
    """A run's latest explanation, or the one called `name`.

    `data` is the table that was evaluated or explained, in the same row order. Its rows are joined back on.
    """
    with _download(run_id, name, VALUES_FILE) as (path, _, facts):
        result = load(path)
    return result if data is None else _joined(result, data, facts)


@dataclass(frozen=True)
class Comparison:
    #: Mean absolute values, with a row for each feature and a column for each run.
    table: Any

    def plot(self, *, top: int = 15, ax: Any = None) -> Any:
        """Draw how the most important features move between the runs, and return the axes."""
        return comparison(self.table, top, ax)


def compare_runs(run_ids: Iterable[str], *, name: str | None = None) -> Comparison:
    """Importance across runs. A feature that a run lacks is NaN there."""
    columns: dict[str, Any] = {}
    for run_id in [run_ids] if isinstance(run_ids, str) else run_ids:
        with _download(run_id, name, IMPORTANCE_FILE) as (path, run_name, _):
            columns[f"{run_name} ({run_id[:8]})" if run_name in columns else run_name] = json.loads(
                path.read_text("utf-8")
            )
    if not columns:
        raise InputError("there is no run to compare")
    table = pd.DataFrame(columns)
    return Comparison(table.loc[table.max(axis=1).sort_values(ascending=False, kind="stable").index])


@contextmanager
def _download(run_id: str, name: str | None, file: str) -> Iterator[tuple[Path, str, dict[str, str]]]:
    """One artifact of a complete explanation, with the run's name and the explanation's tags."""
    client = MlflowClient()
    with TemporaryDirectory() as folder:
        with tracking(f"read {file} from run {run_id}"):
            run = client.get_run(run_id)
            name = name or run.data.tags.get(LATEST_TAG, "ferroshap")
            facts = {
                key.removeprefix(f"{name}."): fact for key, fact in run.data.tags.items() if key.startswith(f"{name}.")
            }
            if facts.get("status") != "complete":
                cause = facts.get("error") or f"its status is {facts.get('status', 'absent')}"
                raise StorageError(f"run {run_id} has no complete explanation named {name!r}: {cause}")
            path = Path(client.download_artifacts(run_id, f"{name}/{file}", folder))
        yield path, run.info.run_name or run_id, facts


def _joined(result: Explanation, data: Any, facts: dict[str, str]) -> Explanation:
    table = as_table(data)
    rows, is_counted = table.shape[0], "rows_given" in facts
    needed = int(facts["rows_given"]) if is_counted else int(result.row_positions.max(initial=-1)) + 1
    if rows < needed or (is_counted and rows > needed):
        raise InputError(f"data has {rows:,} rows, but the explanation was made from {needed:,}")
    cells = cells_behind(result, table)
    joined = with_cells(result, cells)
    # The evaluator saw every column, and `log_explanation` only a column for each feature.
    expected = facts.get("digest")
    if expected and expected != digest(cells) and expected != digest(joined.with_all_axes().data):
        raise InputError(
            "data does not hold the rows that were explained; pass the same rows in the same order, or leave data out"
        )
    if is_other_frame(data) and not result.groups:
        return with_cells(result, nw.from_native(data)[result.row_positions, list(cells.columns)].to_native())
    return joined
