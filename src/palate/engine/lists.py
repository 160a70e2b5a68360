"""From learned state to a list. Nothing here changes what was learned."""

from typing import Any, NamedTuple

import numpy as np

from palate.engine.history import FANS, eligible, make_list, new_work, shared_users
from palate.engine.state import State
from palate.kernels.arrays import Ints, cosines
from palate.kernels.contract import loop_for
from palate.kernels.draws import stream
from palate.kernels.jit import pin

Request = dict[str, Any]
"""`k`, and those of `candidates`, `exclude`, `where` and `context` that were given."""


class Listing(NamedTuple):
    items: list[str]
    scores: list[float]
    propensities: list[float | None]
    eligible: int
    personalised: bool


class Offer(NamedTuple):
    """The items that a request and the catalogue allow, before the user's history has its say."""

    pool: Ints  # their rows; those that the store has never seen share the spare one
    ids: list[str] | None  # beside the rows, if the request named candidates
    excluded: Ints


def offer(state: State, request: Request) -> Offer:
    n, exclude = len(state.items), request.get("exclude")
    allowed = state.catalogue.allowed(n + 1, request.get("where"))
    if "candidates" not in request:
        pool = state.every_item[:n]
        excluded = state.items.rows(exclude) if exclude else pool[:0]
        return Offer(pool if allowed is None else pool[allowed[:n]], None, excluded)
    unwanted, row = set(exclude or ()), state.items.row
    ids = [id for id in request["candidates"] if id not in unwanted and (allowed is None or allowed[row(id)])]
    return Offer(state.items.rows(ids), ids, state.every_item[:0])


def listing(state: State, offset: int, user: str | None, request: Request) -> Listing:
    """The list for the slate at `offset`."""
    (pool, ids, excluded), row, policy = offer(state, request), state.users.row(user), state.learner.handle
    work = state.work if len(pool) <= len(state.every_item) else pin(new_work(len(state.every_item), len(pool)))
    chosen, figures = np.empty(request["k"], np.uint32), np.empty((2, request["k"]))
    rng = stream(state.settings.seed, offset)
    n = loop_for(policy, make_list)(
        state.history, work, policy, state.scale, row, pool, excluded, state.settings.explore, rng, chosen, figures
    )
    scores, chances = figures[:, :n].tolist()
    ids, places = (state.items.ids, pool[chosen[:n]]) if ids is None else (ids, chosen[:n])
    return Listing(
        [ids[place] for place in places.tolist()],
        scores,
        [chance if chance == chance else None for chance in chances],
        n,
        state.policy.personal and bool(state.history.taught[row]),
    )


def similar(state: State, item: str, request: Request) -> tuple[list[str], list[float]]:
    """By the policy's vectors, or where it has none by shared users. Equals come in order of popularity."""
    row, n, tastes = state.items.row(item), len(state.items), state.learner.policy.tastes(state.learner.state)
    scores, fans = np.zeros(n + 1), state.history.tallies[: n + 1, FANS]
    if tastes is not None and tastes[row].any():
        scores[:] = cosines(tastes[: n + 1], row)
    elif fans[row]:
        shared_users(state.history, row, scores)
        scores /= np.sqrt(np.maximum(fans * fans[row], 1))
    pool, _, excluded = offer(state, request | {"exclude": [item, *request.get("exclude", ())]})
    pool = state.work.candidates[: eligible(state.history, state.work, len(state.users), pool, excluded, 0, stream(0))]
    if len(pool) > request["k"]:
        pool = pool[scores[pool] >= np.partition(scores[pool], -request["k"])[-request["k"]]]
    best = pool[np.lexsort((-fans[pool], -scores[pool]))[: request["k"]]]
    return [state.items.ids[row] for row in best], scores[best].tolist()
