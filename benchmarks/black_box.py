"""The cost of the black-box methods outside the model, and the default's error per second."""

import time
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
import shap
from measuring import duration, print_table, table
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ferroshap

BY_SHAP: dict[str, Callable[..., Any]] = {
    "exact": lambda model, background, X: shap.ExactExplainer(model, background)(X, silent=True),
    "permutation": lambda model, background, X: shap.PermutationExplainer(model, background)(X, silent=True),
    "kernel": lambda model, background, X: shap.KernelExplainer(model, background).shap_values(
        X, l1_reg=False, silent=True
    ),
}


def overhead(explain: Callable[..., Any], *arguments: Any) -> float:
    """Nanoseconds outside the model for each model row, on a second call so that nothing is compiled."""
    inside = rows = 0.0

    def model(X: Any) -> Any:
        nonlocal inside, rows
        start = time.perf_counter()
        found = np.tanh(np.asarray(X).sum(axis=1))
        inside, rows = inside + time.perf_counter() - start, rows + len(X)
        return found

    explain(model, *arguments)
    inside, rows, start = 0, 0, time.perf_counter()
    explain(model, *arguments)
    return (time.perf_counter() - start - inside) / rows * 1e9


def overheads() -> Iterator[list[str]]:
    for method, form in product(BY_SHAP, ("array", "frame")):
        frame = table(110, 10 if method == "exact" else 20)[0].astype(float)
        X = frame if form == "frame" else frame.to_numpy()
        own = overhead(
            lambda model, background, X: ferroshap.explain(model, X, background, method=method), X[10:], X[:10]
        )
        theirs = overhead(BY_SHAP[method], X[10:], X[:10])
        yield [f"`{method}`, {form}", f"{own:.0f} ns", f"{theirs:.0f} ns", f"{theirs / own:.1f}x"]


def defaults() -> Iterator[list[str]]:
    X, y = table(3000, 14)
    model = make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=(64, 32), max_iter=60, random_state=0)).fit(
        X, y
    )
    rows, background = X[:12], X[-100:]
    truth = ferroshap.explain(model, rows, background, method="exact").values
    for name, explain in [
        ("ferroshap", lambda: ferroshap.explain(model, rows, background, n_jobs=1)),
        ("shap", lambda: shap.Explainer(model.predict, background, seed=0)(rows, silent=True)),
    ]:
        explain()
        start, values = time.perf_counter(), explain().values
        yield [name, duration(time.perf_counter() - start), f"{((values - truth) ** 2).sum() / (truth**2).sum():.1e}"]


def main() -> None:
    print_table(["Time outside the model, per model row", "ferroshap", "shap", "Ratio"], overheads())
    print_table(["Defaults on an MLP Pipeline", "Wall time", "Relative squared error"], defaults())
