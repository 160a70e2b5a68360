"""A target policy's probabilities for a logged list, and for a whole file of them."""

import math
from typing import NamedTuple

import numpy as np

from palate.evaluation.off_policy.logged_lists import LoggedLists, TargetProbabilities
from palate.evaluation.off_policy.rewards import Rewards
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import CLICKED, SKIPPED, Handle, Scale, call_score, new_interaction, new_query, tell
from palate.kernels.jit import inline, kernel
from palate.kernels.selection import top


@inline
def _add(model: Rewards, target: TargetProbabilities, at: int, term: int, amount: float) -> None:
    target.design[term] += amount
    target.direct[at] += amount * model.weights[model.folds[at], term]


@kernel
def add_probabilities(
    shown: LoggedLists,
    model: Rewards,
    target: TargetProbabilities,
    at: int,
    items: Ints,
    scores: Floats,
    epsilon: float,
) -> None:
    """Fill in `target` for list `at`, from a policy's `scores` of the eligible `items`.

    Its random lists and its ties are averaged over exactly. Scores that are a draw stand for the policy as they are.
    """
    n, deepest, places, epsilon = len(items), 0, 0, 0.0 if math.isnan(epsilon) else epsilon
    for row in range(shown.starts[at], shown.starts[at + 1]):
        deepest = max(deepest, shown.positions[row] + 1)
    top(scores, np.uint64(0), target.chosen[: min(deepest, n)])
    for row in range(shown.starts[at], shown.starts[at + 1]):
        if shown.positions[row] < n:
            level, equals = scores[target.chosen[shown.positions[row]]], 0
            for c in range(n):
                equals += scores[c] == level
            for c in range(n):
                chance = epsilon / n + (1 - epsilon) / equals * (scores[c] == level)
                target.mass[items[c]] += chance
                target.chances[row] += chance * (items[c] == shown.items[row])
            places += 1
            _add(model, target, at, 1 + shown.positions[row], 1.0)
    _add(model, target, at, 0, places)
    for feature in shown.features[at]:
        if feature >= 0:
            _add(model, target, at, model.first_feature + feature, places)
            for cross in range(model.cross_starts[feature], model.cross_starts[feature + 1]):
                _add(model, target, at, model.first_cross + cross, target.mass[model.cross_items[cross]])
    for item in items:
        _add(model, target, at, model.first_item + item, target.mass[item])
        target.mass[item] = 0


class Walk(NamedTuple):
    """A pass over a file, in which every item is eligible for every list."""

    users: Ints  # by list
    bars: Floats  # by row: the policy hears it if its own chance of showing it is above this
    k: int
    items: Ints
    scores: Floats
    bonuses: Floats
    trial: Ints
    rng: Ints


@kernel
def walk(
    policy: Handle,
    due: Ints,
    shown: LoggedLists,
    model: Rewards,
    target: TargetProbabilities,
    own: Walk,
    scale: Scale,
    first: int,
) -> int:
    """Judge and then teach the lists from `first` on, until the policy's refit is `due`, and return the next one.

    A policy that learns only from ratings is given each reward as one.
    """
    for at in range(first, len(own.users)):
        user = own.users[at]
        epsilon = call_score(policy.score, policy.state, new_query(scale, user, own.k, own.rng, own.items, own))
        add_probabilities(shown, model, target, at, own.items, own.scores, epsilon)
        for row in range(shown.starts[at], shown.starts[at + 1]):
            if target.chances[row] > own.bars[row]:
                reward, item, place = shown.rewards[row], shown.items[row], row - shown.starts[at]
                rating, outcome = math.nan if policy.hears_clicks else reward, CLICKED if reward > 0 else SKIPPED
                tell(policy, new_interaction(scale, user, item, outcome, rating, position=place))
        if due[0]:
            return at + 1
    return len(own.users)
