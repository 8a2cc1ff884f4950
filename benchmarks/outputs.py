"""Probabilities, prices and losses beside shap, on one core, with the error of each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shap
from lightgbm import LGBMClassifier, LGBMRegressor
from measuring import classes, duration, print_table, seconds, table
from sklearn.compose import TransformedTargetRegressor
from xgboost import XGBClassifier

import ferroshap

BACKGROUND_ROWS = 100
#: Errors are measured on this many rows, against enumeration or against this many times the default budget.
JUDGED_ROWS, TRUTH_BUDGETS = 10, 400


class Workload(NamedTuple):
    name: str
    model: Any
    X: Any
    output: str
    #: What shap's TreeExplainer calls the output. Without it, shap has to sample the model's predictions.
    shap_output: str | None
    y: Any = None


def workloads() -> Iterator[Workload]:
    (wide, z), (narrow, y) = table(10_000, 30), table(10_000, 8)
    boosted, rows = XGBClassifier(n_estimators=200, max_depth=6).fit(wide, labels := classes(z, 2)), wide[:500]
    yield Workload("XGBoost, probability", boosted, rows, "probability", "probability")
    yield Workload("XGBoost, log loss", boosted, rows, "loss", "log_loss", labels[:500])
    leafwise = LGBMClassifier(verbose=-1).fit(wide, labels)
    yield Workload("LightGBM, probability", leafwise, rows, "probability", "probability")
    small = XGBClassifier(n_estimators=200, max_depth=6).fit(narrow, classes(y, 2))
    yield Workload("XGBoost, probability, 8 columns", small, narrow[:500], "probability", "probability")
    priced = TransformedTargetRegressor(LGBMRegressor(verbose=-1, n_jobs=1), func=np.log, inverse_func=np.exp)
    yield Workload("LightGBM, log target, 10 rows", priced.fit(wide, np.exp(z / 3)), wide[:10], "prediction", None)


def line(work: Workload) -> list[str]:
    background = table(BACKGROUND_ROWS, work.X.shape[1], seed=1)[0]

    def ours(rows: int | None = None, **options: Any) -> Any:
        y = None if work.y is None else work.y[:rows]
        return ferroshap.explain(work.model, work.X[:rows], background, y=y, output=work.output, n_jobs=1, **options)

    def theirs(rows: int | None = None) -> Any:
        if work.shap_output is None:
            return shap.PermutationExplainer(work.model.predict, background, seed=0)(work.X[:rows], silent=True).values
        explainer = shap.TreeExplainer(work.model, background, model_output=work.shap_output)
        return explainer.shap_values(work.X[:rows], None if work.y is None else work.y[:rows], check_additivity=False)

    found = ours(JUDGED_ROWS)
    truth = ours(JUDGED_ROWS, seed=1, method=found.method, budget=TRUTH_BUDGETS * found.budget).values
    errors = [np.linalg.norm(values - truth) / np.linalg.norm(truth) for values in (found.values, theirs(JUDGED_ROWS))]
    own, peer = seconds(ours), seconds(theirs)
    times = [duration(own), duration(peer), f"{peer / own:.1f}x"]
    return [work.name, f"`{found.method}`", *times, *(f"{error:.1%}" for error in errors)]


def main() -> None:
    header = ["Workload", "Method", "ferroshap", "shap", "Ratio", "ferroshap's error", "shap's error"]
    print_table(header, map(line, workloads()))
