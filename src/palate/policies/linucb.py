"""LinUCB with a ridge regression for each item (Li, Chu, Langford and Schapire 2010, algorithm 1).

    score = x·θ_i + exploration × √(xᵀ A_i⁻¹ x),  A_i = λ I + Σ x xᵀ,  θ_i = A_i⁻¹ Σ reward × x

x has a 1, the user's traits and those of the context. A reward runs from 0 for a skip or the lowest rating, to 1 for a
click or the highest. Each trait of items has such a regression too, over all the items that have it. Their mean is an
item's prior mean, which is how a new item gets a score; the paper's hybrid model shares its weights for that.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.contract import DISLIKES, OUTSIDE, SKIPPED, UNSEEN, Interaction, Query, Scale, to_stars
from palate.kernels.jit import inline, kernel
from palate.kernels.links import (
    MAX_CONTEXT,
    Context,
    Descriptions,
    FeatureCapacity,
    Links,
    new_links,
    relink,
    traits_of,
)
from palate.kernels.rows import span
from palate.policies.base import Learner, Policy, Task
from palate.settings import setting

_MOST_TRAITS = 8 * MAX_CONTEXT  # of a context


class Regressions(NamedTuple):
    """A row for each arm. One that has seen nothing is all 0."""

    explained: Floats  # I / λ − A⁻¹
    theta: Floats


class LinUCBWork(NamedTuple):
    x: Floats
    places: Ints  # where x is not 0
    gain: Floats  # A⁻¹ x
    context: Ints  # [how many, the user, the item, the traits] of the interaction that is about to be learned


class LinUCBState(NamedTuple):
    items: Regressions
    traits: Regressions
    user_links: Links
    item_links: Links
    work: LinUCBWork
    exploration: float
    regularization: float


@kernel
def _features(state: LinUCBState, user: int, context: Ints) -> int:
    """Fill `work.x` and `work.places`, and return how many of those there are.

    Users' traits take places from the front and the context's from the back, and then they share them.
    """
    x, links, room = state.work.x, state.user_links, len(state.work.x) - 1
    x[:], count = 0, 0
    for slot in range(*span(links.by_row, user)):
        x[1 + links.by_row.other[slot] % room] += links.strength[links.by_row.pair[slot]]
    for trait in context:
        x[room - trait % room] += 1
    x[0] = 1
    for place in range(len(x)):
        state.work.places[count] = place
        count += x[place] != 0
    return count


@inline
def _gain(state: LinUCBState, arms: Regressions, arm: int, places: Ints) -> tuple[float, float]:
    """Fill `work.gain`. Returns x·θ and xᵀ A⁻¹ x."""
    x, gain, mean, variance = state.work.x, state.work.gain, 0.0, 0.0
    for a in range(len(x)):
        gain[a] = x[a] / state.regularization
    for b in places:
        for a in range(len(x)):
            gain[a] -= x[b] * arms.explained[arm, b, a]
    for a in range(len(x)):
        mean, variance = mean + x[a] * arms.theta[arm, a], variance + gain[a] * x[a]
    return mean, max(variance, 0.0)


@kernel
def _prior_part(state: LinUCBState, item: int) -> float:
    """After `_gain` for the item: λ xᵀ A⁻¹ θ₀, where θ₀ is the mean θ of its traits."""
    links, total, strength = state.item_links, 0.0, 1e-9
    for slot in range(*span(links.by_row, item)):
        weight, trait = links.strength[links.by_row.pair[slot]], links.by_row.other[slot]
        strength += weight
        for a in range(len(state.work.gain)):
            total += weight * state.work.gain[a] * state.traits.theta[trait, a]
    return state.regularization * total / strength


@kernel
def score(state: LinUCBState, query: Query) -> float:
    places = state.work.places[: _features(state, query.user, query.context)]
    for n, item in enumerate(query.candidates):
        mean, variance = _gain(state, state.items, item, places)
        query.scores[n] = mean + _prior_part(state, item) + state.exploration * math.sqrt(variance)
    return 0.0


@kernel
def _update(state: LinUCBState, arms: Regressions, arm: int, places: Ints, reward: float, is_new: bool) -> None:
    """A correction adds only its change in the reward. A⁻¹ moves by the formula of Sherman and Morrison."""
    x, gain = state.work.x, state.work.gain
    mean, variance = _gain(state, arms, arm, places)
    step = (reward - mean) / (1 + variance) if is_new else reward
    for a in range(len(x)):
        arms.theta[arm, a] += step * gain[a]
        for b in range(len(x) * is_new):
            arms.explained[arm, a, b] += gain[a] * gain[b] / (1 + variance)


@inline
def _reward(scale: Scale, outcome: int, rating: float) -> float:
    return 1.0 * (outcome != SKIPPED) if math.isnan(rating) else (to_stars(scale, rating) - 1) / 4


@kernel
def learn(state: LinUCBState, interaction: Interaction) -> None:
    user, item, told, links = interaction.user, interaction.item, state.work.context, state.item_links
    context = told[3 : 3 + told[0] * (told[1] == user and told[2] == item)]
    places = state.work.places[: _features(state, user, context)]
    told[0], reward = 0, _reward(interaction.scale, interaction.outcome, interaction.rating)
    if interaction.outcome == OUTSIDE and math.isnan(interaction.rating):
        reward *= interaction.weight > 0 and not interaction.kind & DISLIKES
    is_new = interaction.earlier == UNSEEN and math.isnan(interaction.replaced)
    reward -= 0.0 if is_new else _reward(interaction.scale, interaction.earlier, interaction.replaced)
    _update(state, state.items, item, places, reward, is_new)
    for slot in range(*span(links.by_row, item)):
        if links.strength[links.by_row.pair[slot]]:
            _update(state, state.traits, links.by_row.other[slot], places, reward, is_new)


class LinUCB(Policy):
    """A contextual bandit. `regularization` is λ. x has `features` places, and an item takes their square in memory."""

    name = "linucb"
    score = staticmethod(score)
    learn = staticmethod(learn)
    hears_clicks = True
    personal = False

    exploration: float = setting(0.2, 0, 100, search=(0.03, 2))
    regularization: float = setting(3.0, 1e-2, 1e6, search=(0.3, 30))
    features: int = setting(24, 2, 256)

    def start(self, task: Task) -> LinUCBState:
        d, (of_users, of_items, _) = self.features, task.features
        items, traits = (Regressions(np.zeros((n, d, d)), np.zeros((n, d))) for n in (task.items, of_items.traits))
        work = LinUCBWork(np.zeros(d), np.zeros(d + 1, np.int64), np.zeros(d), np.zeros(3 + _MOST_TRAITS, np.uint32))
        links = new_links(task.users, of_users), new_links(task.items, of_items)
        return LinUCBState(items, traits, *links, work, self.exploration, self.regularization)

    def learner(self, task: Task, saved: dict[str, Array] | None = None) -> Learner:
        return LinUCBLearner(self, task, saved)


class LinUCBLearner(Learner):
    """It meets `UsesFeatures` and `UsesContext`."""

    def links(self, side: int) -> Links:
        return self.state.item_links if side else self.state.user_links

    def describe(self, side: int, given: Descriptions, needed: FeatureCapacity, scale: Scale) -> None:
        self.reserve_features(side, needed)
        for n in range(len(given.rows)):
            relink(self.links(side), given, n)

    def knows_by_traits(self, user: int) -> bool:
        return len(traits_of(self.links(0), user)[0]) > 0

    def learn_context(self, context: Context, known: FeatureCapacity, interaction: Interaction) -> None:
        told = len(context.traits), interaction.user, interaction.item, *context.traits
        self.state.work.context[: len(told)] = told

    def context_shifts(self, context: Context, scale: Scale, items: int) -> Floats:
        """None, for `score` is given the context itself."""
        return np.zeros(items)
