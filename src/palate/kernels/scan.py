"""The few items of a large catalogue that can be among a user's best, found in one pass that several users share.

    score = (p·q + √(activity × d₀ + taste × d₁)) × (1 + inflation × boost)

An item's *outline* is one coordinate of q and the norm of the rest: by Cauchy and Schwarz, two numbers that bound p·q.
Under a long tail nearly every item's bound is below the k-th best score so far, and its vector is never read. Most
blocks of items are passed over whole, by the extremes of their outlines. Doubt is in the bound, so a new item is
passed over only when it could not have won. Where bounds rule out little, a block's vectors are
read outright. Either way nothing is approximate.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import vectors
from palate.kernels.ranking import top
from palate.kernels.squares import dot, dots_of_all

LARGE = 16_384  # items from which a scan is quicker than scoring them all
GROUP = 64  # queries that share a pass
UNBOUNDED = 1e12  # the norm of an item whose outline is not kept
_BLOCK = 256  # items, whose vectors stay in the first-level cache
_TIES = 2048  # that a shortlist has room for
_OUTRIGHT = 64  # blocks that are read without bounds, after one where those ruled out too little
_ROUNDING = 1e-5
ALONG, ACROSS, OFFSET, ACTIVITY, TASTE, INFLATION, SLACK, BAR = range(8)
K, MASK, FIRST_BARRED, LAST_BARRED, FOUND, PRUNE_AT, UNBOUND_FOR = range(7)


class Outline(NamedTuple):
    first: Floats  # by item, less the `centre`: the coordinate `axis`
    norm: Floats  # and the norm of the others
    doubt: Floats  # d₀ and d₁
    boost: Floats
    extremes: Floats  # by block: the most that each of those has been, and minus the least that `first` has
    centre: Floats
    axis: int


def outline_of(Q: Floats, axis: int) -> Outline:
    """For vectors that will not change, and hold no doubt."""
    centre, norm = Q.mean(axis=0), np.zeros(len(Q), np.float32)
    for at in range(0, len(Q), LARGE):
        norm[at : at + LARGE] = np.linalg.norm(np.delete(Q[at : at + LARGE] - centre, axis, axis=1), axis=1)
    none = np.zeros((len(Q), 2), np.float32), np.zeros(len(Q), np.float32)
    return _outline(Q[:, axis] - centre[axis], norm, *none, centre, axis)


def new_outline(first: float, doubt: Floats, factors: int) -> Outline:
    """For vectors that all start at `first` on the first axis, and that `redraw` will follow."""
    firsts, norm, boost = (np.full(len(doubt), value, np.float32) for value in (first, 0, 0))
    return _outline(firsts, norm, doubt, boost, vectors(factors), 0)


def _outline(first: Floats, norm: Floats, doubt: Floats, boost: Floats, centre: Floats, axis: int) -> Outline:
    starts = np.arange(0, len(first), _BLOCK)
    extremes = np.column_stack([np.maximum.reduceat(own, starts) for own in (first, norm, *doubt.T, boost, -first)])
    return Outline(first, norm, doubt, boost, extremes, centre, axis)


@inline
def redraw(outline: Outline, Q: Floats, item: int, boost: float) -> None:
    """Follow an item whose vector or doubt has changed."""
    squares = np.float32(0)
    for a in range(1, Q.shape[1]):
        squares += Q[item, a] ** 2
    first, norm, extremes = Q[item, 0], np.sqrt(squares), outline.extremes[item // _BLOCK]
    outline.first[item], outline.norm[item], outline.boost[item] = first, norm, boost
    for at, value in enumerate(
        (first, norm, outline.doubt[item, 0], outline.doubt[item, 1], outline.boost[item], -first)
    ):
        extremes[at] = max(extremes[at], value)


@inline
def leave_unbounded(outline: Outline, item: int) -> None:
    """Until it is redrawn, the item is always scored."""
    outline.norm[item] = outline.extremes[item // _BLOCK, 1] = UNBOUNDED


class Wish(NamedTuple):
    user: int
    k: int
    allowed: Array | None  # by item; None for all
    barred: Ints  # in rising order


class Query(NamedTuple):
    wish: Wish
    vector: Floats
    activity: float = 0.0
    taste: float = 0.0
    inflation: float = 0.0
    ties: bool = True  # whether it wants every item that ties for the last place, or any k


class Batch(NamedTuple):
    """A row for each query."""

    P: Floats
    terms: Floats
    counts: Ints
    masks: Ints
    barred: Ints
    found: Ints
    low: Floats  # the score of each that was found, without its boost
    high: Floats  # and with it


@inline
def _raised(terms: Floats, score: float, boost: float) -> float:
    return score + max(score, np.float32(0)) * terms[INFLATION] * boost


@inline
def _may_reach(terms: Floats, extremes: Floats, product: float) -> bool:
    """Whether any item of a block could, if none has a higher product."""
    hope = math.sqrt(terms[ACTIVITY] * extremes[2] + terms[TASTE] * extremes[3])
    return bool(_raised(terms, product + hope, extremes[4]) >= terms[BAR])


@kernel
def _prune(batch: Batch, q: int, chosen: Ints) -> None:
    """Raise the bar to the k-th best so far, and drop what is below it. Too many ties end the query."""
    terms, counts, low, high, found = batch.terms[q], batch.counts[q], batch.low[q], batch.high[q], batch.found[q]
    top(low[: counts[FOUND]], np.uint64(0), chosen[: counts[K]])
    last, kept = low[chosen[counts[K] - 1]], 0
    terms[BAR] = last - terms[SLACK] * (1 + abs(last))
    for at in range(counts[FOUND]):
        if high[at] >= min(terms[BAR], last):
            low[kept], high[kept], found[kept], kept = low[at], high[at], found[at], kept + 1
    counts[FOUND], counts[PRUNE_AT] = kept, 2 * kept
    if 2 * kept > len(found):
        counts[FOUND] = -1


@inline
def _consider(Q: Floats, outline: Outline, batch: Batch, q: int, item: int, chosen: Ints) -> None:
    terms, counts = batch.terms[q], batch.counts[q]
    hope = math.sqrt(terms[ACTIVITY] * outline.doubt[item, 0] + terms[TASTE] * outline.doubt[item, 1])
    low = dot(batch.P, q, Q, item) + hope
    high = _raised(terms, low, outline.boost[item])
    if high >= terms[BAR] and counts[FOUND] >= 0:
        barred = batch.barred[counts[FIRST_BARRED] : counts[LAST_BARRED]]
        at, n = np.searchsorted(barred, item), counts[FOUND]
        if at == len(barred) or barred[at] != item:
            batch.found[q, n], batch.low[q, n], batch.high[q, n], counts[FOUND] = item, low, high, n + 1
            if n + 1 == counts[PRUNE_AT]:
                _prune(batch, q, chosen)


@kernel
def _flag(outline: Outline, batch: Batch, q: int, start: int, products: Floats, flags: Ints) -> int:
    """Flag the items from `start` on whose `products` could reach the bar, and count them."""
    terms, mask, stop, count = batch.terms[q], batch.counts[q, MASK], start + len(flags), np.uint16(0)
    activity, taste, inflation, bar = terms[ACTIVITY], terms[TASTE], terms[INFLATION], terms[BAR]
    doubts, boosts = outline.doubt[start:stop].reshape(2 * len(flags)), outline.boost[start:stop]
    for n in range(len(flags)):
        score = products[n] + np.sqrt(activity * doubts[np.uint64(2 * n)] + taste * doubts[np.uint64(2 * n + 1)])
        flags[n] = score + max(score, np.float32(0)) * inflation * boosts[n] >= bar
    if mask >= 0:
        allowed = batch.masks[mask, start:stop]
        for n in range(len(flags)):
            flags[n] &= allowed[n]
    for n in range(len(flags)):
        count = np.uint16(count + flags[n])
    return int64(count)


@kernel
def _scan(
    Q: Floats, outline: Outline, items: int, batch: Batch, products: Floats, flags: Ints, words: Ints, chosen: Ints
) -> None:
    """`words` are the `flags`, eight at a time."""
    for start in range(0, items, _BLOCK):
        stop = min(start + _BLOCK, items)
        first, norm, own = outline.first[start:stop], outline.norm[start:stop], flags[: stop - start]
        flags[stop - start :] = 0
        for q in range(len(batch.P)):
            terms, counts, extremes, flagged = batch.terms[q], batch.counts[q], outline.extremes[start // _BLOCK], 0
            along, across, offset = terms[ALONG], terms[ACROSS], terms[OFFSET]
            most = offset + max(along * extremes[0], -along * extremes[5]) + across * extremes[1]
            if counts[FOUND] < 0 or not _may_reach(terms, extremes, most):
                continue
            if not counts[UNBOUND_FOR]:
                for n in range(len(first)):
                    products[n] = offset + along * first[n] + across * norm[n]
                flagged = _flag(outline, batch, q, start, products, own)
                counts[UNBOUND_FOR] = (8 * flagged > _BLOCK) * min(_OUTRIGHT, 1 + start // _BLOCK)
            if counts[UNBOUND_FOR]:
                counts[UNBOUND_FOR] -= 1
                reaches = _may_reach(terms, extremes, dots_of_all(batch.P, q, Q[start:stop], products))
                flagged = _flag(outline, batch, q, start, products, own) if reaches else 0
            for at in range(len(words) if flagged else 0):
                for n in range(8 * at, 8 * at + 8 * (words[at] > 0)):
                    if flags[n]:
                        _consider(Q, outline, batch, q, int64(start + n), chosen)
    for q in range(len(batch.P)):
        if batch.counts[q, FOUND] >= batch.counts[q, K]:
            _prune(batch, q, chosen)


def scan(Q: Floats, outline: Outline, items: int, queries: Sequence[Query]) -> list[Ints | None]:
    """For each query, in rising order, a superset of its best among the first `items`. None if too many tie."""
    n, wishes, most = len(queries), [query.wish for query in queries], max(query.wish.k for query in queries)
    P, terms, counts = vectors(n, Q.shape[1]), np.zeros((n, 8), np.float32), np.zeros((n, 7), np.int64)
    masks, barred = dict[int, Array](), 0
    for q, (wish, p, activity, taste, inflation, ties) in enumerate(queries):
        P[q, : len(p)], along, slack = p, float(p[outline.axis]), _ROUNDING if ties else -_ROUNDING
        across = math.sqrt(max(float(p @ p) - along**2, 0) + _ROUNDING * along**2 + 1e-12)
        terms[q] = along, across, p @ outline.centre, activity, taste, inflation, slack, -math.inf
        if wish.allowed is not None:
            masks.setdefault(id(wish.allowed), wish.allowed[:items])
        mask = -1 if wish.allowed is None else list(masks).index(id(wish.allowed))
        counts[q], barred = (wish.k, mask, barred, barred + len(wish.barred), 0, wish.k, 0), barred + len(wish.barred)
    room, flags = (n, 2 * (most + _TIES)), np.zeros(_BLOCK, np.uint8)
    batch = Batch(
        P,
        terms,
        counts,
        np.array(list(masks.values()), bool).reshape(len(masks), items).view(np.uint8),
        np.concatenate([wish.barred for wish in wishes]).astype(np.int64),
        np.empty(room, np.uint32),
        np.empty(room),
        np.empty(room),
    )
    products, chosen = np.zeros(_BLOCK, np.float32), np.zeros(most, np.uint32)
    _scan(Q, outline, items, batch, products, flags, flags.view(np.uint64), chosen)
    return [found[:count] if count >= 0 else None for found, count in zip(batch.found, counts[:, FOUND], strict=True)]
