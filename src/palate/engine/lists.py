"""From learned state to a list. Nothing here changes what was learned."""

from typing import Any, NamedTuple

import numpy as np

from palate.engine.history import FANS, HistoryWork, chance_of_random, eligible, new_work, pick, score_eligible
from palate.engine.likeness import likeness
from palate.engine.reasons import reasons
from palate.engine.requests import VIEWED, Request, circumstances
from palate.engine.shortlists import Shortlist
from palate.engine.state import State
from palate.engine.variety import spread_of, vary
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import loop_for
from palate.kernels.draws import stream, uniform
from palate.kernels.jit import pin
from palate.slate import Reason, reason

VIEWED_WEIGHT = 2.0  # of likeness to the viewed item, in spreads of the competing scores


class Listing(NamedTuple):
    items: list[str]
    scores: list[float]
    propensities: list[float | None]
    eligible: int
    personalised: bool
    reasons: list[list[Reason]] | None


class Offer(NamedTuple):
    """The items that a request and the catalogue allow, before the user's history has its say."""

    pool: Ints  # their rows; those that the store has never seen share the spare one
    ids: list[str] | None  # beside the rows, if the request named candidates
    excluded: Ints


def offer(state: State, request: Request) -> Offer:
    n, exclude = len(state.items), request.get("exclude")
    if VIEWED in request.get("context", ()):
        exclude = [*(exclude or ()), *request["context"][VIEWED]]
    allowed = state.catalogue.allowed(n + 1, request.get("where"))
    if "candidates" not in request:
        pool = state.every_item[:n]
        excluded = state.items.rows(exclude) if exclude else pool[:0]
        return Offer(pool if allowed is None else pool[allowed[:n]], None, excluded)
    unwanted, row = set(exclude or ()), state.items.row
    ids = [id for id in request["candidates"] if id not in unwanted and (allowed is None or allowed[row(id)])]
    return Offer(state.items.rows(ids), ids, state.every_item[:0])


def _viewed(state: State, context: dict[str, Any]) -> list[int]:
    """The rows of the viewed items that the store knows."""
    return [row for row in map(state.items.row, context.get(VIEWED, ())) if row < len(state.items)]


def _shifts(state: State, context: dict[str, Any], rows: Ints, scores: Floats, k: int) -> dict[str, Floats]:
    """What a context adds to the `scores` of `rows`: by what was learned of it, and by likeness to what is viewed."""
    policy, own, n, shifts = state.learner.policy, state.learner.pinned, len(state.items), {}
    if len((known := state.circumstances.context(circumstances(context), learn=False)).traits):
        shifts["context"] = policy.context_shifts(own, known, state.scale, n + 1)[rows]
    if viewed := _viewed(state, context):
        alike = sum(likeness(state, row) for row in viewed)[rows]  # type: ignore[index]
        shifts["viewed"] = VIEWED_WEIGHT * spread_of(scores, k) / len(viewed) * alike
    return shifts


def _varied(
    state: State, request: Request, rows: Ints, scores: Floats, epsilon: float, rng: Ints
) -> tuple[Ints, Floats, bool]:
    """As `pick`, with variety. Propensities are known only if nothing was left to chance."""
    for name in request.get("cap", ()):
        state.catalogue.column(name, "cap")
    draws, at_random = np.random.default_rng(rng), chance_of_random(epsilon, state.settings.explore)
    is_random = draws.random() < at_random
    merits, diversity = (np.zeros(len(rows)), 0) if is_random else (scores, request.get("diversity", 0))
    chosen, tied = vary(state, rows, merits, request["k"], diversity, request.get("cap", {}), draws)
    chance = np.nan if tied or at_random or epsilon else 1.0
    return np.array(chosen), np.array([scores[chosen], [chance] * len(chosen)]), is_random


def scored(
    state: State, row: int, request: Request, rng: Ints, shortlist: Shortlist | None = None
) -> tuple[HistoryWork, int, float, list[str] | None, dict[str, Floats]]:
    """The eligible items with their scores, and their number; the policy's rate of exploring; the ids that their
    `positions` count in, if the request named candidates; and what its context added to the scores."""
    pool, ids, excluded = Offer(shortlist.rows, None, shortlist.rows[:0]) if shortlist else offer(state, request)
    policy = state.learner.handle
    work = state.work if len(pool) <= len(state.every_item) else pin(new_work(len(state.every_item), len(pool)))
    k, context = request["k"], request.get("context")
    n, epsilon = loop_for(policy, score_eligible)(state.history, work, policy, state.scale, row, pool, excluded, k, rng)
    shifts = _shifts(state, context, work.candidates[:n], work.scores[:n], k) if context and n else {}
    for shift in shifts.values():
        work.scores[:n] += shift
    return work, n, epsilon, ids, shifts


def listing(
    state: State, offset: int, user: str | None, request: Request, shortlist: Shortlist | None = None
) -> Listing:
    """The list for the slate at `offset`."""
    k, row, rng = request["k"], state.users.row(user), stream(state.settings.seed, offset)
    if shortlist and uniform(rng.copy()) < state.settings.explore:  # a random list is drawn from all the items
        shortlist = None
    work, n, epsilon, ids, shifts = scored(state, row, request, rng, shortlist)
    rows, scores = work.candidates[:n], work.scores[:n]
    if n and ("diversity" in request or "cap" in request):
        chosen, figures, is_random = _varied(state, request, rows, scores, epsilon, rng)
    else:
        chosen, figures = np.empty(min(k, n), np.uint32), np.empty((2, min(k, n)))
        is_random = pick(work, n, epsilon, state.settings.explore, rng, chosen, figures)
    if shortlist:
        figures[1] += state.settings.explore * (1 / shortlist.eligible - 1 / n)
        n = shortlist.eligible
    ids, places = (state.items.ids, rows[chosen]) if ids is None else (ids, work.positions[chosen])
    why, (listed, chances) = None, figures.tolist()
    if request.get("explain") and is_random:
        why = [[reason("exploration", 0)] for _ in chosen]
    elif request.get("explain"):
        added = {kind: shift[chosen] for kind, shift in shifts.items()}
        why = reasons(state, row, rows[chosen], figures[0], added, _viewed(state, request.get("context", {})))
    return Listing(
        [ids[place] for place in places.tolist()],
        listed,
        [chance if chance == chance else None for chance in chances],
        n,
        state.policy.personal and bool(state.history.taught[row] or _has_telling_traits(state, row)),
        why,
    )


def _has_telling_traits(state: State, user: int) -> bool:
    return user in state.profiles.rows and state.learner.policy.knows_by_traits(state.learner.state, user)


def similar(state: State, item: str, request: Request) -> tuple[list[str], list[float]]:
    """Equals come in order of popularity."""
    scores, fans = likeness(state, state.items.row(item)), state.history.tallies[:, FANS]
    pool, _, excluded = offer(state, request | {"exclude": [item, *request.get("exclude", ())]})
    pool = state.work.candidates[: eligible(state.history, state.work, len(state.users), pool, excluded, 0, stream(0))]
    if len(pool) > request["k"]:
        pool = pool[scores[pool] >= np.partition(scores[pool], -request["k"])[-request["k"]]]
    best = pool[np.lexsort((-fans[pool], -scores[pool]))[: request["k"]]]
    return [state.items.ids[row] for row in best], scores[best].tolist()
