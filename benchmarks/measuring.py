"""Generated data, clocks and tables for the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd


def table(rows: int, columns: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Correlated columns, and a target with main effects, interactions and noise."""
    fixed, rng = np.random.default_rng(columns), np.random.default_rng(seed)
    X = rng.standard_normal((rows, 4), np.float32) @ fixed.standard_normal((4, columns), np.float32) / 2
    X += rng.standard_normal((rows, columns), np.float32)
    y = np.sin(X) @ (fixed.normal(size=columns) / np.sqrt(1 + np.arange(columns))) + X[:, 0] * X[:, 1] / 2
    return pd.DataFrame(X, columns=[f"f{at}" for at in range(columns)]), y + rng.normal(scale=0.3, size=rows)


def with_labels(X: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first `count` columns, binned into up to 24 labels."""
    binned = {
        name: (X[name] * 3).round().clip(-12, 11).astype(int).astype(str).astype("category")
        for name in X.columns[:count]
    }
    return X.assign(**binned)


def classes(y: np.ndarray, count: int) -> np.ndarray:
    return np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)


def seconds(call: Callable[[], Any], patience: float = 1.0) -> float:
    """The best of as many calls as fit in `patience` seconds, up to 30."""
    times: list[float] = []
    while not times or (sum(times) < patience and len(times) < 30):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def in_new_process(script: str, *arguments: Any) -> float:
    """The number that a script prints last. It may call `megabytes("VmHWM")` or `megabytes("VmRSS")`."""
    helper = "megabytes = lambda key: int(open('/proc/self/status').read().split(key + ':')[1].split()[0]) / 1024\n"
    return float(subprocess.check_output([sys.executable, "-c", helper + script, *map(str, arguments)]).split()[-1])


def duration(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
