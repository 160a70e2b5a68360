"""What a user last did with an item: viewed it and for how long, put it in a cart or on a wish list, or bought it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import BUYS, KEEPS_ITEM, UNDOES, VIEWS
from palate.kernels.jit import kernel
from palate.signals.base import Feature, Observation, Signal, Subject, Why
from palate.signals.shortlist import Shortlist

VIEWED, SAVED, BOUGHT, DURATION = range(4)  # the features. The first three are also the bits of a pair


class Kinds(NamedTuple):
    bits: Ints  # by pair. A purchase ends the views and the carts before it
    seconds: Floats  # by pair: the summed durations of its events


def new_kinds(users: int, items: int, pairs: int) -> Kinds:
    return Kinds(np.zeros(pairs, np.uint8), np.zeros(pairs, np.float32))


@kernel
def observe(kinds: Kinds, event: Observation) -> None:
    kind, pair = event.interaction.kind, event.pair
    if pair < 0:
        return
    bit = 1 << BOUGHT if kind & BUYS else 1 << VIEWED if kind & VIEWS else 1 << SAVED if kind & KEEPS_ITEM else 0
    if event.retracts:
        kinds.bits[pair] = 0
        kinds.seconds[pair] = 0
    elif kind & UNDOES:
        kinds.bits[pair] &= ~bit
    elif event.interest:
        kinds.bits[pair] = bit if kind & BUYS else kinds.bits[pair] | bit
        if event.interaction.duration:
            kinds.seconds[pair] += event.interaction.duration


@kernel
def describe(kinds: Kinds, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    for item, pair in zip(subject.items, subject.pairs):  # noqa: B905, which numba cannot compile
        if shortlist.place[item]:
            for feature in range(DURATION):
                X[feature, shortlist.place[item] - 1] = kinds.bits[pair] >> feature & 1
            X[DURATION, shortlist.place[item] - 1] = kinds.seconds[pair]


def reason(kinds: Kinds, subject: Subject, item: int, features: Mapping[str, float]) -> Why | None:
    return next((Why(kind) for kind in ("saved", "bought", "seen") if features[kind]), None)


SIGNAL = Signal(
    name="kind",
    features=(
        Feature("seen", prior=0.0),
        Feature("saved", prior=0.5),
        Feature("bought", prior=0.0),
        Feature("duration", prior=0.2, scale=1 / 30),
    ),
    start=new_kinds,
    observe=observe,
    describe=describe,
    reason=reason,
    wordings={"seen": "You viewed this", "saved": "You saved this for later", "bought": "You bought this before"},
    is_optional=True,
)
