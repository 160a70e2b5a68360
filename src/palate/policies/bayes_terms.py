"""A score of `bayes-mf`, taken apart (after Hu, Koren and Volinsky 2008, section 5).

A user's vector solves A p = Σ_j pull_j q_j + Λ (prior mean + Σ_traits x effect). So p·q_i is a sum with one term for
each past item, one for each of the user's traits, and one for the prior, which is what a stranger would get. The
item's own equations give, in the same way, the part that each of its traits has in the same score.
"""

from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Scale
from palate.kernels.links import traits_of
from palate.kernels.rows import cells_of
from palate.policies.base import Terms


class Equations(NamedTuple):
    inverse: Floats  # A⁻¹
    others: Ints
    pulls: Floats
    usual: Floats  # Λ × the prior mean of a row without traits
    traits: Ints
    effects: Floats  # Λ × x × effect, for each trait


def equations(model: Any, state: Any, scale: Scale, of_items: int, row: int, mean: Floats) -> Equations:
    side, k, work = (state.items if of_items else state.users), state.k, state.work.solver
    priors, others = side.beliefs.priors, cells_of(side.rows, row)[0]
    traits, strengths = traits_of(priors.links, row)
    effects = strengths[:, None] * priors.effect[traits, :k].astype(float)
    if not len(others):
        return Equations(np.eye(k), others, np.zeros(0), mean - effects.sum(axis=0), traits, effects)
    model.pose(state, scale, of_items, row)
    upper, (precision, usual) = np.triu(work.system[:k, :k]), work.prior[:, :k].astype(float)
    inverse = np.linalg.inv(upper + np.triu(upper, 1).T + np.diag(precision))
    usual = usual + priors.centre[0, :k] * bool(len(traits))
    return Equations(inverse, others, work.pulls[: len(others)].copy(), precision * usual, traits, precision * effects)


def terms(model: Any, state: Any, scale: Scale, user: int, items: Ints) -> list[Terms]:
    k, (offset, unit) = state.k, model.units(scale)
    p, Q = (
        model.vectors_of(state, side, np.array(rows))[:, :k].astype(float)
        for side, rows in ((state.users, [user]), (state.items, items))
    )
    own, found = equations(model, state, scale, 0, user, p[0]), []
    liked = own.pulls > 0
    past = own.pulls[liked, None] * state.items.beliefs.mean[own.others[liked], :k]
    for item, q in zip(items.tolist(), Q, strict=True):
        along, theirs = unit * own.inverse @ q, {}
        if len(traits_of(state.items.beliefs.priors.links, item)[0]):
            its = equations(model, state, scale, 1, item, q)
            theirs = dict(zip(its.traits.tolist(), unit * its.effects @ its.inverse @ p[0], strict=True))
        found.append(
            Terms(
                expected=offset + unit * p[0] @ q,
                popular=own.usual @ along,
                past=(own.others[liked], past @ along),
                user_traits=dict(zip(own.traits.tolist(), own.effects @ along, strict=True)),
                item_traits=theirs,
            )
        )
    return found
