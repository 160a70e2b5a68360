"""`bayes-mf`'s click objective: the most engagement, over a whole catalogue.

One weighted least-squares model, f = P_u · Q_i, fits three kinds of evidence:

    clicks and skips in lists      the target is the click's worth, or 0, and the weight 1 over a click's variance
    events outside lists           the target is 1, or less for a low rating, as in implicit ALS
    all pairs, through a Gramian   the target is 0, weakly, for history has no skips

Coordinate 0 is the user's activity times the item's popularity. A score is f plus `exploration` deviations of it
that come from doubt about the item.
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
from palate.kernels.contexts import Contexts, new_contexts
from palate.kernels.contract import CLICKED, OUTSIDE, UNSEEN, Observation, Request, Scale, as_stars
from palate.kernels.fading import Fading, is_stale, new_fading, ratio_of_click, watch
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import AHEAD, padded, prefetch, vectors
from palate.kernels.links import Descriptions
from palate.kernels.placing import PLACES, place_exploration
from palate.kernels.priors import add_shift, catch_up, intercept, is_described, new_priors, redescribe
from palate.kernels.rows import Rows, active_rows, append, find, new_rows, pair_count, span
from palate.kernels.scan import Outline, leave_unbounded, new_outline, redraw
from palate.kernels.squares import copy_row, dot, dots
from palate.kernels.trials import Trials, count_trial, give_trial, new_trials, review_trial
from palate.policies.base import LONG_FIT, Task
from palate.progress import steps

DEFAULTS = {"factors": 31, "regularization": 20.0, "exploration": 1.25, "explore_at": "throughout", "revisits": 30}
BIASES = 1
IMPORT_SWEEPS = 12
# Of a change of taste. A click says so little that below these a change is found too late. Above them, users who have
# merely used up their favourites lose their history.
LEAST_HAZARD, MOST_HAZARD = 5e-4, 3e-3
SEEDS = 256

# Found by search on MovieLens. Pairs are (users, items).
SCALE_MEAN, SCALE_PRECISION = (1.0, 0.1), (6.0, 70.0)  # the prior of coordinate 0
STIFFENING = (0.2, 0.1)  # the factors' prior precision that each of a row's pairs from lists adds
OUTSIDE_WEIGHT = 10.0  # of a typical pair with events outside lists
ZERO_WEIGHT, AT_DENSITY = 3.5, 0.02  # of a pair with none; it goes as the root of the share of pairs with some
HALF_HISTORY, HALF_CATALOGUE = 50.0, 0.15  # a user's zeros count half at that many pairs, or that share of the items
OUTSIDE_STIFFENING = 0.009  # what a unit of the weight of outside pairs and zeros adds, at that density
SKIP_DISCOUNT = 4.0
SKIP_PULL = 1.5  # about what a skip takes from an item: its weight times its error
TASTE_DOUBT = 0.5  # how much of the doubt about an item's factors is worth exploring
# How far traits may move coordinate 0 and the factors. Lists tell little of the items that they seldom show, so an
# effect that was seen in the others is trusted less than one from history.
CEILINGS, HISTORY_CEILING = ((1e-3, 1e-3), (1e-3, 5e-5)), 2e-3
# Traits that promise clicks also raise the chance of a hit, so exploring counts them again: until there are that
# many outside pairs for each item, and history has found the hits.
TRAIT_HOPE, FEW_OUTSIDE = 2.0, 0.5

# Of each pair: its showings, their summed worth and its last click's; its amount of outside events and their target.
TRIALS, WORTH, LAST_WORTH, AMOUNT, LIKING = range(5)
# Of all outside events: their number of pairs, the typical one of those pairs' first amounts, the pairs' share of all
# possible ones, and the mean `share` of their users. Then for each power of e, how many of the amounts are nearest to
# it, and the sum of their logarithms.
PAIRS, TYPICAL, DENSITY, USUAL_SHARE, HISTOGRAM = range(5)
LEAST_LOG, BINS = -14, 44  # amounts are held to about 1e-6 to 1e12
TRIMMED = 0.15  # the share of the amounts at each end that the typical one leaves out
UNDONE = 1e-20  # the amount of a pair whose events were taken back


class Side(NamedTuple):
    rows: Rows
    beliefs: Beliefs
    history: Floats  # each row's number of outside pairs
    forgotten: Floats  # for a user, how many pairs' worth has faded
    missed: Floats  # the number of all outside pairs before a row came, unless an import brought it
    seed: Ints
    doubt: Floats  # for each row: the variance of coordinate 0, and the mean variance of the factors
    seeds: Floats
    counted: Floats  # the share with which each row is in the two sums below
    gram: Floats  # Σ share × x xᵀ over the rows, in float64 since it is only ever amended
    shares: Floats  # Σ share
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
    outline: Outline
    contexts: Contexts
    fading: Fading
    work: ClickWork
    k: int
    regularization: float
    exploration: float
    place: int
    revisits: int
    bound: float


@inline
def share(state: ClickState, side: Side, row: int) -> float:
    """How much a row's missing events mean: more with a user's history, and with an item's time in the catalogue."""
    if side.is_items:
        return 1 - (side.missed[row] + 1e-9) / (state.outside[PAIRS] + 1e-9)
    half = min(HALF_HISTORY, HALF_CATALOGUE * active_rows(state.items.rows))
    return side.history[row] / (side.history[row] + half)


@inline
def credibility(state: ClickState, user: int) -> float:
    """How much a user's outside events say of items. Anyone can make up ids, so a newcomer earns it by history."""
    if not state.users.missed[user]:
        return 1.0
    return min(1.0, share(state, state.users, user) / state.outside[USUAL_SHARE])


@inline
def evidence(state: ClickState, user: int, item: int, pair: int, for_item: bool) -> tuple[float, float]:
    """A pair's weight, and its weight times its target."""
    weight = pull = 0.0
    if state.pairs[pair, TRIALS]:
        P = state.users.beliefs.mean
        rate = min(max(dot(P, user, state.items.beliefs.mean, item), 0.0), 0.5)
        precision = 1.5 / (rate * (1 - rate) + 0.07)
        if for_item:  # a user who clicks anything says less about an item
            precision /= max(1.0, P[user, 0] ** 2) * max(1.0, state.pairs[pair, TRIALS] / state.bound)
        # History scores a pair far above its click rate. So that what was shown stays comparable with what was
        # not, a skip weighs less where both sides have a history, and a click also counts as history does.
        old = share(state, state.items, item)
        weight = precision * state.pairs[pair, TRIALS] / (1 + SKIP_DISCOUNT * old * share(state, state.users, user))
        pull = precision * state.pairs[pair, WORTH]
        if state.pairs[pair, WORTH] > 0:
            strength = OUTSIDE_WEIGHT * old * min(state.pairs[pair, TRIALS], 1)
            weight, pull = weight + strength, pull + strength * state.pairs[pair, LIKING]
    if state.pairs[pair, AMOUNT] > 0:
        amount = min(state.pairs[pair, AMOUNT] / state.outside[TYPICAL], state.bound if for_item else math.inf)
        strength = OUTSIDE_WEIGHT * (1.0 if amount == 1 else math.log2(1 + amount))
        if for_item:
            strength *= credibility(state, user)
        if for_item and state.trials.listed[item] > 0:
            # Anyone can send such events for any item. So Huber's weight limits a pull that the lists do not bear out.
            gap = state.pairs[pair, LIKING] - dot(state.users.beliefs.mean, user, state.items.beliefs.mean, item)
            strength = min(strength, state.bound * SKIP_PULL / (abs(gap) * state.trials.listed[item] + 1e-6))
        weight, pull = weight + strength, pull + strength * state.pairs[pair, LIKING]
    return weight, pull


@kernel
def recount(side: Side, row: int, before: Floats, weight: float) -> None:
    """Put a row's new vector in the Gramian. One that lagged would make the two sides push each other off course."""
    after, was = side.beliefs.mean[row], side.counted[row]
    if weight > 0 or was > 0:
        for a in range(len(side.gram)):
            added, removed = weight * after[a], was * before[a]
            for b in range(len(after)):
                side.gram[a, b] += added * after[b] - removed * before[b]
        side.shares[0] += weight - was
        side.counted[row] = weight


@inline
def from_history(state: ClickState) -> float:
    """From 0 for a model of lists alone, to 1 for one of history alone."""
    return (state.outside[PAIRS] / max(pair_count(state.users.rows), 1)) ** 2


@inline
def set_ceilings(state: ClickState, side: Side) -> None:
    history = side.is_items * HISTORY_CEILING * from_history(state)
    for part in range(2):
        side.beliefs.priors.ceiling[part] = CEILINGS[side.is_items][part] + history


@kernel
def complete(state: ClickState, side: Side, other: Side, row: int) -> None:
    """Add the weak zeros to the equations in the workspace, and put the prior beside them."""
    work, k = state.work.solver, state.k
    fullness = math.sqrt(state.outside[DENSITY] / AT_DENSITY)
    zero = ZERO_WEIGHT * fullness * share(state, side, row)
    if zero > 0:
        for a in range(k):
            for b in range(work.system.shape[1]):
                work.system[a, b] += zero * other.gram[a, b]
    outside = OUTSIDE_WEIGHT * side.history[row] + zero * other.shares[0]
    listed = max(side.rows.length[row] - side.forgotten[row] - side.history[row], 0.0)
    copy_row(side.seeds, side.seed[row], work.prior, 1)
    work.prior[0] = state.regularization + STIFFENING[side.is_items] * listed + OUTSIDE_STIFFENING * fullness * outside
    work.prior[0, 0] = SCALE_PRECISION[side.is_items]


@kernel
def solve_row(state: ClickState, side: Side, other: Side, row: int) -> None:
    work, k = state.work.solver, state.k
    complete(state, side, other, row)
    if side.is_items:
        review_trial(state.trials, row, 1 - share(state, side, row), side.history[row])
    spread = 0.0
    for a in range(1, k):
        spread += 1 / (work.system[a, a] + work.prior[0, a])
    side.doubt[row, 0], side.doubt[row, 1] = 1 / (work.system[0, 0] + work.prior[0, 0]), spread / (k - 1)
    copy_row(side.beliefs.mean, row, state.work.before, 0)
    set_ceilings(state, side)
    settle(side.beliefs, side.rows, row, k, 0.0, work)
    if side.is_items:
        redraw(state.outline, side.beliefs.mean, row, state.trials.late[row] * (state.trials.showings[row] > 0))
    weight = share(state, side, row) * (1.0 if side.is_items else credibility(state, row))
    recount(side, row, state.work.before[0], weight)


@kernel
def weigh(state: ClickState, side: Side, row: int) -> None:
    """Put the evidence of a row's cells in the workspace."""
    work, (start, stop) = state.work.solver, span(side.rows, row)
    others, pairs = side.rows.other[start:stop], side.rows.pair[start:stop]
    for n, pair in enumerate(pairs):
        prefetch(state.pairs[pairs[min(n + AHEAD, len(pairs) - 1)]], 0)
        user, item = (int64(others[n]), row) if side.is_items else (row, int64(others[n]))
        work.weights[n], work.pulls[n] = evidence(state, user, item, pair, side.is_items == 1)


@kernel
def refit_row(state: ClickState, side: Side, other: Side, row: int) -> None:
    weigh(state, side, row)
    rebuild(side.beliefs, row, other.beliefs, side.rows.other[slice(*span(side.rows, row))], state.work.solver)
    solve_row(state, side, other, row)


@kernel
def pose(state: ClickState, scale: Scale, of_items: int, row: int) -> None:
    """Leave a row's equations and prior in the workspace, and change nothing."""
    side, other = (state.items, state.users) if of_items else (state.users, state.items)
    weigh(state, side, row)
    gather(other.beliefs, side.rows.other[slice(*span(side.rows, row))], state.work.solver)
    complete(state, side, other, row)


@kernel
def update(state: ClickState, side: Side, other: Side, row: int, other_row: int, weight: float, pull: float) -> None:
    work = state.work.solver
    if can_amend(side.beliefs, row) and weight >= 0:
        work.weights[0], work.pulls[0] = weight, pull
        amend(side.beliefs, row, other.beliefs, other_row, work)
        solve_row(state, side, other, row)
    else:
        refit_row(state, side, other, row)
    save_up(side.beliefs, state.revisits)
    turn = next_turn(side.beliefs, side.rows)
    while turn >= 0:
        refit_row(state, side, other, turn)
        turn = next_turn(side.beliefs, side.rows)


@inline
def worth(scale: Scale, rating: float) -> float:
    """Of a click: half for the click, and half for how it satisfied. An unrated one is worth as much as 4 stars."""
    stars = 4.0 if math.isnan(rating) else as_stars(scale, rating)
    return 0.5 + 0.5 * (2**stars - 1) / 32


@kernel
def find_typical(outside: Floats) -> None:
    """A trimmed geometric mean, which no one caller's amounts can move far."""
    low, high, below, total = TRIMMED * outside[PAIRS], (1 - TRIMMED) * outside[PAIRS], 0.0, 0.0
    for at in range(HISTOGRAM, len(outside), 2):
        if outside[at]:
            total += max(min(below + outside[at], high) - max(below, low), 0.0) * outside[at + 1] / outside[at]
            below += outside[at]
    outside[TYPICAL] = math.exp(total / max(high - low, 0.5))


@inline
def follow_density(state: ClickState, at_once: bool) -> None:
    """Between fits, an event lowers it by at most twice its own share: else made-up ids would empty the matrix."""
    outside = state.outside
    density = outside[PAIRS] / max(active_rows(state.users.rows) * active_rows(state.items.rows), 1)
    outside[DENSITY] = density if at_once else max(density, outside[DENSITY] * (1 - 2 / (outside[PAIRS] + 1)))


@inline
def note_amount(state: ClickState, cell: Floats, seen: Observation) -> None:
    amount = min(max(abs(seen.weight), math.exp(LEAST_LOG)), math.exp(LEAST_LOG + BINS - 1))
    if cell[AMOUNT] == 0 and seen.weight > 0:
        state.users.history[seen.user] += 1
        state.items.history[seen.item] += 1
        at = HISTOGRAM + 2 * round(math.log(amount) - LEAST_LOG)
        state.outside[PAIRS] += 1
        state.outside[at] += 1
        state.outside[at + 1] += math.log(amount)
        if not seen.bulk:
            find_typical(state.outside)
            usual = state.outside[USUAL_SHARE]
            state.outside[USUAL_SHARE] += (share(state, state.users, seen.user) - usual) / state.outside[PAIRS]
        cell[AMOUNT] = amount
    elif cell[AMOUNT] > 0 and seen.weight != 0 and math.isnan(seen.replaced):  # a revised rating is no further event
        cell[AMOUNT] = max(UNDONE, cell[AMOUNT] + math.copysign(amount, seen.weight))


@kernel
def note(state: ClickState, pair: int, seen: Observation) -> None:
    cell = state.pairs[pair]
    if cell[AMOUNT] == 0 and cell[WORTH] == 0:
        cell[LIKING] = 1
    if seen.outcome == OUTSIDE:
        note_amount(state, cell, seen)
    else:
        cell[TRIALS] = max(cell[TRIALS] + (seen.earlier == UNSEEN), 1)
        if seen.outcome == CLICKED:  # a later rating of the same click takes the place of its last worth
            cell[WORTH] -= cell[LAST_WORTH] * (seen.earlier == CLICKED)
            cell[LAST_WORTH] = worth(seen.scale, seen.rating)
            cell[WORTH] += cell[LAST_WORTH]
    if not math.isnan(seen.rating):
        cell[LIKING] = min(max((as_stars(seen.scale, seen.rating) - 1.5) / 2.5, 0.0), 1.0)


@kernel
def fade(state: ClickState, user: int, kept: float) -> None:
    """Keep that share of what a user did before their change. Each item follows when it is next refitted."""
    users, stale, fresh_history = state.users, 0, 0
    for pair in users.rows.pair[slice(*span(users.rows, user))]:
        if is_stale(state.fading, user, pair):
            stale += 1
            for column in range(LIKING):
                state.pairs[pair, column] *= kept
        else:
            fresh_history += state.pairs[pair, AMOUNT] > 0
    users.history[user] -= (1 - kept) * max(users.history[user] - fresh_history, 0.0)
    users.forgotten[user] += (1 - kept) * max(stale - users.forgotten[user], 0.0)
    refit_row(state, users, state.items, user)


@kernel
def learn(state: ClickState, seen: Observation) -> None:
    users, items, user, item = state.users, state.items, seen.user, seen.item
    if items.rows.length[item] == 0:
        items.seed[item], items.missed[item] = active_rows(items.rows) % SEEDS, state.outside[PAIRS] * (not seen.bulk)
        copy_row(items.seeds, items.seed[item], items.beliefs.mean, item)
        add_shift(items.beliefs.priors, item, items.beliefs.mean, item)
    if users.rows.length[user] == 0:
        users.missed[user] = state.outside[PAIRS] * (not seen.bulk)
    by_item = items.rows.length[item] < users.rows.length[user]  # search the shorter row
    pair = find(items.rows, item, user) if by_item else find(users.rows, user, item)
    if pair < 0:
        append(users.rows, user, item)
        pair = append(items.rows, item, user)
    if seen.bulk:
        note(state, pair, seen)
        return
    was_user, was_item = evidence(state, user, item, pair, False), evidence(state, user, item, pair, True)
    earned = state.pairs[pair, WORTH]
    note(state, pair, seen)
    follow_density(state, False)
    ratio = 1.0
    if seen.outcome != OUTSIDE:
        predicted, earned = dot(users.beliefs.mean, user, items.beliefs.mean, item), state.pairs[pair, WORTH] - earned
        count_trial(state.trials, item, seen.opens, seen.earlier == UNSEEN, predicted, earned)
        if seen.earlier == UNSEEN:
            anyone = dot(state.fading.typical, 0, items.beliefs.mean, item)
            ratio = ratio_of_click(state.fading, user, predicted, anyone, earned)
    for_user, for_item = evidence(state, user, item, pair, False), evidence(state, user, item, pair, True)
    update(state, users, items, user, item, for_user[0] - was_user[0], for_user[1] - was_user[1])
    update(state, items, users, item, user, for_item[0] - was_item[0], for_item[1] - was_item[1])
    kept = watch(state.fading, users.beliefs.mean, user, pair, ratio) if state.fading.most_hazard else 1.0
    if kept < 1:
        fade(state, user, kept)


@kernel
def expected_user(state: ClickState, user: int, out: Floats) -> None:
    """Traits say how a user differs from the average one, whom history sets well apart from the prior."""
    priors = state.users.beliefs.priors
    copy_row(state.users.beliefs.mean, user, out, 0)
    if state.users.rows.length[user] == 0 and is_described(priors, user):
        for a in range(state.k):
            out[0, a] += from_history(state) * intercept(priors, a)


@inline
def own_taste(state: ClickState, user: int) -> float:
    """The squared length of a user's factors, less what their traits gave them."""
    P, own = state.users.beliefs.mean, state.work.before
    own[0] = 0
    add_shift(state.users.beliefs.priors, user, own, 0)
    for a in range(state.k):
        own[0, a] = (P[user, a] - own[0, a]) * (a > 0)
    return dot(own, 0, own, 0)


@kernel
def outlook(state: ClickState, user: int) -> tuple[float, float, float]:
    """Put a user's vector in `work.user`. Returns the weights of an item's two doubts, and of its traits' promise."""
    P, has_traits = state.work.user, len(state.items.beliefs.priors.lead) > 0
    expected_user(state, user, P)
    activity = state.exploration**2 * min(P[0, 0] ** 2, 1)
    taste = state.exploration**2 * TASTE_DOUBT * own_taste(state, user)
    hopeful = has_traits and state.outside[PAIRS] < FEW_OUTSIDE * active_rows(state.items.rows)
    hope = hopeful * TRAIT_HOPE * state.exploration * P[0, 0] * SCALE_PRECISION[1]
    return np.float32(activity), np.float32(taste), np.float32(hope)  # type: ignore[return-value]


@kernel
def score(state: ClickState, request: Request) -> float:
    P, Q, doubt = state.work.user, state.items.beliefs.mean, state.items.doubt
    activity, taste, hope = outlook(state, request.user)
    candidates, scores, doubts = request.candidates, request.scores, request.doubts
    dots(P, 0, Q, candidates, scores)
    for n in range(len(candidates)):
        doubts[n] = activity * doubt[candidates[n], 0] + taste * doubt[candidates[n], 1]
    for n in range(len(candidates)):  # on its own, this loop is vectorised
        doubts[n] = math.sqrt(np.float32(doubts[n]))
        scores[n] = np.float32(scores[n]) + np.float32(doubts[n])
    if hope:
        lead = state.items.beliefs.priors.lead
        for n in range(len(candidates)):
            scores[n] += hope * lead[candidates[n]] * doubt[candidates[n], 0]
    give_trial(state.trials, request, state.work.chosen)
    place_exploration(request, state.place, state.work.chosen)
    return 0.0


@kernel
def sweep(state: ClickState, of_items: int, keep: bool) -> None:
    """Solve every row of one side. Only the last sweep need `keep` the long rows' equations."""
    side, other = (state.items, state.users) if of_items else (state.users, state.items)
    for row in side.rows.active[: active_rows(side.rows)]:
        if keep:
            refit_row(state, side, other, int64(row))
        else:
            weigh(state, side, int64(row))
            gather(other.beliefs, side.rows.other[slice(*span(side.rows, row))], state.work.solver)
            solve_row(state, side, other, int64(row))


@kernel
def place_items(state: ClickState, rows: Ints, Q: Floats) -> None:
    for n, row in enumerate(rows):
        copy_row(state.items.beliefs.mean, row, state.work.before, 0)
        copy_row(Q, n, state.items.beliefs.mean, row)
        recount(state.items, int64(row), state.work.before[0], share(state, state.items, row))


@kernel
def describe(state: ClickState, scale: Scale, of_items: int, given: Descriptions) -> None:
    side, other = (state.items, state.users) if of_items else (state.users, state.items)
    for n, row in enumerate(given.rows):
        redescribe(side.beliefs.priors, given, n, side.beliefs.mean, side.rows)
        if side.rows.length[row]:
            refit_row(state, side, other, row)
        elif of_items:  # until it is met, its vector moves with its traits' effects
            leave_unbounded(state.outline, row)
    catch_up(side.beliefs.priors, given, side.beliefs.mean, side.rows)


@kernel
def review_totals(state: ClickState) -> None:
    """After an import."""
    find_typical(state.outside)
    follow_density(state, True)
    users, total = state.users, 0.0
    for user in users.rows.active[: active_rows(users.rows)]:
        total += users.history[user] * share(state, users, user)
    state.outside[USUAL_SHARE] = total / max(state.outside[PAIRS], 1.0)


def fit(state: ClickState, scale: Scale, sweeps: int = IMPORT_SWEEPS) -> None:
    review_totals(state)
    for n in steps("Fitting", sweeps, show=state.outside[PAIRS] > LONG_FIT):
        for of_items in 0, 1:
            sweep(state, of_items, n == sweeps - 1)


def vectors_of(state: ClickState, side: Side, rows: Ints) -> Floats:
    X = side.beliefs.mean[rows]
    for at in () if side.is_items else np.flatnonzero(side.rows.length[rows] == 0):
        expected_user(state, int(rows[at]), X[at : at + 1])
    return X


def noise(state: ClickState) -> float:
    return 1 / OUTSIDE_WEIGHT


def units(scale: Scale) -> tuple[float, float]:
    """The offset and the factor that make a score of a product of vectors."""
    return 0.0, 1.0


def start(task: Task, settings: Any) -> ClickState:
    factors, regularization = settings.factors, settings.regularization
    k, seeds = factors + 1, vectors(2, SEEDS, factors + 1)
    seeds[1, :, 1:k] = np.random.default_rng(task.seed).normal(0, 0.001, (SEEDS, factors))
    seeds[0, :, 0], seeds[1, :, 0] = SCALE_MEAN

    def side(n: int, is_items: int) -> Side:
        beliefs = new_beliefs(n, task.pairs, k, new_priors(n, task.described[is_items], k, BIASES), variances=False)
        doubt = np.zeros((n, 2), np.float32)
        beliefs.mean[:, 0], doubt[:] = SCALE_MEAN[is_items], (1 / SCALE_PRECISION[is_items], 1 / regularization)
        history, missed, seed = np.zeros(n), np.zeros(n), np.zeros(n, np.uint32)
        return Side(
            new_rows(n, task.pairs),
            beliefs,
            history,
            np.zeros(n),
            missed,
            seed,
            doubt,
            seeds[is_items],
            np.zeros(n),
            np.zeros((k, padded(k))),
            np.zeros(1),
            is_items,
        )

    items = side(task.items, 1)
    return ClickState(
        users=side(task.users, 0),
        items=items,
        outline=new_outline(SCALE_MEAN[1], items.doubt, k),
        pairs=np.zeros((task.pairs, 5), np.float32),
        outside=np.zeros(HISTOGRAM + 2 * BINS),
        trials=new_trials(task.items),
        fading=new_fading(task.users, task.pairs, k, LEAST_HAZARD, MOST_HAZARD * settings.fading),
        contexts=new_contexts(task.items, task.described[2], k),
        work=ClickWork(
            new_workspace(max(task.users, task.items), k), vectors(1, k), vectors(1, k), np.zeros(MAX_K, np.uint32)
        ),
        k=k,
        regularization=regularization,
        exploration=settings.exploration,
        place=PLACES.index(settings.explore_at),
        revisits=settings.revisits,
        bound=settings.bound,
    )
