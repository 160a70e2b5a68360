"""A score of `bayes-mf`, taken apart (after Hu, Koren and Volinsky 2008, section 5).

A user's vector solves A p = Σ_j w_j t_j q_j + Λ (prior mean + Σ_traits x effect). So p·q_i is a sum with one term for
each past item, one for each of the user's traits, and one for the prior, which is what a stranger would get. The
item's own equations give, in the same way, the part that each of its traits has in the same score.
"""

from typing import Any

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Scale
from palate.kernels.jit import kernel
from palate.kernels.least_squares import copy_row, copy_system, solve
from palate.kernels.links import traits_of
from palate.kernels.rows import cells_of
from palate.policies.bayes_mf.solver import normal_equations
from palate.policies.capabilities import Attribution


@kernel
def _solve_against(state: Any, scale: Scale, of_items: int, row: int, X: Floats, copy: Floats) -> None:
    """Turn each x of `X` into A⁻¹ x, for a row's A, and leave its prior in the workspace."""
    normal_equations(state, scale, of_items, row)
    work = state.work.solver
    for a in range(state.k):
        work.system[a, a] += work.prior[0, a]
    for n in range(len(X)):
        copy_system(work.system, copy)
        copy_row(X, n, copy, len(copy) - 1)
        solve(copy, state.k, X[n])


def _sensitivity(state: Any, scale: Scale, of_items: int, row: int, X: Floats) -> tuple[Floats, Floats]:
    """How each product with an x of `X` moves with the right side of a row's equations, and with its prior mean."""
    if not (state.items if of_items else state.users).rows.length[row]:
        return X, X
    X, work = X.copy(), state.work.solver
    _solve_against(state, scale, of_items, row, X, np.empty_like(work.system))
    return X, X * work.prior[0]


def _effects(side: Any, row: int) -> tuple[list[int], Floats]:
    traits, strengths = traits_of(side.posterior.priors.links, row)
    return traits.tolist(), strengths[:, None] * side.posterior.priors.effect[traits]


def attribute(objective: Any, state: Any, scale: Scale, user: int, items: Ints) -> Attribution:
    offset, unit = objective.units(scale)
    P, Q = objective.vectors_of(state, 0, np.array([user])), objective.vectors_of(state, 1, items)
    (traits, effects), past, work = _effects(state.users, user), cells_of(state.users.rows, user)[0], state.work.solver
    along, along_prior = _sensitivity(state, scale, 0, user, unit * Q)
    if len(past):
        usual = work.prior[1] + state.users.posterior.priors.centre[0] * bool(traits)
    else:
        usual = P[0] - effects.sum(axis=0)
    liked = work.weighted_targets[: len(past)] > 0
    parts = along @ state.items.posterior.mean[past[liked]].T * work.weighted_targets[: len(past)][liked]
    user_traits = [dict(zip(traits, own, strict=True)) for own in (along_prior @ effects.T).tolist()]
    item_traits = [dict[int, float]() for _ in items]
    for at, item in enumerate(items.tolist()) if state.items.posterior.priors.prior_variance.any() else ():
        traits, effects = _effects(state.items, item)
        if effects.any():
            moved = _sensitivity(state, scale, 1, item, unit * P)[1][0]
            item_traits[at] = dict(zip(traits, (effects @ moved).tolist(), strict=True))
    return Attribution(offset + unit * Q @ P[0], along_prior @ usual, past[liked], parts, user_traits, item_traits)
