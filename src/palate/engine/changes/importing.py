"""An import. It commits only once it has been learned, so an interrupt or a lack of memory leaves nothing."""

import copy
from typing import NamedTuple

from palate.data.attributes import Rows
from palate.data.meanings import Meanings
from palate.data.table import warn
from palate.engine.changes import revising
from palate.engine.changes.batches import Batch, Held, bulk_records
from palate.engine.changes.history import changes_of, undone_among
from palate.engine.changes.undoing import toggled_by
from palate.engine.checks import check_scale
from palate.engine.overlap import has_all
from palate.engine.refitting import fit_for_store, voiding_mark
from palate.engine.spool import Spool
from palate.engine.transaction import Append
from palate.engine.transactions import Transactions
from palate.errors import DataError, brief
from palate.progress import progress_bar
from palate.store.log import Log
from palate.store.records import Change, Fit, Import, Network, Revision
from palate.store.tombstones import erased_at


class Outcome(NamedTuple):
    """What an import did, or would do."""

    new: int
    known: int
    erased: int
    corrected: list[int]  # the changes whose events it takes the place of
    is_backfill: bool


def _corrected(spool: Spool, log: Log, held: Held) -> list[int]:
    """The imports of the same rows under another kind. If that was only assumed, this one may have more rows."""
    candidates = [
        batch
        for _, batch in (revising.imports_of(log) if spool.kind and spool.rows else ())
        if not batch.is_top_up and (batch.blocks or batch.known) and spool.span[0] <= batch.span[0]
        if (batch.rows <= spool.rows if batch.assumes_kind else batch.rows == spool.rows and batch.kind)
        if (batch.kind or "click") != spool.kind
    ]
    undone = undone_among(changes_of(log, candidates[0].change)) if candidates else set()
    standing = (batch for batch in candidates if batch.change not in undone)
    return [batch.change for batch in standing if has_all(spool, revising.source_of(log, batch), held.likeness)]


class _Plan:
    def __init__(self, spool: Spool, log: Log, held: Held, skip_known: bool) -> None:
        self.mark = self.mark_of(log)
        self.corrected = _corrected(spool, log, held) if skip_known else []
        self.undone, self.toggled = toggled_by(changes_of(log), self.corrected) if self.corrected else ({*()}, {*()})
        self.replaced = revising.batches_to_set_aside(log, self.undone, self.toggled)
        self.left_out = {offset for _, batch in self.replaced for offset in revising.block_offsets(batch)}
        self.held = held._replace(events=held.events - revising.count_events(log, self.left_out))
        self.batch = Batch(spool, log, self.held, skip_known, self.left_out)

    @staticmethod
    def mark_of(log: Log) -> tuple[int, ...]:
        """If it changes, the plan is out of date."""
        return voiding_mark(log), len(log.tombstones()), *(entry.offset for entry in log.entries_of(Import, most=1))

    def outcome(self, spool: Spool, new: int) -> Outcome:
        known = spool.events - new - self.batch.erased
        return Outcome(new, known, self.batch.erased, self.corrected, self.batch.is_backfill)


def _append(
    log: Log, append: Append, spool: Spool, plan: _Plan, fit: Fit, networks: tuple[Network, Network] | None,
    progress: bool,
) -> int:  # fmt: skip
    batch = plan.batch
    with progress_bar("Storing", batch.new, progress) as advance:
        blocks, count = batch.append_blocks(log, append, advance)
    known = batch.append_known(append)
    if not (blocks or known or plan.corrected):
        return 0
    ending = bulk_records(networks, fit._replace(first=blocks[0][0])) if batch.is_bulk and blocks else []
    fits = [append(record) for record in ending]
    append(batch.record(log.last() + 2, blocks, known, fits))
    summary = f"{spool.name}: {count:,} events" + f", and {spool.events - count:,} known" * (count < spool.events)
    append(Change("import", summary, undoes=plan.corrected or None))
    revising.top_up(log, append, plan.held._replace(events=plan.held.events + count), plan.undone, plan.toggled)
    if batch.is_backfill or plan.corrected:
        append(Revision())
    return count


def log_events(
    transactions: Transactions, spool: Spool, progress: bool, fit: Fit | None = None, skip_known: bool = False
) -> Outcome:
    """A `fit` from elsewhere takes the place of the store's own, and is not learned here."""
    with transactions.view() as replayed:
        held = Held.of(replayed)
        check_scale(replayed.state.settings.scale, *spool.ratings)
    with transactions.log.reader() as log:  # what is slow comes before the lock, so that others go on serving
        plan, networks = _Plan(spool, log, held, skip_known), None
    if (batch := plan.batch).is_bulk:
        anew = batch.is_backfill or bool(plan.corrected)
        more = batch.new + plan.held.events - held.events
        _, networks = fit_for_store(transactions, batch.blocks(), more, None, progress, anew, plan.left_out)

    def write(log: Log, append: Append) -> Outcome:
        settings = log.settings()
        assert settings is not None
        check_scale(settings.scale, *spool.ratings)
        latest, fitted = copy.copy(plan), networks
        if plan.mark != plan.mark_of(log):
            latest, fitted = _Plan(spool, log, held._replace(events=max(held.events, 1)), skip_known), None
        if latest.replaced:
            revising.set_aside(log, latest.replaced)
            latest.batch = Batch(spool, log, latest.held, skip_known)  # their ids are no longer known
        count = _append(log, append, spool, latest, fit or Fit(0, settings.seed), fitted, progress)
        return latest.outcome(spool, count)

    def try_learning(log: Log) -> None:
        replayed = transactions.replica.replayed
        with progress_bar("Learning", log.last() - (replayed.offset if replayed else 0), progress) as advance:
            transactions.replica.learn_ahead(log, advance)

    return transactions.commit_long(write, None if fit else try_learning)[0]


def reorder(transactions: Transactions, progress: bool) -> None:
    """If an undo has voided the sequence model: fit it, and learn the log again as after a backfill of nothing."""
    with transactions.view() as replayed:
        held = Held.of(replayed)
    mark, networks = fit_for_store(transactions, progress=progress, is_backfill=True)
    with transactions.appending() as append:
        if networks and mark == voiding_mark(transactions.log):
            fits = [append(record) for record in bulk_records(networks, Fit(0, held.seed))]
            append(Import(-1, [], [], fits, 0, [0, 0], held.now, None, False, True, held.bulk_until, is_top_up=True))
            append(Revision())


def _unknown_kinds(meanings: Meanings, spool: Spool) -> tuple[int, str]:
    """How many events have one, and what to say of them."""
    unknown = [kind for kind, _ in spool.kinds.most_common() if not meanings.knows(kind)]
    names = ", ".join(map(brief, unknown[:10])) + ", ..." * (len(unknown) > 10)
    cure = "Say what each means with --meaning KIND=MEANING (meanings=), such as view, purchase or ignore."
    return sum(spool.kinds[kind] for kind in unknown), f"{names}. {cure}"


def refuse_if_not_understood(meanings: Meanings, spool: Spool) -> None:
    count, about = _unknown_kinds(meanings, spool)
    if count == spool.rows > 0:
        raise DataError(f"No kind of event in {spool.name} is known: {about} Or give all one kind with --event-kind.")


def _check_kinds(meanings: Meanings, spool: Spool) -> None:
    refuse_if_not_understood(meanings, spool)
    count, about = _unknown_kinds(meanings, spool)
    if count:
        warn(f"{count:,} events are kept, but teach nothing, for their kinds are not known: {about}")


def _mention_unused_weights(meanings: Meanings, spool: Spool) -> None:
    for name in meanings.unused_weights(list(spool.kinds)) if spool.events else ():
        kinds = ", ".join(brief(kind) for kind, _ in spool.kinds.most_common(10))
        warn(f"The weight of {brief(name)} applies to none of these events, whose kinds are {kinds}.")


def without_erased_users(transactions: Transactions, rows: Rows) -> Rows:
    """A file's attributes have no time, so only an event since their erasure shows that a user is back."""
    with transactions.log.reader() as log:
        erased = erased_at(log, rows)
    with transactions.view() as replayed:
        gone = {user for user in erased if replayed.state.users.row(user) == len(replayed.state.users)}
    if gone:
        warn(f"Left out the attributes of {len(gone):,} users who were erased.")
    return {user: row for user, row in rows.items() if user not in gone}


def foresee(transactions: Transactions, spool: Spool, skip_known: bool, meanings: Meanings | None = None) -> Outcome:
    """It changes nothing. `meanings` stand in for the store's."""
    with transactions.view() as replayed:
        held = Held.of(replayed)
        check_scale(replayed.state.settings.scale, *spool.ratings)
    held = held._replace(likeness=held.likeness._replace(meanings=meanings or held.likeness.meanings))
    _check_kinds(held.likeness.meanings, spool)
    with transactions.log.reader() as log:
        plan = _Plan(spool, log, held, skip_known)
    return plan.outcome(spool, plan.batch.new)


def import_events(transactions: Transactions, spool: Spool, progress: bool, skip_known: bool = True) -> Outcome:
    with transactions.view() as replayed:
        job, outliers = f"Learning from {spool.events:,} events", replayed.state.outliers
        users, items = (ids.to_list() for ids in spool.ids.values())
        replayed.require_room(users, items, spool.pairs, job, "Import fewer, such as the last year's.")
        _check_kinds(replayed.state.meanings, spool)
        if not replayed.state.events:
            _mention_unused_weights(replayed.state.meanings, spool)
    with transactions.log.reader() as log:
        outcome = log_events(transactions, spool, progress, skip_known=skip_known)
        log.claim_learning()  # so that servers wait for this snapshot, and do not each learn the import
        with transactions.view():
            pass
        transactions.save()
    if outcome.erased:
        warn(f"Left out {outcome.erased:,} events that came before their users were erased.")
    with transactions.view() as replayed:
        if (outliers := replayed.state.outliers - outliers) > 0:
            low, high = replayed.state.ratings.ends
            warn(
                f"{outliers:,} of the ratings lie far outside {low:g} to {high:g}, where the others are, and count as "
                "the nearer of those. If the scale is wider, give it with --scale LOW HIGH (scale=)."
            )
    return outcome
