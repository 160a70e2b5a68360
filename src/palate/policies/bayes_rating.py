"""`bayes-mf`'s rating objective: the highest ratings, among given candidates.

    stars − 3 = user bias + item bias + user · item factors + the pair's residual + noise

It is written as one product, P_u · Q_i, with P = (bias, 1, factors) and Q = (1, bias, factors). Each
rating re-solves its user's and its item's Gaussian posterior, and pays for revisiting other rows in rotation.
Those visits also set the priors, by online empirical Bayes. The variances of residual and noise
come from prediction errors and from repeats, so no setting depends on the data set or its scale.

A skip, or a click without a rating, is evidence of a hidden rating under the click model learned so far. It enters
as the Gaussian observation that would have moved the prediction as much.

    score = P_u · Q_i + exploration × the posterior deviation of the item's bias
"""

import math
from typing import Any, NamedTuple

import numpy as np

from palate.data.limits import MAX_K
from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.beliefs import (
    Beliefs,
    Workspace,
    amend,
    can_amend,
    gather,
    new_beliefs,
    new_workspace,
    next_turn,
    rebuild,
    save_up,
    settle,
)
from palate.kernels.clicks import (
    ClickCounts,
    click_chance,
    count_showing,
    hidden_rating,
    known_rating,
    new_click_counts,
)
from palate.kernels.contexts import Contexts, new_contexts
from palate.kernels.contract import CLICKED, OUTSIDE, UNSEEN, Observation, Request, Scale, from_stars, to_stars
from palate.kernels.fading import Fading, is_stale, new_fading, ratio_of_rating, watch
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import vectors
from palate.kernels.links import Descriptions
from palate.kernels.placing import PLACES, place_exploration
from palate.kernels.priors import add_shift, catch_up, new_priors, redescribe
from palate.kernels.rows import (
    Ratings,
    Rows,
    active_rows,
    fetch_row,
    mark,
    new_ratings,
    pair_count,
    pair_of,
    rate,
    span,
    unmark,
)
from palate.kernels.squares import FIXED, copy_row, dot, dots
from palate.kernels.tallies import Tallies, new_tallies, tally
from palate.policies.base import LONG_FIT, Task
from palate.progress import steps

DEFAULTS = {"factors": 14, "regularization": 5.0, "exploration": 0.9, "explore_at": "throughout", "revisits": 60}
BIASES = 2
IMPORT_SWEEPS = 20
TIGHTENING = 0.15  # each factor's prior precision exceeds the last's, so that scarce data goes to the first few
PRIOR_ROWS = 200  # how many rows the first guess at a prior is worth
UNRATED_OPTIMISM = 1.8  # times the usual, for an item with no rating yet
REPEAT_OPTIMISM = 0.25  # times the usual, where users come back to the same items
HOPE, EASING = 2.5, 0.5  # a pair's optimism, and the width over which that fades at the top, in deviations
LEADING = 4  # the factors whose size may loosen the prior of all
MEAN_FIELD = 1.15  # variational Bayes underrates the size of factors, and would never loosen it
CEILINGS = (0.01, 0.01), (0.01, 0.002)  # on how far traits may move a bias and a factor: of users, and of items
LEAST_HAZARD, MOST_HAZARD = 1e-5, 1e-3  # of a change of taste
CHANGE_OF_MIND = 4  # deviations of noise beyond which a repeated rating replaces the earlier ones
SEEDS = 256  # rows of small random prior means, which keep the items' factors from all being 0

# Running means over one side's rows, of: bias, (bias − its prior mean)², cohort, cohort², cohort × bias,
# and the square of the leading factors.
BIAS, SPREAD, COHORT, COHORT2, CROSS, TASTE = range(6)
# Of the ratings: the variance of a first one about its prediction, and the sum and count for that of repeats.
ERROR, SCATTER, REPEATS = range(3)


class Side(NamedTuple):
    rows: Rows
    beliefs: Beliefs
    moments: Floats
    born: Ints  # the number of pairs before a row's first
    doubt: Floats  # the deviation of each row's bias; 0 for a row that was never observed
    seeds: Floats
    bias: int  # the coordinate that holds it


class RatingWork(NamedTuple):
    solver: Workspace
    user: Floats
    marks: Ints
    known: Ints  # the places of the candidates that the user has met
    chosen: Ints


class RatingState(NamedTuple):
    ratings: Ratings
    tallies: Tallies
    hints: Floats  # for a pair without a rating: the weight of its clicks and skips, and that times their target
    click_model: ClickCounts
    users: Side
    items: Side
    variances: Floats
    contexts: Contexts
    fading: Fading
    work: RatingWork
    k: int
    regularization: float
    exploration: float
    place: int
    revisits: int


@inline
def cohort(born: int) -> float:
    """Items first rated late tend to be the obscure ones, and to be liked less or more. How much is learned."""
    return math.log(1 + born / 100)


@inline
def prior_bias(side: Side, born: int) -> float:
    m = side.moments
    slope = (m[CROSS] - m[BIAS] * m[COHORT]) / (m[COHORT2] - m[COHORT] ** 2 + 0.1)
    return m[BIAS] + slope * (cohort(born) - m[COHORT])


@inline
def set_prior(state: RatingState, side: Side, row: int) -> None:
    prior, error = state.work.solver.prior, state.variances[ERROR]
    copy_row(side.seeds, side.born[row] % SEEDS, prior, 1)
    first = error / max(side.moments[TASTE], 1 / state.regularization)
    for a in range(2, state.k):
        prior[0, a] = first * (1 + TIGHTENING * (a - 2))
    prior[0, side.bias], prior[1, side.bias] = error / side.moments[SPREAD], prior_bias(side, side.born[row])
    prior[0, 1 - side.bias], prior[1, 1 - side.bias] = FIXED, 1


@kernel
def solve_row(state: RatingState, side: Side, row: int) -> None:
    """Solve the equations in the workspace, under the current prior."""
    set_prior(state, side, row)
    settle(side.beliefs, side.rows, row, state.k, state.variances[ERROR], state.work.solver)
    side.doubt[row] = math.sqrt(side.beliefs.variance[row, side.bias])


@inline
def evidence(state: RatingState, scale: Scale, pair: int) -> tuple[float, float]:
    """A pair's weight, and its weight times its target."""
    if state.ratings.times[pair]:
        weight = np.float64(min(state.ratings.times[pair], 1))
        return weight, weight * (to_stars(scale, state.ratings.mean[pair]) - 3)
    return state.hints[pair, 0], state.hints[pair, 1]


@inline
def weigh(state: RatingState, scale: Scale, side: Side, row: int) -> None:
    """Put the evidence of a row's cells in the workspace."""
    work, (start, stop) = state.work.solver, span(side.rows, row)
    for n, pair in enumerate(side.rows.pair[start:stop]):
        work.weights[n], work.pulls[n] = evidence(state, scale, pair)


@kernel
def refit_row(state: RatingState, scale: Scale, side: Side, other: Side, row: int) -> None:
    weigh(state, scale, side, row)
    rebuild(side.beliefs, row, other.beliefs, side.rows.other[slice(*span(side.rows, row))], state.work.solver)
    solve_row(state, side, row)


@kernel
def pose(state: RatingState, scale: Scale, of_items: int, row: int) -> None:
    """Leave a row's equations and prior in the workspace, and change nothing."""
    side, other = (state.items, state.users) if of_items else (state.users, state.items)
    weigh(state, scale, side, row)
    gather(other.beliefs, side.rows.other[slice(*span(side.rows, row))], state.work.solver)
    set_prior(state, side, row)


@kernel
def revisit(state: RatingState, scale: Scale, side: Side, other: Side, row: int) -> None:
    """Refit a row, and move the prior of its side one row's worth towards it."""
    refit_row(state, scale, side, other, row)
    bias, x = side.beliefs.mean[row, side.bias], cohort(side.born[row])
    spread = (bias - state.work.solver.prior[1, side.bias]) ** 2 + side.beliefs.variance[row, side.bias]
    step = 1 / (active_rows(side.rows) + PRIOR_ROWS)
    taste, leading = 0.0, min(LEADING, state.k - 2)
    for a in range(leading):
        square = side.beliefs.mean[row, 2 + a] ** 2 + side.beliefs.variance[row, 2 + a]
        taste += square * (1 + TIGHTENING * a) * MEAN_FIELD / leading
    for at, value in enumerate((np.float64(bias), max(spread, 0.01), x, x * x, x * bias, taste)):
        side.moments[at] += step * (value - side.moments[at])


@kernel
def welcome(side: Side, row: int) -> None:
    """Start a row at its prior."""
    side.born[row] = pair_count(side.rows)
    copy_row(side.seeds, side.born[row] % SEEDS, side.beliefs.mean, row)
    side.beliefs.mean[row, side.bias], side.beliefs.mean[row, 1 - side.bias] = (
        prior_bias(side, side.born[row]),
        1,
    )
    add_shift(side.beliefs.priors, row, side.beliefs.mean, row)
    side.beliefs.variance[row, side.bias] = side.moments[SPREAD]


@kernel
def update(
    state: RatingState,
    scale: Scale,
    side: Side,
    other: Side,
    row: int,
    other_row: int,
    weight: float,
    pull: float,
) -> None:
    work = state.work.solver
    if can_amend(side.beliefs, row) and weight >= 0:
        work.weights[0], work.pulls[0] = weight, pull
        amend(side.beliefs, row, other.beliefs, other_row, work)
        solve_row(state, side, row)
    else:
        refit_row(state, scale, side, other, row)
    save_up(side.beliefs, int(state.revisits * abs(weight)))
    turn = next_turn(side.beliefs, side.rows)
    while turn >= 0:
        revisit(state, scale, side, other, turn)
        turn = next_turn(side.beliefs, side.rows)


@inline
def note_error(state: RatingState, user: int, item: int, stars: float) -> None:
    """Follow the variance of a first rating about its prediction, less what unsure biases explain."""
    users, items, known = state.users.beliefs, state.items.beliefs, state.variances[ERROR]
    squared = (stars - dot(users.mean, user, items.mean, item)) ** 2
    squared *= known / (known + users.variance[user, 0] + items.variance[item, 1])
    state.variances[ERROR] += (max(squared, 0.01) - known) / (10 + pair_count(state.users.rows) / 4)


@inline
def guess_rating(state: RatingState, pair: int, predicted: float) -> tuple[float, float]:
    clicks, skips = state.tallies.clicks[pair], state.tallies.skips[pair]
    return hidden_rating(state.click_model, 3 + predicted, state.variances[ERROR], clicks, skips)


@kernel
def note_showing(state: RatingState, pair: int, seen: Observation) -> None:
    """Update what a pair's clicks and skips hint at, and the click model."""
    tally(state.tallies, pair, seen)
    if state.ratings.times[pair]:
        known_rating(state.click_model, to_stars(seen.scale, state.ratings.mean[pair]))
    else:
        predicted = dot(state.users.beliefs.mean, seen.user, state.items.beliefs.mean, seen.item)
        shift, left = guess_rating(state, pair, predicted)
        weight = max(1 - left, 0.01)
        state.hints[pair, 0], state.hints[pair, 1] = weight, weight * predicted + shift
    if seen.outcome != OUTSIDE and seen.earlier != CLICKED:
        count_showing(state.click_model, seen.earlier == UNSEEN, seen.outcome == CLICKED)


@inline
def repeat_noise(state: RatingState) -> float:
    return (state.variances[SCATTER] + 0.1) / (state.variances[REPEATS] + 1)


@inline
def own_posterior(state: RatingState, scale: Scale, pair: int, predicted: float) -> tuple[float, float, float]:
    """A pair's mean, the share of its doubt that is left, and the variance of a new pair's residual."""
    noise = repeat_noise(state)
    residual = max(state.variances[ERROR] - noise, 0.1 * state.variances[ERROR])
    times = state.ratings.times[pair]
    if times:
        left = noise / (noise + residual * max(times, 1))
        left += max(1 - times, 0) * (1 - left)
        shift = (1 - left) * (to_stars(scale, state.ratings.mean[pair]) - 3 - predicted)
    else:
        shift, left = guess_rating(state, pair, predicted)
    return predicted + shift, left, residual


@kernel
def surprise(state: RatingState, pair: int, seen: Observation) -> float:
    """How much likelier an event is if its user has changed."""
    Q, rated = state.items.beliefs.mean, not math.isnan(seen.rating)
    if not math.isnan(seen.replaced) or seen.earlier != UNSEEN or (seen.outcome == OUTSIDE and not rated):
        return 1.0
    own, anyone = dot(state.users.beliefs.mean, seen.user, Q, seen.item), dot(state.fading.typical, 0, Q, seen.item)
    variance = wider = (
        state.variances[ERROR] + state.users.moments[SPREAD]
    )  # alike, or erratic users would seem changed
    if state.ratings.times[pair] or state.tallies.skips[pair]:
        own, left, residual = own_posterior(state, seen.scale, pair, own)
        variance = residual * left + repeat_noise(state) + 0.05
    if rated:
        return ratio_of_rating(to_stars(seen.scale, seen.rating) - 3, own, variance, anyone, wider)
    if_same = click_chance(state.click_model, 3 + own, variance)
    if_changed = click_chance(state.click_model, 3 + anyone, wider)
    return if_changed / if_same if seen.outcome == CLICKED else (1 - if_changed) / (1 - if_same)


@kernel
def fade(state: RatingState, scale: Scale, user: int, kept: float) -> None:
    """Keep that share of what a user did before their change. Each item follows when it is next refitted."""
    rows = state.users.rows
    for pair in rows.pair[slice(*span(rows, user))]:
        if is_stale(state.fading, user, pair):
            state.ratings.times[pair] = kept * min(state.ratings.times[pair], 1)
            state.tallies.clicks[pair] *= kept
            state.tallies.skips[pair] *= kept
            state.hints[pair, 0] *= kept
            state.hints[pair, 1] *= kept
    refit_row(state, scale, state.users, state.items, user)


@inline
def note_rating(state: RatingState, pair: int, seen: Observation, watched: bool) -> None:
    """Average a repeat with the pair's earlier ratings, unless it is so far from them that the user's mind changed."""
    count, revises, stars = state.ratings.times[pair], not math.isnan(seen.replaced), to_stars(seen.scale, seen.rating)
    if count == 0 and not seen.bulk:
        note_error(state, seen.user, seen.item, stars - 3)
    elif count >= 1 and not revises:
        scatter = (stars - to_stars(seen.scale, state.ratings.mean[pair])) ** 2 * count / (count + 1)
        most = CHANGE_OF_MIND**2 * repeat_noise(state) if watched else math.inf
        state.variances[SCATTER] += min(scatter, most)
        state.variances[REPEATS] += 1
        revises = scatter > most
    rate(state.ratings, pair, seen.rating, revises)


@kernel
def learn(state: RatingState, seen: Observation) -> None:
    users, items = state.users, state.items
    for side, row in (users, seen.user), (items, seen.item):
        if side.rows.length[row] == 0:
            welcome(side, row)
    pair = pair_of(state.ratings, seen.user, seen.item)
    before, watched = evidence(state, seen.scale, pair), state.fading.most_hazard > 0 and not seen.bulk
    kept = watch(state.fading, users.beliefs.mean, seen.user, pair, surprise(state, pair, seen)) if watched else 1.0
    if not math.isnan(seen.rating):
        note_rating(state, pair, seen, watched)
    note_showing(state, pair, seen)
    after = evidence(state, seen.scale, pair)
    weight, pull = after[0] - before[0], after[1] - before[1]
    if not seen.bulk and (weight != 0 or abs(pull) > 1e-9):
        update(state, seen.scale, users, items, seen.user, seen.item, weight, pull)
        update(state, seen.scale, items, users, seen.item, seen.user, weight, pull)
    if kept < 1:
        fade(state, seen.scale, seen.user, kept)


@inline
def judge_known(state: RatingState, scale: Scale, pair: int, predicted: float) -> tuple[float, float]:
    """Score a pair by its own posterior, as the prediction at which a new one is just as promising. Also gives
    the share of its doubt that is left.

    A pair's promise is its mean plus HOPE deviations, eased so that it never reaches the top of the scale.
    So a rating known to be at the top cannot be beaten.
    """
    mean, left, residual = own_posterior(state, scale, pair, predicted)
    variance = residual * left
    gap = 2 - mean - HOPE * math.sqrt(variance)
    shortfall = (gap + math.sqrt(gap**2 + EASING**2 * variance)) / 2 + 0.002
    unrated_gap = shortfall - EASING**2 * residual / (4 * shortfall)  # the same easing, undone
    return 2 - unrated_gap - HOPE * math.sqrt(residual), left


@kernel
def score(state: RatingState, request: Request) -> float:
    users, items, P, marks = state.users, state.items, state.work.user, state.work.marks
    now = pair_count(users.rows)
    fetch_row(users.rows, request.user)
    copy_row(users.beliefs.mean, request.user, P, 0)
    if users.rows.length[request.user] == 0:
        P[0, 0], P[0, 1] = P[0, 0] + prior_bias(users, now), 1
    # Without repeats a known good item can wait its turn, so exploring costs little. With them it costs more.
    optimism = state.exploration * (REPEAT_OPTIMISM + (1 - REPEAT_OPTIMISM) / (1 + state.variances[REPEATS] / 10))
    novel = UNRATED_OPTIMISM * math.sqrt(items.moments[SPREAD])
    unrated = P[0, 0] + prior_bias(items, now) + optimism * novel
    middle, star = from_stars(request.scale, 3.0), (request.scale.high - request.scale.low) / 4
    Q, known, count = items.beliefs.mean, state.work.known, np.uint32(0)
    scores, doubts = request.scores, request.doubts
    dots(P, 0, Q, request.candidates, scores)
    mark(users.rows, request.user, marks)
    for n, item in enumerate(request.candidates):
        doubts[n] = items.doubt[item]
        if marks[item]:
            known[count], count = n, np.uint32(count + 1)
    for n in range(len(scores)):  # all as new pairs, in a loop of its own so that it vectorises
        doubt, is_new = doubts[n], np.float64(doubts[n] == 0)
        scores[n] = middle + star * (scores[n] + optimism * doubt + unrated * is_new)
        doubts[n] = star * optimism * (doubt + novel * is_new)
    for n in known[:count]:
        item = request.candidates[n]
        stars, left = judge_known(state, request.scale, marks[item] - 1, dot(P, 0, Q, item))
        scores[n], doubts[n] = middle + star * stars, star * optimism * items.doubt[item] * left * left
    unmark(users.rows, request.user, marks)
    place_exploration(request, state.place, state.work.chosen)
    return 0.0


@kernel
def sweep(state: RatingState, scale: Scale) -> None:
    """Revisit every row, then take the variance of the ratings from what is left unexplained."""
    users, items = state.users, state.items
    for side, other in (users, items), (items, users):
        for row in side.rows.active[: active_rows(side.rows)]:
            revisit(state, scale, side, other, int64(row))
    squares, rated = 0.0, 0
    for user in users.rows.active[: active_rows(users.rows)]:
        for slot in range(*span(users.rows, user)):
            if not state.ratings.times[users.rows.pair[slot]]:
                continue
            rated += 1
            item, stars = (
                users.rows.other[slot],
                to_stars(scale, state.ratings.mean[users.rows.pair[slot]]) - 3,
            )
            squares += (stars - dot(users.beliefs.mean, user, items.beliefs.mean, item)) ** 2
            for a in range(state.k):
                squares += users.beliefs.variance[user, a] * items.beliefs.mean[item, a] ** 2
                squares += items.beliefs.variance[item, a] * users.beliefs.mean[user, a] ** 2
    state.variances[ERROR] = max((squares + 10) / (rated + 10), 0.01)


@kernel
def describe(state: RatingState, scale: Scale, of_items: int, given: Descriptions) -> None:
    side, other = (state.items, state.users) if of_items else (state.users, state.items)
    for n, row in enumerate(given.rows):
        redescribe(side.beliefs.priors, given, n, side.beliefs.mean, side.rows)
        if side.rows.length[row]:
            refit_row(state, scale, side, other, row)
    catch_up(side.beliefs.priors, given, side.beliefs.mean, side.rows)


def fit(state: RatingState, scale: Scale) -> None:
    for _ in steps("Fitting", IMPORT_SWEEPS, show=state.users.rows.used[2] > LONG_FIT):
        sweep(state, scale)


def vectors_of(state: RatingState, side: Side, rows: Ints) -> Floats:
    X, new = side.beliefs.mean[rows], side.rows.length[rows] == 0
    X[new, side.bias] += prior_bias(side, pair_count(side.rows))
    X[new, 1 - side.bias] = 1
    return X


def noise(state: RatingState) -> float:
    return state.variances[ERROR]


def units(scale: Scale) -> tuple[float, float]:
    """The offset and the factor that make a score of a product of vectors."""
    return (scale.high + scale.low) / 2, (scale.high - scale.low) / 4


def start(task: Task, settings: Any) -> RatingState:
    factors, regularization = settings.factors, settings.regularization
    k, ratings = factors + 2, new_ratings(task.users, task.items, task.pairs)
    seeds = vectors(2, SEEDS, k)
    seeds[1, :, 2:k] = np.random.default_rng(task.seed).normal(0, 0.01, (SEEDS, factors))

    def side(rows: Rows, n: int, bias: int, spread: float) -> Side:
        moments, born, doubt = (
            np.array([0, spread, 0, 0, 0, 1 / regularization]),
            np.zeros(n, np.uint32),
            np.zeros(n, np.float32),
        )
        priors = new_priors(n, task.described[bias], k, BIASES)
        priors.ceiling[:] = CEILINGS[bias]
        return Side(rows, new_beliefs(n, task.pairs, k, priors), moments, born, doubt, seeds[bias], bias)

    solver = new_workspace(max(task.users, task.items), k)
    marks, known = np.zeros((2, task.items + 1), np.uint32)
    return RatingState(
        ratings=ratings,
        tallies=new_tallies(task.pairs),
        hints=np.zeros((task.pairs, 2), np.float32),
        click_model=new_click_counts(),
        users=side(ratings.by_user, task.users, bias=0, spread=0.3),
        items=side(ratings.by_item, task.items, bias=1, spread=0.16),
        variances=np.array([1.0, 0, 0]),
        fading=new_fading(task.users, task.pairs, k, LEAST_HAZARD, MOST_HAZARD * settings.fading),
        contexts=new_contexts(task.items, task.described[2], k),
        work=RatingWork(solver, vectors(1, k), marks, known, np.zeros(MAX_K, np.uint32)),
        k=k,
        regularization=regularization,
        exploration=settings.exploration,
        place=PLACES.index(settings.explore_at),
        revisits=settings.revisits,
    )
