"""The table of features: the store's signals, and those that read the policy's models. Rows follow its order."""

import collections
import itertools
import math
from typing import Any, NamedTuple, cast

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import field_reader, in_turn, inline, kernel, shared, slicer
from palate.kernels.lanes import LANES, padded, vectors
from palate.policies.auto import likeness, sequence, similar, surprises, taste, user
from palate.signals import table
from palate.signals.base import Signal, Subject
from palate.signals.shortlist import CHOSEN, Shortlist

MODELS = taste.SIGNAL, similar.SIGNAL, likeness.SIGNAL, surprises.SIGNAL, user.SIGNAL, sequence.SIGNAL
SIGNALS = (*table.SIGNALS, *MODELS)
FEATURES = tuple(feature for signal in SIGNALS for feature in signal.features)
_STARTS = [0, *itertools.accumulate(len(signal.features) for signal in SIGNALS)]
ROWS = {signal.name: range(*rows) for signal, rows in zip(SIGNALS, itertools.pairwise(_STARTS), strict=True)}

BY_TASTE, BY_ADJUSTMENT, PROMISING = 64, 32, 4  # items that a shortlist takes, besides those of the signals
LONGEST = BY_TASTE + BY_ADJUSTMENT + PROMISING + sum(signal.retrieved for signal in SIGNALS)
COLUMNS = padded(LONGEST) | LANES  # an odd number of cache lines, so that the rows do not evict each other

_SCALES = np.array([feature.scale or 0.0 for feature in FEATURES], np.float32)
_IS_FROM_LISTS = np.array([feature.from_lists for feature in FEATURES])
_SIGNAL_STARTS = np.array(_STARTS)

Models = cast(Any, collections.namedtuple)("Models", [signal.name for signal in MODELS])
"""The state of each of `MODELS`, under its name."""


class Table(NamedTuple):
    """The features of a shortlist."""

    X: Floats  # by feature and place
    rows: Ints  # the blend's features that say anything of these items, in order
    length: Ints  # [of those]


def new_table() -> Table:
    return Table(vectors(len(FEATURES), COLUMNS), np.zeros(len(FEATURES), np.uint32), np.zeros(1, np.int64))


def row_of(signal: str, feature: str) -> int:
    return next(row for row in ROWS[signal] if FEATURES[row].name == feature)


@slicer
def blended_rows(table: Table) -> Ints:
    return table.rows[: table.length[0]]


@inline
def rows_of_signal(number: int) -> tuple[int, int]:
    return _SIGNAL_STARTS[number], _SIGNAL_STARTS[number + 1]


def _step(signal: Signal, function: Any) -> Any:
    """One of a signal's kernels, as a function of the policy's whole state."""
    owner, part = field_reader("models" if signal in MODELS else "signals"), field_reader(signal.name)

    def call(state: Any, *arguments: Any) -> None:
        function(part(owner(state)), *arguments)

    return shared(call)


def _describing(signal: Signal) -> Any:
    describe_one, first, last = _step(signal, signal.describe), ROWS[signal.name].start, ROWS[signal.name].stop

    def call(state: Any, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
        describe_one(state, subject, shortlist, X[first:last])

    return shared(call)


_prepare_each = in_turn([_step(signal, signal.prepare) for signal in SIGNALS if signal.prepare])
_retrieve_each = in_turn([_step(signal, signal.retrieve) for signal in SIGNALS if signal.retrieve])
_describe_each = in_turn([_describing(signal) for signal in SIGNALS])


@kernel
def prepare(state: Any, subject: Subject) -> None:
    """Every signal then serves this subject, until the next is prepared."""
    _prepare_each(state, subject)


@inline
def mark_chosen(shortlist: Shortlist, subject: Subject, is_chosen: bool) -> None:
    for item in subject.items:
        shortlist.marks[item] = shortlist.marks[item] & ~CHOSEN | CHOSEN * is_chosen


@kernel
def retrieve(state: Any, subject: Subject, shortlist: Shortlist, allowed: Ints) -> None:
    """Add each signal's best to a shortlist in which the subject's items are marked."""
    _retrieve_each(state, subject, shortlist, allowed)


@inline
def half_log1p(value: float) -> float:
    """About log(1 + value) / 2. A float's bits are a piecewise linear logarithm, within 0.03 here and far quicker."""
    bits = np.float32(np.float32(1) + max(np.float32(value), np.float32(0))).view(np.int32)
    return np.float32(np.int32(bits - np.int32(127 << 23))) * np.float32(math.log(2) / 2**24)  # type: ignore[return-value]


@kernel
def describe(state: Any, subject: Subject, shortlist: Shortlist, table: Table) -> None:
    """Fill the table for the items of a shortlist, be they hundreds or one."""
    count = shortlist.length[0]
    for row in range(len(table.X)):
        values = table.X[row]
        for n in range(-(-count // LANES) * LANES):
            values[n] = 0
    _describe_each(state, subject, shortlist, table.X)
    table.length[0] = 0
    for row in range(len(table.X)):
        values, scale, filled = table.X[row], _SCALES[row], np.int32(0)
        for n in range(count):
            filled = np.int32(filled + (values[n] != 0))
        for n in range(count if filled and scale else 0):
            values[n] = half_log1p(scale * values[n])
        table.rows[table.length[0]] = row
        table.length[0] += int64(filled > 0 and not _IS_FROM_LISTS[row])
