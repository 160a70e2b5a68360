"""The few items of a large catalogue that can be among a user's best, found in one pass that several users share.

    score = (p·q + √(w₀ v₀ + w₁ v₁)) × (1 + inflation × boost) + shift

Two numbers bound p·q, by Cauchy and Schwarz: one coordinate of q, and the norm of the rest. Under a long tail nearly
every item's bound is below the k-th best score so far, and its vector is never read. Most blocks of items are passed
over whole, by their largest bounds. The variances v are in the bound, so a new item is passed over only when it could
not have won. Where bounds rule out little, a block's vectors are read outright. Either way nothing is approximate.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import vectors
from palate.kernels.least_squares import dot, dots_of_all
from palate.kernels.selection import kth_highest

LARGE = 16_384  # items from which a scan is quicker than scoring them all
GROUP = 64  # queries that share a pass
UNBOUNDED = 1e12  # the norm of an item whose bound is not kept
_BLOCK = 256  # items, whose vectors stay in the first-level cache
_TIES = 2048  # that a result has room for
_OUTRIGHT = 64  # blocks that are read without bounds, after one where those ruled out too little
_ROUNDING = 1e-5
ALONG, ACROSS, OFFSET, WEIGHT_0, WEIGHT_1, INFLATION, GAIN, ERROR, SLACK, THRESHOLD = range(10)
K, MASK, SHIFTS, FIRST_BARRED, LAST_BARRED, FOUND, PRUNE_AT, UNBOUND_FOR = range(8)


class ScoreBounds(NamedTuple):
    first: Floats  # by item, less the `centre`: the coordinate `axis`
    norm: Floats  # and the norm of the others
    variance: Floats  # v₀ and v₁
    boost: Floats
    extremes: Floats  # by block: the most that each of those has been, and minus the least that `first` has
    centre: Floats
    axis: int


def score_bounds_of(Q: Floats, axis: int) -> ScoreBounds:
    """For vectors that will not change, and have no variance."""
    centre, norm = Q.mean(axis=0), np.zeros(len(Q), np.float32)
    for at in range(0, len(Q), LARGE):
        norm[at : at + LARGE] = np.linalg.norm(np.delete(Q[at : at + LARGE] - centre, axis, axis=1), axis=1)
    none = np.zeros((len(Q), 2), np.float32), np.zeros(len(Q), np.float32)
    return _with_extremes(Q[:, axis] - centre[axis], norm, *none, centre, axis)


def new_score_bounds(first: float, variance: Floats, factors: int) -> ScoreBounds:
    """For vectors that all start at `first` on the first axis, and that `update_bounds` will follow."""
    firsts, norm, boost = (np.full(len(variance), value, np.float32) for value in (first, 0, 0))
    return _with_extremes(firsts, norm, variance, boost, vectors(factors), 0)


def _with_extremes(
    first: Floats, norm: Floats, variance: Floats, boost: Floats, centre: Floats, axis: int
) -> ScoreBounds:
    starts = np.arange(0, len(first), _BLOCK)
    extremes = np.column_stack([np.maximum.reduceat(own, starts) for own in (first, norm, *variance.T, boost, -first)])
    return ScoreBounds(first, norm, variance, boost, extremes, centre, axis)


@inline
def update_bounds(bounds: ScoreBounds, Q: Floats, item: int, boost: float) -> None:
    """Follow an item whose vector or variance has changed."""
    squares = np.float32(0)
    for a in range(1, Q.shape[1]):
        squares += Q[item, a] ** 2
    first, norm, extremes, variance = Q[item, 0], np.sqrt(squares), bounds.extremes[item // _BLOCK], bounds.variance
    bounds.first[item], bounds.norm[item], bounds.boost[item] = first, norm, boost
    for at, value in enumerate((first, norm, variance[item, 0], variance[item, 1], bounds.boost[item], -first)):
        extremes[at] = max(extremes[at], value)


@inline
def leave_unbounded(bounds: ScoreBounds, item: int) -> None:
    """Until its bounds are updated, the item is always scored."""
    bounds.norm[item] = bounds.extremes[item // _BLOCK, 1] = UNBOUNDED


class TopK(NamedTuple):
    """Which items to find, whatever their vectors."""

    k: int
    allowed: Array | None  # by item; None for all
    barred: Ints  # in rising order
    shifts: Floats | None = None  # by item, what further terms add to its score
    error: float = 0.0  # the most by which any of those is off


class VectorQuery(NamedTuple):
    top: TopK
    vector: Floats
    variance_weights: tuple[float, float] = (0.0, 0.0)
    inflation: float = 0.0  # the most that it can be, for an item may not get its boost
    gain: float = 0.0  # each score is surely multiplied by 1 + this × the item's entry in `gains`
    ties: bool = True  # whether it wants every item that ties for the last place, or the first k


class Batch(NamedTuple):
    """A row for each query."""

    P: Floats
    terms: Floats
    counts: Ints
    masks: Ints
    shifts: Floats
    barred: Ints
    gains: Floats
    found: Ints
    low: Floats  # the least that the score of each that was found can be
    high: Floats  # and the most
    scratch: Floats  # one row, as long as theirs


@inline
def _at_most(score: Any, gain: float, inflation: float) -> float:
    return score + max(score, np.float32(0)) * (gain + inflation + gain * inflation)


@inline
def _may_reach(terms: Floats, extremes: Floats, product: float, shift: float) -> bool:
    """Whether any item of a block could, if none has a higher product or shift."""
    bonus = math.sqrt(terms[WEIGHT_0] * extremes[2] + terms[WEIGHT_1] * extremes[3])
    return bool(_at_most(product + bonus, terms[GAIN], terms[INFLATION] * extremes[4]) + shift >= terms[THRESHOLD])


@kernel
def _prune(batch: Batch, q: int) -> None:
    """Raise the threshold to the k-th best so far, and drop what is below it. Too many ties end the query."""
    terms, counts, low, high, found = batch.terms[q], batch.counts[q], batch.low[q], batch.high[q], batch.found[q]
    for at in range(counts[FOUND]):
        batch.scratch[at] = low[at]
    last, kept = kth_highest(batch.scratch[: counts[FOUND]], counts[K]), 0
    terms[THRESHOLD] = last - terms[SLACK] * (1 + abs(last))
    for at in range(counts[FOUND]):
        if high[at] >= min(terms[THRESHOLD], last):
            low[kept], high[kept], found[kept], kept = low[at], high[at], found[at], kept + 1
    counts[FOUND], counts[PRUNE_AT] = kept, 2 * kept
    if 2 * kept > len(found):
        counts[FOUND] = -1


@inline
def _consider(Q: Floats, bounds: ScoreBounds, batch: Batch, q: int, item: int) -> None:
    terms, counts = batch.terms[q], batch.counts[q]
    bonus = math.sqrt(terms[WEIGHT_0] * bounds.variance[item, 0] + terms[WEIGHT_1] * bounds.variance[item, 1])
    score = (dot(batch.P, q, Q, item) + bonus) * (1 + terms[GAIN] * batch.gains[item] if terms[GAIN] else 1)
    shift = batch.shifts[counts[SHIFTS], item] if counts[SHIFTS] >= 0 else 0.0
    low = score + shift - terms[ERROR]
    high = _at_most(score, 0.0, terms[INFLATION] * bounds.boost[item]) + shift + terms[ERROR]
    if high >= terms[THRESHOLD] and counts[FOUND] >= 0:
        barred = batch.barred[counts[FIRST_BARRED] : counts[LAST_BARRED]]
        at, n = np.searchsorted(barred, item), counts[FOUND]
        if at == len(barred) or barred[at] != item:
            batch.found[q, n], batch.low[q, n], batch.high[q, n], counts[FOUND] = item, low, high, n + 1
            if n + 1 == counts[PRUNE_AT]:
                _prune(batch, q)


@kernel
def _flag(bounds: ScoreBounds, batch: Batch, q: int, start: int, products: Floats, shifts: Floats, flags: Ints) -> int:
    """Flag the items from `start` on whose `products` could reach the threshold, and count them."""
    terms, mask, stop, count = batch.terms[q], batch.counts[q, MASK], start + len(flags), np.uint16(0)
    w0, w1, gain, inflation = terms[WEIGHT_0], terms[WEIGHT_1], terms[GAIN], terms[INFLATION]
    variances, boosts = bounds.variance[start:stop].reshape(2 * len(flags)), bounds.boost[start:stop]
    threshold = terms[THRESHOLD] - terms[ERROR]
    for n in range(len(flags)):
        score = products[n] + np.sqrt(w0 * variances[np.uint64(2 * n)] + w1 * variances[np.uint64(2 * n + 1)])
        flags[n] = _at_most(score, gain, inflation * boosts[n]) + shifts[n] >= threshold
    if mask >= 0:
        allowed = batch.masks[mask, start:stop]
        for n in range(len(flags)):
            flags[n] &= allowed[n]
    for n in range(len(flags)):
        count = np.uint16(count + flags[n])
    return int64(count)


@kernel
def _scan(Q: Floats, bounds: ScoreBounds, items: int, batch: Batch, work: Floats, flags: Ints, words: Ints) -> None:
    """`words` are the `flags`, eight at a time. The second row of `work` is zeros."""
    products = work[0]
    for start in range(0, items, _BLOCK):
        stop = min(start + _BLOCK, items)
        first, norm, own = bounds.first[start:stop], bounds.norm[start:stop], flags[: stop - start]
        flags[stop - start :] = 0
        for q in range(len(batch.P)):
            terms, counts, extremes, flagged = batch.terms[q], batch.counts[q], bounds.extremes[start // _BLOCK], 0
            along, across, offset, shifted = terms[ALONG], terms[ACROSS], terms[OFFSET], counts[SHIFTS] >= 0
            shifts, most_shift = (batch.shifts[counts[SHIFTS], start:stop], math.inf) if shifted else (work[1], 0.0)
            most = offset + max(along * extremes[0], -along * extremes[5]) + across * extremes[1]
            if counts[FOUND] < 0 or not _may_reach(terms, extremes, most, most_shift):
                continue
            if not counts[UNBOUND_FOR]:
                for n in range(len(first)):
                    products[n] = offset + along * first[n] + across * norm[n]
                flagged = _flag(bounds, batch, q, start, products, shifts, own)
                counts[UNBOUND_FOR] = (8 * flagged > _BLOCK) * min(_OUTRIGHT, 1 + start // _BLOCK)
            if counts[UNBOUND_FOR]:
                counts[UNBOUND_FOR] -= 1
                reaches = _may_reach(terms, extremes, dots_of_all(batch.P, q, Q[start:stop], products), most_shift)
                flagged = _flag(bounds, batch, q, start, products, shifts, own) if reaches else 0
            for at in range(len(words) if flagged else 0):
                for n in range(8 * at, 8 * at + 8 * (words[at] > 0)):
                    if flags[n]:
                        _consider(Q, bounds, batch, q, int64(start + n))
    for q in range(len(batch.P)):
        if batch.counts[q, FOUND] >= batch.counts[q, K]:
            _prune(batch, q)


def _stacked(rows: list[Array | None], items: int, kind: type) -> tuple[Array, list[int]]:
    """The distinct arrays as one table, and the place of each in it; −1 for None."""
    distinct: dict[int, Array] = {id(row): row[:items].view(kind) for row in rows if row is not None}
    places, own = {key: at for at, key in enumerate(distinct)}, list(distinct.values())
    table = own[0][None] if len(own) == 1 else np.array(own, kind).reshape(len(own), items)
    return table, [places.get(id(row), -1) for row in rows]


def scan(
    Q: Floats, bounds: ScoreBounds, items: int, queries: Sequence[VectorQuery], gains: Floats | None = None
) -> list[Ints | None]:
    """For each query, in rising order, a superset of its best among the first `items`. None if too many tie."""
    n, tops, most = len(queries), [query.top for query in queries], max(query.top.k for query in queries)
    P, terms, counts, barred = vectors(n, Q.shape[1]), np.empty((n, 10), np.float32), np.empty((n, 8), np.int64), 0
    masks, mask_of = _stacked([own.allowed for own in tops], items, np.uint8)
    shifts, shifts_of = _stacked([own.shifts for own in tops], items, np.float32)
    for q, (own, p, weights, inflation, gain, ties) in enumerate(queries):
        P[q, : len(p)], along, slack = p, float(p[bounds.axis]), _ROUNDING if ties else -_ROUNDING
        across = math.sqrt(max(float(p @ p) - along**2, 0) + _ROUNDING * along**2 + 1e-12)
        terms[q] = along, across, p @ bounds.centre, *weights, inflation, gain, own.error, slack, -math.inf
        counts[q] = own.k, mask_of[q], shifts_of[q], barred, barred + len(own.barred), 0, own.k, 0
        barred += len(own.barred)
    room, flags = (n, 2 * (most + _TIES)), np.zeros(_BLOCK, np.uint8)
    every_barred = np.concatenate([own.barred for own in tops], dtype=np.int64)
    found = np.empty(room, np.uint32), np.empty(room), np.empty(room), np.empty(room[1])
    batch = Batch(P, terms, counts, masks, shifts, every_barred, bounds.boost if gains is None else gains, *found)
    _scan(Q, bounds, items, batch, np.zeros((2, _BLOCK), np.float32), flags, flags.view(np.uint64))
    return [found[:count] if count >= 0 else None for found, count in zip(batch.found, counts[:, FOUND], strict=True)]
