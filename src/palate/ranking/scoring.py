"""The compiled part of the pipeline: eligibility, the policy's scores, selection and propensities, for a batch."""

import math
import struct
from typing import NamedTuple

import numpy as np

from palate.data.limits import MAX_K
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Handle, Scale, call_score, new_query
from palate.kernels.jit import kernel, shared
from palate.kernels.scan import GROUP
from palate.kernels.selection import choose, give_trial, propensities
from palate.ranking.eligibility import Candidates, eligible
from palate.signals.history import History

# A query's row. Its pool, exclusions, recent items and context lie end to end in one array, from START on.
SEED, POLICY_SEED, USER, K, TIME, RULE, PLACEMENT, NARROWED_FROM = range(8)
START, POOL, EXCLUDED, RECENT, CONTEXT, FOUND, IS_RANDOM = range(8, 15)
QUERY_ROW = struct.Struct("=8s8s11q16x")
WHOLE_CATALOGUE = -1  # as the length of a pool


class Batch(NamedTuple):
    """A row for each query."""

    queries: Ints
    seeds: Ints  # the same memory, as the generators' states
    places: Ints  # of the chosen items, in the pool; or their rows, if that is the whole catalogue
    scores: Floats
    propensities: Floats


def new_batch() -> Batch:
    queries, shape = np.zeros((GROUP, IS_RANDOM + 1), np.int64), (GROUP, MAX_K)
    return Batch(queries, queries.view(np.uint64), np.zeros(shape, np.uint32), np.zeros(shape), np.zeros(shape))


@shared
def chance_of_random(epsilon: float, explore: float) -> float:
    """Of a list, from the policy's rate of exploring, which is NaN if its scores are drawn, and the store's."""
    return explore if math.isnan(epsilon) else epsilon + explore * (1 - epsilon)


@kernel
def select(candidates: Candidates, batch: Batch, q: int, epsilon: float, explore: float) -> None:
    """Choose a query's list from its scores.

    Where the scores are themselves drawn, a propensity is that given the draw. Without random lists it would be 1, and
    say nothing of other items, so it is left unknown.
    """
    query, at_random = batch.queries[q], chance_of_random(epsilon, explore)
    scores, chosen = candidates.scores[: query[FOUND]], batch.places[q, : min(query[K], query[FOUND])]
    query[IS_RANDOM] = choose(scores, at_random, batch.seeds[q, SEED : SEED + 1], chosen)
    propensities(scores, epsilon if math.isnan(epsilon) and not explore else at_random, chosen, batch.propensities[q])
    for at, place in enumerate(chosen):
        batch.scores[q, at], chosen[at] = scores[place], candidates.positions[place]


@kernel
def rank(
    history: History, policy: Handle, scale: Scale, candidates: Candidates, batch: Batch, rows: Ints,
    adjustments: Floats, items: int, queries: int, explore: float, selects: bool,
) -> float:  # fmt: skip
    """Score each query's eligible items, and choose its list if it `selects`. Returns the last rate of exploring."""
    epsilon = 0.0
    for q in range(queries):
        query, rng = batch.queries[q], batch.seeds[q, SEED : SEED + 1]
        excluded = query[START] + max(query[POOL], 0)
        recent = excluded + query[EXCLUDED]
        context = recent + query[RECENT]
        pool = candidates.every_item[:items] if query[POOL] == WHOLE_CATALOGUE else rows[query[START] : excluded]
        n = query[FOUND] = eligible(
            history, candidates, query[USER], query[RULE], pool, rows[excluded:recent], query[K], rng
        )
        draws = batch.seeds[q, POLICY_SEED : POLICY_SEED + 1] if query[POLICY_SEED] else rng
        asked = new_query(
            scale, query[USER], min(query[K], n), draws, candidates.items[:n], candidates,
            query[TIME], rows[recent:context], rows[context : context + query[CONTEXT]], query[PLACEMENT], adjustments,
            query[NARROWED_FROM],
        )  # fmt: skip
        epsilon = call_score(policy.score, policy.state, asked)
        if selects:
            give_trial(asked.scores, asked.k, asked.trial, asked.bonuses)
            select(candidates, batch, q, epsilon, explore)
    return epsilon
