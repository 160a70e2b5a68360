"""Making a log's events those of a store that never had some imports, or that has them again.

An undone import's blocks are set aside. A later import may have left out rows because that one had them, so each is
then imported once more from what it kept, and *topped up* with whatever is now missing.
"""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from palate.engine.changes.batches import Batch, Held
from palate.engine.export import action_frames
from palate.engine.spool import Spool
from palate.engine.transaction import Append
from palate.store.log import Log
from palate.store.records import Block, Duplicate, Entry, Erased, Event, Fit, Import, Network, SetAside

_DUPLICATES = 0  # in place of the number of a change


def imports_of(log: Log) -> list[tuple[Entry, Import]]:
    return [(entry, entry.record) for entry in log.entries_of(Import) if isinstance(entry.record, Import)]


def _frames_at(log: Log, offsets: Iterable[int]) -> Iterator[pl.DataFrame]:
    entries = filter(None, map(log.entry_at, offsets))
    return (entry.record.events for entry in entries if isinstance(entry.record, Block | SetAside))


def block_offsets(batch: Import) -> list[int]:
    return [offset for offset, _, _ in batch.blocks]


def source_of(log: Log, original: Import) -> Iterator[pl.DataFrame]:
    """An import's rows, but for those that were also recorded live, or whose users were erased."""
    return _frames_at(log, sorted(block_offsets(original) + original.known))


def count_events(log: Log, offsets: Iterable[int]) -> int:
    return sum(map(len, _frames_at(log, offsets)))


def _overlaps(span: list[int], spans: list[list[int]]) -> bool:
    return any(first <= span[1] and last >= span[0] for first, last in spans)


def _set_aside(log: Log, entry: Entry, batch: Import) -> int:
    """Returns how many events. Every network since then has learned from them."""
    count, offsets = 0, block_offsets(batch)
    for block in filter(None, map(log.entry_at, offsets)):
        if isinstance(block.record, Block):
            log.rewrite(block, SetAside(block.record.events))
            count += len(block.record.events)
    networks = [offset for offset in log.offsets_of(Network) if offsets and offset > offsets[0]]
    for fit in filter(None, map(log.entry_at, {*batch.fits, *networks})):
        log.rewrite(fit, Erased())
    log.rewrite(entry, batch._replace(counts=False))
    return count


def _top_up(log: Log, append: Append, held: Held, change: int, spool: Spool, skips_known: bool) -> int:
    """Returns how many events it added."""
    batch = Batch(spool, log, held, skips_known)
    blocks, count = batch.append_blocks(log, append, lambda _: None)
    if blocks:
        fits = [append(Fit(blocks[0][0], held.seed))] if batch.is_bulk else []
        append(batch.record(change, blocks, [], fits)._replace(is_top_up=True))
    return count


def _spool_of(log: Log, original: Import) -> Spool:
    """Rows that had no time have none again."""
    time = pl.when(pl.col("time").to_physical() != original.now).then("time")
    frames = (
        source_of(log, original) if original.skips_known or not original.counts else _frames_at(log, original.known)
    )
    spool = Spool((frame.with_columns(time) for frame in frames), kind=original.kind)
    spool.assumes_kind = original.assumes_kind
    return spool


def _duplicates(log: Log) -> Spool:
    records = (entry.record for entry in log.entries_of(Duplicate))
    events = (Event(record.user, **record.event) for record in records if isinstance(record, Duplicate))
    return Spool(action_frames(Entry(0, 0, event) for event in events))


def _affected(log: Log, toggled: Collection[int]) -> set[int]:
    """Those changes, and the later imports that have events of their times."""
    originals = [batch for _, batch in imports_of(log) if not batch.is_top_up]
    spans = [batch.span for batch in originals if batch.change in toggled]
    if not spans:
        return set()
    later = (batch for batch in originals if batch.change >= min(toggled) and _overlaps(batch.span, spans))
    return {_DUPLICATES, *toggled, *(batch.change for batch in later)}


def batches_to_set_aside(log: Log, undone: Collection[int], toggled: Collection[int]) -> list[tuple[Entry, Import]]:
    """`undone` are all the changes that are not to count, and `toggled` those for which that is news, either way."""
    affected = _affected(log, toggled)
    return [
        (entry, batch)
        for entry, batch in imports_of(log)
        if batch.counts and batch.change in affected and (batch.is_top_up or batch.change in undone)
    ]


def set_aside(log: Log, batches: list[tuple[Entry, Import]]) -> int:
    """Returns how many events."""
    return sum(_set_aside(log, *pair) for pair in batches)


def top_up(log: Log, append: Append, held: Held, undone: Collection[int], toggled: Collection[int]) -> None:
    """After `set_aside`."""
    affected = _affected(log, toggled)
    for _, batch in imports_of(log):
        may_lack_rows = not batch.is_top_up and (batch.known or not batch.counts)
        if may_lack_rows and batch.change in affected and batch.change not in undone:
            with _spool_of(log, batch) as spool:
                added = _top_up(log, append, held._replace(now=batch.now), batch.change, spool, batch.skips_known)
            held = held._replace(events=held.events + added, latest=max(held.latest, min(batch.span[1], batch.now)))
    if affected:
        with _duplicates(log) as spool:
            _top_up(log, append, held, _DUPLICATES, spool, True)
