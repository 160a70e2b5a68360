"""Keeping an import from bringing back what was erased."""

from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from palate.store.log import Log
from palate.store.records import Erasure, Tombstone, salted_digest


def erased_at(log: Log, users: Iterable[str]) -> dict[str, int]:
    """When each of those users was last erased, if they ever were."""
    times = defaultdict[str, dict[str, int]](dict)  # by salt and digest
    hints = defaultdict[str, set[int]](set)
    for _, time, record in sorted(log.tombstones(), key=lambda entry: entry.time):
        assert isinstance(record, Erasure | Tombstone)
        times[record.salt] |= dict.fromkeys(record.digest.split(), time)
        hints[record.salt].update(record.hints or range(256))
    by_hint = defaultdict[int, list[str]](list)
    for user in users if times else ():
        by_hint[Erasure.hint(user)].append(user)
    found: dict[str, int] = {}
    for salt, digests in times.items():
        for user in (user for hint in hints[salt] for user in by_hint[hint]):
            if erased := digests.get(salted_digest(salt, user)):
                found[user] = max(erased, found.get(user, 0))
    return found


def is_erased(times: dict[str, int]) -> pl.Expr:
    """Of a frame of events: whether each came before its user's erasure. One without a time may have."""
    erasure = pl.col("user").replace_strict(times, default=None, return_dtype=pl.Int64)
    return erasure.is_not_null() & (pl.col("time").to_physical() <= erasure).fill_null(True)
