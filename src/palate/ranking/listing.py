"""A list as the pipeline gives it: ids, scores as callers see them, propensities, and pins in their places."""

import math
from typing import NamedTuple

from palate.kernels.arrays import Ints
from palate.policies.capabilities import UsesFeatures, has_capability
from palate.ranking.job import Job, Scored
from palate.ranking.placements.settings import BEST_SELLERS
from palate.ranking.ranker import Selected
from palate.ranking.view import StateView
from palate.ranking.wordings import reason
from palate.slate import Reason


class Listing(NamedTuple):
    items: list[str]
    scores: list[float]
    propensities: list[float | None]
    eligible: int
    personalised: bool
    reasons: list[list[Reason]] | None = None
    features: list[list[float] | None] | None = None  # of the first items, for a placement's blend to learn from
    counts: list[int | None] | None = None  # of users, within the request's window


def is_personalised(state: StateView, user: int) -> bool:
    learner = state.learner
    if learner.policy.personal and state.history.taught[user]:
        return True
    return user in state.profiles.rows and has_capability(learner, UsesFeatures) and learner.knows_by_traits(user)


def ids_at(state: StateView, job: Job, scored: Scored, places: Ints) -> list[str]:
    if scored.values is not None:
        return [scored.values[place] for place in places.tolist()]
    if job.filter.named is not None:
        return [job.filter.named[position] for position in scored.positions[places].tolist()]
    return [state.items.ids[row] for row in scored.rows[places].tolist()]


def listing_of(state: StateView, job: Job, ids: list[str], explore: float, selected: Selected) -> Listing:
    eligible, _, scores, propensities = selected
    if job.retrieved:  # a random list would have been drawn from all the eligible items
        if not job.request.is_varied:
            propensities = [chance + explore * (1 / job.retrieved.eligible - 1 / eligible) for chance in propensities]
        eligible = job.retrieved.eligible
    if job.scorer or state.learner.policy.blends_signals or job.request.of:
        scores = list(map(math.exp, scores))
    known = [None if math.isnan(chance) else chance for chance in propensities]
    is_personal = is_personalised(state, job.user) and not (job.scorer and job.source in (BEST_SELLERS, "readers"))
    return Listing(ids, scores, known, eligible, is_personal)


def with_pins(job: Job, listing: Listing) -> Listing:
    """A pinned item is sure of its place, and has the score of the item that it pushed down."""
    if not (pins := job.pins):
        return listing
    columns = {
        name: column[: (job.request.k or 0) - len(pins)]
        for name in ("items", "scores", "propensities", "reasons", "features", "counts")
        if (column := getattr(listing, name)) is not None
    }
    for place, item in pins.items():
        score = (columns["scores"][place:] or columns["scores"][-1:] or [0.0])[0]
        pinned = {"items": item, "scores": score, "propensities": 1.0, "reasons": [reason("pin", 0)], "features": None}
        pinned["counts"] = None
        for name, column in columns.items():
            column.insert(place, pinned[name])
    return listing._replace(eligible=listing.eligible + len(pins), **columns)
