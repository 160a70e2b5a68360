"""From scores to a list: the best first, ties at random, and sometimes a wholly random list."""

import math

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.draws import scramble, uniform, word
from palate.kernels.jit import inline, kernel


@inline
def _worse(scores: Floats, salt: np.uint64, a: int, b: int) -> bool:
    if scores[a] != scores[b]:
        return scores[a] < scores[b]
    return bool(scramble(salt, a) < scramble(salt, b))


@kernel
def _sink(scores: Floats, salt: np.uint64, heap: Ints, at: int) -> None:
    """Restore a heap whose root is its worst entry."""
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and _worse(scores, salt, heap[child + 1], heap[child]):
            child += 1
        if not _worse(scores, salt, heap[child], heap[at]):
            return
        heap[at], heap[child] = heap[child], heap[at]
        at = child


@kernel
def top(scores: Floats, salt: np.uint64, chosen: Ints) -> None:
    """Fill `chosen` with the positions of the highest scores, best first. `salt` orders equal scores."""
    k = len(chosen)
    if k == 0:
        return
    for at in range(k):
        chosen[at] = at
    for at in range(k // 2 - 1, -1, -1):
        _sink(scores, salt, chosen, int64(at))
    bar = scores[chosen[0]]
    for at in range(k, len(scores)):
        if scores[np.uint32(at)] >= bar and _worse(scores, salt, chosen[0], at):
            chosen[0] = at
            if k > 1:
                _sink(scores, salt, chosen, int64(0))
            bar = scores[chosen[0]]
    for last in range(k - 1, 0, -1):
        chosen[0], chosen[last] = chosen[last], chosen[0]
        _sink(scores, salt, chosen[:last], int64(0))


@kernel
def kth_highest(values: Floats, k: int) -> float:
    """By Hoare's selection, which reorders them."""
    first, last = 0, len(values) - 1
    while first < last:
        pivot, left, right = values[k - 1], first, last
        while left <= right:
            while values[left] > pivot:
                left += 1
            while values[right] < pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        first, last = left if right < k - 1 else first, right if left > k - 1 else last
    return values[k - 1]


@kernel
def give_trial(scores: Floats, k: int, trial: Ints, spare: Floats) -> None:
    """Raise the score that a query's `trial` names to just above the k-th highest, if it is below that."""
    if trial[0] and k < len(scores):
        for n in range(len(scores)):
            spare[n] = scores[n]
        last = kth_highest(spare[: len(scores)], k)
        if scores[trial[0] - 1] < last:
            scores[trial[0] - 1] = last + 1e-9 * (1 + abs(last))


@kernel
def shuffle(n: int, rng: Ints, chosen: Ints) -> None:
    """Fill `chosen` with distinct positions below `n`; every ordered choice is equally likely."""
    for at in range(len(chosen)):
        fresh = False
        while not fresh:
            chosen[at] = int(uniform(rng) * n)
            fresh = True
            for earlier in range(at):
                fresh &= chosen[earlier] != chosen[at]


@kernel
def choose(scores: Floats, epsilon: float, rng: Ints, chosen: Ints) -> bool:
    """A uniformly random list with probability `epsilon`, and else the best one. Returns whether it was random."""
    if uniform(rng) < epsilon:
        shuffle(len(scores), rng, chosen)
        return True
    top(scores, word(rng), chosen)
    return False


@kernel
def propensities(scores: Floats, epsilon: float, chosen: Ints, out: Floats) -> None:
    """The chance that `choose` puts each chosen item where it stands. NaN for a NaN `epsilon`."""
    lowest, rivals = math.inf, 0
    for at in chosen:
        lowest = min(lowest, scores[at])
    for n in range(len(scores)):
        rivals += scores[n] >= lowest
    for position in range(len(chosen)):
        score, higher, equal = scores[chosen[position]], 0, 0
        if rivals == len(chosen):  # as a rule, no item outside the list scores as high as one in it
            for at in chosen:
                higher, equal = higher + (scores[at] > score), equal + (scores[at] == score)
        else:
            for n in range(len(scores)):
                higher, equal = higher + (scores[n] > score), equal + (scores[n] == score)
        greedy = 1 / equal if higher <= position < higher + equal else 0.0
        out[position] = epsilon / len(scores) + (1 - epsilon) * greedy


SAMPLED = math.nan
"""The exploration rate of a policy whose scores are themselves random: its propensities are unknown."""
