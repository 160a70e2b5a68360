"""Particle Thompson sampling for matrix factorization (Kawale, Bui, Kveton, Tran-Thanh and Chawla 2015).

    r ~ N(U_u·V_i, noise), in stars, with independent Gaussian factors

Each particle is a whole (U, V). To recommend, one particle draws the user's factors given its V. A rating
weighs each particle by how well it predicted it, with the user's factors integrated out; then every particle
redraws that user's and that item's factors. This is the paper's non-Bayesian version, with a prior
centred on 3 stars and two savings:
particles are resampled only once half of them have died out, and an item is redrawn once its ratings have
grown by the share `refresh`.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import Interaction, Query, Scale, from_stars, to_stars
from palate.kernels.draws import normal, stream, uniform
from palate.kernels.jit import kernel
from palate.kernels.lanes import vectors
from palate.kernels.least_squares import (
    accumulate,
    add_prior,
    clear,
    copy_row,
    dot,
    eliminate,
    new_system,
    sample,
    substitute,
    variance_along,
)
from palate.kernels.rows import Ratings, Rows, active_rows, new_ratings, pair_of, rate, span
from palate.kernels.selection import SAMPLED
from palate.policies.base import Policy, Task
from palate.settings import setting

LEVEL = math.sqrt(3)  # the first factor's prior mean; at 0 an unrated item would be expected to get 0 stars
JOURNAL = 4096
IMPORT_SWEEPS = 10


class PTSWork(NamedTuple):
    system: Floats
    vectors: Floats
    rows: Ints
    weights: Floats
    weighted_targets: Floats
    offspring: Ints


class PTSState(NamedTuple):
    ratings: Ratings
    U: Floats  # row `user * particles + particle`
    V: Floats
    weight: Floats  # of each particle; they sum to 1
    # Copying a particle costs only the rows that changed since the two were last alike.
    steps: Ints
    journal: Ints  # the user and item of each recent step
    alike: Ints  # for two particles, the last step at which they were the same
    rated: Ints  # each item's number of ratings
    redraw_at: Ints  # and the number at which it is next redrawn
    rng: Ints
    work: PTSWork
    factors: int
    noise: float
    prior: float
    refresh: float


@kernel
def posterior(state: PTSState, scale: Scale, rows: Rows, row: int, Y: Floats, particle: int) -> None:
    """Leave in `work.system` a row's posterior, given the particle's other side Y."""
    work, (start, stop) = state.work, span(rows, row)
    for at, pair in enumerate(rows.pair[start:stop]):
        work.rows[at] = rows.other[start + at] * len(state.weight) + particle
        work.weights[at] = state.ratings.times[pair] / state.noise
        work.weighted_targets[at] = work.weights[at] * to_stars(scale, state.ratings.mean[pair])
    clear(work.system)
    accumulate(work.system, Y, work.rows[: stop - start], work.weights, work.weighted_targets)
    for a in range(state.factors):
        add_prior(work.system, a, 1 / state.prior, LEVEL if a == 0 else 0.0)


@kernel
def redraw(state: PTSState, scale: Scale, rows: Rows, row: int, X: Floats, Y: Floats) -> None:
    for particle in range(len(state.weight)):
        posterior(state, scale, rows, row, Y, particle)
        sample(state.work.system, state.factors, X[row * len(state.weight) + particle], state.rng)


@kernel
def score(state: PTSState, query: Query) -> float:
    particles, user = len(state.weight), state.work.vectors
    particle, left = 0, uniform(query.rng) - state.weight[0]
    while left > 0 and particle < particles - 1:
        particle += 1
        left -= state.weight[particle]
    posterior(state, query.scale, state.ratings.by_user, query.user, state.V, particle)
    sample(state.work.system, state.factors, user[0], query.rng)
    spread = math.sqrt(state.prior * dot(user, 0, user, 0))  # of U·V, for a V from the prior
    for n, item in enumerate(query.candidates):
        if state.rated[item]:
            stars = dot(user, 0, state.V, item * particles + particle)
        else:
            stars = LEVEL * user[0, 0] + spread * normal(query.rng)
        query.scores[n] = from_stars(query.scale, stars)
    return SAMPLED


@kernel
def reweigh(state: PTSState, interaction: Interaction) -> None:
    work, k, particles = state.work, state.factors, len(state.weight)
    highest = -math.inf
    for particle in range(particles):
        item = interaction.item * particles + particle
        posterior(state, interaction.scale, state.ratings.by_user, interaction.user, state.V, particle)
        eliminate(work.system, k, work.vectors[0])
        substitute(work.system, k, work.vectors[0])
        error = to_stars(interaction.scale, interaction.rating) - dot(work.vectors, 0, state.V, item)
        variance = state.noise + variance_along(work.system, k, state.V[item], work.vectors[1])
        state.weight[particle] = math.log(state.weight[particle]) - (error**2 / variance + math.log(variance)) / 2
        highest = max(highest, state.weight[particle])
    for particle in range(particles):
        state.weight[particle] = math.exp(state.weight[particle] - highest)
    total = state.weight.sum()
    for particle in range(particles):
        state.weight[particle] /= total


@kernel
def copy_particle(state: PTSState, source: int, target: int) -> None:
    particles, now, since = len(state.weight), state.steps[0], state.alike[source, target]
    if max(0, now - JOURNAL) <= since:
        for step in range(since, now):
            for X, row in (
                (state.U, state.journal[step % JOURNAL, 0]),
                (state.V, state.journal[step % JOURNAL, 1]),
            ):
                copy_row(X, row * particles + source, X, row * particles + target)
    else:
        for X, rows in (state.U, state.ratings.by_user), (state.V, state.ratings.by_item):
            for row in rows.active[: active_rows(rows)]:
                copy_row(X, row * particles + source, X, row * particles + target)
    for other in range(particles):
        state.alike[target, other] = state.alike[other, target] = state.alike[source, other]
    state.alike[source, target] = state.alike[target, source] = now - 1  # this step's redraws follow


@kernel
def resample(state: PTSState) -> None:
    """Systematic resampling, in place: each further offspring takes the place of a particle that has none."""
    particles, offspring = len(state.weight), state.work.offspring
    reached, placed = uniform(state.rng), 0
    for particle in range(particles):
        reached += particles * state.weight[particle]
        offspring[particle] = (particles if particle == particles - 1 else min(int(reached), particles)) - placed
        placed += offspring[particle]
    target = 0
    for source in range(particles):
        for _ in range(1, offspring[source]):
            while offspring[target]:
                target += 1
            copy_particle(state, source, target)
            target += 1
    state.weight[:] = 1 / particles


@kernel
def learn(state: PTSState, interaction: Interaction) -> None:
    ratings, item = state.ratings, interaction.item
    if state.rated[item] == 0:
        redraw(state, interaction.scale, ratings.by_item, item, state.V, state.U)  # from the prior
    if not interaction.bulk:
        reweigh(state, interaction)
    rate(ratings, pair_of(ratings, interaction.user, item), interaction.rating, not math.isnan(interaction.replaced))
    state.rated[item] += 1
    state.journal[state.steps[0] % JOURNAL, 0], state.journal[state.steps[0] % JOURNAL, 1] = interaction.user, item
    state.steps[0] += 1
    if interaction.bulk:
        return
    concentration = 0.0
    for weight in state.weight:
        concentration += weight * weight
    if concentration * len(state.weight) > 2:
        resample(state)
    redraw(state, interaction.scale, ratings.by_user, interaction.user, state.U, state.V)
    if state.rated[item] >= state.redraw_at[item]:
        state.redraw_at[item] = state.rated[item] + int(state.refresh * ratings.by_item.length[item])
        redraw(state, interaction.scale, ratings.by_item, item, state.V, state.U)


@kernel
def sweep(state: PTSState, scale: Scale) -> None:
    """One pass of Gibbs sampling in every particle."""
    by_user, by_item = state.ratings.by_user, state.ratings.by_item
    for rows, X, Y in (by_user, state.U, state.V), (by_item, state.V, state.U):
        for row in rows.active[: active_rows(rows)]:
            redraw(state, scale, rows, int64(row), X, Y)
    state.alike[:] = -1


class PTS(Policy):
    """Thompson sampling over whole factorizations. `noise` and `prior` are variances, in stars.

    A `refresh` of 0 redraws the item after every rating as the paper does, at a cost that grows with its raters.
    """

    name = "pts"
    score = staticmethod(score)
    learn = staticmethod(learn)

    factors: int = setting(15, 1, 256)
    particles: int = setting(30, 1, 1000)
    noise: float = setting(0.5, 1e-2, 100, search=(0.1, 2))
    prior: float = setting(0.07, 1e-3, 100, search=(0.01, 1))
    refresh: float = setting(0.02, 0, 1)

    def start(self, task: Task) -> PTSState:
        longest, particles = max(task.users, task.items), self.particles
        return PTSState(
            ratings=new_ratings(task.users, task.items, task.pairs),
            U=vectors(task.users * particles, self.factors),
            V=vectors(task.items * particles, self.factors),
            weight=np.full(particles, 1 / particles),
            steps=np.zeros(1, np.int64),
            journal=np.zeros((JOURNAL, 2), np.int64),
            alike=np.zeros((particles, particles), np.int64),
            rated=np.zeros(task.items, np.int64),
            redraw_at=np.zeros(task.items, np.int64),
            rng=stream(task.seed, "pts"),
            work=PTSWork(
                system=new_system(self.factors),
                vectors=vectors(2, self.factors),
                rows=np.zeros(longest, np.uint32),
                weights=np.zeros(longest, np.float32),
                weighted_targets=np.zeros(longest, np.float32),
                offspring=np.zeros(particles, np.int64),
            ),
            factors=self.factors,
            noise=self.noise,
            prior=self.prior,
            refresh=self.refresh,
        )

    def fit(self, state: PTSState, scale: Scale) -> None:
        for _ in range(IMPORT_SWEEPS):
            sweep(state, scale)
