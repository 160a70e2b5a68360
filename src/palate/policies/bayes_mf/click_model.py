"""The click objective's model: one weighted least-squares fit, f = P_u · Q_i, to three kinds of evidence.

    clicks and skips in lists      the target is the click's reward, or 0, and the weight 1 over a click's variance
    events outside lists           the target is 1, or less for a low rating, as in implicit ALS
    all pairs, through a Gramian   the target is 0, weakly, for history has no skips

Coordinate 0 is the user's activity times the item's popularity.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from palate.data.limits import MAX_K
from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import Scale
from palate.kernels.directions import new_directions, set_direction
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import AHEAD, padded, prefetch, vectors
from palate.kernels.least_squares import copy_row, dot
from palate.kernels.rows import Rows, active_rows, new_rows, pair_count, span
from palate.kernels.scan import ScoreBounds, leave_unbounded, new_score_bounds, update_bounds
from palate.policies.base import Task
from palate.policies.bayes_mf import constants as c
from palate.policies.bayes_mf.change_detection import ChangeDetector, new_change_detector
from palate.policies.bayes_mf.cold_start import Trials, new_trials, review_trial
from palate.policies.bayes_mf.context_effects import Contexts, new_contexts
from palate.policies.bayes_mf.exploration import PLACES
from palate.policies.bayes_mf.feature_priors import new_priors
from palate.policies.bayes_mf.posterior import SEEDS, Posterior, Workspace, new_posterior, new_workspace

BIASES = 1
SCALE_MEAN, SCALE_PRECISION = (c.ACTIVITY_MEAN, c.POPULARITY_MEAN), (c.ACTIVITY_PRECISION, c.POPULARITY_PRECISION)

# Of each pair: its showings, their summed reward and its last click's; its amount of outside events and their target;
# and 1 if it is personal, which leaves it out of its item's equations and of every total.
SHOWINGS, REWARD, LAST_REWARD, AMOUNT, TARGET, IS_PERSONAL = range(6)
# Of all outside events: their number of pairs, the typical one of those pairs' first amounts, the pairs' share of all
# possible ones, and the mean `exposure` of their users. The numbers of personal pairs, and of users who have no other.
# Then for each power of e, how many of the amounts are nearest to it, and the sum of their logarithms.
PAIRS, TYPICAL, DENSITY, USUAL_EXPOSURE, PERSONAL_PAIRS, PERSONAL_USERS, HISTOGRAM = range(7)
LEAST_LOG, BINS = -14, 44  # amounts are held to about 1e-6 to 1e12


class Side(NamedTuple):
    rows: Rows
    posterior: Posterior
    history: Floats  # each row's number of outside pairs
    forgotten: Floats  # for a user, how many pairs have faded
    missed: Floats  # the number of all outside pairs before a row came, unless an import brought it
    largest: Floats  # for a user, the largest amount of any of their pairs
    personal: Ints  # each row's number of personal pairs
    seed: Ints
    variance: Floats  # for each row: that of coordinate 0, and the mean of the factors'
    seeds: Floats
    counted: Floats  # the weight with which each row is in the two sums below
    gram: Floats  # Σ weight × x xᵀ over the rows, in float64 since it is never computed afresh
    total: Floats  # Σ weight
    is_items: int  # 0 or 1


class ClickWork(NamedTuple):
    solver: Workspace
    before: Floats
    user: Floats
    chosen: Ints


class ClickState(NamedTuple):
    users: Side
    items: Side
    pairs: Floats
    outside: Floats
    trials: Trials
    bounds: ScoreBounds
    directions: Ints
    contexts: Contexts
    changes: ChangeDetector
    work: ClickWork
    k: int
    regularization: float
    exploration: float
    place: int
    revisits: int
    bound: float


@inline
def exposure(state: ClickState, side: Side, row: int) -> float:
    """How much a row's missing events mean: more with a user's history, and with an item's time in the catalogue."""
    if side.is_items:
        return 1 - (side.missed[row] + 1e-9) / (state.outside[PAIRS] + 1e-9)
    half = min(c.HALF_HISTORY, c.HALF_CATALOGUE * active_rows(state.items.rows))
    return side.history[row] / (side.history[row] + half)


@inline
def credibility(state: ClickState, user: int) -> float:
    """How much a user's outside events say of items. Anyone can make up ids, so a newcomer earns it by history."""
    if not state.users.missed[user]:
        return 1.0
    return min(1.0, exposure(state, state.users, user) / state.outside[USUAL_EXPOSURE])


@inline
def history_share(state: ClickState) -> float:
    """From 0 for a model of lists alone, to 1 for one of history alone."""
    return (state.outside[PAIRS] / max(pair_count(state.users.rows) - state.outside[PERSONAL_PAIRS], 1)) ** 2


@inline
def typical_for(state: ClickState, user: int) -> float:
    """A user whose amounts are all small, such as a new listener's, still shows their taste by the largest."""
    return min(state.outside[TYPICAL], state.users.largest[user])


@inline
def evidence(state: ClickState, user: int, item: int, pair: int, for_item: bool) -> tuple[float, float]:
    """A pair's weight, and its weight times its target."""
    P, Q, cell = state.users.posterior.mean, state.items.posterior.mean, state.pairs[pair]
    weight = weighted = 0.0
    if for_item and cell[IS_PERSONAL]:
        return weight, weighted
    if cell[SHOWINGS]:
        rate = min(max(dot(P, user, Q, item), 0.0), 0.5)
        precision = 1.5 / (rate * (1 - rate) + 0.07)
        if for_item:  # a user who clicks anything says less about an item
            precision /= max(1.0, P[user, 0] ** 2) * max(1.0, cell[SHOWINGS] / state.bound)
        # History scores a pair far above its click rate. So that what was shown stays comparable with what was
        # not, a skip weighs less where both sides have a history, and a click also counts as history does.
        old = exposure(state, state.items, item)
        weight = precision * cell[SHOWINGS] / (1 + c.SKIP_DISCOUNT * old * exposure(state, state.users, user))
        weighted = precision * cell[REWARD]
        if cell[REWARD] > 0:
            strength = c.OUTSIDE_WEIGHT * old * min(cell[SHOWINGS], 1)
            weight, weighted = weight + strength, weighted + strength * cell[TARGET]
    if cell[AMOUNT] > 0:
        strength, typical = c.OUTSIDE_WEIGHT, state.outside[TYPICAL] if for_item else typical_for(state, user)
        if cell[AMOUNT] != typical:
            strength *= math.log2(1 + min(cell[AMOUNT] / typical, state.bound if for_item else math.inf))
        if for_item:
            strength *= credibility(state, user)
        if for_item and state.trials.listed[item] > 0:
            # Anyone can send such events for any item. So Huber's weight limits those that the lists do not bear out.
            error = abs(cell[TARGET] - dot(P, user, Q, item))
            strength = min(strength, state.bound * c.SKIP_INFLUENCE / (error * state.trials.listed[item] + 1e-6))
        weight, weighted = weight + strength, weighted + strength * cell[TARGET]
    return weight, weighted


@kernel
def weigh(state: ClickState, scale: Scale, side: Side, row: int) -> None:
    work, (start, stop) = state.work.solver, span(side.rows, row)
    others, pairs = side.rows.other[start:stop], side.rows.pair[start:stop]
    for n, pair in enumerate(pairs):
        prefetch(state.pairs[pairs[min(n + AHEAD, len(pairs) - 1)]], 0)
        user, item = (int64(others[n]), row) if side.is_items else (row, int64(others[n]))
        work.weights[n], work.weighted_targets[n] = evidence(state, user, item, pair, side.is_items == 1)


@kernel
def set_prior(state: ClickState, side: Side, other: Side, row: int) -> None:
    """It also adds the weak zeros to the equations."""
    work, density = state.work.solver, math.sqrt(state.outside[DENSITY] / c.REFERENCE_DENSITY)
    zero = c.ZERO_WEIGHT * density * exposure(state, side, row)
    if zero > 0:
        system, gram = work.system.reshape(-1), other.gram.reshape(-1)
        for at in range(len(gram)):
            system[at] += zero * gram[at]
    outside = c.OUTSIDE_WEIGHT * side.history[row] + zero * other.total[0]
    left_out = side.forgotten[row] + side.is_items * side.personal[row]
    listed = max(side.rows.length[row] - left_out - side.history[row], 0.0)
    copy_row(side.seeds, side.seed[row], work.prior, 1)
    from_lists = c.PRECISION_PER_LISTED_PAIR[side.is_items] * listed
    work.prior[0] = state.regularization + from_lists + c.PRECISION_PER_OUTSIDE_WEIGHT * density * outside
    work.prior[0, 0] = SCALE_PRECISION[side.is_items]


@inline
def before_solving(state: ClickState, side: Side, row: int) -> float:
    work, k, spread = state.work.solver, state.k, 0.0
    if side.is_items:
        review_trial(state.trials, row, 1 - exposure(state, side, row), side.history[row])
    for a in range(1, k):
        spread += 1 / (work.system[a, a] + work.prior[0, a])
    side.variance[row, 0], side.variance[row, 1] = 1 / (work.system[0, 0] + work.prior[0, 0]), spread / (k - 1)
    copy_row(side.posterior.mean, row, state.work.before, 0)
    from_history = side.is_items * c.HISTORY_TRAIT_VARIANCE * history_share(state)
    for part in range(2):
        side.posterior.priors.most_variance[part] = c.CLICK_TRAIT_VARIANCE[side.is_items][part] + from_history
    return 0.0


@kernel
def update_gramian(side: Side, row: int, before: Floats, weight: float) -> None:
    """Put a row's new vector in it. One that lagged would make the two sides push each other off course."""
    after, was = side.posterior.mean[row], side.counted[row]
    if weight > 0 or was > 0:
        for a in range(len(side.gram)):
            added, removed, line = weight * after[a], was * before[a], side.gram[a]
            for b in range(len(line)):
                line[b] += added * after[b] - removed * before[b]
        side.total[0] += weight - was
        side.counted[row] = weight


@inline
def after_solving(state: ClickState, side: Side, row: int) -> None:
    weight = exposure(state, side, row)
    if side.is_items:
        boost = state.trials.late[row] * (state.trials.showings[row] > 0)
        update_bounds(state.bounds, side.posterior.mean, row, boost)
        set_direction(state.directions, side.posterior.mean, row, state.bounds.norm[row])
    else:
        weight *= credibility(state, row)
        if side.personal[row]:
            weight *= 1 - side.personal[row] / side.rows.length[row]
    update_gramian(side, row, state.work.before[0], weight)


@inline
def after_revisiting(state: ClickState, side: Side, row: int) -> None:
    pass


@inline
def after_describing_unmet(state: ClickState, side: Side, row: int) -> None:
    if side.is_items:  # until it is met, its vector moves with its traits' effects
        leave_unbounded(state.bounds, row)


def start(task: Task, settings: Any) -> ClickState:
    factors, regularization = settings.factors, settings.regularization
    k, seeds = factors + 1, vectors(2, SEEDS, factors + 1)
    seeds[1, :, 1:k] = np.random.default_rng(task.seed).normal(0, 0.001, (SEEDS, factors))
    seeds[0, :, 0], seeds[1, :, 0] = SCALE_MEAN

    def side(n: int, is_items: int) -> Side:
        posterior = new_posterior(n, task.pairs, k, new_priors(n, task.features[is_items], k, BIASES), variances=False)
        posterior.mean[:, 0] = SCALE_MEAN[is_items]
        variance = np.tile(np.array([1 / SCALE_PRECISION[is_items], 1 / regularization], np.float32), (n, 1))
        history, forgotten, missed, largest, counted = (np.zeros(n) for _ in range(5))
        by_row = (
            new_rows(n, task.pairs),
            posterior,
            history,
            forgotten,
            missed,
            largest,
            np.zeros(n, np.uint32),
            np.zeros(n, np.uint32),
            variance,
        )
        return Side(*by_row, seeds[is_items], counted, np.zeros((k, padded(k))), np.zeros(1), is_items)

    items, solver = side(task.items, 1), new_workspace(max(task.users, task.items), k)
    return ClickState(
        users=side(task.users, 0),
        items=items,
        pairs=np.zeros((task.pairs, IS_PERSONAL + 1), np.float32),
        outside=np.zeros(HISTOGRAM + 2 * BINS),
        trials=new_trials(task.items),
        bounds=new_score_bounds(c.POPULARITY_MEAN, items.variance, k),
        directions=new_directions(task.items, k),
        contexts=new_contexts(task.items, task.features[2], k),
        changes=new_change_detector(task.users, task.pairs, k, c.CLICK_HAZARD[0], c.CLICK_HAZARD[1] * settings.fading),
        work=ClickWork(solver, vectors(1, k), vectors(1, k), np.zeros(MAX_K, np.uint32)),
        k=k,
        regularization=regularization,
        exploration=settings.exploration,
        place=PLACES.index(settings.explore_at),
        revisits=settings.revisits,
        bound=settings.bound,
    )
