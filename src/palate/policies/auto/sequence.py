"""The network of `sequence` in a store: users' states, its features, and its small steps between fits.

States are kept in slots that users share, so that their memory has a bound. A user who has none has their history read.

It scores any item, but searches only a queue of them for the shortlist, so that a list's cost has a bound too. The
queue starts with the fit's most frequent items, among which its best nearly always are. Chosen items join it.
"""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store, vectors
from palate.kernels.least_squares import copy_row, dot, dots
from palate.kernels.rows import span
from palate.models.recurrent import network
from palate.models.recurrent.network import LONGEST_READ, PARTS, Buffers, Weights, advance, find_query
from palate.signals.base import NOBODY, Feature, Signal, Subject, Why
from palate.signals.recent import recent_items
from palate.signals.shortlist import Shortlist, is_new, keep_best, listed, offer
from palate.signals.table import Signals

MOST_SLOTS, MOST_SEARCHED = 2**17, 2**14
FITTED_LOGIT, OTHER_LOGIT, IS_FITTED, KNEW_LAST = range(4)  # the features
_RETRIEVED = 64
_UNIT = 4.0  # logits
_LEAST_ERROR = 1e-3  # that moves an item
IN_USE, EVENTS, QUEUED = range(3)


class SequenceWork(NamedTuple):
    buffers: Buffers
    last: Ints  # [the last item that the query has read, plus 1; or 0 if there is no query]


class SequenceState(NamedTuple):
    signals: Signals
    status: Ints  # [whether it is in use, how many events the store had at the last fit, items ever queued]
    weights: Weights
    Q: Floats
    is_fitted: Ints  # by item
    centre: Floats  # the mean vector of the fit's events. A query times that is the logit of a usual item
    searched: Ints  # the queue, as a ring
    is_searched: Ints  # by item
    owners: Ints  # by slot: its user plus 1
    states: Floats
    work: SequenceWork


def new_sequence(signals: Signals, items: int, factors: int, slots: int) -> SequenceState:
    """Without factors, it is an empty place for one."""
    d, rows = factors or LANES, items if factors else 1
    return SequenceState(
        signals=signals,
        status=np.zeros(3, np.int64),
        weights=network.as_weights(vectors(network.weight_count(d)), d),
        Q=vectors(rows, d),
        is_fitted=np.zeros(rows, np.uint8),
        centre=vectors(1, d),
        searched=np.zeros(MOST_SEARCHED if factors else 0, np.uint32),
        is_searched=np.zeros(rows, np.uint8),
        owners=np.zeros(slots, np.uint32),
        states=vectors(slots, PARTS * d),
        work=SequenceWork(network.new_buffers(d), np.zeros(1, np.int64)),
    )


@kernel
def _read_history(sequence: SequenceState, user: int, states: Floats, row: int) -> None:
    """Before the recent items, it reads each earlier one once."""
    pairs, recent = sequence.signals.pairs, recent_items(sequence.signals.recent, user)
    start, stop = span(pairs, user)
    states[row] = 0
    for slot in range(max(start, stop - LONGEST_READ), stop - len(recent)):
        advance(sequence.weights, sequence.Q, int64(pairs.other[slot]), states, row, sequence.work.buffers)
    for item in recent[::-1]:
        advance(sequence.weights, sequence.Q, int64(item), states, row, sequence.work.buffers)


@inline
def _enqueue(sequence: SequenceState, item: int) -> None:
    if not sequence.is_searched[item]:
        queued, ring = sequence.status[QUEUED], sequence.searched
        if queued >= len(ring):
            sequence.is_searched[ring[queued % len(ring)]] = 0
        ring[queued % len(ring)], sequence.is_searched[item], sequence.status[QUEUED] = item, 1, queued + 1


@kernel
def start_serving(sequence: SequenceState, users: Ints, items: Ints) -> None:
    """After a fit, queue those items, and give those users their slots."""
    for item in items:
        _enqueue(sequence, int64(item))
    for user in users:
        slot = int64(user % len(sequence.owners))
        _read_history(sequence, int64(user), sequence.states, slot)
        sequence.owners[slot] = user + 1


@kernel
def follow(sequence: SequenceState, user: int, item: int, forget: bool) -> None:
    """Take an event into its user's state, before the signals have it. Or `forget` that, until it is next needed."""
    if sequence.status[IN_USE]:
        slot = user % len(sequence.owners)
        if forget:
            sequence.owners[slot] = 0
            return
        if sequence.owners[slot] != user + 1:
            _read_history(sequence, user, sequence.states, slot)
            sequence.owners[slot] = user + 1
        advance(sequence.weights, sequence.Q, item, sequence.states, slot, sequence.work.buffers)


@kernel
def prepare(sequence: SequenceState, subject: Subject) -> None:
    """Find the subject's query."""
    buffers, user = sequence.work.buffers, subject.user
    sequence.work.last[0] = subject.recent[0] + 1 if sequence.status[IN_USE] and len(subject.recent) else 0
    if not sequence.work.last[0]:
        return
    if user == NOBODY:
        buffers.state[0] = 0
    elif sequence.owners[user % len(sequence.owners)] == user + 1:
        copy_row(sequence.states, user % len(sequence.owners), buffers.state, 0)
    else:
        _read_history(sequence, user, buffers.state, int64(0))
    for item in subject.recent[: subject.viewed][::-1]:
        advance(sequence.weights, sequence.Q, int64(item), buffers.state, int64(0), buffers)
    find_query(sequence.weights, buffers.state, int64(0), buffers)


@kernel
def retrieve(sequence: SequenceState, subject: Subject, shortlist: Shortlist, allowed: Ints) -> None:
    if sequence.work.last[0]:
        for item in sequence.searched[: sequence.status[QUEUED]]:
            offer(shortlist, item, 0.0, is_new(shortlist, allowed, item))
        items = shortlist.offered[: shortlist.offers[0]]
        dots(sequence.work.buffers.query, 0, sequence.Q, items, shortlist.priorities)
        keep_best(shortlist, int64(_RETRIEVED))


@kernel
def describe(sequence: SequenceState, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    if sequence.work.last[0]:
        query, knew_last = sequence.work.buffers.query, sequence.is_fitted[sequence.work.last[0] - 1]
        usual = dot(query, 0, sequence.centre, 0)
        for n, item in enumerate(listed(shortlist)):
            is_fitted = sequence.is_fitted[item]
            logit = dot(query, 0, sequence.Q, item) - is_fitted * usual
            X[FITTED_LOGIT if is_fitted else OTHER_LOGIT, n] = logit / _UNIT
            X[IS_FITTED, n] = is_fitted
            X[KNEW_LAST, n] = knew_last


@kernel
def step_items(sequence: SequenceState, query: Floats, items: Ints, errors: Floats, rate: float) -> None:
    """Descend the blend's loss, whose slope in each item's score is in `errors`."""
    Q = sequence.Q
    for n, item in enumerate(items):
        if abs(errors[n]) > _LEAST_ERROR:
            step = np.float32(rate * errors[n] / Q.shape[1])
            for column in range(0, Q.shape[1], LANES):
                store(Q, item, column, load(Q, item, column) - step * load(query, 0, column))
            if errors[n] < 0:
                _enqueue(sequence, int64(item))


SIGNAL = Signal(
    name="sequence",
    features=(
        Feature("logit of an item that the fit knew", prior=2.0),
        Feature("logit of any other", prior=2.0),
        Feature("the fit knew the item", prior=0.0),
        Feature("the fit knew the last item", prior=0.0),
    ),
    start=new_sequence,
    prepare=prepare,
    retrieve=retrieve,
    retrieved=_RETRIEVED,
    describe=describe,
    reason=lambda *_: Why("sequence"),
    wordings={"sequence": "A likely next choice for you"},
    is_optional=True,
)
