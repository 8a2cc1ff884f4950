"""Logging explanations to a run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from matplotlib.figure import Figure

from ferroshap import Explanation, __version__, plots
from ferroshap.mlflow._config import check_switch
from ferroshap.mlflow._entry import DEFAULT_NAME, IMPORTANCE_FILE, VALUES_FILE, Entry, tracking
from ferroshap.mlflow._rows import digest
from ferroshap.plots import size_for

PICTURED_FEATURES = 15


def log_explanation(
    result: Explanation, *, run_id: str | None = None, name: str = DEFAULT_NAME, log_feature_values: bool = False
) -> str:
    """Log values, plots, a report, importance metrics and tags, and return the folder's name.

    They go to `run_id`, else the active run, else a run of their own. No row of the data is uploaded
    unless `log_feature_values` is set: the report has only ranks, and labels that ten rows share.
    A name that the run already has gets a number.
    """
    check_switch("log_feature_values", log_feature_values)
    with _run(run_id) as run, TemporaryDirectory() as folder:
        entry = Entry(run, name)
        write_artifacts(result, Path(folder), log_feature_values)
        entry.upload(folder)
        entry.complete(
            facts_of(result, log_feature_values, result.with_all_axes().data), entry.metrics(result.importance())
        )
    return entry.name


def log_importance(importance: Any, *, run_id: str | None = None, name: str = DEFAULT_NAME) -> str:
    """Log a Series of importances alone, such as `ferroshap.spark.importance` gives."""
    with _run(run_id) as run, TemporaryDirectory() as folder:
        entry = Entry(run, name)
        _write_importance(importance, Path(folder))
        entry.upload(folder)
        entry.complete({"version": __version__}, entry.metrics(importance))
    return entry.name


@contextmanager
def _run(run_id: str | None) -> Iterator[str]:
    if run_id is not None or mlflow.active_run():
        yield run_id or mlflow.active_run().info.run_id
        return
    with tracking("start or end a run"), mlflow.start_run() as run:
        yield run.info.run_id


def write_artifacts(result: Explanation, folder: Path, feature_values: bool) -> None:
    if not feature_values:
        result = replace(result, row_labels=None)
    (result if feature_values else replace(result, data=None)).save(folder / VALUES_FILE)
    _write_importance(result.importance(), folder)
    if not len(result.row_positions):
        return
    # Neither picture shows more of a feature's values than their ranks.
    for picture in (plots.bar, plots.beeswarm):
        figure = Figure(size_for(min(PICTURED_FEATURES, len(result.feature_names))), layout="constrained")
        picture(result, top=PICTURED_FEATURES, ax=figure.subplots())
        figure.savefig(folder / f"shap_{picture.__name__}.png", dpi=110, pil_kwargs={"compress_level": 2})
    result.report(folder / "shap_report.html", feature_values=feature_values)


def _write_importance(importance: Any, folder: Path) -> None:
    (folder / IMPORTANCE_FILE).write_text(json.dumps(importance.to_dict(), indent=1, ensure_ascii=False), "utf-8")


def facts_of(result: Explanation, feature_values: bool, cells: Any) -> dict[str, Any]:
    """An explanation's tags. `cells` are the rows that `load_explanation` will accept as its data."""
    facts = {"rows": len(result.row_positions), "feature_values": feature_values, "version": __version__}
    if cells is not None:
        facts["digest"] = digest(cells)
    return result.provenance | facts
