"""The few hundred items that the blend ranks: the best of each signal, among those that are eligible.

The user's own items come through their repeats alone. So whether they are eligible changes nothing for the others,
and a blend that was learned with them serves a store that never shows them. It is learned without them from a log that
has no repeats, which would teach it that nobody comes back to anything.
"""

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.least_squares import dots
from palate.kernels.rows import mark, span, unmark
from palate.kernels.selection import kth_highest, top
from palate.policies.auto.sequence import QUEUED, find_user_query, has_query
from palate.policies.auto.state import BY_REPEATS, BY_SEQUENCE, BY_TASTE, BY_TRANSITIONS, AutoState, Workspace
from palate.signals.recent import RECENT, latest, recent_items
from palate.signals.repeats import BY_VISIT, COUNT, has_repeats
from palate.signals.transitions import Transitions, row_of, share_unit

_REACHED = 7  # the column of `shares`


@inline
def weights_at(age: int) -> tuple[float, float, float]:
    """Of a recent item in three sums of transitions: of the last alone, of the last few, and of many."""
    return 1.0 * (age == 0), 0.3 * 0.7**age, 0.05 * 0.95**age


@kernel
def _spread(work: Workspace, table: Transitions, column: int, item: int, age: int, reached: int) -> int:
    (others, weights), unit, (last, few, many) = row_of(table, item), share_unit(table, item), weights_at(age)
    of_last, of_few, of_many = np.float32(unit * last), np.float32(unit * few), np.float32(unit * many)
    shares, found = work.shares, work.reached
    for slot in range(len(others)):
        other, weight = others[slot], weights[slot]
        found[np.uint32(reached)] = other
        reached += shares[other, _REACHED] == 0
        shares[other, _REACHED] = 1
        shares[other, column] += of_last * weight
        shares[other, column + 1] += of_few * weight
        shares[other, column + 2] += of_many * weight
    return reached


@kernel
def spread_user(state: AutoState, user: int, viewed: Ints) -> int:
    """Write a user's transitions, pairs and query into the workspace. Returns how many items the first reach."""
    signals, own, reached = state.signals, recent_items(state.signals.recent, user), 0
    for age in range(min(RECENT, len(own) + len(viewed))):
        item = latest(viewed, own, age)
        reached = _spread(state.work, signals.after, int64(0), item, int64(age), int64(reached))
        reached = _spread(state.work, signals.beside, int64(3), item, int64(age), reached)
    find_user_query(state.sequence, signals, user, viewed)
    mark(signals.repeats.by_user, user, state.work.pair)
    return reached


@kernel
def clear_user(state: AutoState, user: int, reached: int, length: int) -> None:
    """`length` is that of the shortlist."""
    work = state.work
    for item in work.reached[:reached]:
        for column in range(8):
            work.shares[item, column] = 0
    for item in work.shortlist[:length]:
        work.place[item] = 0
    unmark(state.signals.repeats.by_user, user, work.pair)


@inline
def _add(work: Workspace, item: int, length: int) -> int:
    if work.place[item]:
        return length
    work.shortlist[length], work.place[item] = item, length + 1
    return length + 1


@kernel
def _add_best(work: Workspace, count: int, most: int, length: int) -> int:
    """Of the first `count` in the pool."""
    for n in range(count):
        work.spare[n] = work.priorities[n]
    bar, ties = kth_highest(work.spare[:count], most) if count > most else -np.inf, most
    for n in range(count):
        ties -= work.priorities[n] > bar
    for n in range(count):
        if work.priorities[n] > bar or (work.priorities[n] == bar and ties > 0):
            length, ties = _add(work, work.pool[n], length), ties - (work.priorities[n] == bar)
    return length


@kernel
def _add_top(work: Workspace, items: Ints, scores: Floats, most: int, length: int) -> int:
    """Of the items that are new to the user."""
    for n, item in enumerate(items):
        scores[n] = -np.inf if work.pair[item] else scores[n]
    best = work.best[: min(most, len(items))]
    top(scores, np.uint64(0), best)
    for n in best:
        length = _add(work, items[n], length) if scores[n] > -np.inf else length
    return length


@kernel
def _add_by_order(state: AutoState, reached: int, items: Ints, eligible: Ints, length: int) -> int:
    """The best of `items` by the network, and the best that transitions reach. Empty `eligible` marks stand for all."""
    work, sequence, count, is_any = state.work, state.sequence, 0, not len(eligible)
    if has_query(sequence):
        for item in items:
            work.pool[count] = item
            count += (is_any or eligible[item] > 0) & sequence.is_searched[item]
        pool, scores = work.pool[:count], work.priorities[:count]
        dots(sequence.work.buffers.query, 0, sequence.Q, pool, scores)
        length, count = _add_top(work, pool, scores, int64(BY_SEQUENCE), length), 0
    for item in work.reached[:reached]:
        shares = work.shares[item]
        work.pool[count], work.priorities[count] = item, shares[1] + shares[2] + shares[4] + shares[5]
        count += (is_any or eligible[item] > 0) & (work.pair[item] == 0)
    return _add_best(work, count, int64(BY_TRANSITIONS), length)


@kernel
def search_by_order(state: AutoState, user: int, viewed: Ints, allowed: Ints, barred: Ints) -> int:
    """That part of a shortlist alone, without going through the catalogue. Returns its length."""
    work, sequence, reached = state.work, state.sequence, spread_user(state, user, viewed)
    for item in barred:  # left out as the user's own items are
        work.pair[item] = 1
    length = _add_by_order(state, reached, sequence.searched[: sequence.status[QUEUED]], allowed, int64(0))
    for item in barred:
        work.pair[item] = 0
    clear_user(state, user, reached, length)
    return length


@kernel
def shortlist(
    state: AutoState, user: int, viewed: Ints, reached: int, items: Ints, tastes: Floats, all_eligible: bool
) -> int:
    """After `spread_user`, fill the shortlist and return its length. `tastes` are of the `items`, and are used up."""
    work, repeats, rows = state.work, state.signals.repeats, state.signals.repeats.by_user
    length = _add_top(work, items, tastes, int64(BY_TASTE), int64(0))
    length, count = (
        _add_by_order(state, reached, items, work.eligible[:0] if all_eligible else work.eligible, length),
        0,
    )
    for slot in range(*span(rows, user)) if has_repeats(repeats) or not all_eligible else range(0):
        item, pair = rows.other[slot], rows.pair[slot]
        lately = repeats.counts[pair, BY_VISIT] / (1 + state.signals.recent.visits[user] - repeats.visit[pair])
        work.pool[count], work.priorities[count] = item, repeats.counts[pair, COUNT] + 3 * lately
        count += all_eligible | work.eligible[item]
    length = _add_best(work, count, int64(BY_REPEATS), length)
    for item in viewed[-RECENT:]:
        length = _add(work, item, length) if work.eligible[item] else length
    for leaders in state.signals.trending.leaders:
        for leader in leaders:
            if leader and (all_eligible or work.eligible[leader - 1]) and not work.pair[leader - 1]:
                length = _add(work, leader - 1, length)
    return length
