"""The click objective: the most engagement, over a whole catalogue.

A score is the model's f plus a bonus: `exploration` standard deviations of f, from the variance of the item's vector.
"""

import math

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import (
    CLICKED,
    DISLIKES,
    KEEPS_ITEM,
    OUTSIDE,
    PERSONAL,
    SKIPPED,
    UNDOES,
    UNSEEN,
    Interaction,
    Query,
    Scale,
    as_stars,
    confirms_skip,
    opens_slate,
)
from palate.kernels.jit import inline, kernel
from palate.kernels.least_squares import add_prior, copy_row, dot, dots, solve
from palate.kernels.links import Context
from palate.kernels.rows import active_rows, append, find, pair_count, span
from palate.policies.base import LONG_FIT
from palate.policies.bayes_mf import constants as c
from palate.policies.bayes_mf.change_detection import is_stale, observe, ratio_of_click
from palate.policies.bayes_mf.click_model import (
    AMOUNT,
    BINS,
    DENSITY,
    HISTOGRAM,
    IS_PERSONAL,
    LAST_REWARD,
    LEAST_LOG,
    PAIRS,
    PERSONAL_PAIRS,
    PERSONAL_USERS,
    REWARD,
    SHOWINGS,
    TARGET,
    TYPICAL,
    USUAL_EXPOSURE,
    ClickState,
    Side,
    evidence,
    exposure,
    history_share,
    typical_for,
    update_gramian,
)
from palate.policies.bayes_mf.cold_start import ask_for_trial, count_trial
from palate.policies.bayes_mf.context_effects import note_context
from palate.policies.bayes_mf.exploration import place_exploration
from palate.policies.bayes_mf.feature_priors import add_shift, intercept, is_described
from palate.policies.bayes_mf.posterior import SEEDS, gather
from palate.policies.bayes_mf.solver import refit_row, sweep, update
from palate.progress import steps

DEFAULTS = {"factors": 31, "regularization": 20.0, "exploration": 1.25, "explore_at": "throughout", "revisits": 30}
IMPORT_SWEEPS = 12
_UNDONE = 1e-20  # the amount of a pair whose events were taken back
_DISLIKED = -0.5  # the target of such a pair


@inline
def reward(scale: Scale, rating: float) -> float:
    """Of a click: half for the click, and half for how it satisfied. An unrated one earns as much as 4 stars."""
    stars = 4.0 if math.isnan(rating) else as_stars(scale, rating)
    return 0.5 + 0.5 * (2**stars - 1) / 32


@kernel
def find_typical(outside: Floats) -> None:
    """A trimmed geometric mean, which no one caller's amounts can move far."""
    low, high, below, total = c.TRIMMED_AMOUNTS * outside[PAIRS], (1 - c.TRIMMED_AMOUNTS) * outside[PAIRS], 0.0, 0.0
    for at in range(HISTOGRAM, len(outside), 2):
        if outside[at]:
            total += max(min(below + outside[at], high) - max(below, low), 0.0) * outside[at + 1] / outside[at]
            below += outside[at]
    outside[TYPICAL] = math.exp(total / max(high - low, 0.5))


@inline
def follow_density(state: ClickState, at_once: bool) -> None:
    """Between fits, an event lowers it by at most twice its own share: else made-up ids would empty the matrix."""
    outside = state.outside
    users = active_rows(state.users.rows) - outside[PERSONAL_USERS]
    density = outside[PAIRS] / max(users * active_rows(state.items.rows), 1)
    outside[DENSITY] = density if at_once else max(density, outside[DENSITY] * (1 - 2 / (outside[PAIRS] + 1)))


@inline
def count_pair(state: ClickState, event: Interaction, amount: float) -> None:
    """Add a new outside pair to its item's history, and to the totals."""
    outside = state.outside
    state.items.history[event.item] += 1
    at = HISTOGRAM + 2 * round(math.log(amount) - LEAST_LOG)
    outside[PAIRS] += 1
    outside[at] += 1
    outside[at + 1] += math.log(amount)
    if not event.bulk:
        find_typical(outside)
        gap = exposure(state, state.users, event.user) - outside[USUAL_EXPOSURE]
        outside[USUAL_EXPOSURE] += gap / outside[PAIRS]


@inline
def note_amount(state: ClickState, cell: Floats, event: Interaction) -> None:
    amount = min(max(abs(event.weight), math.exp(LEAST_LOG)), math.exp(LEAST_LOG + BINS - 1))
    if cell[AMOUNT] == 0 and event.weight > 0:
        state.users.history[event.user] += 1
        if not cell[IS_PERSONAL]:
            count_pair(state, event, amount)
        cell[AMOUNT] = amount
    elif cell[AMOUNT] > 0 and event.weight != 0 and math.isnan(event.replaced):  # a revised rating is no further event
        cell[AMOUNT] = max(_UNDONE, cell[AMOUNT] + math.copysign(amount, event.weight))
    state.users.largest[event.user] = max(state.users.largest[event.user], cell[AMOUNT])


@kernel
def note(state: ClickState, pair: int, interaction: Interaction) -> None:
    cell = state.pairs[pair]
    if cell[AMOUNT] == 0 and cell[REWARD] == 0:
        cell[TARGET] = 1
    if interaction.outcome == OUTSIDE:
        note_amount(state, cell, interaction)
    else:
        showings = cell[SHOWINGS] + interaction.weight * (interaction.earlier == UNSEEN or confirms_skip(interaction))
        cell[SHOWINGS] = max(showings, interaction.outcome == CLICKED)
        if interaction.outcome == CLICKED:  # a later rating of the same click takes the place of its last reward
            cell[REWARD] -= cell[LAST_REWARD] * (interaction.earlier == CLICKED)
            cell[LAST_REWARD] = reward(interaction.scale, interaction.rating)
            cell[REWARD] += cell[LAST_REWARD]
    if not math.isnan(interaction.rating):
        cell[TARGET] = min(max((as_stars(interaction.scale, interaction.rating) - 1.5) / 2.5, 0.0), 1.0)
    elif interaction.kind & DISLIKES:
        cell[TARGET], cell[REWARD], cell[LAST_REWARD] = _DISLIKED, 0, 0
    elif cell[TARGET] < 0 and interaction.outcome != SKIPPED and not interaction.kind & (KEEPS_ITEM | UNDOES):
        cell[TARGET] = 1


@kernel
def fade(state: ClickState, scale: Scale, user: int, kept: float) -> None:
    """Keep that share of what a user did before their change. Each item follows when it is next refitted."""
    users, stale, fresh_history = state.users, 0, 0
    for pair in users.rows.pair[slice(*span(users.rows, user))]:
        if is_stale(state.changes, user, pair):
            stale += 1
            for column in range(TARGET):
                state.pairs[pair, column] *= kept
        else:
            fresh_history += state.pairs[pair, AMOUNT] > 0
    users.history[user] -= (1 - kept) * max(users.history[user] - fresh_history, 0.0)
    users.forgotten[user] += (1 - kept) * max(stale - users.forgotten[user], 0.0)
    refit_row(state, scale, users, state.items, user)


@inline
def pair_for(state: ClickState, user: int, item: int, bulk: bool) -> int:
    """The number of a pair, which is added if it is new, as are its rows."""
    users, items, missed = state.users, state.items, state.outside[PAIRS] * (not bulk)
    if items.rows.length[item] == 0:
        items.seed[item], items.missed[item] = active_rows(items.rows) % SEEDS, missed
        copy_row(items.seeds, items.seed[item], items.posterior.mean, item)
        add_shift(items.posterior.priors, item, items.posterior.mean, item)
    if users.rows.length[user] == 0:
        users.missed[user] = missed
    by_item = items.rows.length[item] < users.rows.length[user]  # search the shorter row
    pair = find(items.rows, item, user) if by_item else find(users.rows, user, item)
    if pair < 0:
        append(users.rows, user, item)
        pair = append(items.rows, item, user)
    return pair


@inline
def is_personal_user(users: Side, user: int) -> bool:
    return bool(users.rows.length[user] > 0 and users.personal[user] == users.rows.length[user])


@kernel
def mark_pair(state: ClickState, pair: int, interaction: Interaction, is_new: bool) -> None:
    """A pair that a personal event makes is personal. It starts afresh once its user chooses the item for everyone."""
    cell, user, change = state.pairs[pair], interaction.user, 0
    if interaction.kind & PERSONAL:
        change = int64(is_new)
    elif cell[IS_PERSONAL] and interaction.outcome != SKIPPED and interaction.weight > 0:
        change = -1
        state.users.history[user] -= min(cell[AMOUNT] > 0, state.users.history[user])
        cell[:IS_PERSONAL] = 0
    if change:
        cell[IS_PERSONAL] += change
        state.users.personal[user] += change
        state.items.personal[interaction.item] += change
        state.outside[PERSONAL_PAIRS] += change


@kernel
def learn_personal(state: ClickState, pair: int, interaction: Interaction) -> None:
    """Only the user's vector moves."""
    user, item = interaction.user, interaction.item
    before = evidence(state, user, item, pair, False)
    note(state, pair, interaction)
    after = evidence(state, user, item, pair, False)
    update(state, interaction.scale, int64(0), user, item, (after[0] - before[0], after[1] - before[1]), int64(0))


@kernel
def learn(state: ClickState, interaction: Interaction) -> None:
    P, Q, scale = state.users.posterior.mean, state.items.posterior.mean, interaction.scale
    user, item, first = interaction.user, interaction.item, interaction.earlier == UNSEEN
    is_personal = interaction.kind & PERSONAL
    if is_personal and not state.items.rows.length[item]:  # the item has no vector to learn from yet
        return
    pairs, was_personal_user = pair_count(state.users.rows), is_personal_user(state.users, user)
    pair = pair_for(state, user, item, interaction.bulk)
    was_personal = state.pairs[pair, IS_PERSONAL]
    if is_personal or was_personal:
        mark_pair(state, pair, interaction, pair_count(state.users.rows) > pairs)
    state.outside[PERSONAL_USERS] += int64(is_personal_user(state.users, user)) - int64(was_personal_user)
    if interaction.bulk:
        note(state, pair, interaction)
        return
    if state.pairs[pair, IS_PERSONAL]:
        learn_personal(state, pair, interaction)
        return
    if is_personal and not interaction.kind & (DISLIKES | UNDOES):  # it would change what the pair tells its item
        return
    if was_personal:
        refit_row(state, scale, state.users, state.items, user)
    was_user, was_item = evidence(state, user, item, pair, False), evidence(state, user, item, pair, True)
    earned, ratio, largest = state.pairs[pair, REWARD], 1.0, state.users.largest[user]
    note(state, pair, interaction)
    follow_density(state, False)
    if interaction.outcome != OUTSIDE:
        predicted, earned = dot(P, user, Q, item), state.pairs[pair, REWARD] - earned
        count_trial(state.trials, item, opens_slate(interaction), first, predicted, earned)
        if first:
            ratio = ratio_of_click(state.changes, user, predicted, dot(state.changes.typical, 0, Q, item), earned)
    for_user, for_item = evidence(state, user, item, pair, False), evidence(state, user, item, pair, True)
    update(state, scale, int64(0), user, item, (for_user[0] - was_user[0], for_user[1] - was_user[1]), state.revisits)
    update(state, scale, int64(1), item, user, (for_item[0] - was_item[0], for_item[1] - was_item[1]), state.revisits)
    if 0 < largest < 0.99 * typical_for(state, user):  # the weights of all their other pairs have changed
        refit_row(state, scale, state.users, state.items, user)
    kept = observe(state.changes, P, user, pair, ratio) if state.changes.most_hazard else 1.0
    if kept < 1:
        fade(state, scale, user, kept)


@kernel
def learn_context(state: ClickState, context: Context, interaction: Interaction) -> None:
    if interaction.outcome != interaction.earlier:
        Q, item, first = state.items.posterior.mean, interaction.item, interaction.earlier == UNSEEN
        earned = reward(interaction.scale, math.nan) * (interaction.outcome == CLICKED)
        error = earned - first * dot(state.users.posterior.mean, interaction.user, Q, item)
        note_context(state.contexts, context, Q, item, error, first)


@kernel
def expected_user(state: ClickState, user: int, out: Floats) -> None:
    """Traits say how a user differs from the average one, whom history sets well apart from the prior."""
    priors = state.users.posterior.priors
    copy_row(state.users.posterior.mean, user, out, 0)
    if state.users.rows.length[user] == 0 and is_described(priors, user):
        for a in range(state.k):
            out[0, a] += history_share(state) * intercept(priors, a)


@inline
def learned_norm(state: ClickState, user: int) -> float:
    """The squared length of a user's factors, less what their traits gave them."""
    P, own = state.users.posterior.mean, state.work.before
    own[0] = 0
    add_shift(state.users.posterior.priors, user, own, 0)
    for a in range(state.k):
        own[0, a] = (P[user, a] - own[0, a]) * (a > 0)
    return dot(own, 0, own, 0)


@kernel
def user_query(state: ClickState, user: int) -> tuple[float, float, float]:
    """Put a user's vector in `work.user`. Returns the bonus's weights, of an item's two variances and its traits."""
    P, has_traits = state.work.user, len(state.items.posterior.priors.lead) > 0
    expected_user(state, user, P)
    of_popularity = state.exploration**2 * min(P[0, 0] ** 2, 1)
    of_factors = state.exploration**2 * c.FACTOR_VARIANCE_SHARE * learned_norm(state, user)
    is_early = has_traits and state.outside[PAIRS] < c.FEW_OUTSIDE_PAIRS * active_rows(state.items.rows)
    of_traits = is_early * c.TRAIT_BONUS * state.exploration * P[0, 0] * c.POPULARITY_PRECISION
    return np.float32(of_popularity), np.float32(of_factors), np.float32(of_traits)  # type: ignore[return-value]


@kernel
def score_optimistically(
    state: ClickState, P: Floats, weights: tuple[float, float, float], candidates: Ints, scores: Floats, bonuses: Floats
) -> None:
    """For the vector in `P`, and the `weights` of its bonus. `bonuses` get what comes of the items' variances."""
    of_popularity, of_factors, of_traits = weights
    variance = state.items.variance
    dots(P, 0, state.items.posterior.mean, candidates, scores)
    for n in range(len(candidates)):
        bonuses[n] = of_popularity * variance[candidates[n], 0] + of_factors * variance[candidates[n], 1]
    for n in range(len(candidates)):  # on its own, this loop is vectorised
        bonuses[n] = math.sqrt(np.float32(bonuses[n]))
        scores[n] = np.float32(scores[n]) + np.float32(bonuses[n])
    if of_traits:
        lead = state.items.posterior.priors.lead
        for n in range(len(candidates)):
            scores[n] += of_traits * lead[candidates[n]] * variance[candidates[n], 0]


@kernel
def score(state: ClickState, query: Query) -> float:
    weights = user_query(state, query.user)
    score_optimistically(state, state.work.user, weights, query.candidates, query.scores, query.bonuses)
    ask_for_trial(state.trials, query, state.work.chosen)
    place_exploration(query, state.place, state.work.chosen)
    return 0.0


@kernel
def fold_in(state: ClickState, items: Ints, P: Floats) -> None:
    """Move the vector in `P` to where it would be for a new user with one typical event on each of the items."""
    work, count = state.work.solver, min(len(items), len(state.work.solver.weights))
    density = math.sqrt(state.outside[DENSITY] / c.REFERENCE_DENSITY)
    half = min(c.HALF_HISTORY, c.HALF_CATALOGUE * active_rows(state.items.rows))
    zero = c.ZERO_WEIGHT * density * count / (count + half)
    work.weights[:count] = c.OUTSIDE_WEIGHT
    work.weighted_targets[:count] = c.OUTSIDE_WEIGHT
    gather(state.items.posterior, items[:count], work)
    system, gram = work.system.reshape(-1), state.items.gram.reshape(-1)
    for at in range(len(gram)):
        system[at] += zero * gram[at]
    outside = c.OUTSIDE_WEIGHT * count + zero * state.items.total[0]
    precision = state.regularization + c.PRECISION_PER_OUTSIDE_WEIGHT * density * outside
    for a in range(state.k):
        add_prior(work.system, a, precision if a else c.ACTIVITY_PRECISION, P[0, a])
    solve(work.system, state.k, P[0])


@kernel
def place_items(state: ClickState, rows: Ints, Q: Floats) -> None:
    for n, row in enumerate(rows):
        copy_row(state.items.posterior.mean, row, state.work.before, 0)
        copy_row(Q, n, state.items.posterior.mean, row)
        update_gramian(state.items, int64(row), state.work.before[0], exposure(state, state.items, row))


@kernel
def review_totals(state: ClickState) -> None:
    """After an import."""
    find_typical(state.outside)
    follow_density(state, True)
    users, total = state.users, 0.0
    for user in users.rows.active[: active_rows(users.rows)]:
        total += users.history[user] * exposure(state, users, user)
    state.outside[USUAL_EXPOSURE] = total / max(state.outside[PAIRS], 1.0)


def fit(state: ClickState, scale: Scale, sweeps: int = IMPORT_SWEEPS) -> None:
    review_totals(state)
    for n in steps("Fitting", sweeps, show=state.outside[PAIRS] > LONG_FIT):
        for of_items in 0, 1:
            sweep(state, scale, of_items, n == sweeps - 1)


def vectors_of(state: ClickState, of_items: int, rows: Ints) -> Floats:
    X = (state.items if of_items else state.users).posterior.mean[rows]
    for at in () if of_items else np.flatnonzero(state.users.rows.length[rows] == 0):
        expected_user(state, int(rows[at]), X[at : at + 1])
    return X


def noise(state: ClickState) -> float:
    return 1 / c.OUTSIDE_WEIGHT


def units(scale: Scale) -> tuple[float, float]:
    """The offset and the factor that make a score of a product of vectors."""
    return 0.0, 1.0
