"""Importance across runs, and the measures that a model can be gated on."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import pandas as pd

from ferroshap import plots
from ferroshap.errors import InputError
from ferroshap.mlflow._entry import IMPORTANCE_FILE, Logged

RUN_ID_DIGITS = 8
#: A regressor's units, by whether it was given itself or inside a function.
PLAIN_UNITS = {"prediction", "output"}


@dataclass(frozen=True)
class Scale:
    """What a run's importances are measured in. Older runs name only their output, and some neither."""

    units: str | None
    output: str | None

    @classmethod
    def of(cls, facts: dict[str, Any]) -> Self:
        return cls(facts.get("units"), facts.get("output"))

    def differs_from(self, other: Self) -> bool:
        if self.units and other.units:
            return self.units != other.units and {self.units, other.units} != PLAIN_UNITS
        return bool(self.output and other.output) and self.output != other.output

    def __str__(self) -> str:
        return self.units or f"{self.output} output"


class Comparison:
    """The importances of several runs, side by side. `compare_runs` makes one.

    Attributes
    ----------
    table, shares : pandas.DataFrame
        A row for each feature and a column for each run.
    drift : pandas.Series
        A number for each run.

    Examples
    --------
    >>> import ferroshap, mlflow
    >>> _ = ferroshap.mlflow.log_importance({"age": 3.0, "pay": 1.0})
    >>> ferroshap.mlflow.compare_runs([mlflow.last_active_run().info.run_id]).shares.iloc[:, 0].to_dict()
    {'age': 0.75, 'pay': 0.25}
    """

    def __init__(self, importances: dict[str, Any], scales: dict[str, Scale]) -> None:
        self._importances = pd.DataFrame(importances, dtype=float)
        self._scales = scales

    @property
    def table(self) -> Any:
        """Mean absolute values, with a row for each feature and a column for each run, or NaN if it lacks one.

        Runs in different units are refused.
        """
        for (run, scale), (other_run, other_scale) in combinations(self._scales.items(), 2):
            if scale.differs_from(other_scale):
                raise InputError(
                    f"run {run!r} is in {scale} and run {other_run!r} in {other_scale}, which cannot share a table; "
                    "explain both with the same output, or compare their shares"
                )
        return _largest_first(self._importances)

    @property
    def shares(self) -> Any:
        """Each feature's share of its run's importance, which has no units. A feature that a run lacks has zero."""
        return _largest_first(self._importances.apply(shares_of))

    @property
    def drift(self) -> Any:
        """For each run, half the summed difference between its shares and the first run's, from 0 to 1."""
        first = self._importances.iloc[:, 0]
        return self._importances.apply(lambda importance: drift_between(first, importance)).rename("drift")

    def plot(self, *, top: int = 15, ax: Any = None) -> Any:
        """Draw how the most important features move between the runs.

        Parameters
        ----------
        top : int
            How many features to show.
        ax : matplotlib.axes.Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.axes.Axes
        """
        units = {scale.units for scale in self._scales.values()}
        return plots.comparison(self.table, top, ax, units=units.pop() if len(units) == 1 else None)


def compare_runs(run_ids: Iterable[str], *, name: str | None = None) -> Comparison:
    """Compare the importances that several runs logged.

    Parameters
    ----------
    run_ids : iterable of str
        The runs. Drift is measured from the first.
    name : str, optional
        Which explanation to read. By default it is each run's latest.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import mlflow, pandas as pd
    >>> from ferroshap.mlflow import compare_runs, log_importance
    >>> run_ids = []
    >>> for importance in ({"age": 3.0, "pay": 1.0}, {"age": 1.0, "pay": 1.0}):
    ...     _ = log_importance(pd.Series(importance))
    ...     run_ids.append(mlflow.last_active_run().info.run_id)
    >>> compare_runs(run_ids).drift.tolist()
    [0.0, 0.25]
    """
    importances: dict[str, Any] = {}
    scales = {}
    for run_id in [run_ids] if isinstance(run_ids, str) else run_ids:
        logged = Logged.find(run_id, name)
        column = logged.run_name
        if column in importances:
            column = f"{column} ({run_id[:RUN_ID_DIGITS]})"
        importances[column], scales[column] = read_importance(logged), Scale.of(logged.facts)
    if not importances:
        raise InputError("there is no run to compare")
    return Comparison(importances, scales)


def read_importance(logged: Logged) -> Any:
    with logged.download(IMPORTANCE_FILE) as path:
        return pd.Series(json.loads(path.read_text("utf-8")), dtype=float)


def shares_of(importance: Any) -> Any:
    """A model that uses no feature gives each a share of zero."""
    return importance.fillna(0.0) / (importance.sum() or 1.0)


def drift_between(importance: Any, other: Any) -> float:
    difference = shares_of(importance).sub(shares_of(other), fill_value=0.0)
    return min(1.0, float(difference.abs().sum()) / 2)


def gates_of(importance: Any, baseline: Any = None) -> dict[str, float]:
    """The metrics that need no feature's name. `baseline` holds another run's importances."""
    gates = {"top_share": float(shares_of(importance).max())}
    if baseline is not None:
        gates["drift"] = drift_between(baseline, importance)
    return gates


def _largest_first(table: Any) -> Any:
    return table.loc[table.max(axis=1).sort_values(ascending=False, kind="stable").index]
