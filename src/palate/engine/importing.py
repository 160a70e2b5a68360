"""An import. It commits only once it has been learned, so an interrupt or a lack of memory leaves nothing."""

import time
from collections.abc import Iterator

import polars as pl

from palate.engine.checks import check_scale
from palate.engine.ledger import Ledger
from palate.engine.spool import Spool
from palate.memory import require_memory
from palate.progress import progress_bar
from palate.store.log import Log
from palate.store.records import EVENT_COLUMNS, Block, Fit

BLOCK_ROWS = 250_000
_BULK_SHARE = 0.1  # a smaller import is learned event by event, which costs less than a fit to the whole store


def _unknown(spool: Spool, log: Log) -> Iterator[pl.DataFrame]:
    """Blocks of the events whose ids the log lacks."""
    for part in spool:
        fresh = []
        for rows in part.iter_slices(BLOCK_ROWS):
            known = log.known(ids) if (ids := rows["id"].drop_nulls().to_list()) else ()
            fresh.append(rows.filter(~pl.col("id").is_in(list(known)).fill_null(False)) if known else rows)
        yield from pl.concat(fresh).iter_slices(BLOCK_ROWS) if fresh else ()


def log_events(ledger: Ledger, spool: Spool, progress: bool, fit: Fit | None = None) -> int:
    """Returns how many were new. A `fit` from elsewhere takes the place of the store's own, and is not learned here."""
    with ledger.view() as state:
        stored, now, imported = state.events, max(time.time_ns() // 1000, state.time), 0
    with ledger.amending(learning=not fit) as append:
        settings, first = ledger.log.settings(), ledger.log.last() + 1
        assert settings is not None
        check_scale(settings.scale, *spool.ratings)
        new = sum(map(len, _unknown(spool, ledger.log))) if spool.has_ids and stored else spool.events
        bulk, expected = new > _BULK_SHARE * stored, min(new, spool.pairs) * (new > BLOCK_ROWS)
        with progress_bar("Storing", new, progress) as advance:
            for rows in _unknown(spool, ledger.log):
                timed = rows.with_columns(pl.col("time").fill_null(pl.lit(now).cast(EVENT_COLUMNS["time"])))
                append(Block(bulk, timed, 0 if imported else expected))
                imported += len(rows)
                advance(len(rows))
        if bulk:
            append(fit._replace(first=first) if fit else Fit(first, settings.seed))
        if not fit:
            with progress_bar("Learning", ledger.log.last() + 1 - first, progress) as advance:
                ledger.replica.current(advance)
    return imported


def import_events(ledger: Ledger, spool: Spool, progress: bool) -> int:
    if spool.events > BLOCK_ROWS:
        with ledger.view() as state:
            sizes = *map(len, spool.ids.values()), spool.pairs
            needed = sum(own.bytes_with(*sizes) - own.bytes_with() for own in state.with_arms())
        require_memory(needed, f"Learning from {spool.events:,} events", "Import fewer, such as the last year's.")
    imported = log_events(ledger, spool, progress)
    ledger.save()
    return imported
