"""Tree explanations beside the peers, on one core, from the fitted model to the finished array."""

import contextlib
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import catboost
import fasttreeshap_fixed
import numpy as np
import pandas as pd
import polars as pl
import shap
import shapiq
import xgboost
from lightgbm import LGBMRegressor
from matplotlib.figure import Figure
from measuring import classes, duration, print_table, seconds, table, with_labels
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from woodelf import WoodelfExplainer

import ferroshap

CHART = Path(__file__).parent.parent / "docs" / "images" / "speed.png"
PEER_SECONDS = 0.7
Run = Callable[[Any], Any]


@dataclass
class Workload:
    name: str
    model: Any
    X: Any
    background: Any = None
    pairs: bool = False
    #: Whether the explainer is built before the clock starts.
    reused: bool = False
    #: Woodelf is run only where it can win, since it cannot be timed on fewer rows.
    suits_woodelf: bool = False


def has_labels(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and any(dtype == "category" for dtype in X.dtypes)


def boosted(trees: int, depth: int, *data: Any) -> Any:
    return xgboost.XGBRegressor(n_estimators=trees, max_depth=depth, enable_categorical=has_labels(data[0])).fit(*data)


def workloads() -> Iterator[Workload]:
    (narrow, y), (wide, z) = table(20_000, 8), table(10_000, 80)
    yield Workload("XGBoost, 1,000 trees of depth 4, 1,000 rows", boosted(1000, 4, narrow, y), narrow[:1000])
    yield Workload(
        "Forest, 1,000 trees of depth 4, 1,000 rows",
        RandomForestRegressor(1000, max_depth=4, max_samples=1000).fit(narrow, y),
        narrow[:1000],
    )
    yield Workload("XGBoost, 80 columns, 10,000 rows", on_wide := boosted(300, 6, wide, z), wide)
    yield Workload("XGBoost, depth 10, 5,000 rows", boosted(100, 10, narrow, y), narrow[:5000])
    yield Workload(
        "XGBoost, 7 classes, 5,000 rows", xgboost.XGBClassifier(n_estimators=50).fit(wide, classes(z, 7)), wide[:5000]
    )
    labelled = with_labels(wide.iloc[:, :14], 8)
    yield Workload(
        "LightGBM, categories, 10,000 rows",
        LGBMRegressor(n_estimators=200, num_leaves=63, verbose=-1).fit(labelled, z),
        labelled,
    )
    quiet = {"verbose": False, "allow_writing_files": False}
    yield Workload("CatBoost, 10,000 rows", catboost.CatBoostRegressor(500, **quiet).fit(wide, z), wide)
    yield Workload(
        "CatBoost, combinations, 10,000 rows",
        catboost.CatBoostRegressor(200, cat_features=list(range(8)), **quiet).fit(labelled, z),
        labelled,
    )
    yield Workload(
        "Full-grown forest, 1,000 rows", forest := RandomForestRegressor(10, n_jobs=-1).fit(narrow, y), narrow[:1000]
    )
    yield Workload(
        "Full-grown forest, 7 classes, 1,000 rows", RandomForestClassifier(10).fit(wide, classes(z, 7)), wide[:1000]
    )
    yield Workload(
        "XGBoost, 1,000,000 rows", on_narrow := boosted(100, 6, narrow, y), table(1_000_000, 8)[0], suits_woodelf=True
    )
    yield Workload("XGBoost, interactions, 10,000 rows", on_narrow, narrow[:10_000], pairs=True, suits_woodelf=True)
    yield Workload("XGBoost, background of 100", on_wide, wide, wide[:100], suits_woodelf=True)
    yield Workload("XGBoost, background of 20,000", on_narrow, narrow, narrow, suits_woodelf=True)
    leafwise = LGBMRegressor(n_estimators=100, num_leaves=63, verbose=-1).fit(wide, z)
    yield Workload("LightGBM, background of 1,000", leafwise, wide[:5000], wide[:1000], suits_woodelf=True)
    yield Workload("Full-grown forest, background of 100", forest, narrow[:1000], narrow[-100:])
    for rows in (1, 10, 100):
        yield Workload(f"XGBoost, {rows} row{'s' * (rows > 1)}, explainer reused", on_wide, wide[:rows], reused=True)
    yield Workload("XGBoost, 1 row, background of 100, reused", on_wide, wide[:1], wide[-100:], reused=True)
    yield Workload("XGBoost, 1 row with categories, reused", boosted(300, 6, labelled, z), labelled[:1], reused=True)
    yield Workload("XGBoost, 100 trees, 100 rows", on_narrow, narrow[:100])
    yield Workload("XGBoost, 5,000 stumps, 10,000 rows", boosted(5000, 1, narrow[:2000], y[:2000]), narrow[:10_000])
    yield Workload(
        "XGBoost, 50 classes, 2,000 rows",
        xgboost.XGBClassifier(n_estimators=10).fit(narrow, classes(y, 50)),
        narrow[:2000],
    )
    widest, w = table(2000, 2000)
    yield Workload("XGBoost, 2,000 columns, 2,000 rows", boosted(50, 6, widest[:600], w[:600]), widest)
    mostly_zero = sparse.csr_matrix(widest.where(widest > 2.5, 0))
    yield Workload("LightGBM, sparse, 2,000 columns", LGBMRegressor(verbose=-1).fit(mostly_zero, w), mostly_zero)
    one_hot = make_column_transformer((OneHotEncoder(sparse_output=False), list(range(8))), remainder="passthrough")
    yield Workload(
        "One-hot Pipeline, 10,000 rows", make_pipeline(one_hot, xgboost.XGBRegressor()).fit(labelled, z), labelled
    )
    yield Workload("XGBoost, Polars input, 10,000 rows", on_wide, pl.from_pandas(wide))


def ours(work: Workload) -> Run:
    explainer = ferroshap.Explainer(work.model, work.background, n_jobs=1)
    return lambda X: (explainer.interactions if work.pairs else explainer)(X).values


def by_shap(work: Workload) -> Run:
    if isinstance(work.model, Pipeline):  # shap explains the encoded columns, which is another game.
        inner = shap.TreeExplainer(work.model[-1])
        return lambda X: inner.shap_values(work.model[:-1].transform(X), check_additivity=False)
    masker = None if work.background is None else shap.maskers.Independent(work.background, len(work.background))
    explainer = shap.TreeExplainer(work.model, masker)
    if work.pairs:
        return explainer.shap_interaction_values
    return lambda X: explainer.shap_values(X.to_pandas() if isinstance(X, pl.DataFrame) else X, check_additivity=False)


def by_library(work: Workload) -> Run:
    if isinstance(work.model, LGBMRegressor):
        return lambda X: work.model.predict(X, pred_contrib=True, num_threads=1)
    if isinstance(work.model, catboost.CatBoost):
        labels = work.model.get_cat_feature_indices()
        return lambda X: work.model.get_feature_importance(
            catboost.Pool(X, cat_features=labels), type="ShapValues", thread_count=1
        )
    booster = work.model.get_booster().copy()
    booster.set_param("nthread", 1)
    return lambda X: booster.predict(
        xgboost.DMatrix(X, nthread=1, enable_categorical=True),
        pred_contribs=not work.pairs,
        pred_interactions=work.pairs,
    )


def by_woodelf(work: Workload) -> Run:
    explainer = WoodelfExplainer(work.model, work.background)
    return lambda X: (explainer.shap_interaction_values if work.pairs else explainer.shap_values)(X, verbose=False)


def by_fasttreeshap(work: Workload) -> Run:
    explainer = fasttreeshap_fixed.TreeExplainer(work.model, algorithm="auto", n_jobs=1, shortcut=False)
    return explainer.shap_interaction_values if work.pairs else partial(explainer.shap_values, check_additivity=False)


def by_shapiq(work: Workload) -> Run:
    game = {} if work.background is None else {"mode": "interventional", "reference_dataset": work.background.values}
    explainer = shapiq.TreeExplainer(work.model, backend="shapiq", **game)
    return lambda X: [explainer.explain(row) for row in X.to_numpy()]


def time_of(make: Callable[[Workload], Run], work: Workload, scales: bool = False) -> float:
    """A slow peer whose cost is linear in rows is timed on some of them, with its set-up counted once."""
    rows = work.X.shape[0]
    if work.reused:
        run = make(work)
        return seconds(lambda: run(work.X))
    if not scales:
        return seconds(lambda: make(work)(work.X))
    count, fixed = 1, seconds(lambda: make(work)(work.X[:1]), 0.3)
    while True:
        count = min(4 * count, rows)
        spent = seconds(lambda: make(work)(work.X[:count]), 0)
        if count == rows or spent - fixed > max(PEER_SECONDS, 2 * fixed):
            return fixed + (spent - fixed) * (rows - 1) / (count - 1)


def suits_fasttreeshap(work: Workload) -> bool:
    """It fails on labels, on several classes, on CatBoost and on Pipelines."""
    is_numeric_frame = isinstance(work.X, pd.DataFrame) and not has_labels(work.X)
    return is_numeric_frame and isinstance(work.model, xgboost.XGBRegressor | LGBMRegressor | RandomForestRegressor)


def compare(work: Workload) -> tuple[float, str, float]:
    """Our time, the fastest peer and its time."""
    library = type(work.model).__module__.partition(".")[0]
    scales = library != "catboost"  # CatBoost changes its method as rows grow.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        peers = {"shap": time_of(by_shap, work, scales)}
        if library != "sklearn" and work.background is None:
            peers[library] = time_of(by_library, work, scales)
        if work.background is None and suits_fasttreeshap(work):
            peers["FastTreeSHAP"] = time_of(by_fasttreeshap, work, scales)
        if isinstance(work.model, RandomForestRegressor):
            peers["shapiq"] = time_of(by_shapiq, work, scales)
        if work.suits_woodelf:
            peers["woodelf"] = time_of(by_woodelf, work)
    fastest = min(peers, key=peers.__getitem__)
    return time_of(ours, work), fastest, peers[fastest]


def main() -> None:
    ratios = {}

    def line(work: Workload) -> list[str]:
        own, peer, theirs = compare(work)
        ratios[work.name] = theirs / own
        return [work.name, duration(own), f"{peer} {duration(theirs)}", f"{theirs / own:.1f}x"]

    print_table(["Workload", "ferroshap", "Fastest peer", "Ratio"], map(line, workloads()))
    print(f"\nGeometric mean: {np.exp(np.log(list(ratios.values())).mean()):.1f}x")
    ax = Figure((8, 7), layout="constrained").subplots()
    names = sorted(ratios, key=ratios.__getitem__)
    ax.bar_label(ax.barh(names, [ratios[name] for name in names], color="#1f77d0"), fmt=" {:.0f}x", fontsize=8)
    ax.set(xlabel="Times faster than the fastest peer, on one core", ylim=(-0.7, len(names) - 0.3))
    ax.tick_params(axis="y", labelsize=9, length=0)
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.savefig(CHART, dpi=100)
