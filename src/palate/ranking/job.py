"""One request on its way through the pipeline, and its scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from palate.data.dates import check_period
from palate.data.limits import MAX_K
from palate.data.where import NO_REFERENTS, Referents
from palate.errors import DataError
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import HOME, MAILING
from palate.kernels.draws import uniform
from palate.policies.capabilities import UsesContext, has_capability
from palate.ranking.content.search import searched
from palate.ranking.eligibility import Filter, filter_of, referents_of, stores_rule, within, without
from palate.ranking.placements.features import Subject, bought_before, viewed_before
from palate.ranking.placements.pins import pins_of
from palate.ranking.placements.registry import learns_blend
from palate.ranking.placements.scorer import Blended, Scorer
from palate.ranking.placements.settings import BEST_SELLERS, BUILT_IN, Placement
from palate.ranking.request import DEFAULT_K, Request
from palate.ranking.request_checks import completed
from palate.ranking.retrieval import Retrieved
from palate.ranking.similarity import MAX_RECENT, viewed_rows
from palate.ranking.terms import TERMS, Term
from palate.ranking.variants import by_product, products_of
from palate.ranking.view import StateView
from palate.signals.context import traits_of
from palate.signals.history import UNFILTERED
from palate.store.settings import REPEATS

RIVALS = 10  # for each place of a list: how many of the best items compete for it
_AMONG = {"buy-again": bought_before, "viewed": viewed_before}  # sources that list only the user's own items


@dataclass(slots=True)
class Job:
    """A request that is known to be good."""

    user: int
    request: Request
    k: int  # the places to fill, which pins have not
    filter: Filter
    terms: list[Term]
    time: int
    viewed: list[int]  # as the policy is told of them,
    context: list[int]  # and of the rest of the context
    seed: bytes = b""  # of its draws
    policy_seed: bytes = b""  # if the policy is to have draws of its own
    retrieved: Retrieved | None = None
    scorer: Scorer | None = None  # if the policy's scores are not the last word
    pins: dict[int, str] | None = None  # by position. The filter is then that of the rest of the list
    counts: Ints | None = None  # by item: its users within the request's window

    @property
    def source(self) -> str:
        return self.scorer.source if self.scorer else "home"

    @property
    def is_merged(self) -> bool:
        """Whether several items may make one entry of its list."""
        return self.filter.products is not None or bool(self.request.of)

    @property
    def depth(self) -> int:
        """How many of the best items are retrieved at first."""
        return self.k * (RIVALS if self.request.is_varied or self.is_merged else 1)

    @property
    def placement(self) -> int:
        return MAILING if self.request.is_mailing else HOME

    @property
    def is_plain(self) -> bool:
        """Whether one compiled call makes its list."""
        return not (self.terms or self.scorer or self.request.is_varied or self.request.explain or self.is_merged)

    def rng(self) -> Ints:
        return np.frombuffer(bytearray(self.seed), np.uint64)

    def is_random(self, chance: float) -> bool:
        """Whether its list will be a random one, by the same draw that decides it."""
        if not chance:
            return False
        return (np.random.default_rng(self.rng()).random() if self.request.is_varied else uniform(self.rng())) < chance


def new_job(state: StateView, user: str | None, request: Request, time: int, placement: Placement | None = None) -> Job:
    """`placement` stands in for the one that the request names.

    Raises a `DataError` for a request that does not suit the catalogue.
    """
    name, row = request.placement_name, state.users.row(user)
    time = time if request.time is None else request.time
    placement = placement or state.placements[name]
    is_search = (state.placements[name] if placement.source == BEST_SELLERS else placement).source == "search"
    if not request.k or placement.diversity or placement.cap or is_search:
        request = _under(placement, request, is_search and request.query is None)
    for attribute in request.cap or ():
        state.catalogue.column(attribute, "cap")
    if request.of:
        state.catalogue.column(request.of, "of")
    if request.window or request.query is not None:
        placement = _for_request(placement, request)
    viewed, context = (viewed_rows(state, request), _context(state, request)) if request.context else ([], [])
    referents = (
        referents_of(state, row, request.viewed) if request.where or placement.where or placement.boosts else None
    )
    filter, features = _filter_under(state, placement, row, request, time, referents), dict[str, Floats]()
    if request.query is not None:
        filter, features = searched(state, request, filter)
    terms = [term for make in TERMS if placement.source != BEST_SELLERS and (term := make(state, request, time))]
    job = Job(row, request, request.k or DEFAULT_K, filter, terms, time, viewed[-MAX_RECENT:], context)
    if placement.source == "readers":
        window = round(1e6 * check_period("window", request.window))
        job.counts = state.readers.count(state.history, window, time, len(state.items) + 1, products_of(state))
        job.filter, features["readers"] = within(state, filter, np.flatnonzero(job.counts)), np.log1p(job.counts)
    if placement is not BUILT_IN["home"] or name != "home":
        job.scorer = _scorer(state, Subject(row, viewed, time, features), name, placement, referents)
        _leave_room_for_pins(state, job, placement)
    if state.catalogue.group and not request.of:
        job.filter = by_product(state, row, job.filter)
    return job


def _for_request(placement: Placement, request: Request) -> Placement:
    """A query takes over from the policy's own order. Any other source keeps its order among the results."""
    if request.window and placement.source not in ("trending", BEST_SELLERS):
        raise DataError("Only trending, and a placement like it, takes a window.").at("window")
    if placement.source not in ("home", "search") and not (request.window and placement.source == "trending"):
        return placement
    return placement._replace(source="readers" if request.window else "query")


def _context(state: StateView, request: Request) -> list[int]:
    if has_capability(state.learner, UsesContext):
        return state.contexts.context(request.circumstances, learn=False).traits.tolist()
    return traits_of(request.circumstances)


def _under(placement: Placement, request: Request, is_search: bool) -> Request:
    """A request's own diversity and caps come before its placement's."""
    k = DEFAULT_K
    if is_search:
        if request.candidates is None:
            raise DataError("A search needs a query, or results to re-rank as candidates.").at("candidates")
        k = min(len(request.candidates), MAX_K) or 1
    if request.of:
        return request._replace(k=request.k or DEFAULT_K)
    cap = (placement.cap or {}) | (request.cap or {})
    return completed(request._replace(k=request.k or k, diversity=request.diversity or placement.diversity, cap=cap))


def _filter_under(
    state: StateView, placement: Placement, user: int, request: Request, time: int, referents: Referents | None
) -> Filter:
    if placement.repeats:
        rule = REPEATS.index(placement.repeats)
    else:
        is_unfiltered = placement.source in ("search", "readers") or request.query is not None or request.of
        rule = UNFILTERED if is_unfiltered else stores_rule(state, user, time)
    among = _AMONG[placement.source](state, user) if placement.source in _AMONG else None
    return filter_of(state, request, rule, placement.where, among, time, referents)


def _scorer(
    state: StateView, subject: Subject, name: str, placement: Placement, referents: Referents | None
) -> Scorer | None:
    factors = state.placements.factors(
        placement, state.catalogue, len(state.items) + 1, subject.time, referents or NO_REFERENTS
    )
    blend = state.placements.blend(name, placement.source) if learns_blend(name, placement) else None
    return Scorer(state, subject, placement, blend, factors) if blend or factors else None


def _leave_room_for_pins(state: StateView, job: Job, placement: Placement) -> None:
    """An item that is pinned to a later page waits for that."""
    first = len(job.request.earlier or ())
    if job.request.of or not (
        placement.pins and (due := pins_of(state, placement, job.user, job.filter, job.time, first))
    ):
        return
    job.filter = without(state, job.filter, [*due.values()])
    if pins := {place: item for place, item in due.items() if place < job.k}:
        job.pins = pins
        job.k = max(job.k - len(pins), 1)


class Scored(NamedTuple):
    """The eligible items of a pool. The arrays are the pipeline's own, until its next call."""

    rows: Ints
    positions: Ints  # in the pool
    scores: Floats
    epsilon: float  # the policy's rate of exploring
    added: list[tuple[Term, Floats]]  # what each term gave to the scores
    blended: Blended | None = None
    values: list[str] | None = None  # of an attribute, if those are listed. Each row is then its best item

    def at(self, places: Ints) -> "Scored":
        """A copy of some of the items."""
        added = [(term, values[places]) for term, values in self.added]
        blended = self.blended and Blended(*(own[places] for own in self.blended))
        return Scored(self.rows[places], self.positions[places], self.scores[places], self.epsilon, added, blended)
