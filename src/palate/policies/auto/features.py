"""What the blend is told of an item. Each feature is about log(1 + x) / 2, and 0 where its signal says nothing."""

import math

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store
from palate.kernels.least_squares import clear, copy_row, dot, dots
from palate.kernels.rows import find
from palate.policies.auto.blend import IN_SESSION, NEW, RETURNING, WIDTH
from palate.policies.auto.sequence import add_features, find_user_query
from palate.policies.auto.shortlist import weights_at
from palate.policies.auto.state import AFTER, BESIDE, REPEATS, SEQUENCE, SIMILAR, TASTE, TRENDING, USER, AutoState
from palate.signals.clock import HOUR
from palate.signals.recent import RECENT, SESSION, Recent, latest, recent_items
from palate.signals.repeats import VISITS_A_HALVING, counts_at
from palate.signals.signals import latest_seconds
from palate.signals.transitions import share_of
from palate.signals.trending import HALF_LIVES, decay

_ONE = math.e**2 - 1  # the x whose feature is about 1
_COUNT, _SHARE = 1 / 0.3, 300.0  # the x of a count, and of a share, of 1
_SIMILAR_TO = 8  # recent items


@inline
def _away(recent: Recent, user: int, viewed: Ints, seconds: float) -> float:
    """Seconds since a user's last event, or 0 if that is not known."""
    is_known = recent.events[user] and not (len(viewed) or recent.is_undated[user])
    return max(seconds - recent.seconds[user, 0], 0.0) if is_known else 0.0


@inline
def case_of(state: AutoState, user: int, viewed: Ints, seconds: float) -> int:
    recent = state.signals.recent
    if not (recent.events[user] or len(viewed)):
        return NEW
    return IN_SESSION if _away(recent, user, viewed, seconds) <= SESSION else RETURNING


@kernel
def expect(state: AutoState, user: int, items: Ints, tastes: Floats) -> None:
    """The scores of `bayes-mf`, without optimism. For a user whom it has not met, they are a stranger's."""
    users = state.mf.users
    if users.rows.length[user]:
        copy_row(users.posterior.mean, user, state.mf.work.user, 0)
    else:
        copy_row(users.seeds, 0, state.mf.work.user, 0)
    dots(state.mf.work.user, 0, state.mf.items.posterior.mean, items, tastes)


@inline
def _norm(Q: Floats, item: int) -> float:
    """Without the first coordinate, which is popularity."""
    return math.sqrt(max(dot(Q, item, Q, item) - Q[item, 0] ** 2, 0.0) + 1e-6)


@inline
def _find_directions(Q: Floats, viewed: Ints, own: Ints, directions: Floats) -> None:
    clear(directions)
    for age in range(min(_SIMILAR_TO, len(own) + len(viewed))):
        item = latest(viewed, own, age)
        for row in range(2):
            weight = weights_at(age)[row] / _norm(Q, item)
            for column in range(0, Q.shape[1], LANES):
                store(directions, row, column, load(directions, row, column) + weight * load(Q, item, column))
    directions[0, 0] = directions[1, 0] = 0


@kernel
def _take_logarithms(X: Floats) -> None:
    """A float's bits are a piecewise linear logarithm. It is within 0.03 here, and far quicker than the true one."""
    values = X.reshape(len(X) * WIDTH)
    for at in range(len(values)):
        bits = np.float32(np.float32(1) + max(values[at], np.float32(0))).view(np.int32)
        values[at] = np.float32(np.int32(bits - np.int32(127 << 23))) * np.float32(math.log(2) / 2**24)


@inline
def _repeats(state: AutoState, user: int, item: int, seconds: float) -> tuple[float, float, float, float]:
    pair, times, lately = state.work.pair[item], float(state.work.viewed[item, 0]), float(state.work.viewed[item, 1])
    if not pair:
        return times, lately, times, times
    own = counts_at(state.signals.repeats, pair - 1, seconds, state.signals.recent.visits[user])
    return own[0] + times, own[1] + lately, own[2] + times, own[3] + times


@kernel
def describe(state: AutoState, user: int, viewed: Ints, seconds: float, items: Ints, tastes: Floats, X: Floats) -> None:
    """Fill a row of `X` for each item, from the user's transitions, pairs and query in the workspace."""
    signals, work, Q, rows = state.signals, state.work, state.mf.items.posterior.mean, X[: len(items)]
    recent, case, counts = signals.recent, case_of(state, user, viewed, seconds), signals.trending.counts
    visits, away = recent.visits[user], _away(recent, user, viewed, seconds)
    _find_directions(Q, viewed, recent_items(recent, user), work.directions)
    clear(rows)
    for age, item in enumerate(viewed[::-1]):
        work.viewed[item, 0] += 1
        work.viewed[item, 1] += 0.5 ** (age / VISITS_A_HALVING)
    heard = min(seconds, latest_seconds(signals) + HOUR)  # while a whole store is silent, its trends hold
    for life in range(len(HALF_LIVES)):
        factor = _COUNT * decay(signals.trending, life, heard)
        for n, item in enumerate(items):
            rows[n, TRENDING + life] = factor * counts[item, life]
    for n, item in enumerate(items):
        x, norm = rows[n], _norm(Q, item)
        for column in range(REPEATS - AFTER):
            x[AFTER + column] = _SHARE * work.shares[item, column]
        count, by_visit, by_month, by_hour = _repeats(state, user, item, seconds)
        if count:
            x[REPEATS], x[REPEATS + 1], x[REPEATS + 2] = _COUNT * count, 10 * by_visit, _COUNT * by_month
            x[REPEATS + 3], x[REPEATS + 4], x[REPEATS + 5] = _COUNT * by_hour, _ONE, 20 * count / (visits + len(viewed))
        x[TASTE], x[TASTE + 1] = 50 * tastes[n], 2 * (tastes[n] + 0.2)
        for row in range(2):
            x[SIMILAR + row] = 10 * max(dot(work.directions, row, Q, item) / norm, 0.0) ** 3
        x[USER], x[USER + 1], x[USER + 2] = _ONE, _ONE * (case == RETURNING), math.sqrt(away / 60)
        x[USER + 3], x[USER + 4] = (
            math.sqrt(recent.events[user] + len(viewed)),
            recent.events[user] / max(visits, 1) - 1,
        )
    for item in viewed:
        work.viewed[item, 0] = work.viewed[item, 1] = 0
    _take_logarithms(rows)
    add_features(state.sequence, items, rows, int64(SEQUENCE))


@kernel
def describe_few(
    state: AutoState, user: int, viewed: Ints, seconds: float, items: Ints, tastes: Floats, X: Floats
) -> None:
    """The same, by looking each item up. It needs nothing in the workspace."""
    signals, work, own = state.signals, state.work, recent_items(state.signals.recent, user)
    for item in items:
        work.pair[item] = find(signals.repeats.by_user, user, int64(item)) + 1
        for age in range(min(RECENT, len(own) + len(viewed))):
            earlier, weights = latest(viewed, own, age), weights_at(age)
            after, beside = (
                share_of(signals.after, earlier, int64(item)),
                share_of(signals.beside, earlier, int64(item)),
            )
            for column in range(BESIDE - AFTER):
                work.shares[item, column] += weights[column] * after
                work.shares[item, BESIDE - AFTER + column] += weights[column] * beside
    find_user_query(state.sequence, signals, user, viewed)
    describe(state, user, viewed, seconds, items, tastes, X)
    for item in items:
        work.pair[item] = 0
        for column in range(REPEATS - AFTER):
            work.shares[item, column] = 0
