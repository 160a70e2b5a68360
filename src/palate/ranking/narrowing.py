"""Which source retrieves the items of each list: the policy for its own, and else the placement's source alone."""

import numpy as np

from palate.kernels.scan import LARGE
from palate.ranking import retrieval
from palate.ranking.eligibility import eligible_rows
from palate.ranking.job import RIVALS, Job
from palate.ranking.placements.scorer import Scorer
from palate.ranking.view import StateView

_BY_SOURCE = 500  # items of a large catalogue that a source gives, besides those for each place
_BY_SIMILARITY = 30  # the same for `similar`, in any catalogue: little but the similarity counts there
_WORTHWHILE = 1000  # items, from which that saves time


def _wanted(job: Job) -> retrieval.Wanted:
    tiers = job.scorer.factors.tiers if job.scorer and job.scorer.factors else ()
    depth = max(job.depth, job.k * RIVALS * bool(job.terms))
    viewed, context = np.array(job.viewed, np.uint32), np.array(job.context, np.uint32)
    return retrieval.Wanted(job.user, job.k, depth, job.filter, viewed, context, job.seed, job.time, tiers)


def _by_source(state: StateView, job: Job, scorer: Scorer) -> retrieval.Retrieved | None:
    is_similar = scorer.source == "similar" and bool(job.viewed)
    if job.filter.named is not None or len(state.items) < (_WORTHWHILE if is_similar else LARGE):
        return None
    rows = eligible_rows(state, job.user, job.filter)
    depth = (_BY_SIMILARITY if is_similar else _BY_SOURCE) + RIVALS * job.k
    if len(rows) <= depth:
        return None
    is_alone = scorer.source in ("similar", "together") and bool(job.viewed)
    scores = scorer.by_source(rows, alone=is_alone)
    related = np.flatnonzero(scores > 0) if is_alone else np.arange(len(rows))
    if len(related) >= depth:
        best = related[scores[related].argpartition(-depth)[-depth:]]
    else:  # popularity decides the rest
        best = scorer.by_source(rows, alone=False).argpartition(-depth)[-depth:]
    best.sort()
    return retrieval.Retrieved(None, len(rows), rows[best])


def narrow(state: StateView, jobs: list[Job], explore: float) -> None:
    """Set each job's `retrieved`, unless all its eligible items are to be scored."""
    by_policy = []
    for job in jobs:
        if job.scorer and job.scorer.source != "home":
            job.retrieved = None if job.is_random(explore) else _by_source(state, job, job.scorer)
        elif retrieval.retrieves(state) and not job.is_random(explore):
            by_policy.append(job)
    if by_policy:
        for job, found in zip(by_policy, retrieval.retrieve(state, list(map(_wanted, by_policy))), strict=True):
            job.retrieved = found
