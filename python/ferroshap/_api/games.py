"""Shapley values of any cooperative game."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from ferroshap._api.explainer import explain
from ferroshap._api.explanation import Explanation
from ferroshap._methods.options import Method
from ferroshap._types import Array
from ferroshap.errors import InputError, ModelError, UnsupportedError, listing

Coalition = frozenset[Any]
Worth = Callable[[Coalition], float]


def shapley(
    game: Mapping[Any, float] | Worth,
    players: Iterable[Hashable] | int | None = None,
    method: Method = "auto",
    *,
    groups: Mapping[str, Sequence[str | int]] | None = None,
    budget: int | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Explanation:
    """Each player's Shapley value in a cooperative game.

    Parameters
    ----------
    game : mapping or callable
        A function of a frozenset of players, or a mapping from coalitions (tuples or frozensets) to their
        worth, in which the empty coalition is worth 0 unless it is listed.
    players : iterable or int, optional
        The players, or their number. A function needs them.
    method : str, default "auto"
        As for `explain`. A mapping is solved exactly, unless it is given a budget.
    groups : mapping, optional
        A name for each set of players that act as one.
    budget : int, optional
        The number of coalitions that a sampled method may spend.
    tolerance : float, optional
        Stop sampling once the standard errors fall under this share of the values' range.
    seed : int, default 0
        The seed of all sampling.
    n_jobs : int, optional
        The number of threads. By default, all available cores.
    progress : bool, optional
        Whether to show a bar. By default it shows for long work on a terminal or in a notebook.

    Returns
    -------
    Explanation
        One row, whose features are the players and whose base is the worth of the empty coalition.

    Examples
    --------
    >>> import ferroshap
    >>> ferroshap.shapley({"a": 1, "b": 2, ("a", "b"): 5}).values
    array([2., 3.])
    """
    import pandas as pd

    worth, members = _worth_and_members(game, players)
    names = [str(member) for member in members]
    if not names or len(set(names)) < len(names):
        raise InputError("a game needs at least one player, and their names must differ")
    if isinstance(game, Mapping) and method == "auto" and budget is None:
        method = "exact"

    def predict(rows: Any) -> Array:
        coalitions = (frozenset(compress(members, row)) for row in rows.to_numpy().tolist())
        return np.array([_checked(worth, coalition) for coalition in coalitions])

    result = explain(
        predict,
        pd.DataFrame(True, index=[0], columns=names),
        background=pd.DataFrame(False, index=[0], columns=names),
        method=method,
        groups=groups,
        budget=budget,
        tolerance=tolerance,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
    )
    return replace(result[0], data=None, row_labels=None, positions=None)


def _worth_and_members(game: Any, players: Iterable[Hashable] | int | None) -> tuple[Worth, list[Any]]:
    if isinstance(players, int | np.integer):
        players = range(players)
    if isinstance(game, Mapping):
        worth, named = _lookup(game)
        members = named if players is None else list(players)
        if strangers := [player for player in named if player not in members]:
            raise InputError(f"the game names {listing(strangers)}, which players= does not")
        return worth, members
    if not callable(game):
        raise UnsupportedError(f"a game is a mapping or a function, not a {type(game).__name__}")
    if players is None:
        raise InputError("a game that is a function needs players=")
    return cache(game), list(players)


def _lookup(game: Mapping[Any, float]) -> tuple[Worth, list[Any]]:
    """A mapping as a function, and its players: sorted if they can be, else as they first appear."""
    table: dict[Coalition, float] = {}
    named: dict[Any, None] = {}
    for key, value in game.items():
        members = _members(key)
        coalition = frozenset(members)
        if coalition in table and table[coalition] != value:
            raise InputError(f"the game gives the coalition {_spelled(members)} two different worths")
        table[coalition] = value
        named |= dict.fromkeys(members)
    table.setdefault(frozenset(), 0.0)

    def worth(coalition: Coalition) -> float:
        if coalition not in table:
            raise InputError(f"the game gives no worth for the coalition {_spelled(coalition)}")
        return table[coalition]

    try:
        return worth, sorted(named)
    except TypeError:
        return worth, list(named)


def _members(key: Any) -> list[Any]:
    if isinstance(key, frozenset):
        return sorted(key, key=str)  # A set's own order changes from run to run.
    return list(key) if isinstance(key, tuple) else [key]


def _checked(worth: Worth, coalition: Coalition) -> float:
    value = worth(coalition)
    if not isinstance(value, Real | np.bool_) or not math.isfinite(value):
        raise ModelError(f"the coalition {_spelled(coalition)} is worth {value!r}, which is not a finite number")
    return float(value)


def _spelled(members: Iterable[Any]) -> str:
    return "{" + listing(sorted(members, key=str), limit=20) + "}"
