"""Deciding which rows of a spool are new and how they are to be learned, and logging them."""

import time
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from palate.engine.overlap import Likeness, Overlap, find_overlap
from palate.engine.replica.replayed import Replayed
from palate.engine.spool import Spool, blocks_of
from palate.engine.transaction import Append
from palate.kernels.arrays import Array
from palate.signals.clock import LATEST
from palate.store.log import Log
from palate.store.records import EVENT_COLUMNS, EVENT_KEYS, Block, Fit, Import, Network, Record, SetAside
from palate.store.tombstones import erased_at, is_erased

_BULK_SHARE = 0.1  # a smaller import is learned event by event, which costs less than a fit to the whole store
_FEW_EVENTS = 16_000  # for which no room is made ahead


class Held(NamedTuple):
    """What an import needs to know of a store."""

    events: int
    latest: int  # the time of the last that it has learned,
    bulk_until: int  # and of the last in a large import
    likeness: Likeness
    now: int
    seed: int

    @classmethod
    def of(cls, replayed: Replayed) -> Self:
        state, now = replayed.state, max(time.time_ns() // 1000, replayed.time)
        likeness = Likeness(state.meanings, state.identities.owners())
        latest = int(state.signals.clock.now[LATEST])
        return cls(state.events, latest, state.bulk_until, likeness, now, state.settings.seed)


def bulk_records(networks: tuple[Network, Network] | None, fit: Fit) -> list[Record]:
    """What follows the blocks of a bulk import."""
    if networks and networks[1].vectors is not None:
        return [networks[0], fit, networks[1]]
    return [fit, *(networks or ())[1:]]


def _has_known_key(events: pl.DataFrame, log: Log) -> Array:
    keys = events.select(EVENT_KEYS).to_series()
    known = log.known(keys.drop_nulls().to_list()) if keys.count() else ()
    return keys.is_in(list(known)).fill_null(False).to_numpy()


def _marks(spool: Spool, test: Callable[[pl.DataFrame], Array]) -> Array:
    return np.concatenate([test(rows) for part in spool for rows in blocks_of(part, spool.rows)])


class Batch:
    """`left_out` are the offsets of blocks that will no longer count, and that `held` is already without."""

    def __init__(self, spool: Spool, log: Log, held: Held, skips_known: bool, left_out: Container[int] = ()) -> None:
        self._spool, self._held, self._skips_known = spool, held, skips_known
        nothing, is_first = np.zeros(spool.rows, bool), not (held.events and spool.rows)
        overlap = Overlap(nothing, nothing, [])
        if skips_known and not is_first:
            overlap = find_overlap(spool, log, held.likeness, held.now, left_out)
        has_key = _marks(spool, lambda rows: _has_known_key(rows, log)) if spool.has_ids and not is_first else nothing
        erased = erased_at(log, spool.ids["user"])
        was_erased = (
            _marks(spool, lambda rows: rows.select(is_erased(erased)).to_series().to_numpy()) if erased else nothing
        )
        is_copied = overlap.is_only_imported | (has_key & ~overlap.is_known)
        self._is_new = ~(overlap.is_known | has_key | was_erased)
        self._is_copied, self._shared = is_copied & ~was_erased, overlap.shared
        self.new, self.erased = int(self._is_new.sum()), int(was_erased.sum())
        self.is_bulk = self.new > _BULK_SHARE * held.events
        self.is_backfill = self.is_bulk and held.events > 0 and self._first_time() < held.latest

    def _first_time(self) -> int:
        return next(self.blocks())["time"].to_physical()[0]

    def _blocks_of(self, marks: Array) -> Iterator[pl.DataFrame]:
        now = pl.lit(self._held.now).cast(EVENT_COLUMNS["time"])
        for part in self._spool.marked(marks):
            yield from blocks_of(part.with_columns(pl.col("time").fill_null(now)), self._spool.events)

    def blocks(self) -> Iterator[pl.DataFrame]:
        """Of the new rows."""
        return self._blocks_of(self._is_new)

    def append_blocks(self, log: Log, append: Append, advance: Callable[[int], None]) -> tuple[list[list[int]], int]:
        """Each one's offset and times, and how many events they have. An id may have come since they were counted."""
        expected = min(self.new, self._spool.pairs) * (self.new > _FEW_EVENTS)
        blocks, count = list[list[int]](), 0
        for given in self.blocks():
            rows = given.filter(~_has_known_key(given, log), pl.col("id").is_null() | EVENT_KEYS.is_first_distinct())
            if len(times := rows["time"].to_physical().to_numpy()):
                offset = append(Block(self.is_bulk, rows, 0 if blocks else expected, self.is_backfill))
                blocks.append([offset, int(times.min()), int(times.max())])
            count += len(rows)
            advance(len(given))
        return blocks, count

    def append_known(self, append: Append) -> list[int]:
        """The offsets of the records that hold the rows which other imports had."""
        return [*self._shared, *(append(SetAside(rows)) for rows in self._blocks_of(self._is_copied))]

    def record(self, change: int, blocks: list[list[int]], known: list[int], fits: Iterable[int]) -> Import:
        spool, held = self._spool, self._held
        until = min(max([held.bulk_until, *(last for _, _, last in blocks)]), held.now) if self.is_backfill else None
        return Import(
            change, blocks, known, list(fits), spool.rows, spool.span, held.now,
            spool.kind, spool.assumes_kind, self._skips_known, until,
        )  # fmt: skip
