"""What each user has done with each item, and so what they may be shown. The one place that decides it."""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Handle, Observation, Request, Scale, call_learn, call_score
from palate.kernels.draws import word
from palate.kernels.jit import inline, kernel
from palate.kernels.ranking import choose, propensities, top
from palate.kernels.rows import Rows, append, find, new_rows, span

REPEATS = ("never", "rest", "always")
_FOREVER = 2**32 - 1


class HistoryWork(NamedTuple):
    wait: Ints  # by item: answered slates until it may be shown; all 0 between calls
    positions: Ints
    candidates: Ints
    scores: Floats


class History(NamedTuple):
    by_user: Rows
    back: Ints  # by pair: the user's count of answered slates from which the item may be shown again
    rating: Floats  # by pair: the user's opinion
    rated_at: Ints  # by pair
    is_rated: Ints  # by pair
    answered: Ints  # by user: slates with feedback
    actions: Ints  # by user: ratings, clicks and purchases
    taught: Ints  # by user: observations that the policy was given
    work: HistoryWork
    skip_rest: int
    action_rest: int


def new_history(users: int, items: int, pairs: int, repeats: str, rest: int) -> History:
    return History(
        by_user=new_rows(users, pairs),
        back=np.zeros(pairs, np.uint32),
        rating=np.zeros(pairs),
        rated_at=np.zeros(pairs, np.int64),
        is_rated=np.zeros(pairs, np.uint8),
        answered=np.zeros(users, np.int64),
        actions=np.zeros(users, np.int64),
        taught=np.zeros(users, np.int64),
        work=new_work(items, items),
        skip_rest=rest,
        action_rest={"never": _FOREVER, "rest": rest, "always": 0}[repeats],
    )


def new_work(items: int, pool: int) -> HistoryWork:
    return HistoryWork(np.zeros(items, np.uint32), np.zeros(pool, np.uint32), np.zeros(pool, np.uint32), np.zeros(pool))


@kernel
def _set_aside(history: History, user: int, item: int, rest: int) -> int:
    """Keep an item from a user for `rest` answered slates, and return their pair."""
    pair = find(history.by_user, user, item)
    if pair < 0:
        pair = append(history.by_user, user, item)
    if history.back[pair] != _FOREVER:
        history.back[pair] = min(history.answered[user] + rest, _FOREVER)
    return pair


@kernel
def note_skip(history: History, user: int, item: int) -> None:
    _set_aside(history, user, item, history.skip_rest)


@kernel
def note_action(
    history: History, policy: Handle, scale: Scale, bulk: bool, user: int, item: int, rating: float, time: int
) -> None:
    """Take in a click, purchase or rating. A rating older than the user's opinion teaches nothing."""
    pair = _set_aside(history, user, item, history.action_rest)
    if math.isnan(rating) or (history.is_rated[pair] and time < history.rated_at[pair]):
        return
    replaced = history.rating[pair] if history.is_rated[pair] else math.nan
    history.rating[pair], history.rated_at[pair], history.is_rated[pair] = rating, time, 1
    history.taught[user] += 1
    call_learn(policy.learn, policy.state, Observation(user, item, rating, replaced, scale, bulk))


@kernel
def note_actions(
    history: History,
    policy: Handle,
    scale: Scale,
    bulk: bool,
    users: Ints,
    items: Ints,
    ratings: Floats,
    times: Ints,
) -> None:
    for n, user in enumerate(users):
        history.actions[user] += 1
        note_action(history, policy, scale, bulk, user, items[n], ratings[n], times[n])


@inline
def _wait(history: History, user: int, pair: int) -> int:
    back = history.back[pair]
    return _FOREVER if back == _FOREVER else max(0, back - history.answered[user])


@kernel
def eligible(history: History, work: HistoryWork, user: int, pool: Ints, excluded: Ints, k: int, rng: Ints) -> int:
    """Write to `work` the items of `pool` that may be shown, with their positions in it, and return how many.

    Resting items are called back only to fill a list of `k`, those with the least rest left first.
    """
    rows, wait = history.by_user, work.wait
    for slot in range(*span(rows, user)):
        wait[rows.other[slot]] = _wait(history, user, rows.pair[slot])
    for item in excluded:
        wait[item] = _FOREVER
    n = np.uint32(0)
    for position, item in enumerate(pool):
        work.positions[n], work.candidates[n] = position, item
        n = np.uint32(n + (wait[item] == 0))
    found = np.int64(n)
    if found < k:
        resting = 0
        for position, item in enumerate(pool):
            rests = 0 < wait[item] < _FOREVER
            work.scores[position] = -float(wait[item]) if rests else -math.inf
            resting += rests
        recalled = work.positions[found : min(k, found + resting)]
        top(work.scores[: len(pool)], word(rng), recalled)
        for position in recalled:
            work.candidates[found] = pool[position]
            found += 1
    for slot in range(*span(rows, user)):
        wait[rows.other[slot]] = 0
    for item in excluded:
        wait[item] = 0
    return found  # type: ignore[return-value]


@kernel
def make_list(
    history: History,
    work: HistoryWork,
    policy: Handle,
    scale: Scale,
    user: int,
    pool: Ints,
    excluded: Ints,
    rng: Ints,
    chosen: Ints,
    figures: Floats,
) -> int:
    """Fill `chosen` with positions in `pool`, and the two rows of `figures` with their scores and propensities.

    Returns the number of eligible items. If they are fewer than `chosen` is long, only that many are filled.
    """
    n = eligible(history, work, user, pool, excluded, len(chosen), rng)
    chosen, scores = chosen[:n], work.scores[:n]
    epsilon = call_score(policy.score, policy.state, Request(user, work.candidates[:n], scores, rng, scale))
    choose(scores, epsilon, rng, chosen)
    propensities(scores, epsilon, chosen, figures[1])
    for at in range(len(chosen)):
        figures[0, at] = scores[chosen[at]]
        chosen[at] = work.positions[chosen[at]]
    return n
