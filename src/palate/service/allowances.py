"""How much the browsers at one address may teach about everyone.

Anyone can make up visitors, but not addresses. So only an address's first few visitors of a day are heard, and only
for so many events. What they and the others do beyond that is personal. A user with a token is an address of their own.

It is all kept in memory that a server's workers share, under hashes that mean nothing outside it. There is no lock,
which a killed worker could keep: two workers that spend from one allowance in the same microsecond may both succeed.
"""

import hashlib
import math
import multiprocessing
import os
import time
from typing import Any

_DAY = 86_400
_GROUPS, _GROUP_SIZE = 25_000, 8  # addresses that are remembered. A new one replaces its group's least recent
_HEARD = 8  # visitors of an address that are remembered
_SOURCE, _USED_AT, _VISITORS, _EVENTS, _WRITES, _FIRST_HEARD = 0, 1, 2, 4, 6, 8  # an allowance's cells
_CELLS = _FIRST_HEARD + _HEARD


def _hash(salt: bytes, *names: str) -> float:
    """A whole number above 0 that a cell holds exactly."""
    digest = hashlib.blake2b(repr(names).encode(), digest_size=6, key=salt).digest()
    return 1.0 + int.from_bytes(digest)


class TokenBucket:
    """It holds up to `size`, and gains `daily` in a day. Its two cells say what was spent, and when."""

    __slots__ = "_cells", "_daily", "_size"

    def __init__(self, cells: "memoryview[float]", size: float, daily: float) -> None:
        self._cells, self._size, self._daily = cells, size, daily

    def left(self) -> float:
        regained = (time.monotonic() - self._cells[1]) * self._daily / _DAY
        return self._size - max(self._cells[0] - regained, 0)

    def take(self, amount: float) -> bool:
        left = self.left()
        if left >= amount > 0:
            self._cells[0] = self._size - left + amount
            self._cells[1] = time.monotonic()
        return left >= amount

    def seconds_until(self, amount: float) -> int:
        return math.ceil((amount - self.left()) * _DAY / self._daily)


def _empty_cells() -> "memoryview[float]":
    return memoryview(bytearray(8 * _CELLS)).cast("d")


class Allowance:
    __slots__ = "_events", "_heard", "_salt", "_visitors", "writes"

    def __init__(self, cells: "memoryview[float] | None" = None, salt: bytes = b"") -> None:
        cells = _empty_cells() if cells is None else cells
        self._visitors = TokenBucket(cells[_VISITORS:], 2, daily=4)
        self._events = TokenBucket(cells[_EVENTS:], 50, daily=200)
        self.writes = TokenBucket(cells[_WRITES:], 50_000, daily=1_000_000)  # of any kind. More are refused
        self._heard = cells[_FIRST_HEARD:]
        self._salt = salt

    def is_heard(self, visitor: str, events: float) -> bool:
        """Whether that many of a visitor's events count for everyone. If so, they are spent."""
        if self._events.left() < max(events, 1):
            return False
        if (key := _hash(self._salt, visitor)) not in self._heard:
            if not self._visitors.take(1):
                return False
            self._heard[:-1] = self._heard[1:]
            self._heard[-1] = key
        return self._events.take(events)


class Allowances:
    """A process that is started with one as its argument shares it."""

    def __init__(self) -> None:
        self._table: Any = multiprocessing.RawArray("d", _GROUPS * _GROUP_SIZE * _CELLS)
        self._salt = os.urandom(16)

    def of(self, *source: str) -> Allowance:
        key, table = _hash(self._salt, *source), memoryview(self._table).cast("B").cast("d")
        first = int(key) % _GROUPS * _GROUP_SIZE
        group = [table[row * _CELLS : (row + 1) * _CELLS] for row in range(first, first + _GROUP_SIZE)]
        cells = min(group, key=lambda own: (own[_SOURCE] != key, own[_USED_AT]))
        if cells[_SOURCE] != key:
            cells[:] = _empty_cells()
            cells[_SOURCE] = key
        cells[_USED_AT] = time.monotonic()
        return Allowance(cells, self._salt)
