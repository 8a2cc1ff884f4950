"""How time and memory grow, and what threads and vector instructions give."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from measuring import duration, in_new_process, print_table, seconds, table
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor

import ferroshap
from ferroshap import core

PEAK = """
import pickle, sys, ferroshap, pandas, sklearn.ensemble, xgboost
model, X = pickle.load(open(sys.argv[1], "rb"))
open("/proc/self/clear_refs", "w").write("5")
before = megabytes("VmRSS")
result = ferroshap.explain(model, X)
print(megabytes("VmHWM") - before - result.values.nbytes / 2**20)
"""


def time_of(model: Any, X: Any, background: Any = None, n_jobs: int = 1) -> float:
    return seconds(lambda: ferroshap.explain(model, X, background, n_jobs=n_jobs))


def peak_beyond_output(model: Any, X: Any) -> str:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "job")).write_bytes(pickle.dumps((model, X)))
        return f"{in_new_process(PEAK, path):.0f} MB"


def lines() -> Iterator[list[str]]:
    X, y = table(100_000, 40)
    few, many = (XGBRegressor(n_estimators=trees, learning_rate=0.05).fit(X[:5000], y[:5000]) for trees in (100, 1000))
    for name, small, large in [
        ("10,000 to 100,000 rows", (few, X[:10_000]), (few, X)),
        ("100 to 1,000 trees", (few, X[:10_000]), (many, X[:10_000])),
        ("10,000 to 100,000 rows and background rows", (few, X[:10_000], X[:10_000]), (few, X, X)),
    ]:
        before, after = time_of(*small), time_of(*large)
        yield [name, f"{duration(before)} to {duration(after)} ({after / before:.1f}x)"]
    yield ["Two threads against one", f"{time_of(few, X) / time_of(few, X, n_jobs=2):.2f}x"]
    ensemble, cells = core.Ensemble.from_xgboost(bytes(many.get_booster().save_raw("ubj"))), X[:10_000].to_numpy()
    for level in core.vector_levels():
        spent = [
            seconds(lambda: core.TreeExplainer(ensemble, threads=1, level=level).explain(cells[:rows]))
            for rows in (64, 10_000)
        ]
        yield [f"Vector level {level}, 64 and 10,000 rows", " and ".join(map(duration, spent))]
    yield [
        "Peak memory beyond model, input and output: 1,000,000 rows",
        peak_beyond_output(few, table(1_000_000, 40)[0]),
    ]
    narrow, z = table(10_000, 8)
    forest = RandomForestRegressor(300, n_jobs=-1).fit(narrow, z)
    yield [
        f"The same for 300 full-grown trees that pickle to {len(pickle.dumps(forest)) / 2**20:.0f} MB",
        peak_beyond_output(forest, narrow[:200]),
    ]


def main() -> None:
    print_table(["Scaling", "Measured"], lines())
