"""Whom to trust: how much one user's event counts for everyone else, in every signal alike.

What strangers can teach is bounded before this, by their address: the rest of what they send is `PERSONAL`.
"""

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.jit import inline
from palate.signals.clock import DAY

# So many of a user's events in about a day count in full. The n-th counts (100 / n)², so no flood passes 200 in all.
_FULL_VOTES = 100.0
_FULL_REPEATS = 3.0  # of one item by one user in about a month. Further ones count less and less
COUNT, AS_OF = range(2)


def new_tallies(users: int) -> Floats:
    """A decayed count for each user, and when it was last brought up to date."""
    return np.zeros((users, 2))


@inline
def decayed(tally: Floats, now: float, half_life: float) -> float:
    """Bring one user's tally up to date, and return it."""
    tally[COUNT] *= 0.5 ** (max(now - tally[AS_OF], 0.0) / half_life)
    tally[AS_OF] = max(now, tally[AS_OF])
    return float(tally[COUNT])


@inline
def cast_vote(tallies: Floats, user: int, seconds: float, recent_uses: float) -> float:
    """From 0 to 1, for a user's next event on an item that they have used that often in about a month."""
    events = decayed(tallies[user], seconds, DAY) + 1
    tallies[user, COUNT] = events
    return min(1.0, _FULL_VOTES / events) ** 2 / max(1.0, recent_uses + 2 - _FULL_REPEATS) ** 2
