"""The signals that a store counts. Its policy and all its placements read the same ones."""

import collections
from typing import Any, Protocol, cast

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import MAILING, MOVED, PERSONAL, Interaction, interest, retracts
from palate.kernels.jit import field_reader, in_turn, kernel, shared
from palate.kernels.rows import Rows, append, find, new_rows, pair_count, span
from palate.signals import age, context, follows, kinds, repeats, skips, trending
from palate.signals.base import IN_SESSION, NEW, NOBODY, RETURNING, Observation, Signal, Subject
from palate.signals.clock import DAY, LATEST, Clock, advance, new_clock, request_seconds, seconds_at, trend_seconds
from palate.signals.recent import RECENT, SESSION, Recent, insert, new_recent, opens_visit, place_for, remove
from palate.signals.trust import cast_vote, new_tallies

SIGNALS = (
    trending.SIGNAL,
    follows.SIGNAL,
    repeats.SIGNAL,
    age.SIGNAL,
    context.SIGNAL,
    kinds.SIGNAL,
    skips.SIGNAL,
)


class Signals(Protocol):
    """What all signals share, and then each one's state under its name."""

    clock: Clock
    recent: Recent
    pairs: Rows  # by user: the items that they have chosen
    votes: Floats  # by user
    counts_all: int  # 0 if only placements read them
    work: Ints  # a subject's recent items

    def __getattr__(self, name: str) -> Any: ...


_FIELDS = [*Signals.__annotations__, *(signal.name for signal in SIGNALS)]
_Signals = cast(Any, collections.namedtuple)("Signals", _FIELDS)


def new_signals(users: int, items: int, pairs: int, counts_all: bool = True) -> Signals:
    states = (
        signal.start(users, items, pairs) if counts_all or signal.for_placements else signal.start(0, 0, 0)
        for signal in SIGNALS
    )
    shared_by_all = new_clock(), new_recent(users), new_rows(users, pairs), new_tallies(users), int(counts_all)
    return _Signals(*shared_by_all, np.zeros(RECENT, np.uint32), *states)


def _observer(signal: Signal) -> Any:
    part, observe_one, is_always_counted = field_reader(signal.name), signal.observe, signal.for_placements

    def observe_if_counted(signals: Signals, event: Observation) -> None:
        if is_always_counted or signals.counts_all:
            observe_one(part(signals), event)

    return shared(observe_if_counted)


_observe_each = in_turn([_observer(signal) for signal in SIGNALS if signal.observe])


@kernel
def observe(signals: Signals, interaction: Interaction) -> None:
    user, item, recent = interaction.user, interaction.item, signals.recent
    weight, is_retraction = interest(interaction), retracts(interaction)
    if weight:
        advance(signals.clock, interaction.time, -1 if interaction.kind & PERSONAL else user)
    seconds = seconds_at(signals.clock, interaction.time)
    pair = find(signals.pairs, user, item)
    if weight and pair < 0:
        pair = append(signals.pairs, user, item)
    uses = float(signals.repeat.counts[pair, repeats.COUNT]) if pair >= 0 else 0.0
    vote = 0.0
    if (weight or is_retraction) and not interaction.kind & (MOVED | PERSONAL):
        recent_uses = repeats.monthly_uses(signals.repeat, pair, seconds) if weight else 0.0
        vote = cast_vote(signals.votes, user, seconds, recent_uses)
    opens = weight > 0 and opens_visit(recent, interaction, seconds)
    known, later = min(recent.events[user], RECENT), place_for(recent, user, seconds)
    event = Observation(
        interaction, seconds, trend_seconds(signals.clock, seconds), weight, is_retraction, vote,
        pair, uses, signals.repeat.seconds[pair] if uses else 0.0,
        pair_count(signals.pairs), opens, recent.visits[user] + opens, recent.events[user],
        recent.items[user, :known], recent.seconds[user, :known], later,
    )  # fmt: skip
    _observe_each(signals, event)
    if is_retraction and pair >= 0:
        remove(recent, user, item)
    elif weight:
        recent.visits[user] += opens
        recent.is_undated[user] = interaction.in_order
        insert(recent, user, later, item, seconds)


@shared
def subject_of(
    signals: Signals, user: int, viewed: Ints, context: Ints, time: int, placement: int, list_number: int, is_few: bool
) -> Subject:
    """The last of the `viewed` items is the newest, and all count as later than the user's own."""
    recent, row = signals.recent, max(user, 0)
    events = 0 if user == NOBODY else recent.events[row]
    shown = min(len(viewed), RECENT)
    count = min(shown + events, RECENT)
    for at in range(count):
        signals.work[at] = viewed[len(viewed) - 1 - at] if at < shown else recent.items[row, at - shown]
    seconds = request_seconds(signals.clock, time)
    trends_at = trend_seconds(signals.clock, seconds)
    if placement == MAILING:
        seconds = trends_at = max(seconds, seconds_at(signals.clock, signals.clock.now[LATEST]) + DAY)
    is_dated = events and not (shown or recent.is_undated[row])
    away = max(seconds - recent.seconds[row, 0], 0.0) if is_dated else 0.0
    case = NEW if not count else IN_SESSION if away <= SESSION else RETURNING
    start, stop = span(signals.pairs, row)
    stop = start if user == NOBODY else stop
    return Subject(
        int64(user), int64(case), seconds, trends_at, away, signals.work[:count], int64(shown), int64(events),
        int64(0 if user == NOBODY else recent.visits[row]), int64(list_number),
        signals.pairs.other[start:stop], signals.pairs.pair[start:stop], context, bool(is_few),
    )  # fmt: skip
