"""The order in which a log is learned once a large import has come that is older than its other events.

Up to that import, the catalogue comes first. Then come all the large imports and the back end's events of their time,
in order of time and as one import. The rest follows in the order of the log.
"""

from collections.abc import Iterator
from typing import NamedTuple

from palate.engine.export import action_frames
from palate.engine.spool import blocks_of
from palate.engine.time_order import TimeOrder
from palate.store.log import Log
from palate.store.records import Attributes, Block, Entry, Event, Fit, Import, Network, Replacement, Sale
from palate.store.settings import StoreSettings


def _is_of_catalogue(entry: Entry) -> bool:
    record = entry.record
    return isinstance(record, StoreSettings | Replacement | Sale) or (
        isinstance(record, Attributes) and record.side == "item"
    )


class Backfill(NamedTuple):
    offset: int  # of its `Import`
    time: int
    until: int
    fits: list[int]

    def _has_events(self, entry: Entry) -> bool:
        match record := entry.record:
            case Block():
                return record.bulk or bool((record.events["time"].to_physical() <= self.until).all())
            case Event():
                return record.time <= self.until and not record.from_browser
        return False

    def is_early(self, entry: Entry) -> bool:
        """Whether the `early_entries` stand in for one of the log's."""
        return _is_of_catalogue(entry) or self._has_events(entry) or isinstance(entry.record, Fit | Network)

    def early_entries(self, log: Log) -> Iterator[Entry]:
        yield from filter(_is_of_catalogue, log.read(0, self.offset))
        with TimeOrder() as order:
            for events in order.of(action_frames(filter(self._has_events, log.read(0, self.offset)))):
                for rows in blocks_of(events, len(events)):
                    yield Entry(self.offset, self.time, Block(True, rows))
        yield from filter(None, map(log.entry_at, self.fits))


def last_backfill(log: Log) -> Backfill | None:
    for offset, time, record in reversed(log.entries_of(Import)):
        if isinstance(record, Import) and record.counts and record.backfills_until is not None:
            return Backfill(offset, time, record.backfills_until, record.fits)
    return None
