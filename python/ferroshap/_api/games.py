"""Shapley values of any cooperative game."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from ferroshap._api.explainer import explain
from ferroshap._api.explanation import Explanation
from ferroshap._types import Array
from ferroshap.errors import InputError, ModelError, UnsupportedError, listing

Coalition = frozenset[Any]


def shapley(
    game: Mapping[Any, float] | Callable[[Coalition], float],
    players: Iterable[Hashable] | int | None = None,
    method: str = "auto",
    **options: Any,
) -> Explanation:
    """Each player's Shapley value.

    `game` is a function of a frozenset of players, or a mapping from coalitions (tuples or frozensets)
    to their worth, in which the empty coalition is worth 0 unless it is listed. A function needs
    `players`: their names, or their number. The options are `budget`, `tolerance`, `seed` and `groups`.
    """
    if isinstance(game, Mapping):
        worth, named = _lookup(game)
        players = named if players is None else players
        method = "exact" if method == "auto" and "budget" not in options else method
    elif not callable(game):
        raise UnsupportedError(f"a game is a mapping or a function, not a {type(game).__name__}")
    elif players is None:
        raise InputError("a game that is a function needs players=")
    else:
        worth = cache(game)
    members = list(range(players) if isinstance(players, int | np.integer) else players)
    names = [str(member) for member in members]
    if not names or len(set(names)) < len(names):
        raise InputError("a game needs at least one player, and their names must differ")
    if isinstance(game, Mapping) and (strangers := [player for player in named if player not in members]):
        raise InputError(f"the game names {listing(strangers)}, which players= does not")

    def predict(rows: Any) -> Array:
        return np.array([_checked(worth, frozenset(compress(members, row))) for row in rows.to_numpy().tolist()])

    import pandas as pd

    everyone, nobody = (pd.DataFrame([[flag] * len(names)], columns=names) for flag in (True, False))
    return replace(explain(predict, everyone, nobody, method=method, **options)[0], data=None, row_labels=None)


def _lookup(game: Mapping[Any, float]) -> tuple[Callable[[Coalition], float], list[Any]]:
    """A mapping as a function, and its players: sorted if they can be, else as they first appear."""
    table: dict[Coalition, float] = {}
    named: dict[Any, None] = {}
    for key, value in game.items():
        members = key if isinstance(key, tuple | frozenset) else (key,)
        if table.setdefault(frozenset(members), value) is not value and table[frozenset(members)] != value:
            raise InputError(f"the game gives the coalition {_spelled(members)} two different worths")
        named |= dict.fromkeys(sorted(members, key=str) if isinstance(members, frozenset) else members)
    table.setdefault(frozenset(), 0.0)

    def worth(coalition: Coalition) -> float:
        if coalition not in table:
            raise InputError(f"the game gives no worth for the coalition {_spelled(coalition)}")
        return table[coalition]

    try:
        return worth, sorted(named)
    except TypeError:
        return worth, list(named)


def _checked(worth: Callable[[Coalition], Any], coalition: Coalition) -> float:
    value = worth(coalition)
    if not isinstance(value, Real | np.bool_) or not math.isfinite(value):
        raise ModelError(f"the coalition {_spelled(coalition)} is worth {value!r}, which is not a finite number")
    return float(value)


def _spelled(members: Iterable[Any]) -> str:
    return "{" + listing(sorted(members, key=str), limit=20) + "}"
