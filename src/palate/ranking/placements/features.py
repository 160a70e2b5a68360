"""What a placement's blend knows of an item. Each feature is in logits, and is 0 where it has nothing to say."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.rows import cells_of
from palate.ranking.similarity import mean_similarity
from palate.ranking.view import StateView
from palate.signals.baskets import Baskets, baskets_with, items_of, lines_of_user, sizes_of, spread
from palate.signals.clock import DAY, days_at, request_time
from palate.signals.history import FANS
from palate.signals.shop import LOG_GAPS, REPURCHASES
from palate.signals.trending import SEASON, TODAY, WEEK, daily_rates

_BASKETS, _FEWEST_BASKETS = 3000, 50  # that are read for a request, and for each of its items
_ENOUGH_ORDERS = 20  # with fewer, sessions count too
_JUST_BOUGHT = 15.0  # what an item loses in the first few hundredths of its usual gap, when taste rates it highest
_USUAL_GAP = 30.0  # days between two purchases of an item of which nothing is known
_MEMORY = 120.0  # days over which a purchase loses half its weight
# Powers in a basket's vote: of what it shares with a cart, of its size, and of the fans of each side's item.
_OVERLAP, _SIZE, _CART_FANS, _OWN_FANS = 1.6, 0.45, 0.45, 0.35


class Subject(NamedTuple):
    """Whom and what a list is for."""

    user: int
    viewed: list[int]
    time: int


Feature = Callable[[Ints], Floats]  # of some rows


def _shop(state: StateView, name: str) -> Baskets:
    return state.history.part("shop").part(name)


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
    scores, orders = _in_the_same_baskets(state, _shop(state, "purchases"), subject.viewed)
    if orders < _ENOUGH_ORDERS:
        scores += (
            (1 - orders / _ENOUGH_ORDERS) / 2 * _in_the_same_baskets(state, _shop(state, "sessions"), subject.viewed)[0]
        )
    fans = state.history.tallies[:, FANS]
    usual = fans[scores.argmax()] + 1
    return lambda rows: np.log1p(200 * scores[rows] * (usual / (fans[rows] + 1)) ** _OWN_FANS)


def _demand(state: StateView, subject: Subject, half_lives: dict[int, float]) -> Feature:
    shop = state.history.part("shop")
    seconds = request_time(shop.part("clock"), subject.time)
    return lambda rows: np.log1p(30 * daily_rates(shop.part("demand"), rows, seconds, half_lives))


def trending(state: StateView, subject: Subject) -> Feature:
    return _demand(state, subject, {TODAY: 0.4, WEEK: 0.55, SEASON: 0.05})


def popular(state: StateView, subject: Subject) -> Feature:
    return _demand(state, subject, {WEEK: 0.95, SEASON: 0.05})


def new(state: StateView, subject: Subject) -> Feature:
    """By how many of the rows came to the store later."""

    def values(rows: Ints) -> Floats:
        arrivals = state.history.shop.arrival[rows]
        return np.log(100 / (1 + len(rows) - np.searchsorted(np.sort(arrivals), arrivals, "right")))

    return values


def bought_before(state: StateView, user: int) -> Ints:
    """In a store without purchases from its back end, also what the user clicked or rated."""
    history = state.history
    items, pairs = cells_of(history.by_user, user)
    amounts = history.bought[pairs] + (0 if history.shop.purchases.total[0] else history.used[pairs])
    return items[(amounts > 0) & (history.is_chosen[pairs] > 0)]


def _today(state: StateView, subject: Subject) -> float:
    return request_time(state.history.part("shop").part("clock"), subject.time) / DAY


def repeat(state: StateView, subject: Subject) -> Feature:
    """How often the user bought an item, and how often its buyers come back to it."""
    shop = state.history.part("shop")
    baskets = _shop(state, "purchases" if shop.purchases.total[0] else "sessions")
    lines = lines_of_user(baskets, subject.user)
    ages = _today(state, subject) - days_at(shop.part("clock"), baskets.times[lines])
    counts = np.bincount(items_of(baskets, lines), 0.5 ** (ages / _MEMORY), len(state.items) + 1)
    fans = state.history.tallies[:, FANS]
    return lambda rows: (
        np.log1p(10 * counts[rows]) + 0.4 * np.log1p(10 * (shop.rhythm[rows, REPURCHASES] + 1) / (fans[rows] + 3))
    )


def rhythm(state: StateView, subject: Subject) -> Feature:
    """It rises until an item's usual time between purchases has passed, and falls once that is long overdue."""
    history, ages = state.history, np.zeros(len(state.items) + 1)
    items, pairs = cells_of(history.by_user, subject.user)
    ages[items] = _today(state, subject) - history.shop.last_day[pairs]

    def values(rows: Ints) -> Floats:
        own = history.shop.rhythm[rows]
        gaps = np.exp((own[:, LOG_GAPS] + np.log(_USUAL_GAP)) / (own[:, REPURCHASES] + 1))
        passed = (ages[rows] / gaps) ** 2
        return np.log1p(20 * passed / (passed + 0.1) / np.sqrt(1 + passed / 9)) - _JUST_BOUGHT * np.exp(-passed / 1e-3)

    return values


FEATURES = {own.__name__: own for own in (similar, together, trending, popular, new, repeat, rhythm)}
