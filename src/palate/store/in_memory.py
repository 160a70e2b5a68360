"""A log that lasts as long as the process."""

import bisect
import contextlib
import heapq
import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from typing import Any

from palate.store.log import Appending
from palate.store.records import (
    Entry,
    Erasure,
    Event,
    Experiment,
    Feedback,
    Record,
    Shown,
    Tombstone,
    ValueFeedback,
    event_keys,
    users_of,
    without,
)
from palate.store.rows import Damage
from palate.store.settings import StoreSettings

SLATES_KEPT = 10_000


class MemoryLog:
    """Meets `Log`. Only the latest slates are kept, so that asking without answering takes bounded memory."""

    name, durable, reconnections = "the store in memory", False, 0
    damage: Damage | None = None

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._slates = OrderedDict[int, tuple[Entry, Feedback | ValueFeedback | None]]()
        self._offsets = defaultdict[type, list[int]](list)  # by kind, of the entries that were that when appended
        self._rewritten: list[Entry] = []  # in this transaction, as they were
        self._ids: set[str] = set()
        self._settings: StoreSettings | None = None
        self._last = self._forgotten = self._erasure = 0

    def writing(self, long: bool = False, patience: float = 0) -> "MemoryLog":
        return self

    def __enter__(self) -> None:
        self._begun, self._rewritten = self._last, []

    def __exit__(self, failure: object, *_: object) -> None:
        """Only an import can fail once it has begun to append."""
        if failure:
            while self._entries and self._entries[-1].offset > self._begun:
                self._ids.difference_update(event_keys(self._entries.pop().record))
            for entry in reversed(self._rewritten):
                if entry.offset <= self._begun:
                    self._entries[self._place(entry.offset)] = entry
                    self._ids.update(event_keys(entry.record))
            for offsets in self._offsets.values():
                del offsets[bisect.bisect(offsets, self._begun) :]
            self._last = self._begun

    def append(self, entry: Entry) -> None:
        self._last, _, record = entry
        if isinstance(record, Shown):
            self._slates[entry.offset] = entry, None
            if len(self._slates) > SLATES_KEPT:
                self._forgotten, _ = self._slates.popitem(last=False)
            return
        self._entries.append(entry)
        if not isinstance(record, Event | Feedback):
            self._offsets[type(record)].append(entry.offset)
        if isinstance(record, Feedback | ValueFeedback):
            self._slates[record.slate] = self._slates[record.slate][0], record
        elif isinstance(record, StoreSettings):
            self._settings = record
        elif isinstance(record, Erasure):
            self._erasure = entry.offset
        else:
            self._ids.update(event_keys(record))

    def _place(self, offset: int) -> int:
        return bisect.bisect_left(self._entries, offset, key=lambda entry: entry.offset)

    def rewrite(self, entry: Entry, record: Record) -> None:
        self._rewritten.append(entry)
        self._entries[self._place(entry.offset)] = entry._replace(record=record)
        self._ids.difference_update(event_keys(entry.record))

    def last(self) -> int:
        return self._last

    def read(self, after: int, upto: int, slates: bool = False) -> Iterator[Entry]:
        start, stop = self._place(after + 1), self._place(upto + 1)
        shown = [entry for entry, _ in list(self._slates.values()) if after < entry.offset <= upto] if slates else []
        return heapq.merge(self._entries[start:stop], shown)

    def entry_at(self, offset: int) -> Entry | None:
        return next(self.read(offset - 1, offset), None)

    def offsets_of(self, kind: type[Record]) -> list[int]:
        return [entry.offset for entry in self.entries_of(kind)]

    def entries_of(self, kind: type[Record], after: int = 0, most: int = -1) -> list[Entry]:
        offsets = self._offsets[kind]
        first = max(bisect.bisect(offsets, after), len(offsets) - most if most > 0 else 0)
        entries = filter(None, map(self.entry_at, offsets[first:]))
        return [entry for entry in entries if isinstance(entry.record, kind)]

    def live_actions(self, since: int) -> Iterator[Entry]:
        entries = self.read(0, self._last)
        return (entry for entry in entries if isinstance(entry.record, Event | Feedback) and entry.time >= since)

    def reader(self) -> contextlib.nullcontext["MemoryLog"]:
        return contextlib.nullcontext(self)

    def settings(self) -> StoreSettings | None:
        return self._settings

    def experiments(self, most: int = -1) -> list[Entry]:
        return self.entries_of(Experiment, most=most)

    def slate(self, offset: int) -> tuple[Entry | None, Feedback | ValueFeedback | None]:
        return self._slates.get(offset, (None, None))

    def slates_since(self, time: int) -> Iterator[Entry]:
        return (entry for entry, _ in list(self._slates.values()) if entry.time >= time)

    def about(self, users: list[str]) -> Iterator[Entry]:
        return (entry for entry in self.read(0, self.last(), True) if set(users) & set(users_of(entry.record)))

    def was_shown(self, user: str) -> bool:
        return any(user in users_of(entry.record) for entry, _ in list(self._slates.values()))

    def erase(self, users: list[str], appending: Appending) -> set[str]:
        with appending() as append:
            records = itertools.chain(self._entries, (entry for entry, _ in self._slates.values()))
            if found := set(users) & set[str]().union(*(users_of(entry.record) for entry in records)):
                self._slates = OrderedDict(pair for pair in self._slates.items() if without(pair[1][0].record, found))
                rests = ((entry, without(entry.record, found)) for entry in self._entries)
                self._entries = [entry._replace(record=rest) for entry, rest in rests if rest]
                self._ids = {id for entry in self._entries for id in event_keys(entry.record)}
            erasure = Erasure.of(users)
            append(erasure if found else Tombstone(*erasure))
        return found

    def tombstones(self) -> list[Entry]:
        return [entry for entry in self._entries if isinstance(entry.record, Erasure | Tombstone)]

    def expired_slates(self, users: list[str]) -> int:
        return 0

    def last_scrubbed(self) -> int:
        return self._erasure

    def last_erasure(self) -> int:
        return self._erasure

    def expire(self, before: int, most: int) -> tuple[int, int]:
        old = [entry.offset for entry, _ in itertools.islice(self._slates.values(), most) if entry.time < before]
        for _ in old:
            self._forgotten, _ = self._slates.popitem(last=False)
        return len(old), self._forgotten

    def last_expired(self) -> int:
        return self._forgotten

    def known(self, keys: list[str]) -> set[str]:
        return self._ids.intersection(keys)

    def _nothing_to_do(self, *_: object, **__: object) -> Any:
        """It has no files, and no other process."""

    migrate = verify = probe = finish_erasures = scrub = mark_scrubbed = close = _nothing_to_do
    replace_a_master_key = save_snapshot = open_snapshot = discard_snapshot = _nothing_to_do
    claim_learning = read_without = bytes_by_kind = _nothing_to_do
