"""`palate.check`: read every record of a store, name the damaged ones, and save the others."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from palate.errors import DamagedStoreError
from palate.files import PathLike
from palate.store.codec import Row
from palate.store.places import open_log
from palate.store.records import KINDS, Block, Entry, Fit, event_keys
from palate.store.rows import PAGE
from palate.store.settings import StoreSettings
from palate.store.sql import SQLLog

_MOST_MISSED = 1_000_000  # offsets in a row without a readable record, after which the log is taken to have ended


class Inspection:
    """One pass over a log, which goes on past whatever it cannot read."""

    def __init__(self, log: SQLLog) -> None:
        self._log, self.records = log, 0
        self.damaged: dict[int, dict[str, Any]] = {}
        try:
            self.faults = log.faults()
        except DamagedStoreError as error:
            self.faults = [str(error.__cause__)]

    def _note(self, offset: int, kind: object = None) -> None:
        self.damaged[offset] = {"offset": offset, "kind": kind if kind in KINDS else None}

    def _one_by_one(self, after: int) -> Iterator[Row]:
        """Where the database's own structure is damaged, a scan can fail, loop or skip."""
        missed = 0
        try:
            last = self._log.last()
        except DamagedStoreError:
            last = 2**62
        while after < last and missed < (_MOST_MISSED if last < 2**62 else PAGE):
            after, missed = after + 1, missed + 1
            try:
                if row := self._log.row(after):
                    missed = 0
                    yield row
            except DamagedStoreError:
                self._note(after)

    def _rows(self) -> Iterator[Row]:
        after = 0
        try:
            for row in () if self.faults else self._log.rows(0, self._log.last()):
                after = row.seq
                yield row
            if not self.faults:
                return
        except DamagedStoreError:
            pass
        yield from self._one_by_one(after)

    def entries(self) -> Iterator[Entry]:
        """The sound records, in order."""
        for row in self._rows():
            try:
                entry = self._log.entry(row)
            except DamagedStoreError:
                self._note(row.seq, row.kind)
                continue
            self.records += 1
            self._check_ids(entry)
            yield entry

    def _check_ids(self, entry: Entry) -> None:
        try:
            whole = not (ids := event_keys(entry.record)) or len(self._log.known(ids)) == len(ids)
        except DamagedStoreError:
            whole = False
        if not whole:
            self.faults.append(f"the table event_ids lacks an id of record {entry.offset}")


def _completed(entries: Iterator[Entry]) -> Iterator[Entry]:
    """The entries, and after them what a store cannot do without, if that was lost: settings, and an import's fit."""
    settings, unfitted, offset, time = None, 0, 0, 0
    for entry in entries:
        offset, time, record = entry
        settings = record if isinstance(record, StoreSettings) else settings
        unfitted = 0 if isinstance(record, Fit) else unfitted or offset * (isinstance(record, Block) and record.bulk)
        yield entry
    if not settings:
        yield Entry(offset := offset + 1, time, settings := StoreSettings())
    if unfitted:
        yield Entry(offset + 1, time, Fit(unfitted, settings.seed))


def check(store: PathLike, salvage: PathLike | None = None) -> dict[str, Any]:
    """Read every record of a store, which may be in use, and change nothing in it.

    Returns whether all is `ok`, the store's `format`, its number of sound `records`, the `offset` and `kind` of each
    `damaged` one, and the `faults` of the database itself. With `salvage`, the sound records go to a new store there.
    """
    with closing(open_log(store, create=False)) as log, log.reading():
        inspection = Inspection(log)
        if salvage is None:
            sum(1 for _ in inspection.entries())
        else:
            with closing(open_log(salvage)) as target:
                target.fill(_completed(inspection.entries()), () if inspection.faults else log.expired_totals())
        return {
            "ok": not (inspection.damaged or inspection.faults),
            "format": log.version,
            "records": inspection.records,
            "damaged": list(inspection.damaged.values()),
            "faults": inspection.faults,
        }
