"""How much more an item is chosen in the request's context than anywhere: on phones, in a region, from a referrer.

    lift = Π over the context's traits of (the item's count there + 1) / (what its share everywhere would give + 1)

Anyone can make up a context, so the counts live in a hash table of a fixed size, in which the weaker entry gives way.
"""

import functools
import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from palate.data.features import context_values
from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import CONTEXT_TRAITS
from palate.kernels.draws import scramble
from palate.kernels.jit import inline, kernel
from palate.signals.base import Feature, Observation, Signal, Subject, Why
from palate.signals.clock import DAY, HOUR
from palate.signals.shortlist import Shortlist, add, is_new, listed

HALF_LIVES = HOUR, 60 * DAY
LOG_LIFT = 4  # its row. The four before it are each half-life's lift above 1 and below
_SLOTS, _RINGS, _RING = 2**19, 1021, 8
_ANY_TRAIT, _ANY_ITEM = 0, -1
_PRIOR_COUNT = 1.0
_DOUBT = 40.0  # times that, for the lift that counts before the blend has learned how far to trust one
_MOST_DOUBLINGS = 500


class Contexts(NamedTuple):
    keys: Ints  # by slot: a trait and an item
    counts: Floats  # by slot and half-life, with forward decay as in `trending`
    landmarks: Floats
    latest: Ints  # by a trait's remainder: the last items that were chosen there, each plus 1
    work: Floats  # by trait of a request and half-life: its share of all events


def new_contexts(users: int, items: int, pairs: int) -> Contexts:
    slots = _SLOTS if items else 0
    latest = np.zeros((_RINGS, _RING), np.uint32)
    return Contexts(np.zeros(slots, np.int64), np.zeros((slots, 2)), np.zeros(2), latest, np.zeros((CONTEXT_TRAITS, 2)))


@functools.lru_cache(maxsize=4096)
def _trait(name: str, value: str) -> int:
    return zlib.crc32(f"{name}={value.casefold()}".encode()) >> 1 or 1


def traits_of(circumstances: Mapping[str, Any]) -> list[int]:
    """A hash for each of the first names in the alphabet, with its value."""
    return [_trait(*pair) for pair in sorted(context_values(circumstances).items())[:CONTEXT_TRAITS]]


@inline
def _slot(contexts: Contexts, trait: int, item: int) -> tuple[int, int]:
    """The key of a trait and an item, and its slot. If it has none, that is the one that it would take."""
    key = (int64(trait) << 32) + item + 2
    first = int64(scramble(np.uint64(0), key) % np.uint64(_SLOTS))
    second = first ^ 1
    if contexts.keys[first] == key:
        return key, first
    is_weaker = contexts.counts[second, 1] < contexts.counts[first, 1]
    return key, second if contexts.keys[second] == key or is_weaker else first


@inline
def _counts(contexts: Contexts, trait: int, item: int) -> tuple[float, float]:
    key, slot = _slot(contexts, trait, item)
    return (contexts.counts[slot, 0], contexts.counts[slot, 1]) if contexts.keys[slot] == key else (0.0, 0.0)


@kernel
def _count(contexts: Contexts, trait: int, item: int, weights: tuple[float, float]) -> None:
    key, slot = _slot(contexts, trait, item)
    for life, weight in enumerate(weights):
        contexts.counts[slot, life] = contexts.counts[slot, life] * (contexts.keys[slot] == key) + weight
    contexts.keys[slot] = key


@kernel
def _weight_at(contexts: Contexts, life: int, seconds: float) -> float:
    """Of an event at that time. The landmark moves before the weights could overflow."""
    doublings = (seconds - contexts.landmarks[life]) / HALF_LIVES[life]
    if doublings <= _MOST_DOUBLINGS:
        return 2.0**doublings
    factor = 2.0**-doublings
    for slot in range(len(contexts.keys)):
        if contexts.keys[slot]:
            contexts.counts[slot, life] *= factor
    contexts.landmarks[life] = seconds
    return 1.0


@inline
def _note_latest(ring: Ints, item: int) -> None:
    entering = item + 1
    for at in range(len(ring)):
        ring[at], entering = entering, int64(ring[at])
        if entering == item + 1:
            break


@kernel
def observe(contexts: Contexts, event: Observation) -> None:
    item, vote = event.interaction.item, event.interest * event.vote
    if not (vote and event.interaction.context[0]):
        return
    seconds = event.trend_seconds
    weights = vote * _weight_at(contexts, int64(0), seconds), vote * _weight_at(contexts, int64(1), seconds)
    _count(contexts, int64(_ANY_TRAIT), int64(_ANY_ITEM), weights)
    _count(contexts, int64(_ANY_TRAIT), item, weights)
    for trait in event.interaction.context:
        if trait:
            _count(contexts, trait, int64(_ANY_ITEM), weights)
            _count(contexts, trait, item, weights)
            _note_latest(contexts.latest[trait % _RINGS], item)


@kernel
def prepare(contexts: Contexts, subject: Subject) -> None:
    for at, trait in enumerate(subject.context):
        there, anywhere = _counts(contexts, trait, _ANY_ITEM), _counts(contexts, _ANY_TRAIT, _ANY_ITEM)
        for life in range(2):
            contexts.work[at, life] = there[life] / anywhere[life] if anywhere[life] else 0.0


@kernel
def retrieve(contexts: Contexts, subject: Subject, shortlist: Shortlist, allowed: Ints) -> None:
    for at, trait in enumerate(subject.context):
        for entry in contexts.latest[trait % _RINGS]:
            if entry and contexts.work[at, 1] and is_new(shortlist, allowed, entry - 1):
                add(shortlist, entry - 1)


@inline
def _prior_count(contexts: Contexts, life: int, seconds: float) -> float:
    return _PRIOR_COUNT * 2.0 ** min((seconds - contexts.landmarks[life]) / HALF_LIVES[life], 2 * _MOST_DOUBLINGS)


@kernel
def describe(contexts: Contexts, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    if not len(subject.context):
        return
    hourly_prior = _prior_count(contexts, 0, subject.trend_seconds)
    lasting_prior = _prior_count(contexts, 1, subject.trend_seconds)
    for n, item in enumerate(listed(shortlist)):
        hourly, lasting = _counts(contexts, _ANY_TRAIT, item)
        hourly_lift = lasting_lift = sure_lift = 1.0
        for at, trait in enumerate(subject.context if lasting else subject.context[:0]):
            there = _counts(contexts, trait, item)
            hourly_lift *= (there[0] + hourly_prior) / (hourly * contexts.work[at, 0] + hourly_prior)
            lasting_lift *= (there[1] + lasting_prior) / (lasting * contexts.work[at, 1] + lasting_prior)
            sure_lift *= (there[1] + _DOUBT * lasting_prior) / (lasting * contexts.work[at, 1] + _DOUBT * lasting_prior)
        for life, lift in enumerate((hourly_lift, lasting_lift)):
            X[2 * life, n] = max(lift - 1, 0.0)
            X[2 * life + 1, n] = max(1 / lift - 1, 0.0)
        X[LOG_LIFT, n] = math.log(sure_lift)


def reason(contexts: Contexts, subject: Subject, item: int, features: Mapping[str, float]) -> Why | None:
    return Why("context") if features["more this hour"] or features["more"] else None


SIGNAL = Signal(
    name="context",
    features=(
        Feature("more this hour", prior=0.5, scale=1.0),
        Feature("less this hour", prior=-0.5, scale=1.0),
        Feature("more", prior=1.5, scale=1.0),
        Feature("less", prior=-1.5, scale=1.0),
        Feature("log lift", prior=0.0, from_lists=True, early_prior=1.0),
    ),
    start=new_contexts,
    observe=observe,
    prepare=prepare,
    retrieve=retrieve,
    retrieved=CONTEXT_TRAITS * _RING,
    describe=describe,
    reason=reason,
    wordings={"context": "Chosen more often in this context"},
    is_optional=True,
)
