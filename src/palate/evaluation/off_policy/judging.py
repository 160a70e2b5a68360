"""Setting a policy beside a logged list, and beside a whole file of them."""

import math
from typing import NamedTuple

import numpy as np

from palate.evaluation.off_policy.book import Book, Sheet
from palate.evaluation.off_policy.rewards import Rewards
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import CLICKED, SKIPPED, UNSEEN, Handle, Observation, Request, Scale, call_score, tell
from palate.kernels.jit import inline, kernel
from palate.kernels.ranking import top


@inline
def _add(model: Rewards, sheet: Sheet, at: int, term: int, amount: float) -> None:
    sheet.design[term] += amount
    sheet.direct[at] += amount * model.weights[model.folds[at], term]


@kernel
def judge(book: Book, model: Rewards, sheet: Sheet, at: int, items: Ints, scores: Floats, epsilon: float) -> None:
    """Fill in the sheet for list `at`, from a policy's `scores` of the eligible `items`.

    Its random lists and its ties are averaged over exactly. Scores that are a draw stand for the policy as they are.
    """
    n, deepest, places, epsilon = len(items), 0, 0, 0.0 if math.isnan(epsilon) else epsilon
    for row in range(book.starts[at], book.starts[at + 1]):
        deepest = max(deepest, book.positions[row] + 1)
    top(scores, np.uint64(0), sheet.chosen[: min(deepest, n)])
    for row in range(book.starts[at], book.starts[at + 1]):
        if book.positions[row] < n:
            level, equals = scores[sheet.chosen[book.positions[row]]], 0
            for c in range(n):
                equals += scores[c] == level
            for c in range(n):
                chance = epsilon / n + (1 - epsilon) / equals * (scores[c] == level)
                sheet.mass[items[c]] += chance
                sheet.chances[row] += chance * (items[c] == book.items[row])
            places += 1
            _add(model, sheet, at, 1 + book.positions[row], 1.0)
    _add(model, sheet, at, 0, places)
    for feature in book.features[at]:
        if feature >= 0:
            _add(model, sheet, at, model.first_feature + feature, places)
            for cross in range(model.cross_starts[feature], model.cross_starts[feature + 1]):
                _add(model, sheet, at, model.first_cross + cross, sheet.mass[model.cross_items[cross]])
    for item in items:
        _add(model, sheet, at, model.first_item + item, sheet.mass[item])
        sheet.mass[item] = 0


class Walk(NamedTuple):
    """A pass over a file, in which every item is eligible for every list."""

    users: Ints  # by list
    bars: Floats  # by row: the policy hears it if its own chance of showing it is above this
    k: int
    items: Ints
    scores: Floats
    doubts: Floats
    rng: Ints


@kernel
def walk(
    policy: Handle, due: Ints, book: Book, model: Rewards, sheet: Sheet, own: Walk, scale: Scale, first: int
) -> int:
    """Judge and then teach the lists from `first` on, until the policy's refit is `due`, and return the next one.

    A policy that learns only from ratings is given each reward as one.
    """
    for at in range(first, len(own.users)):
        user = own.users[at]
        epsilon = call_score(
            policy.score, policy.state, Request(user, own.items, own.scores, own.rng, scale, own.k, own.doubts)
        )
        judge(book, model, sheet, at, own.items, own.scores, epsilon)
        for row in range(book.starts[at], book.starts[at + 1]):
            if sheet.chances[row] > own.bars[row]:
                reward, opens = book.rewards[row], row == book.starts[at]
                rating, outcome = math.nan if policy.hears_clicks else reward, CLICKED if reward > 0 else SKIPPED
                tell(
                    policy,
                    Observation(user, book.items[row], rating, math.nan, scale, False, outcome, UNSEEN, opens, 1.0),
                )
        if due[0]:
            return at + 1
    return len(own.users)
