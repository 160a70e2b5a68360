"""From blocks of scores to lists, and from lists to the grades that metrics take."""

import math

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.draws import scramble
from palate.kernels.jit import kernel
from palate.kernels.selection import top
from palate.kernels.sparse import Sparse
from palate.metrics.definitions import Graded


def user_blocks(items: int) -> int:
    """How many users to score at once, so that their scores take a few megabytes."""
    return max(1, min(256, 2**21 // items))


@kernel
def _best(
    scores: Floats,
    users: Ints,
    seen: Sparse,
    pool: Ints,
    seed: int,
    draws: Ints,
    work: Floats,
    chosen: Ints,
    lists: Ints,
) -> None:
    for n, user in enumerate(users):
        row = scores[n]
        for item in seen.columns[seen.starts[user] : seen.starts[user + 1]]:
            row[item] = -math.inf
        for at in range(len(pool)):
            work[at] = row[np.uint32(pool[at])]
        top(work, scramble(np.uint64(seed), draws[n]), chosen)
        for place, at in enumerate(chosen):
            lists[n, place] = pool[at] if work[at] > -math.inf else -1


def best_items(
    scores: Floats, users: Ints, seen: Sparse, pool: Ints, k: int, seed: int, draws: Ints
) -> tuple[Ints, Floats]:
    """Each user's `k` best items of `pool` and their scores, with ties at random and −1 where none is left.

    Ties are ordered by `seed` and the user's number in `draws`.
    What a user has `seen` is left out, and its score is overwritten with −∞.
    """
    k = min(k, len(pool))
    lists = np.zeros((len(users), k), np.int64)
    _best(scores, users, seen, pool, seed, draws.astype(np.int64), np.zeros(len(pool)), np.zeros(k, np.uint32), lists)
    return lists, np.take_along_axis(scores, lists, axis=1)


@kernel
def _grade(lists: Ints, users: Ints, truth: Sparse, grades: Floats, ideal: Floats, work: Floats, chosen: Ints) -> None:
    for n, user in enumerate(users):
        start, stop = truth.starts[user], truth.starts[user + 1]
        for place, item in enumerate(lists[n]):
            at = start + np.searchsorted(truth.columns[start:stop], item)
            if at < stop and truth.columns[at] == item:
                grades[n, place] = truth.values[at]
        for at in range(stop - start):
            work[at] = truth.values[start + at]
        top(work[: stop - start], np.uint64(0), chosen[: stop - start])
        for place, at in enumerate(chosen[: stop - start]):
            ideal[n, place] = work[at]


def graded(lists: Ints, users: Ints, truth: Sparse, k: int | None = None) -> Graded:
    """The grades that `truth` gives to `lists`, padded to `k` places."""
    k = k or lists.shape[1]
    relevant = truth.starts[users + 1] - truth.starts[users]
    grades, ideal = np.zeros((2, len(users), k))
    _grade(lists, users, truth, grades, ideal, np.zeros(relevant.max()), np.zeros(k, np.uint32))
    return Graded(grades, ideal, relevant)
