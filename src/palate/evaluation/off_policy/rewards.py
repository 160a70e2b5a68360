"""The model of rewards behind the direct method and the doubly robust estimate: a ridge regression.

    reward = mean + position + item + Σ over the list's features (the feature + the feature with that item)

It is cross-fitted: each list is predicted by a fit to the other folds.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from threadpoolctl import threadpool_limits

from palate.evaluation.off_policy.logged_lists import LoggedLists, lists_of
from palate.kernels.arrays import Floats, Ints

FOLDS = 5
_EFFECT = 0.5  # the prior deviation of each kind of term, as a share of the mean reward


class Rewards(NamedTuple):
    weights: Floats  # by fold and term. Term 0 is the mean, and the positions follow
    folds: Ints  # by list
    first_item: int  # the last item's term is for those that the log never showed
    first_feature: int
    first_cross: int
    cross_starts: Ints  # the items that were shown with each feature, as compressed rows
    cross_items: Ints
    predicted: Floats  # by row


def fit_rewards(shown: LoggedLists, items: int, seed: int) -> Rewards:
    lists, n, y = lists_of(shown), len(shown.items), shown.rewards
    first_item, features = 2 + int(shown.positions.max()), int(shown.features.max(initial=-1)) + 1
    first_feature = first_item + items + 1
    first_cross = first_feature + features
    row, column = np.nonzero(shown.features[lists] >= 0)
    feature = shown.features[lists[row], column]
    crosses, cross = np.unique(feature * items + shown.items[row], return_inverse=True)
    terms = [
        np.zeros(n, int),
        1 + shown.positions,
        first_item + shown.items,
        first_feature + feature,
        first_cross + cross,
    ]
    cells = np.concatenate([*[np.arange(n)] * 3, row, row]), np.concatenate(terms)
    X = scipy.sparse.csr_array((np.ones(len(cells[0])), cells), (n, first_cross + len(crosses)))

    penalties = np.full(X.shape[1], max(y.var(), 1e-12) / max(_EFFECT * y.mean(), 1e-6) ** 2)
    penalties[0], penalties[first_feature:] = 1e-6, penalties[0] * shown.features.shape[1]
    folds, predicted = np.random.default_rng([seed, 2]).integers(FOLDS, size=len(shown.features)), np.zeros(n)
    weights = np.zeros((FOLDS, X.shape[1]))
    for fold in range(FOLDS):
        held = folds[lists] == fold
        weights[fold] = _ridge(X[~held], y[~held], penalties)
        predicted[held] = X[held] @ weights[fold]
    starts = np.searchsorted(crosses, np.arange(features + 1) * items)
    return Rewards(weights, folds, first_item, first_feature, first_cross, starts, crosses % items, predicted)


def _ridge(X: scipy.sparse.csr_array, y: Floats, penalties: Floats) -> Floats:
    system = scipy.sparse.linalg.LinearOperator((len(penalties),) * 2, lambda w: X.T @ (X @ w) + penalties * w)
    scaling = scipy.sparse.diags_array(1 / (X.sum(axis=0) + penalties))
    with threadpool_limits(1):
        return scipy.sparse.linalg.cg(system, X.T @ y, rtol=1e-8, maxiter=300, M=scaling)[0]
