"""The store's clock, which runs on its events. A long silence counts as a short one, so an old file serves today."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import kernel

HOUR, DAY = 3600.0, 86400.0
MICROSECONDS = 1_000_000
_LONGEST_SILENCE = int(DAY) * MICROSECONDS
_SILENCES = 64  # that are remembered. To an event older than them all, the earlier ones count in full
STARTED, LATEST, OFFSET, HELD, LONE_USER = range(5)


class Clock(NamedTuple):
    """Times are in microseconds. The offset is a real time less the store's.

    Trends are `HELD` at the store's time of an hour into a long silence, until a second user has broken it.
    """

    now: Ints
    silences: Ints  # the newest first: its start, its end, and the offset before it


def new_clock() -> Clock:
    return Clock(np.zeros(5, np.int64), np.zeros((_SILENCES, 3), np.int64))


@kernel
def seconds_at(clock: Clock, time: int) -> float:
    """On the store's clock, since the first event that it was told of."""
    latest, offset = clock.now[LATEST], clock.now[OFFSET]
    if time >= latest or not clock.now[STARTED]:
        return clock.now[STARTED] * (latest - offset + min(time - latest, _LONGEST_SILENCE)) / MICROSECONDS
    for silence in clock.silences:
        start, end = silence[0], silence[1]
        if time >= end or start == end:
            break
        offset = silence[2]
        if time > start:
            return (start - offset + (time - start) / (end - start) * _LONGEST_SILENCE) / MICROSECONDS
    return (time - offset) / MICROSECONDS


@kernel
def _fill_days(clock: Clock, times: Ints, days: Floats) -> None:
    for n, time in enumerate(times):
        days[n] = seconds_at(clock, time) / DAY


def days_at(clock: Clock, times: Ints) -> Floats:
    _fill_days(clock, times, days := np.empty(len(times)))
    return days


@kernel
def request_seconds(clock: Clock, time: int) -> float:
    """A request is never earlier than the latest event."""
    return seconds_at(clock, max(time, clock.now[LATEST]))


@kernel
def trend_seconds(clock: Clock, seconds: float) -> float:
    """As of which trends are counted and read. While a whole store is silent, they hold."""
    held = clock.now[HELD] or clock.now[LATEST] - clock.now[OFFSET] + HOUR * MICROSECONDS
    return min(seconds, held / MICROSECONDS)


@kernel
def is_stale(clock: Clock, time: int) -> bool:
    """Whether the signals already know much of what came after that time."""
    return bool(clock.now[STARTED] and time < clock.now[LATEST] - HOUR * MICROSECONDS)


@kernel
def advance(clock: Clock, time: int, user: int) -> None:
    """`user` is −1 for an event that counts for nobody else."""
    now, silences = clock.now, clock.silences
    if not now[STARTED]:
        now[STARTED], now[LATEST], now[OFFSET] = 1, time, time
    if now[HELD] and now[LONE_USER] < 0:
        now[LONE_USER] = user
    elif now[HELD] and user not in (-1, now[LONE_USER]):
        now[HELD] = 0
    elif time - now[LATEST] > _LONGEST_SILENCE and not now[HELD]:
        now[HELD], now[LONE_USER] = now[LATEST] - now[OFFSET] + int(HOUR) * MICROSECONDS, user
    if time - now[LATEST] > _LONGEST_SILENCE:
        for at in range(len(silences) - 1, 0, -1):
            for column in range(3):
                silences[at, column] = silences[at - 1, column]
        silences[0, 0], silences[0, 1], silences[0, 2] = now[LATEST], time, now[OFFSET]
        now[OFFSET] += time - now[LATEST] - _LONGEST_SILENCE
    now[LATEST] = max(now[LATEST], time)
