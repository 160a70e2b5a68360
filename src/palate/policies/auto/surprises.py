"""Where clicks in lists fell short of the chances that were given, or passed them.

    for a user and an item    Σ over their last showings of (clicked − chance) × cosine³, fading by the list
    for a user                the same without the cosine: how readily they click just now
    for an item               Σ over its showings of (clicked − chance) / (Σ chance × (1 − chance) + a prior)

A showing counts by the chance that it was looked at.
"""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store, total, vectors
from palate.policies.auto import constants as c
from palate.policies.auto.similar import inverse_norm
from palate.policies.bayes_mf.click_model import ClickState
from palate.signals.base import NOBODY, Feature, Signal, Subject
from palate.signals.shortlist import Shortlist, listed

QUICK, SLOW, OF_ITEM, OF_USER = range(4)
ERROR, VARIANCE, LOOKS, CLICKS = range(4)
_SHOWINGS = 2 * LANES  # of a user, that are kept
_KEPT = 0.5, 0.9  # with each list


class SurprisesWork(NamedTuple):
    directions: Floats  # by factor: that of each of the subject's showings
    errors: Floats  # of each, as they have faded
    cosines: Floats


class Surprises(NamedTuple):
    Q: Floats
    items: Ints  # by user: a ring of their showings
    errors: Floats  # beside each
    lists: Ints  # beside each
    showings: Ints  # by user
    by_item: Floats
    work: SurprisesWork


def new_surprises(mf: ClickState) -> Surprises:
    Q, users = mf.items.posterior.mean, len(mf.users.rows.start)
    return Surprises(
        Q=Q,
        items=np.zeros((users, _SHOWINGS), np.uint32),
        errors=np.zeros((users, _SHOWINGS), np.float32),
        lists=np.zeros((users, _SHOWINGS), np.int32),
        showings=np.zeros(users, np.uint32),
        by_item=np.zeros((len(Q), 4), np.float32),
        work=SurprisesWork(vectors(Q.shape[1], _SHOWINGS), vectors(2, _SHOWINGS), vectors(1, _SHOWINGS)),
    )


@inline
def note_for_user(surprises: Surprises, user: int, item: int, list_number: int, error: float) -> None:
    at = surprises.showings[user] % _SHOWINGS
    surprises.items[user, at] = item
    surprises.errors[user, at] = error
    surprises.lists[user, at] = list_number
    surprises.showings[user] += 1


@inline
def note_for_item(surprises: Surprises, item: int, error: float, chance: float, looked: float) -> None:
    sums, kept = surprises.by_item[item], c.ITEM_SURPRISE_KEPT**looked
    sums[ERROR] = kept * sums[ERROR] + error
    sums[VARIANCE] = kept * sums[VARIANCE] + looked * chance * (1 - chance)


@inline
def _has_showings(surprises: Surprises, subject: Subject) -> bool:
    return bool(subject.user != NOBODY and surprises.showings[subject.user] > 0)


@kernel
def prepare(surprises: Surprises, subject: Subject) -> None:
    """A list's own showings say nothing of it."""
    work, Q = surprises.work, surprises.Q
    for at in range(_SHOWINGS if _has_showings(surprises, subject) else 0):
        item, error = surprises.items[subject.user, at], surprises.errors[subject.user, at]
        lists_between = subject.list_number - surprises.lists[subject.user, at] - 1
        for row, kept in enumerate(_KEPT):
            work.errors[row, at] = error * kept ** min(lists_between, 60) if lists_between >= 0 else 0.0
        unit = np.float32(inverse_norm(Q, item))
        for a in range(1, Q.shape[1]):
            work.directions[a, at] = unit * Q[item, a]


@kernel
def describe(surprises: Surprises, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    work, Q = surprises.work, surprises.Q
    for n, item in enumerate(listed(shortlist)):
        X[OF_ITEM, n] = surprises.by_item[item, ERROR] / (surprises.by_item[item, VARIANCE] + c.ITEM_SURPRISE_PRIOR)
    if not _has_showings(surprises, subject):
        return
    X[OF_USER, : shortlist.length[0]] = total(load(work.errors, SLOW, 0) + load(work.errors, SLOW, LANES))
    for n, item in enumerate(listed(shortlist)):
        low = high = 0 * load(work.directions, 0, 0)
        for a in range(1, Q.shape[1]):
            low += Q[item, a] * load(work.directions, a, 0)
            high += Q[item, a] * load(work.directions, a, LANES)
        store(work.cosines, 0, 0, low)
        store(work.cosines, 0, LANES, high)
        unit = np.float32(inverse_norm(Q, item))
        for at in range(_SHOWINGS):
            cosine = max(unit * work.cosines[0, at], np.float32(0))
            work.cosines[0, at] = cosine * cosine * cosine
        low, high = load(work.cosines, 0, 0), load(work.cosines, 0, LANES)
        for row in range(len(_KEPT)):
            X[row, n] = total(low * load(work.errors, row, 0) + high * load(work.errors, row, LANES))


SIGNAL = Signal(
    name="surprises",
    features=(
        Feature("just now, on similar items", prior=0.3, from_lists=True),
        Feature("lately, on similar items", prior=0.3, from_lists=True),
        Feature("on the item", prior=0.7, from_lists=True),
        Feature("on any item", prior=0.1, from_lists=True),
    ),
    start=new_surprises,
    prepare=prepare,
    describe=describe,
)
