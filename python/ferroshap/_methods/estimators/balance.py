"""Moves players between coalitions until every two players meet about equally often.

In a random design some players are together more than others by chance, and each is then mistaken
for the other. All sums here are of whole numbers, so every machine arrives at the same design.
"""

import numpy as np

from ferroshap._types import Array, Flags, Floats

#: Each sweep offers every coalition one swap.
SWEEPS = 12
#: Coalitions that swap at once would all mend the same fault, so they take this many turns.
TURNS = 32
#: The work grows with the square of the players, so wider designs stay as they were drawn.
MAX_PLAYERS = 256


def balanced(members: Flags) -> Flags:
    """Distinct coalitions of the same sizes, whose centred rows are closer to orthogonal."""
    count, players = members.shape
    if players > MAX_PLAYERS:
        return members
    members = members.copy()
    taken = {_pair_key(coalition) for coalition in members}
    centred = _centred(members)
    meetings = centred.T @ centred
    for turn in list(range(min(TURNS, count))) * SWEEPS:
        block = members[turn::TURNS]
        before = _centred(block)
        for at, leaving, joining in _best_swaps(before, meetings):
            swapped = block[at].copy()
            swapped[leaving], swapped[joining] = False, True
            if _pair_key(swapped) not in taken:
                taken.remove(_pair_key(block[at]))
                taken.add(_pair_key(swapped))
                block[at] = swapped
        after = _centred(block)
        meetings += after.T @ after - before.T @ before
    return members


def _centred(members: Flags) -> Floats:
    """Each row less its mean, times the number of players so that it stays whole."""
    return (members.shape[1] * members - members.sum(axis=1, keepdims=True)).astype(float)


def _pair_key(coalition: Flags) -> bytes:
    """The same for a coalition and its complement."""
    return bytes((coalition ^ coalition[0]).tobytes())


def _best_swaps(block: Floats, meetings: Floats) -> Array:
    """Rows of (coalition, who leaves, who joins), for swaps that lower the squared overlaps with all others."""
    players, own = block.shape[1], np.arange(len(block))
    slopes = block @ meetings - (block**2).sum(axis=1, keepdims=True) * block
    curvatures = players * (np.diag(meetings) - block**2)

    gain_of_leaving = np.where(block > 0, 2 * slopes - curvatures, -np.inf)
    leaving = gain_of_leaving.argmax(axis=1)

    slopes -= players * (meetings[leaving] - block[own, leaving, None] * block)
    gain_of_joining = np.where(block < 0, -2 * slopes - curvatures, -np.inf)
    joining = gain_of_joining.argmax(axis=1)

    helps = gain_of_leaving[own, leaving] + gain_of_joining[own, joining] > 0
    return np.column_stack([own, leaving, joining])[helps]
