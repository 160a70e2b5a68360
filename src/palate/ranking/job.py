"""One request on its way through the pipeline, and what comes of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.draws import uniform
from palate.ranking.eligibility import Filter, filter_of
from palate.ranking.request import Request
from palate.ranking.retrieval import Retrieved
from palate.ranking.terms import TERMS, Term
from palate.ranking.view import StateView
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


def new_job(state: StateView, user: str | None, request: Request, time: int) -> Job:
    """Raises a `DataError` for a request that does not suit the catalogue."""
    for name in request.get("cap", ()):
        state.catalogue.column(name, "cap")
    return Job(
        state.users.row(user),
        request,
        filter_of(state, request),
        [term for make in TERMS if (term := make(state, request))],
        request.get("time", time),
    )


class Listing(NamedTuple):
    items: list[str]
    scores: list[float]
    propensities: list[float | None]
    eligible: int
    personalised: bool
    reasons: list[list[Reason]] | None = None


class Scored(NamedTuple):
    """The eligible items of a pool. The arrays are the pipeline's own, until its next call."""

    rows: Ints
    positions: Ints  # in the pool
    scores: Floats
    epsilon: float  # the policy's rate of exploring
    added: list[tuple[Term, Floats]]  # what each term gave to the scores
