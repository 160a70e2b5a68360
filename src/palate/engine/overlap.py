"""Finding the events that a store already holds, where no ids say so. Each stored event accounts for one.

Two events are the same if they agree in their user, item, meaning, rating, count and time. A row without a time matches
at any time. A live purchase, or a live event that the store timed itself, may be a little apart from its export.
"""

import bisect
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from palate.data.limits import EARLIEST, LATEST
from palate.data.meanings import UNKNOWN, Meanings
from palate.engine.export import action_frames
from palate.engine.spool import Spool
from palate.kernels.arrays import Array, Ints
from palate.store.log import Log
from palate.store.records import Block, Entry, Event, Import

_SECOND = 10**6
_APART, _APART_IN_ONE_ORDER = 60 * _SECOND, 2 * 86_400 * _SECOND
_ENTRY = r"/\d+$"  # which the reader adds to the id of an event with a list of items
_NO_TIME = np.iinfo(np.int64).min


class Likeness(NamedTuple):
    """What two events must have in common."""

    meanings: Meanings
    owners: Mapping[str, str]  # of merged visitors
    alike: Mapping[str, str] = {}  # meanings that count as another
    ignores_kinds: bool = False

    def _name(self, kind: str) -> str:
        meaning = self.meanings.of(kind)
        return "" if self.ignores_kinds else kind if meaning is UNKNOWN else self.alike.get(meaning.name, meaning.name)

    def hashes(self, events: pl.DataFrame) -> pl.DataFrame:
        """`action` is who did what with which item, `amounts` adds how much, and `moment` when. `whole` is of all."""
        users = (
            {user: self.owners[user] for user in events["user"].unique() if user in self.owners} if self.owners else {}
        )
        kind = pl.col("kind").replace({kind: self._name(kind) for kind in events["kind"].unique()})
        count = pl.col("count").fill_null(1)
        action = pl.struct(pl.col("user").replace(users), "item", kind, count < 0).hash().alias("action")
        amounts = pl.struct(action, "rating", count).hash().alias("amounts")
        return events.select(
            action,
            amounts,
            pl.col("time").to_physical().fill_null(_NO_TIME),
            moment=pl.struct(amounts, "time").hash(),
            whole=pl.struct(pl.all()).hash(),
            id=pl.when(pl.col("id").is_not_null()).then(pl.col("id").str.replace(_ENTRY, "").hash()).otherwise(0),
            order=pl.when(pl.col("order").is_not_null()).then(pl.struct(action, "order").hash()).otherwise(0),
        )


class _Multiset:
    """Some rows by their hashes. Each can be taken once."""

    def __init__(self, hashes: Array, rows: Ints) -> None:
        order = np.argsort(hashes[rows], kind="stable")
        self._rows, self._hashes, self._taken = rows[order], hashes[rows[order]], np.zeros(len(rows) + 1, np.int32)

    def take(self, hashes: Array) -> Ints:
        """A row for each hash, or −1."""
        found = np.full(len(hashes), -1)
        if len(self._rows) and len(hashes):
            order = np.argsort(hashes, kind="stable")
            wanted = hashes[order]
            first = np.searchsorted(self._hashes, wanted)
            at = first + self._taken[first] + np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
            exists = (at < len(self._rows)) & (self._hashes[at.clip(None, len(self._rows) - 1)] == wanted)
            np.add.at(self._taken, first[exists], 1)
            found[order[exists]] = self._rows[at[exists]]
        return found


class _Rows:
    """The rows that are looked for."""

    def __init__(self, parts: Iterable[pl.DataFrame], likeness: Likeness) -> None:
        self.likeness, self.hashes = likeness, pl.concat(map(likeness.hashes, parts), rechunk=True)
        is_timed = self.hashes["time"].to_numpy() != _NO_TIME
        self._timed = _Multiset(self.hashes["moment"].to_numpy(), np.flatnonzero(is_timed))
        self._untimed = _Multiset(self.hashes["amounts"].to_numpy(), np.flatnonzero(~is_timed))
        self.is_known = np.zeros(len(self.hashes), bool)

    def match(self, stored: pl.DataFrame) -> Ints:
        """For the hashes of each stored event, its row or −1."""
        rows = self._timed.take(stored["moment"].to_numpy())
        rows[rows < 0] = self._untimed.take(stored["amounts"].to_numpy()[rows < 0])
        return rows

    def match_imported(self, events: pl.DataFrame) -> tuple[Ints, bool]:
        """The rows that a block holds, and whether they are just its events. Two ids of imports tell events apart."""
        rows = self.match(stored := self.likeness.hashes(events))
        theirs, ours = stored["id"].to_numpy(), self.hashes["id"].to_numpy()[rows]
        found = rows[(rows >= 0) & ((theirs == ours) | (theirs == 0) | (ours == 0))]
        self.is_known[found] = True
        is_whole = len(found) == len(rows) and (self.hashes["whole"].gather(found) == stored["whole"]).all()
        return found, bool(is_whole)

    def match_nearby(self, stored: pl.DataFrame, column: str, apart: int) -> pl.DataFrame:
        """Give stored events the nearest rows that have the same `column`. Returns those that found none."""
        open_rows = self.hashes.with_row_index().filter(~pl.Series(self.is_known), pl.col(column) != 0)
        by_hash = defaultdict[int, list[tuple[int, int]]](list)  # times and rows, in order
        for row, own, time in (
            open_rows.join(stored, column, "semi").select("index", column, "time").sort("time").rows()
        ):
            by_hash[own].append((time, row))
        is_left = np.ones(len(stored), bool)
        for n, (own, time) in enumerate(stored.select(column, "time").rows()):
            rows = by_hash.get(own, [])
            after = bisect.bisect(rows, (time, 0))
            distances = [(abs(rows[at][0] - time), at) for at in (after - 1, after) if 0 <= at < len(rows)]
            if distances and min(distances)[0] <= apart:
                self.is_known[rows.pop(min(distances)[1])[1]] = True
                is_left[n] = False
        return stored.filter(is_left)


class Overlap(NamedTuple):
    """Each array has a mark for each row."""

    is_known: Array
    is_only_imported: (
        Array  # known from a block that is not `shared`. So only a copy would outlast that block's undoing
    )
    shared: list[int]  # the offsets of the blocks whose events are all among the rows, just as they are


def _blocks(log: Log, span: list[int], left_out: Container[int] = ()) -> Iterator[tuple[int, pl.DataFrame]]:
    """Those that may have events of those times."""
    imports = (entry.record for entry in log.entries_of(Import))
    spans = {offset: times for own in imports if isinstance(own, Import) for offset, *times in own.blocks}
    for offset in log.offsets_of(Block):
        first, last = spans.get(offset, (EARLIEST, LATEST))
        is_wanted = offset not in left_out and first <= span[1] and last >= span[0]
        if is_wanted and (entry := log.entry_at(offset)) and isinstance(entry.record, Block):
            yield offset, entry.record.events


def _may_be_apart(entry: Entry, meanings: Meanings) -> bool:
    """A browser's purchase moves no revenue, so it never stands for an export's."""
    event = entry.record
    if isinstance(event, Event) and meanings.of(event.kind).is_trade:
        return not event.from_browser
    return getattr(event, "time", None) in (None, entry.time) and not getattr(event, "personal", False)


def _match_live(rows: _Rows, log: Log, since: int) -> None:
    meanings, left = rows.likeness.meanings, list[pl.DataFrame]()
    for is_loose in False, True:
        entries = (entry for entry in log.live_actions(since) if _may_be_apart(entry, meanings) == is_loose)
        for stored in map(rows.likeness.hashes, action_frames(entries)):
            found = rows.match(stored)
            rows.is_known[found[found >= 0]] = True
            left += [stored.filter(found < 0)] * is_loose
    if left:
        rows.match_nearby(rows.match_nearby(pl.concat(left), "order", _APART_IN_ONE_ORDER), "action", _APART)


def find_overlap(spool: Spool, log: Log, likeness: Likeness, now: int, left_out: Container[int] = ()) -> Overlap:
    """`left_out` are the offsets of blocks. A row whose kind was only assumed also matches a purchase."""
    rows = _Rows(spool, likeness._replace(alike={"purchase": "click"}) if spool.assumes_kind else likeness)
    is_only_imported, shared = rows.is_known.copy(), list[int]()
    for offset, events in _blocks(log, spool.span, left_out):
        found, is_shared = rows.match_imported(events)
        is_only_imported[found] = not is_shared
        shared += [offset] * is_shared
    _match_live(rows, log, 0 if spool.span[1] > now else spool.span[0] - _APART_IN_ONE_ORDER)
    return Overlap(rows.is_known, is_only_imported, shared)


def has_all(spool: Spool, frames: Iterable[pl.DataFrame], likeness: Likeness) -> bool:
    """Whether some stored events are all among the rows, whatever their kinds."""
    rows = _Rows(spool, likeness._replace(ignores_kinds=True))
    return all((rows.match(rows.likeness.hashes(frame)) >= 0).all() for frame in frames)


def were_imported(events: list[Event], log: Log, likeness: Likeness) -> list[bool]:
    """Of live events that have their times."""
    rows = _Rows(action_frames(Entry(0, 0, event) for event in events), likeness)
    for _, block in _blocks(log, [min(event.time for event in events), max(event.time for event in events)]):
        found = rows.match(likeness.hashes(block))
        rows.is_known[found[found >= 0]] = True
    return rows.is_known.tolist()
