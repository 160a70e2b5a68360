"""The rating objective's model.

    stars − 3 = user bias + item bias + user · item factors + the pair's residual + noise

It is written as one product, P_u · Q_i, with P = (bias, 1, factors) and Q = (1, bias, factors). Revisits of old rows
set the priors, by online empirical Bayes. The variances of residual and noise come from prediction errors and from
repeats, so no setting depends on the data set or its scale.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from palate.data.limits import MAX_K
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Scale, to_stars
from palate.kernels.jit import inline
from palate.kernels.lanes import vectors
from palate.kernels.least_squares import FIXED, copy_row
from palate.kernels.rows import Ratings, Rows, active_rows, new_ratings, span
from palate.kernels.tallies import Tallies, new_tallies
from palate.policies.base import Task
from palate.policies.bayes_mf import constants as c
from palate.policies.bayes_mf.change_detection import ChangeDetector, new_change_detector
from palate.policies.bayes_mf.click_likelihood import ClickCounts, new_click_counts
from palate.policies.bayes_mf.context_effects import Contexts, new_contexts
from palate.policies.bayes_mf.exploration import PLACES
from palate.policies.bayes_mf.feature_priors import new_priors
from palate.policies.bayes_mf.posterior import SEEDS, Posterior, Workspace, new_posterior, new_workspace

BIASES = 2

# Running means over one side's rows, of: bias, (bias − its prior mean)², cohort, cohort², cohort × bias,
# and the square of the leading factors.
BIAS, SPREAD, COHORT, COHORT2, CROSS, FACTOR2 = range(6)
# Of the ratings: the variance of a first one about its prediction, and the sum and count for that of repeats.
ERROR, SCATTER, REPEATS = range(3)


class Side(NamedTuple):
    rows: Rows
    posterior: Posterior
    moments: Floats
    born: Ints  # the number of pairs before a row's first
    bias_std: Floats  # by row; 0 for one that was never observed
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
    implied: Floats  # for a pair without a rating: the weight of its clicks and skips, and that times their target
    click_model: ClickCounts
    users: Side
    items: Side
    variances: Floats
    contexts: Contexts
    changes: ChangeDetector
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
def evidence(state: RatingState, scale: Scale, pair: int) -> tuple[float, float]:
    """A pair's weight, and its weight times its target."""
    if state.ratings.times[pair]:
        weight = np.float64(min(state.ratings.times[pair], 1))
        return weight, weight * (to_stars(scale, state.ratings.mean[pair]) - 3)
    return state.implied[pair, 0], state.implied[pair, 1]


@inline
def weigh(state: RatingState, scale: Scale, side: Side, row: int) -> None:
    work, (start, stop) = state.work.solver, span(side.rows, row)
    for n, pair in enumerate(side.rows.pair[start:stop]):
        work.weights[n], work.weighted_targets[n] = evidence(state, scale, pair)


@inline
def set_prior(state: RatingState, side: Side, other: Side, row: int) -> None:
    prior, error = state.work.solver.prior, state.variances[ERROR]
    copy_row(side.seeds, side.born[row] % SEEDS, prior, 1)
    first = error / max(side.moments[FACTOR2], 1 / state.regularization)
    for a in range(2, state.k):
        prior[0, a] = first * (1 + c.PRECISION_STEP * (a - 2))
    prior[0, side.bias], prior[1, side.bias] = error / side.moments[SPREAD], prior_bias(side, side.born[row])
    prior[0, 1 - side.bias], prior[1, 1 - side.bias] = FIXED, 1


@inline
def before_solving(state: RatingState, side: Side, row: int) -> float:
    return state.variances[ERROR]


@inline
def after_solving(state: RatingState, side: Side, row: int) -> None:
    side.bias_std[row] = math.sqrt(side.posterior.variance[row, side.bias])


@inline
def after_revisiting(state: RatingState, side: Side, row: int) -> None:
    """Move the prior of its side towards the row, by one row's share."""
    mean, variance, x = side.posterior.mean[row], side.posterior.variance[row], cohort(side.born[row])
    bias, step = mean[side.bias], 1 / (active_rows(side.rows) + c.PRIOR_ROWS)
    spread = (bias - state.work.solver.prior[1, side.bias]) ** 2 + variance[side.bias]
    size, leading = 0.0, min(c.LEADING_FACTORS, state.k - 2)
    for a in range(leading):
        size += (mean[2 + a] ** 2 + variance[2 + a]) * (1 + c.PRECISION_STEP * a) * c.MEAN_FIELD_CORRECTION / leading
    for at, value in enumerate((np.float64(bias), max(spread, 0.01), x, x * x, x * bias, size)):
        side.moments[at] += step * (value - side.moments[at])


@inline
def after_describing_unmet(state: RatingState, side: Side, row: int) -> None:
    pass


def start(task: Task, settings: Any) -> RatingState:
    factors, regularization = settings.factors, settings.regularization
    k, ratings = factors + 2, new_ratings(task.users, task.items, task.pairs)
    seeds = vectors(2, SEEDS, k)
    seeds[1, :, 2:k] = np.random.default_rng(task.seed).normal(0, 0.01, (SEEDS, factors))

    def side(rows: Rows, n: int, bias: int, spread: float) -> Side:
        priors, moments = (
            new_priors(n, task.features[bias], k, BIASES),
            np.array([0, spread, 0, 0, 0, 1 / regularization]),
        )
        priors.most_variance[:] = c.RATING_TRAIT_VARIANCE[bias]
        posterior = new_posterior(n, task.pairs, k, priors)
        return Side(rows, posterior, moments, np.zeros(n, np.uint32), np.zeros(n, np.float32), seeds[bias], bias)

    solver, (marks, known) = new_workspace(max(task.users, task.items), k), np.zeros((2, task.items + 1), np.uint32)
    return RatingState(
        ratings=ratings,
        tallies=new_tallies(task.pairs),
        implied=np.zeros((task.pairs, 2), np.float32),
        click_model=new_click_counts(),
        users=side(ratings.by_user, task.users, bias=0, spread=0.3),
        items=side(ratings.by_item, task.items, bias=1, spread=0.16),
        variances=np.array([1.0, 0, 0]),
        changes=new_change_detector(
            task.users, task.pairs, k, c.RATING_HAZARD[0], c.RATING_HAZARD[1] * settings.fading
        ),
        contexts=new_contexts(task.items, task.features[2], k),
        work=RatingWork(solver, vectors(1, k), marks, known, np.zeros(MAX_K, np.uint32)),
        k=k,
        regularization=regularization,
        exploration=settings.exploration,
        place=PLACES.index(settings.explore_at),
        revisits=settings.revisits,
    )
