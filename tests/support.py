"""Seeded data, and Shapley values straight from their definition."""

import math

import numpy as np
import pandas as pd
import sklearn
import xgboost
from numpy.testing import assert_allclose

import ferroshap

XGBOOST, SKLEARN = (tuple(map(int, library.__version__.split(".")[:2])) for library in (xgboost, sklearn))
STORES_LABELS = XGBOOST >= (3, 1)


def numeric(seed=0, rows=300, columns=5, holes=None):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    y = 2 * X[:, 0] - X[:, 1] + X[:, 0] * X[:, 2] + (X[:, -1] > 0.3) + rng.normal(scale=0.2, size=rows)
    if holes is not None:
        gaps = rng.random(X.shape) < 0.25
        X, y = np.where(gaps, holes, X), y + gaps @ np.resize([3.0, -3.0], columns)
    return X, y


def mixed_frame(seed=0, rows=500, levels=8):
    X, y = numeric(seed, rows, 3)
    rng = np.random.default_rng(seed)
    shop, tier = rng.integers(levels, size=rows), rng.integers(3, size=rows)
    frame = pd.DataFrame(
        {
            "a": X[:, 0],
            "shop": pd.Categorical([f"shop {code}" for code in shop]),
            "b": X[:, 1],
            "tier": pd.Categorical.from_codes(tier, ["silver", "gold", "basic"]),
        }
    )
    return frame, y + rng.normal(scale=2, size=levels)[shop] + 3 * (tier == shop % 3) + tier


def classes(y, count=3):
    return np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)


def worth_table(predict, X, background, row, player_of=None, weights=None):
    """The mean prediction of each coalition, with player j as bit j of its index."""
    player_of = np.arange(X.shape[1]) if player_of is None else np.array(player_of)
    count, size = 2 ** (player_of.max() + 1), len(background)
    present = np.arange(count)[:, None] >> player_of & 1
    source = np.where(present[:, None], row, len(X) + np.arange(size)[:, None]).reshape(count * size, -1)
    if isinstance(X, pd.DataFrame):
        pool = pd.concat([X, background], ignore_index=True)
        mixed = pd.DataFrame({name: pool[name].array.take(source[:, at]) for at, name in enumerate(pool)})
    else:
        mixed = np.take_along_axis(np.vstack([X, background]), source, axis=0)
    outputs = np.asarray(predict(mixed), dtype=float)
    return np.average(outputs.reshape(count, size, *outputs.shape[1:]), axis=1, weights=weights)


def values_of(worth):
    players = len(worth).bit_length() - 1
    return np.array(
        [
            sum(
                (worth[s | 1 << j] - worth[s]) / (players * math.comb(players - 1, s.bit_count()))
                for s in range(len(worth))
                if not s >> j & 1
            )
            for j in range(players)
        ]
    )


def interactions_of(worth):
    """Half of how much each player's value, in the game without the other, changes with that other."""
    players = len(worth).bit_length() - 1
    matrix = np.zeros((players, players, *worth.shape[1:]))
    for j in range(players):
        without = np.array([s for s in range(len(worth)) if not s >> j & 1])
        matrix[np.arange(players) != j, j] = values_of(worth[without | 1 << j] - worth[without]) / 2
    matrix[np.diag_indices(players)] = values_of(worth) - matrix.sum(axis=1)
    return matrix


def enumerated(predict, X, background, **how):
    return np.array([values_of(worth_table(predict, X, background, row, **how)) for row in range(len(X))])


def total(result):
    return result.values.sum(axis=1) + result.base_values


def assert_exact(model, predict, X, background, method="tree", form=lambda rows: rows):
    """Against enumeration with a background, and against the prediction without one."""

    def output(rows):
        return np.asarray(predict(form(rows)), dtype=float)

    is_single = np.asarray(predict(form(X))).dtype == np.float32
    margin = (2e-5 if is_single else 1e-11) * max(1, np.abs(output(X)).max())
    result = ferroshap.explain(model, form(X), form(background))
    assert result.method == method
    assert_allclose(result.values, enumerated(output, X, background), atol=margin)
    assert_allclose(total(result), output(X), atol=margin)
    assert_allclose(total(ferroshap.explain(model, form(X))), output(X), atol=margin)


def assert_output(model, predict, X, method=None, **options):
    """The first rows against enumeration. By default the method may be any exact one."""
    result = ferroshap.explain(model, X[:4], X[4:11], **options)
    wanted = np.asarray(predict(X[:4]), dtype=float)
    margin = 2e-5 * max(1, np.abs(wanted).max())
    assert result.method == (method or result.method)
    assert not result.standard_errors.any()
    assert_allclose(result.values, enumerated(predict, X[:4], X[4:11]), atol=margin)
    assert_allclose(total(result), wanted, atol=margin)
    return result


def beside(rows, column, threshold):
    """Copies of the first row, on a threshold and a float32 and a float64 step to either side."""
    single = np.float32(threshold)
    cells = [threshold, single, *np.nextafter(float(threshold), [-np.inf, np.inf])]
    cells += [*np.nextafter(single, np.array([-np.inf, np.inf], np.float32))]
    probes = rows[[0] * len(cells)]
    probes[:, column] = cells
    return probes
