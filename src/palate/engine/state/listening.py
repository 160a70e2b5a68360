"""What feedback and events share on their way into a state: who is told, the context, and the scale of ratings."""

from collections.abc import Container, Mapping
from typing import Any

from palate.engine.state.state import State
from palate.kernels.contract import (
    CONTEXT_TRAITS,
    NO_CONTEXT,
    NO_POLICY,
    NO_VIEWED,
    VIEWED_ITEMS,
    Handle,
    scale_between,
)
from palate.signals.context import traits_of
from palate.signals.noting import clip_ratings

_FULL_VOTES = 50  # a user's first events, after which their ratings count less and less in the scale

Heard = Container[int] | None
"""The places of a list from which the policy learns, or None for all. If it is empty, no event teaches it either."""


def listener(state: State, heard: Heard, place: int = 0) -> Handle:
    return state.learner.learning if heard is None or place in heard else NO_POLICY


def as_context(circumstances: Mapping[str, Any]) -> tuple[int, ...]:
    """As an interaction carries it."""
    return (*traits_of(circumstances), *NO_CONTEXT)[:CONTEXT_TRAITS]


def as_viewed(rows: list[int]) -> tuple[int, ...]:
    return (*(row + 1 for row in rows[-VIEWED_ITEMS:]), *NO_VIEWED)[:VIEWED_ITEMS]


def follow_scale(state: State, bulk: bool) -> None:
    old, state.scale = state.scale, scale_between(*state.ratings.ends or (1, 5))
    if state.events and (state.scale.low > old.low or state.scale.high < old.high):
        state.outliers += clip_ratings(state.history, state.learner.learning, old, state.scale, bulk)


def note_ratings(state: State, user: int, ratings: list[Any]) -> None:
    for count, rating in enumerate(ratings, int(state.history.actions[user]) + 1):
        state.ratings.add(rating, min(1.0, (_FULL_VOTES / count) ** 2))
    follow_scale(state, bulk=False)
    state.outliers += sum(not state.ratings.ends[0] <= rating <= state.ratings.ends[1] for rating in ratings)
