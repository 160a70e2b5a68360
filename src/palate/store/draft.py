"""A long change, prepared beside a log while others go on writing, and then committed in one short transaction."""

import heapq
import sqlite3
import time
from collections.abc import Iterator
from typing import Any

from palate.errors import StoreError
from palate.store.codec import Row, as_json, decode, encode
from palate.store.records import KIND_OF, Entry, Event, Fit, Import, Record, event_keys
from palate.store.sealing import digest
from palate.store.settings import StoreSettings
from palate.store.sql import SQLLog

# After a record of one of these kinds, a draft might no longer be right.
_OUTDATING = {"settings", "placement", "import", "duplicate", "revision", "network", "erasing", "erasure", "tombstone"}
_KEYS_AT_ONCE = 50_000


class OutdatedDraftError(StoreError):
    """The log has changed in a way that the draft did not foresee."""


def _moved(record: Record, base: int, shift: int) -> Record:
    """With the offsets that it names, once all that follow `base` are that much later."""

    def moved(offset: int) -> int:
        return offset + shift * (offset > base)

    if isinstance(record, Fit):
        return record._replace(first=moved(record.first))
    assert isinstance(record, Import)
    return record._replace(
        change=moved(record.change),
        blocks=[[moved(offset), *times] for offset, *times in record.blocks],
        known=list(map(moved, record.known)),
        fits=list(map(moved, record.fits)),
    )


class Draft:
    """It meets `Log`, as the log was when it began, and with its own changes. Those are held as encoded rows."""

    def __init__(self, log: SQLLog) -> None:
        self._log = log
        self.base = self._last = self._checked = log.last()
        self._rows: dict[int, Row] = {}  # by offset, whether appended or rewritten
        self._originals: dict[int, Row] = {}  # of the rewritten ones
        self._keys = sqlite3.connect("")  # which spills to a temporary file. The offset of a forgotten key is 0
        self._keys.execute("CREATE TABLE keys (id text PRIMARY KEY, seq integer, was_known integer) WITHOUT ROWID")

    def __getattr__(self, name: str) -> Any:
        """Whatever a draft cannot change."""
        return getattr(self._log, name)

    def last(self) -> int:
        return self._last

    def _note_keys(self, record: Record, offset: int) -> None:
        noting = "INSERT INTO keys VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET seq = excluded.seq"
        self._keys.executemany(noting, ((digest(key), offset, not offset) for key in event_keys(record)))

    def append(self, entry: Entry) -> None:
        self._rows[entry.offset] = encode(entry)
        self._last = entry.offset
        self._note_keys(entry.record, entry.offset)

    def rewrite(self, entry: Entry, record: Record) -> None:
        if entry.offset not in self._rows:
            (self._originals[entry.offset],) = self._log._select("seq = ?", entry.offset, events="NULL")
        self._rows[entry.offset] = encode(entry._replace(record=record))
        self._note_keys(entry.record, 0)

    def _own_keys(self, keys: list[str]) -> dict[str, int]:
        """The offsets of those that the draft has added or forgotten."""
        by_digest = {digest(key): key for key in keys}
        query = "SELECT id, seq FROM keys WHERE id IN (SELECT value FROM json_each(?))"
        return {by_digest[id]: offset for id, offset in self._keys.execute(query, [as_json([*by_digest])])}

    def known(self, keys: list[str]) -> set[str]:
        own = self._own_keys(keys)
        return (self._log.known(keys) - own.keys()) | {key for key, offset in own.items() if offset}

    def read(self, after: int, upto: int, slates: bool = False) -> Iterator[Entry]:
        stored = self._log.read(after, min(upto, self.base), slates)
        rows = sorted(row for row in self._rows.values() if after < row.seq <= upto)
        own = (decode(row) for row in rows if row.kind not in ("erased", "set_aside"))
        return heapq.merge((entry for entry in stored if entry.offset not in self._rows), own)

    def entry_at(self, offset: int) -> Entry | None:
        if offset in self._rows:
            return decode(self._rows[offset])
        return self._log.entry_at(offset) if offset <= self.base else None

    def _own_offsets(self, kind: type[Record]) -> list[int]:
        return [offset for offset, row in self._rows.items() if row.kind == KIND_OF[kind]]

    def offsets_of(self, kind: type[Record]) -> list[int]:
        stored = (offset for offset in self._log.offsets_of(kind) if offset <= self.base and offset not in self._rows)
        return sorted([*stored, *self._own_offsets(kind)])

    def entries_of(self, kind: type[Record], after: int = 0, most: int = -1) -> list[Entry]:
        offsets = [offset for offset in self.offsets_of(kind) if offset > after]
        return list(filter(None, map(self.entry_at, offsets[-most:] if most > 0 else offsets)))

    def settings(self) -> StoreSettings | None:
        own = self._own_offsets(StoreSettings)
        return decode(self._rows[max(own)]).record if own else self._log.settings()  # type: ignore[return-value]

    def check(self, log: SQLLog) -> None:
        """Against what has been logged since the last check. Raises `OutdatedDraftError`."""
        after, self._checked = self._checked, log.last()
        kinds = log.bytes_by_kind(after, self._checked)
        is_outdated = not _OUTDATING.isdisjoint(kinds)
        if "event" in kinds and self._keys.execute("SELECT 1 FROM keys LIMIT 1").fetchall():
            events = (entry.record for entry in log.read(after, self._checked) if isinstance(entry.record, Event))
            is_outdated |= bool(self._own_keys([key for event in events for key in event_keys(event)]))
        if is_outdated:
            raise OutdatedDraftError

    def _commit_keys(self, log: SQLLog, shift: int) -> None:
        forgotten = self._keys.execute("SELECT id FROM keys WHERE was_known")
        while some := forgotten.fetchmany(_KEYS_AT_ONCE):
            log.forget_digests([id for (id,) in some])
        added = self._keys.execute("SELECT id, seq + ? FROM keys WHERE seq", [shift])
        while some := added.fetchmany(_KEYS_AT_ONCE):
            log._many("INSERT INTO event_ids VALUES (?, ?)", some)

    def commit(self, log: SQLLog) -> int:
        """Inside `writing`. Returns how much later than in the draft its new entries stand."""
        self.check(log)
        shift, now = self._checked - self.base, time.time_ns() // 1000
        for offset, row in sorted(self._rows.items()):
            if offset <= self.base:
                if not log.replace(self._originals[offset], row):
                    raise OutdatedDraftError
                continue
            if shift and row.kind in (KIND_OF[Import], KIND_OF[Fit]):
                row = encode(Entry(offset, row.time, _moved(decode(row).record, self.base, shift)))
            log.insert(row._replace(seq=offset + shift, time=now) if shift else row)
        self._commit_keys(log, shift)
        return shift

    def close(self) -> None:
        self._keys.close()
