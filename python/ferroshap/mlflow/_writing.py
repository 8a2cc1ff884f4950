"""Logging explanations to a run."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import pandas as pd
from matplotlib.figure import Figure

from ferroshap import Explanation, __version__, plots
from ferroshap.errors import InputError
from ferroshap.mlflow._comparison import gates_of
from ferroshap.mlflow._config import check_switch
from ferroshap.mlflow._entry import DEFAULT_NAME, IMPORTANCE_FILE, VALUES_FILE, Entry, tracking
from ferroshap.mlflow._rows import digest
from ferroshap.plots import size_for

PICTURED_FEATURES = 15
MEDIUM_INCHES = {"text": (8.5, 4.5), "image": (7, 6)}


def log_explanation(
    result: Explanation, *, run_id: str | None = None, name: str = DEFAULT_NAME, log_feature_values: bool = False
) -> str:
    """Log an explanation's values, pictures, report, metrics and tags.

    The values of every row are logged. Those of a linear model are its rows, shifted and rescaled.

    Parameters
    ----------
    result : Explanation
        What to log.
    run_id : str, optional
        Where to log it. By default it goes to the active run, or else to a run of its own.
    name : str
        The folder, and the start of each tag and metric. A name that the run already has gets a number.
    log_feature_values : bool
        Whether to upload the rows' cells and labels. Without them the report has only ranks, and
        labels that ten rows share. The words of a text and the pixels of an image count as cells.

    Returns
    -------
    str
        The name that was used.

    Examples
    --------
    >>> import ferroshap
    >>> result = ferroshap.explain(lambda rows: rows[:, 0] * rows[:, 1], [[1.0, 3.0], [2.0, 5.0]], [[0.0, 0.0]])
    >>> ferroshap.mlflow.log_explanation(result)
    'ferroshap'
    """
    check_switch("log_feature_values", log_feature_values)
    importance = result.importance()
    facts = facts_of(result, log_feature_values, result.with_all_axes().data)
    with _run(run_id) as run, TemporaryDirectory() as folder:
        entry = Entry(run, name)
        write_artifacts(result, Path(folder), log_feature_values)
        entry.upload(folder)
        entry.complete(facts, entry.metrics(importance, gates_of(importance)))
    return entry.name


def log_importance(
    importance: Any, *, run_id: str | None = None, name: str = DEFAULT_NAME, units: str | None = None
) -> str:
    """Log importances alone, such as `ferroshap.spark.importance` gives.

    Parameters
    ----------
    importance : pandas.Series
        A mean absolute value for each feature.
    run_id, name : str, optional
        As for `log_explanation`.
    units : str, optional
        What they are measured in, as `Explanation.units` names it. `compare_runs` keeps other units apart.

    Returns
    -------
    str
        The name that was used.

    Examples
    --------
    >>> import ferroshap, pandas as pd
    >>> ferroshap.mlflow.log_importance(pd.Series({"age": 0.8, "pay": 0.3}), units="log-odds")
    'ferroshap'
    """
    importance = _checked(importance)
    facts = {"version": __version__, "units": units, "values": "only importances were logged"}
    with _run(run_id) as run, TemporaryDirectory() as folder:
        entry = Entry(run, name)
        _write_importance(importance, Path(folder))
        entry.upload(folder)
        entry.complete(facts, entry.metrics(importance, gates_of(importance)))
    return entry.name


def _checked(importance: Any) -> Any:
    """Importances under names that are text, largest first."""
    try:
        numbers = pd.Series(importance, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"importance must hold one number for each feature: {error}") from None
    numbers = numbers.set_axis([str(name) for name in numbers.index])
    if numbers.empty or numbers.index.has_duplicates or not numbers.between(0, math.inf, inclusive="left").all():
        raise InputError("importance must name each feature once, with a finite number that is not negative")
    return numbers.sort_values(ascending=False, kind="stable")


@contextmanager
def _run(run_id: str | None) -> Iterator[str]:
    if run_id is not None or mlflow.active_run():
        yield run_id or mlflow.active_run().info.run_id
        return
    with tracking("start or end a run"), mlflow.start_run() as run:
        yield run.info.run_id


def write_artifacts(result: Explanation, folder: Path, feature_values: bool, has_values: bool = True) -> None:
    """Without `has_values`, no file has a number for any one row."""
    if not feature_values:
        result = replace(result, row_labels=None, data=None if result.medium else result.data)
    if has_values:
        (result if feature_values else replace(result, data=None)).save(folder / VALUES_FILE)
    _write_importance(result.importance(), folder)
    if not len(result.row_positions):
        return
    # Neither picture shows more of the data than ranks, and labels that ten rows share.
    for picture in (plots.bar, plots.beeswarm):
        figure = Figure(size_for(min(PICTURED_FEATURES, len(result.feature_names))), layout="constrained")
        picture(result, top=PICTURED_FEATURES, ax=figure.subplots())
        _write_picture(figure, picture.__name__, folder)
    if result.medium and len(result.row_positions) == 1:
        picture = getattr(plots, result.medium)
        figure = Figure(MEDIUM_INCHES[result.medium], layout="constrained")
        picture(result, ax=figure.subplots())
        _write_picture(figure, result.medium, folder)
    result.report(folder / "shap_report.html", feature_values=feature_values, per_row=has_values)


def _write_picture(figure: Figure, name: str, folder: Path) -> None:
    figure.savefig(folder / f"shap_{name}.png", dpi=110, pil_kwargs={"compress_level": 2})


def _write_importance(importance: Any, folder: Path) -> None:
    (folder / IMPORTANCE_FILE).write_text(json.dumps(importance.to_dict(), indent=1, ensure_ascii=False), "utf-8")


def facts_of(result: Explanation, feature_values: bool, cells: Any) -> dict[str, Any]:
    """An explanation's tags. `cells` are the rows that `load_explanation` will accept as its data."""
    facts = {"rows": len(result.row_positions), "feature_values": feature_values, "version": __version__}
    is_guessable = result.medium and not feature_values  # A short text could be found from its checksum.
    if cells is not None and not is_guessable:
        facts["digest"] = digest(cells)
    return result.provenance | facts
