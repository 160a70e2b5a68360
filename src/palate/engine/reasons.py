"""Why each item of a list is there, from the terms of its score."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from palate.engine.history import used_by
from palate.engine.state import State
from palate.kernels.arrays import Floats, Ints
from palate.kernels.links import traits_of
from palate.policies.base import Terms
from palate.slate import Reason, reason

NAMED = 3  # past items in a reason
_NEGLIGIBLE = 0.02  # of the largest reason's weight
_USUAL_OPTIMISM = 0.3  # likewise. Even a favourite's score has some
_RECENT = 200  # past items among which a trait is looked for


def label(state: State, item: str) -> str | None:
    """What a person would call an item, if its attributes say."""
    own = state.catalogue.rows.get(state.items.row(item), {})
    names = {name.lower(): value for name, value in own.items() if isinstance(value, str)}
    return next((names[name][:120] for name in ("title", "name", "description") if name in names), None)


def _naming(state: State, kind: str, weight: float, rows: Iterable[int]) -> Reason:
    ids = [state.items.ids[row] for row in rows]
    return reason(kind, weight, [label(state, id) or id for id in ids], items=ids)


def _own_reasons(state: State, terms: Terms, used: Ints, familiar: set[int]) -> Iterator[Reason]:
    yield reason("popular", terms.popular)
    past, parts = terms.past
    parts = np.where(np.isin(past, used), parts, 0)
    if named := [past[at] for at in np.argsort(-parts, kind="stable")[:NAMED] if parts[at] > 0]:
        yield _naming(state, "history", max(parts.sum(), parts.max()), named)
    shared = {trait: part for trait, part in terms.item_traits.items() if trait in familiar}
    for kind, table, found in ("attribute", state.catalogue, shared), ("profile", state.profiles, terms.user_traits):
        if found:
            trait = max(found, key=found.__getitem__)
            name, value = table.vocabulary.traits[trait]
            yield reason(kind, found[trait], [f"the {name} “{value}”"], attribute=name, value=value)


def _matters(given: Reason, largest: float) -> bool:
    return given["weight"] > largest * (_USUAL_OPTIMISM if given["kind"] == "exploration" else _NEGLIGIBLE)


def reasons(
    state: State, user: int, items: Ints, scores: Floats, shifts: Mapping[str, Floats], viewed: list[int]
) -> list[list[Reason]]:
    """For each item, its reasons from the largest down. `shifts` are what the context added to its score."""
    policy, own = state.learner.policy, state.learner.pinned
    used, links = used_by(state.history, user), policy.links(own, 1)
    familiar = {trait for row in used[-_RECENT:] for trait in traits_of(links, row)[0].tolist()} if links else set()
    every, found = policy.terms(own, state.scale, user, items), []
    for at, score in enumerate(scores):
        added: dict[str, Any] = {kind: shift[at] for kind, shift in shifts.items()}
        base = score - sum(added.values())
        if every is None:
            given = [reason("taste" if policy.personal and state.history.taught[user] else "popular", base)]
        else:
            given = [*_own_reasons(state, every[at], used, familiar), reason("exploration", base - every[at].expected)]
        given += [_naming(state, kind, x, viewed) if kind == "viewed" else reason(kind, x) for kind, x in added.items()]
        first, *rest = sorted(given, key=lambda each: -each["weight"])
        found.append([first, *(each for each in rest if _matters(each, abs(first["weight"])))])
    return found
