"""A list as the pipeline gives it: ids, scores as callers see them, propensities, and pins in their places."""

import math
from typing import NamedTuple

from palate.kernels.arrays import Ints
from palate.policies.capabilities import UsesFeatures, has_capability
from palate.ranking.job import Job
from palate.ranking.placements.settings import BEST_SELLERS
from palate.ranking.view import StateView
from palate.ranking.wordings import reason
from palate.slate import Reason


class Selected(NamedTuple):
    eligible: int  # in the pool
    places: list[int]  # in the pool
    scores: list[float]
    propensities: list[float]


class Listing(NamedTuple):
    items: list[str]
    scores: list[float]
    propensities: list[float | None]
    eligible: int
    personalised: bool
    reasons: list[list[Reason]] | None = None
    features: list[list[float] | None] | None = None  # of the first items, for a placement's blend to learn from


def is_personalised(state: StateView, user: int) -> bool:
    learner = state.learner
    if learner.policy.personal and state.history.taught[user]:
        return True
    return user in state.profiles.rows and has_capability(learner, UsesFeatures) and learner.knows_by_traits(user)


def listing_of(state: StateView, job: Job, pool: Ints | None, explore: float, selected: Selected) -> Listing:
    eligible, places, scores, propensities = selected
    if (ids := job.filter.named) is None:
        ids, places = state.items.ids, places if pool is None else pool[places].tolist()
    if job.retrieved:  # a random list would have been drawn from all the eligible items
        if not job.request.is_varied:
            propensities = [chance + explore * (1 / job.retrieved.eligible - 1 / eligible) for chance in propensities]
        eligible = job.retrieved.eligible
    if job.scorer or state.learner.policy.blends_signals:
        scores = list(map(math.exp, scores))
    known = [None if math.isnan(chance) else chance for chance in propensities]
    is_personal = is_personalised(state, job.user) and not (job.scorer and job.scorer.source == BEST_SELLERS)
    return Listing([ids[place] for place in places], scores, known, eligible, is_personal)


def with_pins(job: Job, listing: Listing) -> Listing:
    """A pinned item is sure of its place, and has the score of the item that it pushed down."""
    pins = job.pins or {}
    columns = {
        name: column[: (job.request.k or 0) - len(pins)]
        for name in ("items", "scores", "propensities", "reasons", "features")
        if (column := getattr(listing, name)) is not None
    }
    for place, item in pins.items():
        score = (columns["scores"][place:] or columns["scores"][-1:] or [0.0])[0]
        pinned = {"items": item, "scores": score, "propensities": 1.0, "reasons": [reason("pin", 0)], "features": None}
        for name, column in columns.items():
            column.insert(place, pinned[name])
    return listing._replace(eligible=listing.eligible + len(pins), **columns)
