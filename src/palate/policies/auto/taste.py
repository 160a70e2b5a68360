"""An item's score under `bayes-mf`. A stranger's vector is folded in from the items that they have viewed.

Exploring pays only as far as lists are the way to an item. That far, the chance of a click is told the score at its
optimistic end.
"""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import CLICKED, Interaction
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import vectors
from palate.kernels.least_squares import copy_row, dot
from palate.policies.auto import constants as c
from palate.policies.bayes_mf import click
from palate.policies.bayes_mf.click_model import ClickState, history_share
from palate.signals.base import NOBODY, Feature, Signal, Subject
from palate.signals.shortlist import Shortlist, listed

CURVED, STRAIGHT, CHANCE, LEVEL, PROFILE = range(5)
ALL, IN_LISTS = range(2)
_LOWEST = -0.2  # taste that the blend tells apart


class TasteWork(NamedTuple):
    user: Floats  # the subject's vector
    profile: Floats  # what of that comes of a new user's attributes
    optimism: Floats  # the three weights of `click.score_optimistically`
    bonuses: Floats


class Taste(NamedTuple):
    mf: ClickState
    choices: Floats  # users' recent ones
    work: TasteWork


def new_taste(mf: ClickState) -> Taste:
    bonuses = np.zeros(len(mf.items.variance) + 1, np.float32)
    return Taste(mf, np.zeros(2), TasteWork(vectors(1, mf.k), vectors(1, mf.k), np.zeros(3, np.float32), bonuses))


@inline
def count_choice(taste: Taste, choice: Interaction) -> None:
    kept = 1 - choice.trust / c.CHOICE_MEMORY
    taste.choices[ALL] = kept * taste.choices[ALL] + choice.trust
    taste.choices[IN_LISTS] = kept * taste.choices[IN_LISTS] + choice.trust * (choice.outcome == CLICKED)


@inline
def listed_share(taste: Taste) -> float:
    """Of users' recent choices, those that they made in lists."""
    return (taste.choices[IN_LISTS] + 1) / (taste.choices[ALL] + 1)


@inline
def optimism_share(taste: Taste) -> float:
    """From 0 to 1. It starts once half of all choices are made in lists."""
    return max(2 * listed_share(taste) - 1, 0.0) ** 2


@inline
def history_of(mf: ClickState) -> float:
    """From 0 to 1: how far the store has a history that an item can have missed."""
    return min(history_share(mf) / c.SOME_HISTORY, 1.0)


@inline
def optimism_of(taste: Taste) -> tuple[float, float, float]:
    """Of the subject that was prepared."""
    return taste.work.optimism[0], taste.work.optimism[1], taste.work.optimism[2]


@kernel
def prepare(taste: Taste, subject: Subject) -> None:
    mf, work = taste.mf, taste.work
    work.profile[0] = 0
    if subject.user == NOBODY:
        work.optimism[:] = 0
        copy_row(mf.users.seeds, 0, work.user, 0)
    else:
        of_popularity, of_factors, of_traits = click.user_query(mf, subject.user)
        share = optimism_share(taste)
        work.optimism[0] = share**2 * of_popularity
        work.optimism[1] = share**2 * of_factors
        work.optimism[2] = share * of_traits
        copy_row(mf.work.user, 0, work.user, 0)
    if subject.user == NOBODY or not mf.users.rows.length[subject.user]:
        for a in range(mf.k):
            work.profile[0, a] = work.user[0, a] - mf.users.seeds[0, a]
        if subject.viewed:
            click.fold_in(mf, subject.recent[: subject.viewed], work.user)


@kernel
def describe(taste: Taste, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    """The blend is not told what attributes say of a new user, for it may have been learned before anyone had any.

    In a store with history, an item that missed it gets trials in place of optimism.
    """
    mf, work, items = taste.mf, taste.work, listed(shortlist)
    Q, history = mf.items.posterior.mean, history_of(mf)
    has_profile, is_optimistic = dot(work.profile, 0, work.profile, 0) > 0, work.optimism[0] > 0
    if is_optimistic:
        click.score_optimistically(mf, work.user, optimism_of(taste), items, X[LEVEL], work.bonuses)
    for n, item in enumerate(items):
        score = dot(work.user, 0, Q, item)
        bonus = (X[LEVEL, n] - score) * (1 - history * mf.trials.late[item]) if is_optimistic else 0.0
        of_profile = dot(work.profile, 0, Q, item) if has_profile else np.float32(0)
        X[CURVED, n] = score - of_profile
        X[STRAIGHT, n] = score - of_profile - _LOWEST
        X[CHANCE, n] = X[LEVEL, n] = score + bonus
        X[PROFILE, n] = of_profile


SIGNAL = Signal(
    name="taste",
    features=(
        Feature("curved", prior=1.5, scale=50.0),
        Feature("straight", prior=4.0, scale=2.0),
        Feature("chance", prior=0.0, scale=100.0, from_lists=True, early_prior=2.0),
        Feature("level", prior=0.0, from_lists=True, early_prior=2.0),
        Feature("profile", prior=16.0, from_lists=True, early_prior=0.0),
    ),
    start=new_taste,
    prepare=prepare,
    describe=describe,
)
