"""What learned state says of the store, of one user and of one item."""

import heapq
from typing import Any

import numpy as np

from palate.data.vectors import readable_row
from palate.engine.replica.replayed import Replayed
from palate.engine.slates import preview
from palate.engine.state.state import State
from palate.kernels.arrays import Array
from palate.kernels.contract import CLICKED, OUTSIDE, SKIPPED
from palate.policies.capabilities import BlendsSignals, UsesNetwork, has_capability
from palate.ranking.eligibility import repeats_of
from palate.ranking.explain import label
from palate.ranking.request import Request
from palate.ranking.similarity import similar
from palate.signals.clock import LATEST, MICROSECONDS, STARTED
from palate.signals.history import DISLIKED, FANS, SKIPPED_LAST

RECENT = 100
_K = Request(k=10)


def _available(state: State) -> Array:
    """For each item's row, and the spare one, whether it is on offer."""
    allowed = state.catalogue.allowed(len(state.items) + 1, None)
    return np.broadcast_to(True, len(state.items) + 1) if allowed is None else allowed


def stats(state: State) -> dict[str, Any]:
    n, learner = len(state.items), state.learner
    signals = learner.influence() if has_capability(learner, BlendsSignals) else None
    optional = {
        "outliers": state.outliers,
        "unknown_kinds": dict(state.unknown_kinds.most_common()),
        "signals": signals,
        "no_sequence_model": has_capability(learner, UsesNetwork)
        and not learner.uses_network()
        and state.why_no_network,
    }
    return {
        "events": state.events,
        "users": int(np.count_nonzero(state.history.actions)),
        "items": n,
        "available": int(_available(state)[:n].sum()),
        "policy": state.settings.policy,
        "repeats": repeats_of(state),
        "scale": state.ratings.ends.copy() or None,
    } | {name: value for name, value in optional.items() if value}


def last_event(state: State) -> float | None:
    """When the latest event happened, in seconds since 1970."""
    clock = state.signals.clock.now
    return clock.item(LATEST) / MICROSECONDS if clock[STARTED] else None


def count_available(state: State, items: list[str]) -> int:
    rows = state.items.rows(items)
    return int(_available(state)[rows[rows < len(state.items)]].sum())


def favourites(state: State, k: int) -> list[dict[str, Any]]:
    """The items that the most users ever clicked, rated or bought."""
    fans = state.history.tallies[: len(state.items), FANS]
    best = [(state.items.ids[row], int(fans[row])) for row in np.argsort(-fans, kind="stable")[:k] if fans[row]]
    return [{"item": id, "label": label(state, id), "users": users} for id, users in best]


def _scored(state: State, items: list[str], scores: list[float]) -> list[dict[str, Any]]:
    return [{"item": item, "label": label(state, item), "score": s} for item, s in zip(items, scores, strict=True)]


def user(replayed: Replayed, id: str) -> dict[str, Any]:
    state, owner = replayed.state, replayed.state.identities.owner(id)
    row, history, rows = state.users.row(id), state.history, state.history.by_user
    slots = range(rows.start[row], rows.start[row] + rows.length[row])[::-1][:RECENT]
    met = [(state.items.ids[rows.other[slot]], rows.pair[slot]) for slot in slots]
    return {
        "user": id,
        "ids": [owner, *state.identities.aliases(owner)],
        "known": row < len(state.users),
        "events": int(history.actions[row]),
        "answered": int(history.answered[row]),
        "attributes": readable_row(state.profiles.rows.get(row, {})),
        "history": [
            {
                "item": item,
                "label": label(state, item),
                "skipped": bool(history.status[pair] & SKIPPED_LAST and not history.is_chosen[pair]),
                "disliked": bool(history.status[pair] & DISLIKED),
                "rating": float(history.rating[pair]) if history.is_rated[pair] else None,
            }
            for item, pair in met
        ],
        "items": _scored(state, *preview(replayed, id, _K)[:2]),
    }


def titled(state: State, words: str, first: int, k: int) -> tuple[list[dict[str, Any]], int]:
    """Some of the items whose title or id holds every word, and their number. That very id leads the best known."""
    wanted, fans = words.casefold().split(), state.history.tallies[:, FANS]
    names = ((row, f"{id} {state.catalogue.title(row) or ''}".casefold()) for row, id in enumerate(state.items.ids))
    found = [row for row, name in names if all(word in name for word in wanted)]
    best = heapq.nlargest(first + k, found, key=lambda row: (state.items.ids[row] == words, fans[row]))[first:]
    rows = [
        {"item": state.items.ids[row], "label": state.catalogue.title(row), "users": int(fans[row])} for row in best
    ]
    return rows, len(found)


def item(state: State, id: str) -> dict[str, Any]:
    row = state.items.row(id)
    tallies = state.history.tallies[row].tolist()
    return {
        "item": id,
        "label": label(state, id),
        "known": row < len(state.items),
        "available": bool(_available(state)[row]),
        "users": tallies[FANS],
        "clicks": tallies[CLICKED],
        "skips": tallies[SKIPPED],
        "other_events": tallies[OUTSIDE],
        "attributes": readable_row(state.catalogue.rows.get(row, {})),
        "similar": _scored(state, *similar(state, id, _K)),
    }
