"""How often and how lately each user came back to each of their items."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.rows import Rows, append, find, new_rows, pair_count
from palate.signals.clock import DAY, HOUR

COUNT, BY_VISIT, BY_MONTH, BY_HOUR = range(4)
VISITS_A_HALVING = 2.0
_FEW = 0.01  # of the events


class Repeats(NamedTuple):
    by_user: Rows
    counts: Floats  # by pair, as of its last event: plain, and decayed in three ways
    seconds: Floats  # by pair: of its last event
    visit: Ints  # by pair: the number of that event's visit
    uses: Ints  # [of all pairs, less the personal ones; the pairs that a personal use made]


def new_repeats(users: int, pairs: int) -> Repeats:
    counts = np.zeros((pairs, 4), np.float32)
    return Repeats(new_rows(users, pairs), counts, np.zeros(pairs), np.zeros(pairs, np.uint32), np.zeros(2, np.int64))


@inline
def has_repeats(repeats: Repeats) -> bool:
    """A log with a row for each pair has none, whatever its users did."""
    return bool(pair_count(repeats.by_user) - repeats.uses[1] < (1 - _FEW) * repeats.uses[0])


@inline
def counts_at(repeats: Repeats, pair: int, seconds: float, visit: int) -> tuple[float, float, float, float]:
    own, age = repeats.counts[pair], max(seconds - repeats.seconds[pair], 0.0)
    by_visit = own[BY_VISIT] * 0.5 ** ((visit - repeats.visit[pair]) / VISITS_A_HALVING)
    return float(own[COUNT]), by_visit, own[BY_MONTH] * 0.5 ** (age / (30 * DAY)), own[BY_HOUR] * 0.5 ** (age / HOUR)


@kernel
def count_use(
    repeats: Repeats, user: int, item: int, seconds: float, visit: int, weight: float, is_shared: bool
) -> float:
    """Returns the pair's count before this event, at a half-life of 30 days."""
    pair = find(repeats.by_user, user, item)
    repeats.uses[0] += is_shared
    if pair < 0:
        repeats.uses[1] += not is_shared
        pair = append(repeats.by_user, user, item)
        repeats.seconds[pair] = seconds
    count, by_visit, by_month, by_hour = counts_at(repeats, pair, seconds, visit)
    own, late = repeats.counts[pair], max(repeats.seconds[pair] - seconds, 0.0)
    own[COUNT], own[BY_VISIT] = count + weight, by_visit + weight * (late == 0)
    own[BY_MONTH], own[BY_HOUR] = (
        by_month + weight * 0.5 ** (late / (30 * DAY)),
        by_hour + weight * 0.5 ** (late / HOUR),
    )
    repeats.seconds[pair], repeats.visit[pair] = seconds + late, visit
    return by_month
