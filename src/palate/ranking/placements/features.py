"""What a placement's blend knows of an item. Each feature is in logits, and is 0 where it has nothing to say."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.rows import cells_of
from palate.ranking.similarity import mean_similarity
from palate.ranking.view import StateView
from palate.signals.age import fill_idleness
from palate.signals.baskets import Baskets, baskets_with, items_of, lines_of_user, sizes_of, spread
from palate.signals.clock import DAY, days_at, request_seconds
from palate.signals.history import BY_POLICY, FANS, VIEWED
from palate.signals.recent import RECENT, recent_items
from palate.signals.repeats import LOG_GAPS, REPURCHASES
from palate.signals.skips import fill_skips
from palate.signals.trending import EVER, daily_rates

_BASKETS, _FEWEST_BASKETS = 3000, 50  # that are read for a request, and for each of its items
_ENOUGH_ORDERS = 20  # with fewer, sessions count too
_JUST_BOUGHT = 15.0  # what an item loses in the first few hundredths of its usual gap, when taste rates it highest
_USUAL_GAP = 30.0  # days between two purchases of an item of which nothing is known
_TRENDING, _POPULAR = np.array([0, 0.4, 0.55, 0.05]), np.array([0, 0, 0.95, 0.05])  # weights of the half-lives
_MEMORY = 120.0  # days over which a purchase loses half its weight
# Powers in a basket's vote: of what it shares with a cart, of its size, and of the fans of each side's item.
_OVERLAP, _SIZE, _CART_FANS, _OWN_FANS = 1.6, 0.45, 0.45, 0.35


class Subject(NamedTuple):
    """Whom and what a list is for."""

    user: int
    viewed: list[int]
    time: int
    given: Mapping[str, Floats] = {}  # features that the request itself has found, by item


Feature = Callable[[Ints], Floats]  # of some rows


def similar(state: StateView, subject: Subject) -> Feature:
    values = mean_similarity(state, subject.viewed)
    return lambda rows: 8 * values(rows)


def _in_the_same_baskets(state: StateView, baskets: Baskets, items: list[int]) -> tuple[Floats, int]:
    """Each item's votes from the latest baskets that hold any of `items`, and how many baskets there were.

    A basket counts more the more of them it holds, the rarer those are, and the smaller it is.
    """
    scores, fans = np.zeros(len(state.items) + 1), state.history.tallies[items, FANS]
    found = [baskets_with(baskets, item, max(_BASKETS // len(items), _FEWEST_BASKETS)) for item in items]
    firsts, places = np.unique(np.concatenate(found), return_inverse=True)
    shared = np.bincount(places, np.repeat(np.maximum(fans, 1) ** -_CART_FANS, list(map(len, found))))
    spread(
        baskets,
        firsts,
        shared**_OVERLAP / sizes_of(baskets, firsts) ** _SIZE,
        scores,
        np.zeros(len(scores), np.uint32),
    )
    scores[items] = 0
    return scores / max(scores.max(), 1e-300), len(firsts)


def together(state: StateView, subject: Subject) -> Feature:
    if not subject.viewed:
        return lambda rows: np.zeros(len(rows))
    scores, orders = _in_the_same_baskets(state, state.history.purchases, subject.viewed)
    if orders < _ENOUGH_ORDERS:
        scores += (
            (1 - orders / _ENOUGH_ORDERS) / 2 * _in_the_same_baskets(state, state.history.sessions, subject.viewed)[0]
        )
    fans = state.history.tallies[:, FANS]
    usual = fans[scores.argmax()] + 1
    voted = np.flatnonzero(scores)
    scores[voted] = np.log1p(200 * scores[voted] * (usual / (fans[voted] + 1)) ** _OWN_FANS)
    return scores.__getitem__


def _demand(state: StateView, subject: Subject, weights: Floats) -> Feature:
    seconds = request_seconds(state.signals.clock, subject.time)

    def values(rows: Ints) -> Floats:
        daily_rates(state.signals.trending, rows, seconds, weights, rates := np.zeros(len(rows)))
        return np.log1p(30 * rates)

    return values


def trending(state: StateView, subject: Subject) -> Feature:
    return _demand(state, subject, _TRENDING)


def popular(state: StateView, subject: Subject) -> Feature:
    return _demand(state, subject, _POPULAR)


def sales(state: StateView, subject: Subject) -> Feature:
    return lambda rows: np.log1p(state.signals.trending.counts[rows, EVER])


def unskipped(state: StateView, subject: Subject) -> Feature:
    """It falls with each recent skip, by the chance that the user looked."""

    def values(rows: Ints) -> Floats:
        if state.history.habits.rest_is != BY_POLICY:
            return np.zeros(len(rows))
        fill_skips(state.signals.skips, subject.user, rows, skips := np.zeros(len(rows)))
        return -skips

    return values


def active(state: StateView, subject: Subject) -> Feature:
    """It falls once an item has gone without events for a year or so."""

    def values(rows: Ints) -> Floats:
        fill_idleness(state.signals.age, rows, idleness := np.empty(len(rows)))
        return -np.log1p(idleness)

    return values


def new(state: StateView, subject: Subject) -> Feature:
    """By how many of the rows have a later date. Without dates, by how many came to the store later."""
    dates = state.catalogue.birth_dates(len(state.items) + 1)

    def values(rows: Ints) -> Floats:
        arrivals = (state.signals.age.arrival if dates is None else dates)[rows]
        return np.log(100 / (1 + len(rows) - np.searchsorted(np.sort(arrivals), arrivals, "right")))

    return values


def bought_before(state: StateView, user: int) -> Ints:
    """In a store without purchases from its back end, also what the user clicked or rated."""
    history = state.history
    items, pairs = cells_of(history.by_user, user)
    amounts = history.bought[pairs] + (0 if history.purchases.total[0] else history.used[pairs])
    return items[(amounts > 0) & (history.is_chosen[pairs] > 0)]


def viewed_before(state: StateView, user: int) -> Ints:
    """What the user viewed or clicked, and has not bought."""
    history = state.history
    items, pairs = cells_of(history.by_user, user)
    was_viewed = (history.status[pairs] & VIEWED > 0) | (history.used[pairs] > 0)
    return items[was_viewed & (history.is_chosen[pairs] > 0) & (history.bought[pairs] == 0)]


def recent(state: StateView, subject: Subject) -> Feature:
    """By how many of the user's items they met later. Those of one moment stand in the order of their events."""
    signals, ranks = state.signals, np.full(len(state.items) + 1, np.inf)
    items, pairs = cells_of(signals.pairs, subject.user)
    ranks[items[np.argsort(signals.repeat.seconds[pairs], kind="stable")]] = np.arange(len(items))[::-1] + RECENT
    latest = recent_items(signals.recent, subject.user)[::-1]
    ranks[latest] = np.arange(len(latest))[::-1]
    return lambda rows: np.log(100 / (1 + ranks[rows].clip(None, 1e6)))


def _today(state: StateView, subject: Subject) -> float:
    return request_seconds(state.signals.clock, subject.time) / DAY


def repeat(state: StateView, subject: Subject) -> Feature:
    """How often the user bought an item, and how often its buyers come back to it."""
    history = state.history
    baskets = history.purchases if history.purchases.total[0] else history.sessions
    lines = lines_of_user(baskets, subject.user)
    ages = _today(state, subject) - days_at(state.signals.clock, baskets.times[lines])
    counts = np.bincount(items_of(baskets, lines), 0.5 ** (ages / _MEMORY), len(state.items) + 1)
    fans, repurchases = history.tallies[:, FANS], state.signals.repeat.rhythm[:, REPURCHASES]
    return lambda rows: np.log1p(10 * counts[rows]) + 0.4 * np.log1p(10 * (repurchases[rows] + 1) / (fans[rows] + 3))


def rhythm(state: StateView, subject: Subject) -> Feature:
    """It rises until an item's usual time between purchases has passed, and falls once that is long overdue."""
    repeats, ages = state.signals.repeat, np.zeros(len(state.items) + 1)
    items, pairs = cells_of(state.signals.pairs, subject.user)
    ages[items] = _today(state, subject) - repeats.used_day[pairs]

    def values(rows: Ints) -> Floats:
        rhythms = repeats.rhythm[rows]
        gaps = np.exp((rhythms[:, LOG_GAPS] + np.log(_USUAL_GAP)) / (rhythms[:, REPURCHASES] + 1))
        passed = (ages[rows] / gaps) ** 2
        return np.log1p(20 * passed / (passed + 0.1) / np.sqrt(1 + passed / 9)) - _JUST_BOUGHT * np.exp(-passed / 1e-3)

    return values


FEATURES = {
    feature.__name__: feature
    for feature in (similar, together, trending, popular, sales, new, repeat, rhythm, recent, unskipped, active)
}
