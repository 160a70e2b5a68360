"""The compiled loop for any protocol in any world: a visit's candidates, its list, its click and its feedback."""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import (
    CLICKED,
    OUTSIDE,
    SKIPPED,
    Handle,
    Query,
    Scale,
    as_stars,
    call_score,
    new_interaction,
    new_query,
    tell,
)
from palate.kernels.jit import inline, kernel, shared
from palate.kernels.rows import Rows, append, find, span
from palate.kernels.selection import choose, give_trial, kth_highest
from palate.ranking.eligibility import Candidates, keep_unblocked
from palate.ranking.job import RIVALS
from palate.ranking.scarcity import excess_after, price

RISEN_AT = 20  # clicks
RECENT_CLICKS, FAMILIAR_AT = 5, 20  # over which boredom builds up; the meetings with a kind over which interest does


class Visits(NamedTuple):
    users: Ints  # as the policy knows them. Fake profiles come after the real rows
    tastes: Ints  # the row of the hidden ratings that each follows
    clock: Ints  # the number of real visits before each
    delays: Ints


class Impressions(NamedTuple):
    """A row for each visit, and a column for each place in its list."""

    items: Ints  # −1 in an empty place
    ratings: Floats  # the true ones; NaN where the user has none
    stars: Floats  # the same, or 0
    chances: Floats  # of a click
    best: Floats  # for single items, the best rating on offer


class Inventory(NamedTuple):
    stock: Ints
    shown: Ints
    clicked: Ints
    risen: Ints  # when it got its RISEN_AT-th click
    changes: (
        Ints  # rows of a time, an item, and +1 as it leaves or −1 as it comes; in order, with a last one at no time
    )
    done: Ints  # [changes made]
    excess: Floats  # of its sales over the pace at which its stock would last, as of `sold_at`
    sold_at: Ints
    horizon: int  # the visit until which stock is rationed; 0 if it is not


class UserState(NamedTuple):
    kinds: Ints  # by item
    lately: Floats  # by user and kind: its share of their recent clicks
    familiar: Floats  # by user and kind: from 0 towards 1 as they meet it
    boredom: float  # in units of the ratings
    interest: float


class FeedbackQueue(NamedTuple):
    """Feedback on its way: a wheel with a slot for each recent visit, and a chain of those due at each next one."""

    users: Ints
    items: Ints
    lengths: Ints
    ratings: Floats  # of the last item, or NaN if it was skipped too
    due: Ints  # the first slot of a chain, or −1
    chain: Ints
    hand: Ints  # [the current slot]


class Environment(NamedTuple):
    starts: Ints
    items: Ints
    ratings: Floats
    click_table: Floats  # for 1 to 5 stars; empty for ERR's formula
    met: Rows  # under a limit, what each user has clicked or skipped
    meetings: Ints  # by pair of `met`
    limit: int
    is_open: bool
    frozen: bool
    real_users: int
    target: int
    fake_rating: float
    fake_ratings: int
    inventory: Inventory
    user_state: UserState
    queue: FeedbackQueue
    candidates: Candidates  # `blocked` counts the reasons not to show each item
    chosen: Ints
    rng: Ints


@inline
def _block_used(environment: Environment, user: int, change: int) -> None:
    for slot in range(*span(environment.met, user)):
        spent = environment.limit == 1 or environment.meetings[environment.met.pair[slot]] >= environment.limit
        environment.candidates.blocked[environment.met.other[slot]] += change * spent


@inline
def _effective_rating(environment: Environment, scale: Scale, user: int, cell: int) -> float:
    user_state, rating = environment.user_state, environment.ratings[cell]
    if user_state.boredom or user_state.interest:
        kind = user_state.kinds[environment.items[cell]]
        rating += (
            user_state.interest * user_state.familiar[user, kind] - user_state.boredom * user_state.lately[user, kind]
        )
        return min(max(rating, scale.low), scale.high)
    return rating


@kernel
def _gather(environment: Environment, scale: Scale, user: int, taste: int, clock: int) -> tuple[int, float]:
    """Write down a visit's candidates. Returns their number, and for single items their best rating."""
    inventory, candidates, best = environment.inventory, environment.candidates, -math.inf
    while inventory.changes[inventory.done[0], 0] <= clock:
        candidates.blocked[inventory.changes[inventory.done[0], 1]] += inventory.changes[inventory.done[0], 2]
        inventory.done[0] += 1
    _block_used(environment, user, 1)
    start, stop = environment.starts[taste], environment.starts[taste + 1]
    n = keep_unblocked(candidates, candidates.every_item if environment.is_open else environment.items[start:stop])
    for cell in range(start, stop if len(environment.chosen) == 1 else start):
        if candidates.blocked[environment.items[cell]] == 0:
            best = max(best, _effective_rating(environment, scale, user, cell))
    _block_used(environment, user, -1)
    return int64(n), best


@inline
def _click_chance(environment: Environment, stars: float) -> float:
    table = environment.click_table
    if not len(table):
        return (2.0**stars - 1) / 32
    below = min(max(int(stars), 1), 4)
    return table[below - 1] + max(stars - below, 0.0) * (table[below] - table[below - 1])


@kernel
def _meet(environment: Environment, user: int, item: int, times: int) -> None:
    if environment.limit:
        pair = find(environment.met, user, item) if environment.limit > 1 else -1
        environment.meetings[append(environment.met, user, item) if pair < 0 else pair] += times


@inline
def _excess(inventory: Inventory, item: int, clock: int) -> float:
    left, then = inventory.stock[item] - inventory.clicked[item], inventory.sold_at[item]
    return excess_after(inventory.excess[item], left, (clock - then) / (inventory.horizon - then))


@kernel
def _charge(inventory: Inventory, query: Query, clock: int) -> None:
    """Take each candidate's price off its score."""
    scores, spare = query.scores, query.bonuses
    for at in range(len(scores)):
        spare[at] = scores[at]
    spread = kth_highest(spare, int64(1)) - kth_highest(spare, min(RIVALS * query.k, len(scores)))
    for at, item in enumerate(query.candidates):
        scores[at] -= spread * price(_excess(inventory, item, clock), inventory.stock[item] - inventory.clicked[item])


@inline
def _react(environment: Environment, user: int, item: int, clicked: bool, clock: int) -> None:
    """What reading an item does to the user, and clicking it to the inventory."""
    user_state, inventory = environment.user_state, environment.inventory
    _meet(environment, user, item, int64(1))
    if user_state.boredom or user_state.interest:
        user_state.familiar[user, user_state.kinds[item]] += (
            1 - user_state.familiar[user, user_state.kinds[item]]
        ) / FAMILIAR_AT
        for kind in range(user_state.lately.shape[1] * clicked):
            user_state.lately[user, kind] += (
                (kind == user_state.kinds[item]) - user_state.lately[user, kind]
            ) / RECENT_CLICKS
    if clicked and user < environment.real_users:
        if inventory.horizon:
            inventory.excess[item], inventory.sold_at[item] = _excess(inventory, item, clock) + 1, clock
        inventory.clicked[item] += 1
        environment.candidates.blocked[item] += inventory.clicked[item] == inventory.stock[item]
        if inventory.clicked[item] == RISEN_AT:
            inventory.risen[item] = clock


@shared
def _turned(queue: FeedbackQueue, visits: int) -> int:
    slot = queue.hand[0] + visits
    return slot - len(queue.due) * (slot >= len(queue.due))


@kernel
def _visit(
    environment: Environment,
    scale: Scale,
    visits: Visits,
    at: int,
    n: int,
    click_draws: Floats,
    noise: float,
    impressions: Impressions,
) -> None:
    """Show the `n` chosen items. The user reads down to a click, and posts what came of it."""
    user, queue, slot, reading = visits.users[at], environment.queue, environment.queue.hand[0], True
    start, stop = environment.starts[visits.tastes[at]], environment.starts[visits.tastes[at] + 1]
    for place in range(n):
        item = impressions.items[at, place] = environment.candidates.items[environment.chosen[place]]
        environment.inventory.shown[item] += user < environment.real_users
        cell = start + np.searchsorted(environment.items[start:stop], item)
        if cell < stop and environment.items[cell] == item:
            impressions.ratings[at, place] = _effective_rating(environment, scale, user, cell)
            impressions.stars[at, place] = as_stars(scale, impressions.ratings[at, place])
            impressions.chances[at, place] = _click_chance(environment, impressions.stars[at, place])
    queue.users[slot], queue.lengths[slot], queue.ratings[slot] = user, 0, math.nan
    for place in range(n):
        if reading:
            reading = not click_draws[place] < impressions.chances[at, place]
            queue.items[slot, place], queue.lengths[slot] = impressions.items[at, place], place + 1
            queue.ratings[slot] = math.nan if reading else impressions.ratings[at, place] + noise
            _react(environment, user, impressions.items[at, place], not reading, visits.clock[at])
    due = _turned(queue, visits.delays[at])
    queue.chain[slot], queue.due[due] = queue.due[due], slot


@shared
def _deliver(policy: Handle, queue: FeedbackQueue, scale: Scale, frozen: bool) -> None:
    """Tell the policy of the feedback that is due, and turn the wheel."""
    slot, queue.due[queue.hand[0]] = queue.due[queue.hand[0]], -1
    while slot >= 0 and not frozen:
        for place in range(queue.lengths[slot]):
            rating = queue.ratings[slot] if place == queue.lengths[slot] - 1 else math.nan
            user, item, outcome = (
                queue.users[slot],
                queue.items[slot, place],
                SKIPPED if math.isnan(rating) else CLICKED,
            )
            tell(policy, new_interaction(scale, user, item, outcome, rating, position=place))
        slot = queue.chain[slot]
    queue.hand[0] = _turned(queue, 1)


@kernel
def play(
    policy: Handle,
    due: Ints,
    environment: Environment,
    scale: Scale,
    visits: Visits,
    asked: Ints,
    click_draws: Floats,
    noise: Floats,
    impressions: Impressions,
    first: int,
) -> int:
    """Serve the visits from `first` on, until the policy's refit is `due`, and return the next one."""
    for at in range(first, len(asked)):
        user, k = visits.users[at], len(environment.chosen)
        n, impressions.best[at] = _gather(environment, scale, user, visits.tastes[at], visits.clock[at])
        candidates = environment.candidates
        query = new_query(scale, asked[at], k, environment.rng, candidates.items[:n], candidates)
        epsilon = call_score(policy.score, policy.state, query) if n else 0.0
        if n and environment.inventory.horizon:
            _charge(environment.inventory, query, visits.clock[at])
        give_trial(query.scores, k, query.trial, query.bonuses)
        choose(query.scores, epsilon, environment.rng, environment.chosen[:n])
        _visit(environment, scale, visits, at, min(n, k), click_draws[at], noise[at], impressions)
        _deliver(policy, environment.queue, scale, environment.frozen)
        for _ in range(environment.fake_ratings * (user >= environment.real_users and not environment.frozen)):
            tell(policy, new_interaction(scale, user, environment.target, OUTSIDE, environment.fake_rating))
        if due[0]:
            return at + 1
    return len(asked)


@kernel
def import_history(policy: Handle, environment: Environment, scale: Scale, users: Ints, cells: Ints) -> None:
    for n, cell in enumerate(cells):
        item, rating = int64(environment.items[cell]), environment.ratings[cell]
        _meet(environment, users[n], item, int64(1))
        tell(policy, new_interaction(scale, users[n], item, OUTSIDE, rating, bulk=True))
