"""One request on its way through the pipeline, and what comes of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from palate.data.limits import MAX_K
from palate.errors import DataError
from palate.kernels.arrays import Floats, Ints
from palate.kernels.draws import uniform
from palate.ranking.eligibility import Filter, filter_of, without
from palate.ranking.placements.features import Subject, bought_before
from palate.ranking.placements.merchandising import pins_of
from palate.ranking.placements.registry import learns_blend
from palate.ranking.placements.scorer import Blended, Scorer
from palate.ranking.placements.settings import BUILT_IN, Placement
from palate.ranking.request import DEFAULT_K, MAX_VIEWED, Request, new_request, viewed_rows
from palate.ranking.retrieval import Retrieved
from palate.ranking.terms import TERMS, Term
from palate.ranking.view import StateView
from palate.signals.history import REPEATS, STORES_RULE, UNFILTERED
from palate.slate import Reason


@dataclass(slots=True)
class Job:
    """A request that is known to be good."""

    user: int
    request: Request
    filter: Filter
    terms: list[Term]
    time: int
    seed: bytes = b""  # of its draws
    policy_seed: bytes = b""  # if the policy is to have draws of its own
    retrieved: Retrieved | None = None
    scorer: Scorer | None = None  # if the policy's scores are not the last word
    pins: dict[int, str] | None = None  # by position. The request and the filter are then those of the rest of the list
    length: int = 0  # of a list with pins

    @property
    def is_varied(self) -> bool:
        return "diversity" in self.request or "cap" in self.request

    def rng(self) -> Ints:
        return np.frombuffer(bytearray(self.seed), np.uint64)

    def is_random(self, chance: float) -> bool:
        """Whether its list will be a random one, by the same draw that decides it."""
        return (
            chance > 0
            and (np.random.default_rng(self.rng()).random() if self.is_varied else uniform(self.rng())) < chance
        )


def new_job(state: StateView, user: str | None, request: Request, time: int, placement: Placement | None = None) -> Job:
    """`placement` stands in for the one that the request names.

    Raises a `DataError` for a request that does not suit the catalogue.
    """
    name, row, time = request.get("placement", "home"), state.users.row(user), request.get("time", time)
    placement = placement or state.placements[name]
    if is_plain := placement is BUILT_IN["home"] and name == "home" and "k" in request:
        filter = filter_of(state, request)
    else:
        request = _under(placement, request)
        filter = _filter_under(state, placement, row, request)
    for attribute in request.get("cap", ()):
        state.catalogue.column(attribute, "cap")
    job = Job(row, request, filter, [term for make in TERMS if (term := make(state, request, time))], time)
    if not is_plain:
        job.scorer = _scorer(state, job, name, placement)
        _leave_room_for_pins(state, job, placement)
    return job


def _under(placement: Placement, request: Request) -> Request:
    """A request's own diversity and caps come before its placement's."""
    if placement.source == "search" and "candidates" not in request:
        raise DataError("A search re-ranks its results: give them, in their order, as candidates.").at("candidates")
    k = min(len(request["candidates"]), MAX_K) or 1 if placement.source == "search" else DEFAULT_K
    cap = (placement.cap or {}) | request.get("cap", {})
    return new_request(**{"k": k, "diversity": placement.diversity} | request | {"cap": cap})


def _filter_under(state: StateView, placement: Placement, user: int, request: Request) -> Filter:
    usual = UNFILTERED if placement.source == "search" else STORES_RULE
    repeats = REPEATS.index(placement.repeats) if placement.repeats else usual
    among = bought_before(state, user) if placement.source == "buy-again" else None
    return filter_of(state, request, placement.where, repeats, among)


def _scorer(state: StateView, job: Job, name: str, placement: Placement) -> Scorer | None:
    factors, weights = (
        state.placements.factors(placement, state.catalogue, len(state.items) + 1, job.time),
        {"taste": 1.0},
    )
    if learns_blend(name, placement):
        blend = state.placements.blend(name, placement.source)
        weights = dict(zip(blend.names, blend.weights.tolist(), strict=True))
    elif not factors:
        return None
    subject = Subject(job.user, viewed_rows(state.items, job.request, MAX_VIEWED), job.time)
    return Scorer(state, subject, placement, weights, factors)


def _leave_room_for_pins(state: StateView, job: Job, placement: Placement) -> None:
    first, k = len(job.request.get("earlier", ())), job.request["k"]
    if placement.pins and (pins := pins_of(state, placement, job.user, job.filter, job.time, range(first, first + k))):
        job.pins, job.length, job.filter = pins, k, without(state, job.filter, [*pins.values()])
        job.request = job.request | {"k": max(k - len(pins), 1)}


class Listing(NamedTuple):
    items: list[str]
    scores: list[float]
    propensities: list[float | None]
    eligible: int
    personalised: bool
    reasons: list[list[Reason]] | None = None
    features: list[list[float] | None] | None = None  # of the first items, for a placement's blend to learn from


class Scored(NamedTuple):
    """The eligible items of a pool. The arrays are the pipeline's own, until its next call."""

    rows: Ints
    positions: Ints  # in the pool
    scores: Floats
    epsilon: float  # the policy's rate of exploring
    added: list[tuple[Term, Floats]]  # what each term gave to the scores
    blended: Blended | None = None
