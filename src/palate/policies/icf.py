"""Interactive collaborative filtering (Zhao, Zhang and Wang 2013): a bandit on each user's posterior, given the items.

    A = Σ V_i V_iᵀ + λ I,  mean = A⁻¹ (Σ r V_i + λ Ū),  over the user's ratings, in stars
    thompson:  score = V_i·U,  U ~ N(mean, deviation² A⁻¹)
    ucb:       score = V_i·mean + deviation × √(V_iᵀ A⁻¹ V_i)

The paper learns the items V from a training set. Here there may be none, so they are refitted as in SeALS, and an
item's own uncertainty, deviation² / (its ratings + 1), is drawn or added too. Ū is the mean user.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import Interaction, Query, Scale, from_stars, to_stars
from palate.kernels.draws import normal
from palate.kernels.jit import kernel
from palate.kernels.lanes import vectors
from palate.kernels.least_squares import accumulate, add_prior, clear, dot, sample, solve, variance_along
from palate.kernels.rows import active_rows, span
from palate.kernels.selection import SAMPLED
from palate.policies import seals
from palate.policies.base import Policy, Task
from palate.settings import choice, setting

_UNRATED = 3.5  # stars


class ICFState(NamedTuple):
    mf: seals.SeALSState
    typical: Floats  # Ū, less the vector (1, 0, …) with which an item's first factor is its mean rating
    work: Floats
    samples: bool
    deviation: float
    regularization: float


@kernel
def _set_typical(state: ICFState) -> None:
    users, typical = state.mf.ratings.by_user, state.typical
    typical[:] = 0
    for user in users.active[: active_rows(users)]:
        for a in range(state.mf.factors):
            typical[a] += (state.mf.U[user, a] - (a == 0)) / active_rows(users)


@kernel
def learn(state: ICFState, interaction: Interaction) -> None:
    seals.learn(state.mf, interaction)
    if state.mf.steps[0] % state.mf.period == 0 and not interaction.bulk:
        _set_typical(state)


@kernel
def score(state: ICFState, query: Query) -> float:
    mf, work, user = state.mf, state.mf.work, state.work
    start, stop = span(mf.ratings.by_user, query.user)
    noise = max(state.deviation, 1e-3) ** 2
    for at, pair in enumerate(mf.ratings.by_user.pair[start:stop]):
        work.stars[at] = to_stars(query.scale, mf.ratings.mean[pair])
    clear(work.system)
    accumulate(work.system, mf.V, mf.ratings.by_user.other[start:stop], work.ones, work.stars)
    for a in range(mf.factors):
        add_prior(work.system, a, state.regularization, state.typical[a] + (a == 0))
    if state.samples:
        for a in range(work.system.shape[0]):
            for b in range(work.system.shape[1]):
                work.system[a, b] /= noise
        sample(work.system, mf.factors, user[0], query.rng)
    else:
        solve(work.system, mf.factors, user[0])
    for n, item in enumerate(query.candidates):
        ratings = mf.ratings.by_item.length[item]
        stars, variance = dot(user, 0, mf.V, item) if ratings else _UNRATED, 1 / (ratings + 1)
        if not state.samples:
            variance += variance_along(work.system, mf.factors, mf.V[item], user[1])
        luck = normal(query.rng) if state.samples else 1.0
        query.scores[n] = from_stars(query.scale, stars + luck * state.deviation * math.sqrt(variance))
    return SAMPLED if state.samples else 0.0


class ICF(Policy):
    """`regularization` is λ, and `deviation` sets how much it explores. Items are refitted each `period` ratings."""

    name = "icf"
    score = staticmethod(score)
    learn = staticmethod(learn)

    strategy: str = choice("thompson", "ucb")
    factors: int = setting(10, 1, 256, search=(2, 32))
    regularization: float = setting(5.0, 1e-3, 1e6, search=(0.3, 100))
    deviation: float = setting(0.3, 0, 100, search=(0.05, 2))
    period: int = setting(250, 1)

    def start(self, task: Task) -> ICFState:
        mf, samples = seals.SeALS(factors=self.factors, period=self.period).start(task), self.strategy == "thompson"
        return ICFState(
            mf, np.zeros(self.factors), vectors(2, self.factors), samples, self.deviation, self.regularization
        )

    def fit(self, state: ICFState, scale: Scale) -> None:
        seals.SeALS().fit(state.mf, scale)
        _set_typical(state)
