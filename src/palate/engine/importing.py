"""An import. It commits only once it has been learned, so an interrupt or a lack of memory leaves nothing."""

import time
from collections.abc import Iterator

import polars as pl

from palate.data.attributes import Rows
from palate.data.meanings import Meanings
from palate.data.table import warn
from palate.engine.checks import check_scale
from palate.engine.overlap import known_rows
from palate.engine.refitting import fit_for_store
from palate.engine.spool import Spool
from palate.engine.transactions import Transactions
from palate.errors import brief
from palate.progress import progress_bar
from palate.signals.clock import LATEST
from palate.store.log import Log
from palate.store.records import EVENT_COLUMNS, Block, Fit, Network, Record
from palate.store.tombstones import erased_at, is_erased

BLOCK_ROWS = 250_000
# An erasure rewrites a block while writers wait, so a smaller import has smaller ones.
_FEWEST_ROWS, _BLOCKS = 16_000, 64
_BULK_SHARE = 0.1  # a smaller import is learned event by event, which costs less than a fit to the whole store


def blocks_of(events: pl.DataFrame, total: int) -> Iterator[pl.DataFrame]:
    """For an import of `total` events."""
    return events.iter_slices(min(BLOCK_ROWS, max(_FEWEST_ROWS, total // _BLOCKS)))


def _unknown(spool: Spool, log: Log, now: int) -> Iterator[pl.DataFrame]:
    """Blocks of the events whose ids the log lacks, less those that it erased. Those without a time are given `now`."""
    erased = erased_at(log, spool.ids["user"])
    for given in spool:
        part = given.filter(~is_erased(erased)) if erased else given
        fresh = []
        for rows in part.with_columns(pl.col("time").fill_null(pl.lit(now).cast(EVENT_COLUMNS["time"]))).iter_slices(
            BLOCK_ROWS
        ):
            known = log.known(ids) if (ids := rows["id"].drop_nulls().to_list()) else ()
            fresh.append(rows.filter(~pl.col("id").is_in(list(known)).fill_null(False)) if known else rows)
        yield from blocks_of(pl.concat(fresh), spool.events) if fresh else ()


def bulk_records(networks: tuple[Network, Network] | None, fit: Fit) -> list[Record]:
    """What follows the blocks of a bulk import."""
    return (
        [networks[0], fit, networks[1]]
        if networks and networks[1].vectors is not None
        else [fit, *(networks or ())[1:]]
    )


def log_events(transactions: Transactions, spool: Spool, progress: bool, fit: Fit | None = None) -> int:
    """Returns how many were new. A `fit` from elsewhere takes the place of the store's own, and is not learned here."""
    with transactions.view() as replayed:
        stored, now, imported = replayed.state.events, max(time.time_ns() // 1000, replayed.time), 0
        check_scale(replayed.state.settings.scale, *spool.ratings)
    with transactions.log.reader() as log:  # the slow fit comes before the lock, so that others go on serving
        new = (
            sum(map(len, _unknown(spool, log, now)))
            if ((spool.has_ids or spool.left_out is not None) and stored) or log.tombstones()
            else spool.events
        )
        bulk, expected = new > _BULK_SHARE * stored, min(new, spool.pairs) * (new > _FEWEST_ROWS)
        erasure, networks = (
            fit_for_store(transactions, _unknown(spool, log, now), new, progress=progress) if bulk else (0, None)
        )
    with transactions.appending(learning=not fit) as append:
        settings, first = transactions.log.settings(), transactions.log.last() + 1
        assert settings is not None
        check_scale(settings.scale, *spool.ratings)
        with progress_bar("Storing", new, progress) as advance:
            for rows in _unknown(spool, transactions.log, now):
                append(Block(bulk, rows, 0 if imported else expected))
                imported += len(rows)
                advance(len(rows))
        networks = networks if transactions.log.last_erasure() == erasure else None
        for record in bulk_records(networks, (fit or Fit(0, settings.seed))._replace(first=first)) if bulk else ():
            append(record)
        if not fit:
            with progress_bar("Learning", transactions.log.last() + 1 - first, progress) as advance:
                transactions.replica.current(advance)
    return imported


def _handle_overlap(transactions: Transactions, spool: Spool, skip_known: bool) -> None:
    """Without times, a few matching rows are more likely repeats than an overlap."""
    with transactions.view() as replayed:
        stored, latest = replayed.state.events, replayed.state.signals.clock.now[LATEST]
    if not (stored and spool.events and (skip_known or spool.untimed or spool.earliest <= latest)):
        return
    with transactions.log.reader() as log:
        known = known_rows(spool, log)
    if skip_known:
        spool.left_out = known
    elif (count := int(known.sum())) and 2 * count >= spool.untimed:
        warn(
            f"{count:,} of these {spool.events:,} events were already in the store, and now count twice. "
            "To count each once, import with --skip-known (skip_known=True)."
        )


def _mention_unused_weights(meanings: Meanings, spool: Spool) -> None:
    for name in meanings.unused_weights(list(spool.kinds)) if spool.events else ():
        kinds = ", ".join(brief(kind) for kind, _ in spool.kinds.most_common(10))
        warn(f"The weight of {brief(name)} applies to none of these events, whose kinds are {kinds}.")


def _mention_erased(transactions: Transactions, spool: Spool) -> None:
    with transactions.log.reader() as log:
        erased = erased_at(log, spool.ids["user"])
    if erased and (count := sum(len(part.filter(is_erased(erased))) for part in spool)):
        warn(f"Left out {count:,} events that came before their users were erased.")


def without_erased_users(transactions: Transactions, rows: Rows) -> Rows:
    """A file's attributes have no time, so only an event since their erasure shows that a user is back."""
    with transactions.log.reader() as log:
        erased = erased_at(log, rows)
    with transactions.view() as replayed:
        gone = {user for user in erased if replayed.state.users.row(user) == len(replayed.state.users)}
    if gone:
        warn(f"Left out the attributes of {len(gone):,} users who were erased.")
    return {user: row for user, row in rows.items() if user not in gone}


def import_events(transactions: Transactions, spool: Spool, progress: bool, skip_known: bool = False) -> int:
    with transactions.view() as replayed:
        job, outliers = f"Learning from {spool.events:,} events", replayed.state.outliers
        users, items = (ids.to_list() for ids in spool.ids.values())
        replayed.require_room(users, items, spool.pairs, job, "Import fewer, such as the last year's.")
        if not replayed.state.events:
            _mention_unused_weights(replayed.state.meanings, spool)
    _mention_erased(transactions, spool)
    _handle_overlap(transactions, spool, skip_known)
    imported = log_events(transactions, spool, progress)
    transactions.save()
    with transactions.view() as replayed:
        if (outliers := replayed.state.outliers - outliers) > 0:
            low, high = replayed.state.ratings.ends
            warn(
                f"{outliers:,} of the ratings lie far outside {low:g} to {high:g}, where the others are, and count as "
                "the nearer of those. If the scale is wider, give it with --scale LOW HIGH (scale=)."
            )
    return imported
