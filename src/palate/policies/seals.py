"""SeALS: sequential ALS-WR with ε-greedy exploration (Guillou 2016, algorithms 6 to 8).

    minimise Σ (r − U_u·V_i)² + λ (Σ n_u ‖U_u‖² + Σ n_i ‖V_i‖²), with r in stars

A list is random with probability ε = min(1, α / t). Every `period` ratings, one pass of alternating least
squares updates a random share of the users, then of the items.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.batched_cholesky import enter, new_batch, solve_batch
from palate.kernels.contract import Interaction, Query, Scale, from_stars, to_stars
from palate.kernels.draws import below, normal, stream, uniform
from palate.kernels.jit import kernel
from palate.kernels.lanes import LANES, vectors
from palate.kernels.least_squares import accumulate, clear, dot, dots, new_system
from palate.kernels.rows import Ratings, Rows, active_rows, fetch_row, new_ratings, pair_of, rate, span
from palate.policies.base import Learner, Policy, Task
from palate.settings import setting

IMPORT_SWEEPS = 15


class SeALSWork(NamedTuple):
    system: Floats
    batch: Floats
    ones: Floats
    stars: Floats


class SeALSState(NamedTuple):
    ratings: Ratings
    U: Floats
    V: Floats
    steps: Ints
    rng: Ints
    work: SeALSWork
    factors: int
    regularization: float
    alpha: float
    period: int
    share: float


@kernel
def score(state: SeALSState, query: Query) -> float:
    U, V, user, scores = state.U, state.V, query.user, query.scores
    if dot(U, user, U, user) > 0:
        dots(U, user, V, query.candidates, scores)
    else:
        # No pass has reached this user yet. The first factor starts as the item's mean, and stays close to it.
        for n, item in enumerate(query.candidates):
            scores[n] = V[item, 0]
    for n in range(len(scores)):
        scores[n] = from_stars(query.scale, scores[n])
    return min(1.0, state.alpha / (state.steps[0] + 1))


@kernel
def solve_rows(state: SeALSState, scale: Scale, rows: Rows, X: Floats, Y: Floats, share: float) -> None:
    """Refit a random share of the rows of X to their ratings, with Y held still."""
    work, active = state.work, rows.active[: active_rows(rows)]
    count = min(len(active), int(share * len(active) + uniform(state.rng)))
    for n in range(count if count < len(active) else 0):
        swap = n + below(state.rng, len(active) - n)
        active[n], active[swap] = active[swap], active[n]
    offset, factor = to_stars(scale, 0.0), to_stars(scale, 1.0) - to_stars(scale, 0.0)  # to divide only once
    for n in range(count):
        fetch_row(rows, active[min(n + 2, count - 1)])
        start, stop = span(rows, active[n])
        for at, pair in enumerate(rows.pair[start:stop]):
            work.stars[at] = offset + factor * state.ratings.mean[pair]
        clear(work.system)
        accumulate(work.system, Y, rows.other[start:stop], work.ones, work.stars)
        enter(work.batch, n % LANES, work.system, state.factors, state.regularization * (stop - start))
        if n % LANES == LANES - 1 or n == count - 1:
            solve_batch(work.batch, state.factors, X, active[n - n % LANES : n + 1])


@kernel
def sweep(state: SeALSState, scale: Scale, share: float) -> None:
    """Algorithm 8."""
    solve_rows(state, scale, state.ratings.by_user, state.U, state.V, share)
    solve_rows(state, scale, state.ratings.by_item, state.V, state.U, share)


@kernel
def learn(state: SeALSState, interaction: Interaction) -> None:
    if state.ratings.by_item.length[interaction.item] == 0:
        # Zhou and others start an item at its mean rating, with small random numbers after it.
        state.V[interaction.item, 0] = to_stars(interaction.scale, interaction.rating)
        for a in range(1, state.factors):
            state.V[interaction.item, a] = 0.1 * normal(state.rng)
    pair = pair_of(state.ratings, interaction.user, interaction.item)
    rate(state.ratings, pair, interaction.rating, not math.isnan(interaction.replaced))
    state.steps[0] += 1
    if state.steps[0] % state.period == 0 and not interaction.bulk:
        sweep(state, interaction.scale, state.share)


class SeALS(Policy):
    """The thesis's policy for single items. The defaults are its settings for MovieLens 1M.

    `regularization` is λ, `period` is T_u and `share` is p.
    """

    name = "seals"
    score = staticmethod(score)
    learn = staticmethod(learn)

    factors: int = setting(15, 1, 256, search=(2, 32))
    regularization: float = setting(0.15, 1e-3, 1e3, search=(0.01, 1))
    alpha: float = setting(8000.0, search=(1, 30_000))
    period: int = setting(1000, 1)
    share: float = setting(1.0, 1e-9, 1)

    def start(self, task: Task) -> SeALSState:
        longest = max(task.users, task.items)
        return SeALSState(
            ratings=new_ratings(task.users, task.items, task.pairs),
            U=vectors(task.users, self.factors),
            V=vectors(task.items, self.factors),
            steps=np.zeros(1, np.int64),
            rng=stream(task.seed, "seals"),
            work=SeALSWork(
                new_system(self.factors),
                new_batch(self.factors),
                np.ones(longest, np.float32),
                np.zeros(longest, np.float32),
            ),
            factors=self.factors,
            regularization=self.regularization,
            alpha=self.alpha,
            period=self.period,
            share=self.share,
        )

    def fit(self, state: SeALSState, scale: Scale) -> None:
        for _ in range(IMPORT_SWEEPS):
            sweep(state, scale, 1.0)

    def learner(self, task: Task, saved: dict[str, Array] | None = None) -> Learner:
        return SeALSLearner(self, task, saved)


class SeALSLearner(Learner):
    def item_embeddings(self) -> tuple[Floats, int]:
        return self.state.V, min(1, self.state.factors - 1)
