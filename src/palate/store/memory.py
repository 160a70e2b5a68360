"""A log that lasts as long as the process."""

import bisect
import contextlib
from collections import OrderedDict
from collections.abc import Iterator

from palate.store.records import Entry, Feedback, Shown, StoreSettings, event_ids

SLATES_KEPT = 10_000


class MemoryLog:
    """Meets `Log`. Only the latest slates are kept, so that asking without answering takes bounded memory."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._slates = OrderedDict[int, tuple[Shown, Feedback | None]]()
        self._ids: set[str] = set()
        self._settings: StoreSettings | None = None
        self._last = self._forgotten = 0

    def writing(self) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def append(self, entry: Entry) -> None:
        self._last, _, record = entry
        if isinstance(record, Shown):
            self._slates[entry.offset] = record, None
            if len(self._slates) > SLATES_KEPT:
                self._forgotten, _ = self._slates.popitem(last=False)
            return
        self._entries.append(entry)
        if isinstance(record, Feedback):
            self._slates[record.slate] = self._slates[record.slate][0], record
        elif isinstance(record, StoreSettings):
            self._settings = record
        else:
            self._ids.update(event_ids(record))

    def last(self) -> int:
        return self._last

    def read(self, after: int, upto: int) -> Iterator[Entry]:
        start, stop = (bisect.bisect(self._entries, end, key=lambda entry: entry.offset) for end in (after, upto))
        return iter(self._entries[start:stop])

    def settings(self) -> StoreSettings | None:
        return self._settings

    def slate(self, offset: int) -> tuple[Shown | None, Feedback | None]:
        return self._slates.get(offset, (None, None))

    def expired(self, offset: int) -> bool:
        return 0 < offset <= self._forgotten and not any(self.read(offset - 1, offset))

    def known(self, ids: list[str]) -> set[str]:
        return self._ids.intersection(ids)

    def close(self) -> None:
        pass
