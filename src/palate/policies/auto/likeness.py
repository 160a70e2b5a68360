"""How much an item's attributes have in common with those of the user's last items. A rare trait counts the most."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.links import Links, traits_of
from palate.kernels.rows import active_rows, span
from palate.policies.bayes_mf.click_model import ClickState
from palate.signals.base import Feature, Signal, Subject, Why
from palate.signals.recent import weights_at
from palate.signals.shortlist import MOST_TWINS, Shortlist, is_new, keep_best, listed, offer

LAST, LAST_FEW, VIEWED = range(3)
_RECENT, _RETRIEVED = 8, 48
_RARE = 256  # items with a trait, up to which they are all retrieved from


class LikenessWork(NamedTuple):
    weights: Floats  # by trait: for the last item, and for the last few
    traits: Ints  # those that have any
    length: Ints  # [of those]


class Likeness(NamedTuple):
    links: Links
    fans: Ints  # by item
    work: LikenessWork


def new_likeness(mf: ClickState) -> Likeness:
    links = mf.items.posterior.priors.links
    traits = len(links.attribute)
    work = LikenessWork(np.zeros((traits, 2), np.float32), np.zeros(traits, np.uint32), np.zeros(1, np.int64))
    return Likeness(links, mf.items.rows.length, work)


@inline
def _rarity(links: Links, trait: int) -> float:
    """From 0 for a trait of every item, to 1 for a trait of one."""
    described = math.log(1 + active_rows(links.by_row))
    return max(1 - math.log(links.by_trait.length[trait] + 1) / described, 0.0)


@kernel
def prepare(likeness: Likeness, subject: Subject) -> None:
    links, work = likeness.links, likeness.work
    for trait in work.traits[: work.length[0]]:
        work.weights[trait] = 0
    work.length[0] = 0
    for age, item in enumerate(subject.recent[: _RECENT if len(links.by_row.start) else 0]):
        for slot in range(*span(links.by_row, item)):
            trait = links.by_row.other[slot]
            weight = links.strength[links.by_row.pair[slot]] * _rarity(links, trait) ** 2
            if weight > 1e-6:
                if not work.weights[trait, LAST_FEW]:
                    work.traits[work.length[0]] = trait
                    work.length[0] += 1
                work.weights[trait, LAST] += weights_at(age)[LAST] * weight
                work.weights[trait, LAST_FEW] += weights_at(age)[LAST_FEW] * weight


@kernel
def retrieve(likeness: Likeness, subject: Subject, shortlist: Shortlist, allowed: Ints) -> None:
    by_trait, work = likeness.links.by_trait, likeness.work
    for trait in work.traits[: work.length[0]]:
        if by_trait.length[trait] <= min(_RARE, MOST_TWINS - shortlist.offers[0] - 1):
            for item in by_trait.other[slice(*span(by_trait, trait))]:
                priority = work.weights[trait, LAST_FEW] ** 2 * math.sqrt(1 + likeness.fans[item])
                offer(shortlist, item, priority, is_new(shortlist, allowed, item))
    keep_best(shortlist, int64(_RETRIEVED))


@kernel
def describe(likeness: Likeness, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    links, work = likeness.links, likeness.work
    for n, item in enumerate(listed(shortlist) if work.length[0] else listed(shortlist)[:0]):
        last = last_few = np.float32(0)
        for slot in range(*span(links.by_row, item)):
            trait, strength = links.by_row.other[slot], links.strength[links.by_row.pair[slot]]
            last += strength * work.weights[trait, LAST]
            last_few += strength * work.weights[trait, LAST_FEW]
        X[LAST, n] = last
        X[LAST_FEW, n] = last_few
        X[VIEWED, n] = last_few * (subject.viewed > 0)


def reason(likeness: Likeness, subject: Subject, item: int, features: Mapping[str, float]) -> Why | None:
    """It names the recent item with the most in common."""
    if not features["the last few"]:
        return None
    traits = traits_of(likeness.links, item)[0]
    others = [row for row in subject.recent[:_RECENT].tolist() if row != item]
    shared = [likeness.work.weights[np.intersect1d(traits, traits_of(likeness.links, row)[0])].sum() for row in others]
    return Why("likeness", (others[int(np.argmax(shared))],)) if any(shared) else None


SIGNAL = Signal(
    name="likeness",
    features=(
        Feature("the last", prior=0.3, scale=30.0),
        Feature("the last few", prior=0.3, scale=100.0),
        Feature("viewed", prior=0.0, scale=100.0, from_lists=True, early_prior=1.5),
    ),
    start=new_likeness,
    prepare=prepare,
    retrieve=retrieve,
    retrieved=_RETRIEVED,
    describe=describe,
    reason=reason,
    wordings={"likeness": "Has much in common with {}"},
    is_optional=True,
)
