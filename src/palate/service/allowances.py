"""How much the browsers at one address may teach about everyone.

Anyone can make up visitors, but not addresses. So only an address's first few visitors of a day are heard, and only
for so many events. What they and the others do beyond that is personal. A user with a token is an address of their own.
It is all kept in this process's memory, under hashes that mean nothing outside it.
"""

import math
import threading
import time
from collections import OrderedDict, deque

_DAY = 86_400
_ADDRESSES = 200_000  # that are remembered


class TokenBucket:
    """It holds up to `size`, and gains `daily` in a day."""

    __slots__ = "_daily", "_filled_at", "_left", "_size"

    def __init__(self, size: float, daily: float) -> None:
        self._size = self._left = size
        self._daily = daily
        self._filled_at = time.monotonic()

    def left(self) -> float:
        now = time.monotonic()
        self._left = min(self._size, self._left + (now - self._filled_at) * self._daily / _DAY)
        self._filled_at = now
        return self._left

    def take(self, amount: float) -> bool:
        is_enough = self.left() >= amount
        self._left -= amount * is_enough
        return is_enough

    def seconds_until(self, amount: float) -> int:
        return math.ceil((amount - self.left()) * _DAY / self._daily)


class Allowance:
    __slots__ = "_events", "_heard", "_visitors", "writes"

    def __init__(self) -> None:
        self._visitors = TokenBucket(2, daily=4)
        self._events = TokenBucket(50, daily=200)
        self._heard = deque[int](maxlen=8)
        self.writes = TokenBucket(50_000, daily=1_000_000)  # events and reports of any kind. More are refused

    def is_heard(self, visitor: str, events: float) -> bool:
        """Whether that many of a visitor's events count for everyone. If so, they are spent."""
        if self._events.left() < max(events, 1):
            return False
        if hash(visitor) not in self._heard:
            if not self._visitors.take(1):
                return False
            self._heard.append(hash(visitor))
        return self._events.take(events)


class Allowances:
    def __init__(self) -> None:
        self._by_source = OrderedDict[int, Allowance]()
        self._lock = threading.Lock()

    def of(self, *source: str) -> Allowance:
        key = hash(source)
        with self._lock:
            allowance = self._by_source[key] = self._by_source.get(key) or Allowance()
            self._by_source.move_to_end(key)
            if len(self._by_source) > _ADDRESSES:
                self._by_source.popitem(last=False)
        return allowance
