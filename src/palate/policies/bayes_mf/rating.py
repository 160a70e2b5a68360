"""The rating objective: the highest ratings, among given candidates.

    score = P_u · Q_i + exploration × the posterior standard deviation of the item's bias

A skip, or a click without a rating, is evidence of a hidden rating under the click model learned so far. It enters
as the Gaussian observation that would have moved the prediction as much.
"""

import math

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import CLICKED, OUTSIDE, UNSEEN, Interaction, Query, Scale, from_stars, to_stars
from palate.kernels.jit import inline, kernel
from palate.kernels.least_squares import copy_row, dot, dots
from palate.kernels.links import Context
from palate.kernels.rows import active_rows, fetch_row, mark, pair_count, pair_of, rate, span, unmark
from palate.kernels.tallies import tally
from palate.policies.base import LONG_FIT
from palate.policies.bayes_mf import constants as c
from palate.policies.bayes_mf.change_detection import is_stale, observe, ratio_of_rating
from palate.policies.bayes_mf.click_likelihood import click_chance, count_showing, hidden_rating, known_rating
from palate.policies.bayes_mf.context_effects import note_context
from palate.policies.bayes_mf.exploration import place_exploration
from palate.policies.bayes_mf.feature_priors import add_shift
from palate.policies.bayes_mf.posterior import SEEDS
from palate.policies.bayes_mf.rating_model import (
    ERROR,
    REPEATS,
    SCATTER,
    SPREAD,
    RatingState,
    Side,
    evidence,
    prior_bias,
)
from palate.policies.bayes_mf.solver import refit_row, sweep, update
from palate.progress import steps

DEFAULTS = {"factors": 14, "regularization": 5.0, "exploration": 0.9, "explore_at": "throughout", "revisits": 60}
IMPORT_SWEEPS = 20
_ITEMS_A_USER = 3.2  # rated ones, beyond which optimism about the unrated fades


@kernel
def start_row(side: Side, row: int) -> None:
    mean, side.born[row] = side.posterior.mean, pair_count(side.rows)
    copy_row(side.seeds, side.born[row] % SEEDS, mean, row)
    mean[row, side.bias], mean[row, 1 - side.bias] = prior_bias(side, side.born[row]), 1
    add_shift(side.posterior.priors, row, mean, row)
    side.posterior.variance[row, side.bias] = side.moments[SPREAD]


@inline
def predict(state: RatingState, user: int, item: int) -> float:
    """In stars, less 3."""
    return dot(state.users.posterior.mean, user, state.items.posterior.mean, item)


@inline
def note_error(state: RatingState, user: int, item: int, stars: float) -> None:
    """Follow the variance of a first rating about its prediction, less what unsure biases explain."""
    known, squared = state.variances[ERROR], (stars - predict(state, user, item)) ** 2
    squared *= known / (known + state.users.posterior.variance[user, 0] + state.items.posterior.variance[item, 1])
    state.variances[ERROR] += (max(squared, 0.01) - known) / (10 + pair_count(state.users.rows) / 4)


@inline
def guess_rating(state: RatingState, pair: int, predicted: float) -> tuple[float, float]:
    clicks, skips = state.tallies.clicks[pair], state.tallies.skips[pair]
    return hidden_rating(state.click_model, 3 + predicted, state.variances[ERROR], clicks, skips)


@kernel
def note_showing(state: RatingState, pair: int, interaction: Interaction) -> None:
    """Update what a pair's clicks and skips imply, and the click model."""
    tally(state.tallies, pair, interaction)
    if state.ratings.times[pair]:
        known_rating(state.click_model, to_stars(interaction.scale, state.ratings.mean[pair]))
    else:
        predicted = predict(state, interaction.user, interaction.item)
        shift, left = guess_rating(state, pair, predicted)
        weight = max(1 - left, 0.01)
        state.implied[pair, 0], state.implied[pair, 1] = weight, weight * predicted + shift
    if interaction.outcome != OUTSIDE and interaction.earlier != CLICKED:
        count_showing(state.click_model, interaction.earlier == UNSEEN, interaction.outcome == CLICKED)


@inline
def repeat_noise(state: RatingState) -> float:
    return (state.variances[SCATTER] + 0.1) / (state.variances[REPEATS] + 1)


@inline
def pair_posterior(state: RatingState, scale: Scale, pair: int, predicted: float) -> tuple[float, float, float]:
    """A pair's mean, the share of its variance that is left, and the variance of a new pair's residual."""
    noise, times = repeat_noise(state), state.ratings.times[pair]
    residual = max(state.variances[ERROR] - noise, 0.1 * state.variances[ERROR])
    if times:
        left = noise / (noise + residual * max(times, 1))
        left += max(1 - times, 0) * (1 - left)
        shift = (1 - left) * (to_stars(scale, state.ratings.mean[pair]) - 3 - predicted)
    else:
        shift, left = guess_rating(state, pair, predicted)
    return predicted + shift, left, residual


@kernel
def change_ratio(state: RatingState, pair: int, interaction: Interaction) -> float:
    """How much likelier an interaction is if its user has changed."""
    item, outcome, rated = interaction.item, interaction.outcome, not math.isnan(interaction.rating)
    if not math.isnan(interaction.replaced) or interaction.earlier != UNSEEN or (outcome == OUTSIDE and not rated):
        return 1.0
    own, anyone = (
        predict(state, interaction.user, item),
        dot(state.changes.typical, 0, state.items.posterior.mean, item),
    )
    variance = wider = state.variances[ERROR] + state.users.moments[SPREAD]  # else erratic users would seem changed
    if state.ratings.times[pair] or state.tallies.skips[pair]:
        own, left, residual = pair_posterior(state, interaction.scale, pair, own)
        variance = residual * left + repeat_noise(state) + 0.05
    if rated:
        return ratio_of_rating(to_stars(interaction.scale, interaction.rating) - 3, own, variance, anyone, wider)
    if_same = click_chance(state.click_model, 3 + own, variance)
    if_changed = click_chance(state.click_model, 3 + anyone, wider)
    return if_changed / if_same if outcome == CLICKED else (1 - if_changed) / (1 - if_same)


@kernel
def fade(state: RatingState, scale: Scale, user: int, kept: float) -> None:
    """Keep that share of what a user did before their change. Each item follows when it is next refitted."""
    rows = state.users.rows
    for pair in rows.pair[slice(*span(rows, user))]:
        if is_stale(state.changes, user, pair):
            state.ratings.times[pair] = kept * min(state.ratings.times[pair], 1)
            state.tallies.clicks[pair] *= kept
            state.tallies.skips[pair] *= kept
            state.implied[pair, 0] *= kept
            state.implied[pair, 1] *= kept
    refit_row(state, scale, state.users, state.items, user)


@inline
def note_rating(state: RatingState, pair: int, interaction: Interaction, detecting: bool) -> None:
    """Average a repeat with the pair's earlier ratings, unless it is so far from them that the user's mind changed."""
    count, revises = state.ratings.times[pair], not math.isnan(interaction.replaced)
    stars = to_stars(interaction.scale, interaction.rating)
    if count == 0 and not interaction.bulk:
        note_error(state, interaction.user, interaction.item, stars - 3)
    elif count >= 1 and not revises:
        scatter = (stars - to_stars(interaction.scale, state.ratings.mean[pair])) ** 2 * count / (count + 1)
        most = c.CHANGE_OF_MIND**2 * repeat_noise(state) if detecting else math.inf
        state.variances[SCATTER] += min(scatter, most)
        state.variances[REPEATS] += 1
        revises = scatter > most
    rate(state.ratings, pair, interaction.rating, revises)


@kernel
def learn(state: RatingState, interaction: Interaction) -> None:
    user, item, scale, kept = interaction.user, interaction.item, interaction.scale, 1.0
    for side, row in (state.users, user), (state.items, item):
        if side.rows.length[row] == 0:
            start_row(side, row)
    pair = pair_of(state.ratings, user, item)
    before, detecting = evidence(state, scale, pair), state.changes.most_hazard > 0 and not interaction.bulk
    if detecting:
        kept = observe(state.changes, state.users.posterior.mean, user, pair, change_ratio(state, pair, interaction))
    if not math.isnan(interaction.rating):
        note_rating(state, pair, interaction, detecting)
    note_showing(state, pair, interaction)
    after = evidence(state, scale, pair)
    change = after[0] - before[0], after[1] - before[1]
    if not interaction.bulk and (change[0] != 0 or abs(change[1]) > 1e-9):
        update(state, scale, int64(0), user, item, change, int(state.revisits * abs(change[0])))
        update(state, scale, int64(1), item, user, change, int(state.revisits * abs(change[0])))
    if kept < 1:
        fade(state, scale, user, kept)


@kernel
def learn_context(state: RatingState, context: Context, interaction: Interaction) -> None:
    if not math.isnan(interaction.rating):
        error = to_stars(interaction.scale, interaction.rating) - 3 - predict(state, interaction.user, interaction.item)
        note_context(state.contexts, context, state.items.posterior.mean, interaction.item, error, True)


@inline
def score_known(state: RatingState, scale: Scale, pair: int, predicted: float) -> tuple[float, float]:
    """Score a pair by its own posterior, as the prediction at which a new one has the same upper bound. Also gives
    the share of its variance that is left.

    That bound is eased so that it never reaches the top of the scale, so a rating known to be there cannot be beaten.
    """
    mean, left, residual = pair_posterior(state, scale, pair, predicted)
    variance = residual * left
    gap = 2 - mean - c.PAIR_OPTIMISM * math.sqrt(variance)
    shortfall = (gap + math.sqrt(gap**2 + c.EASING**2 * variance)) / 2 + 0.002
    unrated_gap = shortfall - c.EASING**2 * residual / (4 * shortfall)  # the same easing, undone
    return 2 - unrated_gap - c.PAIR_OPTIMISM * math.sqrt(residual), left


@kernel
def score(state: RatingState, query: Query) -> float:
    users, items, P, marks = state.users, state.items, state.work.user, state.work.marks
    now = pair_count(users.rows)
    fetch_row(users.rows, query.user)
    copy_row(users.posterior.mean, query.user, P, 0)
    if users.rows.length[query.user] == 0:
        P[0, 0], P[0, 1] = P[0, 0] + prior_bias(users, now), 1
    # Without repeats a known good item can wait its turn, so exploring costs little. With them it costs more.
    optimism = state.exploration * (c.REPEAT_OPTIMISM + (1 - c.REPEAT_OPTIMISM) / (1 + state.variances[REPEATS] / 10))
    # Trying an item pays only if others come to use it, which is rare where items far outnumber users.
    audience = _ITEMS_A_USER * (active_rows(users.rows) + c.PRIOR_ROWS) / (active_rows(items.rows) + 1)
    novel = c.UNRATED_OPTIMISM * math.sqrt(items.moments[SPREAD]) * min(audience, 1.0) ** 4
    unrated = P[0, 0] + prior_bias(items, now) + optimism * novel
    middle, star = from_stars(query.scale, 3.0), (query.scale.high - query.scale.low) / 4
    Q, known, count = items.posterior.mean, state.work.known, np.uint32(0)
    scores, bonuses = query.scores, query.bonuses
    dots(P, 0, Q, query.candidates, scores)
    mark(users.rows, query.user, marks)
    for n, item in enumerate(query.candidates):
        bonuses[n] = items.bias_std[item]
        if marks[item]:
            known[count], count = n, np.uint32(count + 1)
    for n in range(len(scores)):  # all as new pairs, in a loop of its own so that it vectorises
        std, is_new = bonuses[n], np.float64(bonuses[n] == 0)
        scores[n] = middle + star * (scores[n] + optimism * std + unrated * is_new)
        bonuses[n] = star * optimism * (std + novel * is_new)
    for n in known[:count]:
        item = query.candidates[n]
        stars, left = score_known(state, query.scale, marks[item] - 1, dot(P, 0, Q, item))
        scores[n], bonuses[n] = middle + star * stars, star * optimism * items.bias_std[item] * left * left
    unmark(users.rows, query.user, marks)
    place_exploration(query, state.place, state.work.chosen)
    return 0.0


@kernel
def estimate_error(state: RatingState, scale: Scale) -> None:
    """Take the variance of the ratings from what is left unexplained."""
    rows, users, items, squares, rated = state.users.rows, state.users.posterior, state.items.posterior, 0.0, 0
    for user in rows.active[: active_rows(rows)]:
        for slot in range(*span(rows, user)):
            item, pair = rows.other[slot], rows.pair[slot]
            if state.ratings.times[pair]:
                rated += 1
                squares += (to_stars(scale, state.ratings.mean[pair]) - 3 - predict(state, user, item)) ** 2
                for a in range(state.k):
                    squares += users.variance[user, a] * items.mean[item, a] ** 2
                    squares += items.variance[item, a] * users.mean[user, a] ** 2
    state.variances[ERROR] = max((squares + 10) / (rated + 10), 0.01)


def fit(state: RatingState, scale: Scale) -> None:
    for _ in steps("Fitting", IMPORT_SWEEPS, show=state.users.rows.used[2] > LONG_FIT):
        for of_items in 0, 1:
            sweep(state, scale, of_items, True)
        estimate_error(state, scale)


def vectors_of(state: RatingState, of_items: int, rows: Ints) -> Floats:
    side = state.items if of_items else state.users
    X, new = side.posterior.mean[rows], side.rows.length[rows] == 0
    X[new, side.bias] += prior_bias(side, pair_count(side.rows))
    X[new, 1 - side.bias] = 1
    return X


def noise(state: RatingState) -> float:
    return state.variances[ERROR]


def units(scale: Scale) -> tuple[float, float]:
    """The offset and the factor that make a score of a product of vectors."""
    return (scale.high + scale.low) / 2, (scale.high - scale.low) / 4
