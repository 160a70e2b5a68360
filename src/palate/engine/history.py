"""What each user has done with each item, and so what they may be shown. The one place that decides it."""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import (
    CLICKED,
    OUTSIDE,
    SKIPPED,
    UNSEEN,
    Handle,
    Observation,
    Request,
    Scale,
    call_score,
    tell,
)
from palate.kernels.draws import word
from palate.kernels.jit import inline, kernel, shared
from palate.kernels.ranking import choose, propensities, top
from palate.kernels.rows import Rows, active_rows, append, cells_of, find, new_rows, span

REPEATS = ("never", "rest", "always")
FANS = 0  # a column of `tallies`; the others are numbered by outcome
_FOREVER = 2**32 - 1


class HistoryWork(NamedTuple):
    wait: Ints  # by item: answered slates until it may be shown; all 0 between calls
    positions: Ints
    candidates: Ints
    scores: Floats
    doubts: Floats


class History(NamedTuple):
    by_user: Rows
    back: Ints  # by pair: the user's count of answered slates from which the item may be shown again
    rating: Floats  # by pair: the user's opinion
    rated_at: Ints  # by pair
    is_rated: Ints  # by pair
    is_used: Ints  # by pair: clicked, rated or bought
    answered: Ints  # by user: slates with feedback
    actions: Ints  # by user: ratings, clicks and purchases
    taught: Ints  # by user: observations that the policy was given
    tallies: Ints  # by item: its users who clicked, rated or bought; its skips, clicks and outside events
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
        is_used=np.zeros(pairs, np.uint8),
        answered=np.zeros(users, np.int64),
        actions=np.zeros(users, np.int64),
        taught=np.zeros(users, np.int64),
        tallies=np.zeros((items, 4), np.int64),
        work=new_work(items, items),
        skip_rest=rest,
        action_rest={"never": _FOREVER, "rest": rest, "always": 0}[repeats],
    )


def new_work(items: int, pool: int) -> HistoryWork:
    return HistoryWork(
        np.zeros(items, np.uint32), np.zeros(pool, np.uint32), np.zeros(pool, np.uint32), np.zeros(pool), np.zeros(pool)
    )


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
def note(
    history: History,
    policy: Handle,
    scale: Scale,
    bulk: bool,
    user: int,
    item: int,
    rating: float,
    time: int,
    outcome: int,
    earlier: int,
    opens: bool,
    weight: float,
) -> None:
    """Take in a skip, click, purchase or rating. A rating older than the user's opinion teaches nothing, and one
    outside the scale counts as its nearer end."""
    pair = _set_aside(history, user, item, history.skip_rest if outcome == SKIPPED else history.action_rest)
    history.actions[user] += outcome != SKIPPED and earlier != CLICKED
    history.tallies[item, FANS] += outcome != SKIPPED and not history.is_used[pair]
    history.tallies[item, outcome] += outcome != earlier
    history.tallies[item, SKIPPED] -= earlier == SKIPPED
    history.is_used[pair] |= outcome != SKIPPED
    replaced = math.nan
    if not math.isnan(rating):
        rating = min(max(rating, scale.low), scale.high)
        if history.is_rated[pair]:
            if time < history.rated_at[pair]:
                return
            replaced = history.rating[pair]
        history.rating[pair], history.rated_at[pair], history.is_rated[pair] = rating, time, 1
    history.taught[user] += policy.hears_clicks or not math.isnan(rating)
    tell(policy, Observation(user, item, rating, replaced, scale, bulk, outcome, earlier, opens, weight))


@kernel
def note_events(
    history: History,
    policy: Handle,
    scale: Scale,
    bulk: bool,
    users: Ints,
    items: Ints,
    ratings: Floats,
    times: Ints,
    weights: Floats,
) -> None:
    for n, user in enumerate(users):
        note(
            history,
            policy,
            scale,
            bulk,
            user,
            items[n],
            ratings[n],
            times[n],
            int64(OUTSIDE),
            int64(UNSEEN),
            True,
            weights[n],
        )


@kernel
def clip_ratings(history: History, policy: Handle, old: Scale, new: Scale, bulk: bool) -> int:
    """Revise the opinions that a narrower scale leaves outside, and count them."""
    rows, count = history.by_user, 0
    for user in rows.active[: active_rows(rows)]:
        for slot in range(*span(rows, user)):
            pair, item = rows.pair[slot], int64(rows.other[slot])
            was = history.rating[pair]
            if history.is_rated[pair] and not new.low <= was <= new.high:
                rating = history.rating[pair] = min(max(was, new.low), new.high)
                tell(
                    policy,
                    Observation(int64(user), item, rating, was, old, bulk, int64(OUTSIDE), int64(UNSEEN), False, 0.0),
                )
                count += 1
    return count


def used_by(history: History, user: int) -> Ints:
    """The items that a user clicked, rated or bought, in the order that they were met."""
    items, pairs = cells_of(history.by_user, user)
    return items[history.is_used[pairs] > 0]


@kernel
def shared_users(history: History, item: int, both: Floats) -> None:
    """For every item, count the users who used both it and `item`."""
    rows = history.by_user
    for user in rows.active[: active_rows(rows)]:
        own = find(rows, int64(user), item)
        if own >= 0 and history.is_used[own]:
            for slot in range(*span(rows, user)):
                both[rows.other[slot]] += history.is_used[rows.pair[slot]]


def waiting(history: History, user: int) -> Ints:
    """The items that a user may not be shown now, unless their list would run short."""
    items, pairs = cells_of(history.by_user, user)
    return items[history.back[pairs] > history.answered[user]]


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
    n, positions, candidates = np.uint32(0), work.positions, work.candidates
    for position in range(len(pool)):
        item = pool[position]
        positions[n], candidates[n] = position, item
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
def score_eligible(
    history: History,
    work: HistoryWork,
    policy: Handle,
    scale: Scale,
    user: int,
    pool: Ints,
    excluded: Ints,
    k: int,
    rng: Ints,
) -> tuple[int, float]:
    """Leave the eligible items and their scores in `work`. Returns their number, and the policy's rate of exploring.

    A second word in `rng` gives the policy draws of its own.
    """
    n = eligible(history, work, user, pool, excluded, k, rng)
    request = Request(user, work.candidates[:n], work.scores[:n], rng[-1:], scale, min(k, n), work.doubts[:n])
    return n, call_score(policy.score, policy.state, request)


@kernel
def pick(work: HistoryWork, n: int, epsilon: float, explore: float, rng: Ints, chosen: Ints, figures: Floats) -> bool:
    """Fill `chosen` with places among the `n` scores, and the two rows of `figures` with their scores and
    propensities. Returns whether the list is a random one.

    Where the scores are themselves drawn, a propensity is that given the draw. Without random lists it would be 1, and
    say nothing of other items, so it is left unknown.
    """
    scores, at_random = work.scores[:n], chance_of_random(epsilon, explore)
    is_random = choose(scores, at_random, rng, chosen)
    propensities(scores, epsilon if math.isnan(epsilon) and not explore else at_random, chosen, figures[1])
    for at in range(len(chosen)):
        figures[0, at] = scores[chosen[at]]
    return is_random


@shared
def chance_of_random(epsilon: float, explore: float) -> float:
    return explore if math.isnan(epsilon) else epsilon + explore * (1 - epsilon)
