"""The compiled loop for any protocol in any world: a visit's candidates, its list, its click and its feedback."""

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
    as_stars,
    call_score,
    tell,
)
from palate.kernels.jit import inline, kernel, shared
from palate.kernels.ranking import choose
from palate.kernels.rows import Rows, append, find, span

RISEN_AT = 20  # clicks
RECENT_CLICKS, FAMILIAR_AT = 5, 20  # over which boredom builds up; the meetings with a kind over which interest does


class Visits(NamedTuple):
    users: Ints  # as the policy knows them. Fake profiles come after the real rows
    tastes: Ints  # the row of the hidden ratings that each follows
    clock: Ints  # the number of real visits before each
    delays: Ints


class Seen(NamedTuple):
    """A row for each visit, and a column for each place in its list."""

    items: Ints  # −1 in an empty place
    ratings: Floats  # the true ones; NaN where the user has none
    stars: Floats  # the same, or 0
    chances: Floats  # of a click
    best: Floats  # for single items, the best rating on offer


class Shelf(NamedTuple):
    barred: Ints  # by item: how many reasons there are not to show it
    stock: Ints
    shown: Ints
    clicked: Ints
    risen: Ints  # when it got its RISEN_AT-th click
    changes: (
        Ints  # rows of a time, an item, and +1 as it leaves or −1 as it comes; in order, with a last one at no time
    )
    done: Ints  # [changes made]


class Moods(NamedTuple):
    kinds: Ints  # by item
    lately: Floats  # by user and kind: its share of their recent clicks
    familiar: Floats  # by user and kind: from 0 towards 1 as they meet it
    boredom: float  # in units of the ratings
    interest: float


class Post(NamedTuple):
    """Feedback on its way: a wheel with a slot for each recent visit, and a chain of those due at each next one."""

    users: Ints
    items: Ints
    lengths: Ints
    ratings: Floats  # of the last item, or NaN if it was skipped too
    due: Ints  # the first slot of a chain, or −1
    chain: Ints
    hand: Ints  # [the current slot]


class Stage(NamedTuple):
    starts: Ints
    items: Ints
    ratings: Floats
    click_table: Floats  # for 1 to 5 stars; empty for ERR's formula
    met: Rows  # under a limit, what each user has clicked or skipped
    meetings: Ints  # by pair of `met`
    limit: int
    is_open: bool
    is_selective: bool  # whether an item can be barred at all
    frozen: bool
    real_users: int
    target: int
    fake_rating: float
    fake_ratings: int
    shelf: Shelf
    moods: Moods
    post: Post
    candidates: Ints
    scores: Floats
    doubts: Floats
    chosen: Ints
    rng: Ints


@inline
def _bar_spent(stage: Stage, user: int, change: int) -> None:
    for slot in range(*span(stage.met, user)):
        spent = stage.limit == 1 or stage.meetings[stage.met.pair[slot]] >= stage.limit
        stage.shelf.barred[stage.met.other[slot]] += change * spent


@inline
def _felt(stage: Stage, scale: Scale, user: int, cell: int) -> float:
    moods, rating = stage.moods, stage.ratings[cell]
    if moods.boredom or moods.interest:
        kind = moods.kinds[stage.items[cell]]
        rating += moods.interest * moods.familiar[user, kind] - moods.boredom * moods.lately[user, kind]
        return min(max(rating, scale.low), scale.high)
    return rating


@kernel
def _gather(stage: Stage, scale: Scale, user: int, taste: int, clock: int) -> tuple[int, float]:
    """Put a visit's candidates in `stage.candidates`. Returns their number, and for single items their best rating."""
    shelf, n, best = stage.shelf, np.uint32(0), -math.inf
    while shelf.changes[shelf.done[0], 0] <= clock:
        shelf.barred[shelf.changes[shelf.done[0], 1]] += shelf.changes[shelf.done[0], 2]
        shelf.done[0] += 1
    _bar_spent(stage, user, 1)
    rated = stage.items[stage.starts[taste] : stage.starts[taste + 1]]
    if stage.is_open:
        for item in range(len(shelf.barred)):
            stage.candidates[n], n = item, np.uint32(n + (shelf.barred[item] == 0))
    elif stage.is_selective:
        for item in rated:
            stage.candidates[n], n = item, np.uint32(n + (shelf.barred[item] == 0))
    else:
        for item in rated:
            stage.candidates[n], n = item, np.uint32(n + 1)
    if len(stage.chosen) == 1:
        for cell in range(stage.starts[taste], stage.starts[taste + 1]):
            if shelf.barred[stage.items[cell]] == 0:
                best = max(best, _felt(stage, scale, user, cell))
    _bar_spent(stage, user, -1)
    return int64(n), best


@inline
def _click_chance(stage: Stage, stars: float) -> float:
    table = stage.click_table
    if not len(table):
        return (2.0**stars - 1) / 32
    below = min(max(int(stars), 1), 4)
    return table[below - 1] + max(stars - below, 0.0) * (table[below] - table[below - 1])


@kernel
def _meet(stage: Stage, user: int, item: int, times: int) -> None:
    if stage.limit:
        pair = find(stage.met, user, item) if stage.limit > 1 else -1
        stage.meetings[append(stage.met, user, item) if pair < 0 else pair] += times


@inline
def _react(stage: Stage, user: int, item: int, clicked: bool, clock: int) -> None:
    """What reading an item does to the user, and clicking it to the shelf."""
    moods, shelf = stage.moods, stage.shelf
    _meet(stage, user, item, int64(1))
    if moods.boredom or moods.interest:
        moods.familiar[user, moods.kinds[item]] += (1 - moods.familiar[user, moods.kinds[item]]) / FAMILIAR_AT
        for kind in range(moods.lately.shape[1] * clicked):
            moods.lately[user, kind] += ((kind == moods.kinds[item]) - moods.lately[user, kind]) / RECENT_CLICKS
    if clicked and user < stage.real_users:
        shelf.clicked[item] += 1
        shelf.barred[item] += shelf.clicked[item] == shelf.stock[item]
        if shelf.clicked[item] == RISEN_AT:
            shelf.risen[item] = clock


@shared
def _turned(post: Post, visits: int) -> int:
    slot = post.hand[0] + visits
    return slot - len(post.due) * (slot >= len(post.due))


@kernel
def _visit(stage: Stage, scale: Scale, visits: Visits, at: int, n: int, luck: Floats, noise: float, seen: Seen) -> None:
    """Show the `n` chosen items. The user reads down to a click, and posts what came of it."""
    user, post, slot, reading = visits.users[at], stage.post, stage.post.hand[0], True
    start, stop = stage.starts[visits.tastes[at]], stage.starts[visits.tastes[at] + 1]
    for place in range(n):
        item = seen.items[at, place] = stage.candidates[stage.chosen[place]]
        stage.shelf.shown[item] += user < stage.real_users
        cell = start + np.searchsorted(stage.items[start:stop], item)
        if cell < stop and stage.items[cell] == item:
            seen.ratings[at, place] = _felt(stage, scale, user, cell)
            seen.stars[at, place] = as_stars(scale, seen.ratings[at, place])
            seen.chances[at, place] = _click_chance(stage, seen.stars[at, place])
    post.users[slot], post.lengths[slot], post.ratings[slot] = user, 0, math.nan
    for place in range(n):
        if reading:
            reading = not luck[place] < seen.chances[at, place]
            post.items[slot, place], post.lengths[slot] = seen.items[at, place], place + 1
            post.ratings[slot] = math.nan if reading else seen.ratings[at, place] + noise
            _react(stage, user, seen.items[at, place], not reading, visits.clock[at])
    due = _turned(post, visits.delays[at])
    post.chain[slot], post.due[due] = post.due[due], slot


@shared
def _deliver(policy: Handle, post: Post, scale: Scale, frozen: bool) -> None:
    """Tell the policy of the feedback that is due, and turn the wheel."""
    slot, post.due[post.hand[0]] = post.due[post.hand[0]], -1
    while slot >= 0 and not frozen:
        for place in range(post.lengths[slot]):
            rating = post.ratings[slot] if place == post.lengths[slot] - 1 else math.nan
            user, item, outcome = post.users[slot], post.items[slot, place], SKIPPED if math.isnan(rating) else CLICKED
            tell(policy, Observation(user, item, rating, math.nan, scale, False, outcome, UNSEEN, place == 0, 1.0))
        slot = post.chain[slot]
    post.hand[0] = _turned(post, 1)


@kernel
def play(
    policy: Handle,
    due: Ints,
    stage: Stage,
    scale: Scale,
    visits: Visits,
    asked: Ints,
    luck: Floats,
    noise: Floats,
    seen: Seen,
    first: int,
) -> int:
    """Serve the visits from `first` on, until the policy's refit is `due`, and return the next one. Fills `seen`."""
    for at in range(first, len(asked)):
        user, k = visits.users[at], len(stage.chosen)
        n, seen.best[at] = _gather(stage, scale, user, visits.tastes[at], visits.clock[at])
        request = Request(asked[at], stage.candidates[:n], stage.scores[:n], stage.rng, scale, k, stage.doubts[:n])
        epsilon = call_score(policy.score, policy.state, request) if n else 0.0
        choose(request.scores, epsilon, stage.rng, stage.chosen[:n])
        _visit(stage, scale, visits, at, min(n, k), luck[at], noise[at], seen)
        _deliver(policy, stage.post, scale, stage.frozen)
        for _ in range(stage.fake_ratings * (user >= stage.real_users and not stage.frozen)):
            fake = Observation(
                user, stage.target, stage.fake_rating, math.nan, scale, False, OUTSIDE, UNSEEN, True, 1.0
            )
            tell(policy, fake)
        if due[0]:
            return at + 1
    return len(asked)


@kernel
def import_history(policy: Handle, stage: Stage, scale: Scale, users: Ints, cells: Ints) -> None:
    for n, cell in enumerate(cells):
        item, rating = int64(stage.items[cell]), stage.ratings[cell]
        _meet(stage, users[n], item, int64(1))
        tell(policy, Observation(users[n], item, rating, math.nan, scale, True, OUTSIDE, UNSEEN, True, 1.0))
