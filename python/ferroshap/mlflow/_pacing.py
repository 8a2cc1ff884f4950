"""Explaining as many rows as the limits allow."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ferroshap import Explanation, core
from ferroshap.mlflow._config import Config

MOST_ROWS = 100_000
MOST_SECONDS = 120.0
#: These explain all rows in one call, whatever the time limit.
INSTANT_METHODS = ("tree", "linear")
#: These take the same time for every row, so one timing is enough to plan on.
STEADY_METHODS = ("walks",)
#: A black box's rows may differ in cost, so each call is at most this many times the last.
GROWTH = 8


def explain_enough(explain: Callable[[Any], Explanation], rows: int, config: Config) -> Explanation:
    """All rows up to the limit, or for a costly model as many random rows as the time allows.

    `explain` takes the positions of some rows. The result has no data.
    """
    sampler = core.Sampler([config.options.get("seed", 0)])
    order = sampler.permutations(1, rows)[0, : config.explainability_nsamples or MOST_ROWS].astype(np.int64)
    deadline = time.monotonic() + _seconds(config)
    parts, done, step = [], 0, 1
    while step > 0:
        start = time.monotonic()
        part = explain(order[done : done + step])
        if not done and part.method in INSTANT_METHODS:
            positions = np.sort(order)
            return replace(explain(positions), positions=positions, data=None, row_labels=None)
        parts.append(part)
        done += step
        now = time.monotonic()
        affordable = step * (deadline - now) / max(now - start, time.get_clock_info("monotonic").resolution)
        largest = math.inf if part.method in STEADY_METHODS else GROWTH * step
        step = int(min(len(order) - done, affordable, largest))
    return _in_order(parts, order[:done])


def _seconds(config: Config) -> float:
    if config.max_seconds is not None:
        return config.max_seconds
    return math.inf if config.explainability_nsamples else MOST_SECONDS


def _in_order(parts: list[Explanation], positions: Any) -> Explanation:
    """The parts as one explanation, with its rows in the data's order."""
    by_position = np.argsort(positions)

    def joined(field: str) -> Any:
        return np.concatenate([getattr(part, field) for part in parts])[by_position]

    is_sampled = any(part.errors is not None for part in parts)
    return replace(
        parts[-1],
        values=joined("values"),
        errors=joined("standard_errors") if is_sampled else None,
        base_values=joined("base_values"),
        positions=positions[by_position],
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        data=None,
        row_labels=None,
    )
