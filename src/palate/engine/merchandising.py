"""What the editor of a placement asks: the catalogue's attributes, a filter's matches, and a preview."""

import heapq
from typing import Any

import numpy as np

from palate.data.dates import UNTIL
from palate.data.names import plain
from palate.data.where import Where
from palate.engine.replica.replayed import Replayed
from palate.engine.slates import preview
from palate.engine.state.state import State
from palate.engine.transaction import now_after
from palate.ranking.eligibility import are_eligible, referents_of
from palate.ranking.explain import label
from palate.ranking.job import new_job
from palate.ranking.placements.pins import listed_pins
from palate.ranking.placements.settings import BUILT_IN, Placement, is_active
from palate.ranking.request import DEFAULT_K, Request

_OFFERED = 200  # values of an attribute
_PICTURES = "image", "img", "picture", "photo", "thumbnail"


def attributes(state: State) -> dict[str, list[str]]:
    """Each one's commonest values, and the ids under `item`."""
    catalogue = state.catalogue

    def commonest(name: str) -> list[str]:
        if catalogue.kinds.get(name) not in ("category", "list", "hierarchy"):
            return []
        holders = catalogue.column(name).rows
        return heapq.nlargest(_OFFERED, holders, key=lambda value: len(holders[value]))

    names = [name for name, rows in catalogue.names.items() if rows and catalogue.kinds.get(name) != "vector"]
    return {name: commonest(name) for name in sorted(names)} | {"item": []}


def count_matching(state: State, where: Where) -> dict[str, int]:
    """Of the items on offer."""
    n = len(state.items)
    available, matching = (state.catalogue.allowed(n + 1, None, own) for own in (None, where))
    counts = (n if own is None else int(np.count_nonzero(own[:n])) for own in (available, matching))
    return dict(zip(("available", "matching"), counts, strict=True))


def _picture(state: State, item: str) -> str | None:
    row = state.catalogue.rows.get(state.items.row(item), {})
    values = (
        own[0] if isinstance(own, list) and own else own
        for name, own in row.items()
        if plain(name).startswith(_PICTURES)
    )
    return next((own.split("|")[0] for own in values if isinstance(own, str) and own.startswith("https://")), None)


def _why_ineligible(state: State, user: str | None, request: Request, placement: Placement, item: str) -> str | None:
    row, size, now = state.items.row(item), len(state.items) + 1, request.time
    own, offered = state.catalogue.rows.get(row, {}), state.catalogue.allowed(size, now)
    if row == len(state.items):
        return "the store has no such item"
    if offered is not None and not offered[row]:
        if own.get("stock", 1) <= 0:
            return "it is sold out"
        return (
            f"it was on offer until {own[UNTIL]}"
            if UNTIL in own and own.get("available", True)
            else "it is not on offer"
        )
    referents = referents_of(state, state.users.row(user), request.viewed)
    for name, tests in (placement.where or {}).items():
        if not state.catalogue.matching(size, {name: tests}, now, referents)[row]:
            return f"the rule on {name} leaves it out"
    if item in request.viewed:
        return "it is the item being viewed"
    job = new_job(state, user, request, now or 0, placement._replace(pins=None))
    if are_eligible(state, job.user, job.filter, [item])[0]:
        return None
    if job.filter.allowed is not None and not job.filter.allowed[row]:
        return "it is not among this list's results, or a variant of it was viewed or bought"
    return "this user has had it, disliked it, or lately passed over it"


def previewed(
    replayed: Replayed, user: str | None, request: Request, settings: dict[str, Any], wanted: str | None
) -> dict[str, list[dict[str, Any]]]:
    """The list that a placement would give now with those settings, and why a pin or the `wanted` item is not in it."""
    state, now = replayed.state, now_after(replayed)
    placement = state.placement_from(BUILT_IN.get(request.placement_name, BUILT_IN["home"]), settings)
    user, request = user and state.identities.owner(user), request._replace(explain=True, time=now)
    listing = preview(replayed, user, request, state, placement)
    others = {wanted: "others rank higher"} if wanted else {}
    for place, pin in listed_pins(placement):
        is_past_the_end = place >= (request.k or DEFAULT_K)
        why = "its position is past the end of this list" if is_past_the_end else "another pin holds its position"
        others[pin["item"]] = why if is_active(pin, now) else "today is outside its dates"
    items = [
        {"item": item, "label": label(state, item), "image": _picture(state, item), "reason": reasons[0]["text"]}
        for item, reasons in zip(listing.items, listing.reasons or (), strict=False)
    ]
    missing = [
        {
            "item": item,
            "label": label(state, item),
            "why": _why_ineligible(state, user, request, placement, item) or why,
        }
        for item, why in others.items()
        if item not in listing.items
    ]
    return {"items": items, "missing": missing}
