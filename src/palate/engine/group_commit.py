"""Some requests for lists and some operations, in one commit.

The lists are made before the log's write lock is taken, which is then held only to append. If that fails, they are
answered all the same, without slates.
"""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from palate.engine import slates
from palate.engine.replica.replayed import Replayed
from palate.engine.replica.replica import Replica
from palate.engine.slates import Made, Recommend
from palate.engine.transaction import Operation, Transaction, now_after
from palate.errors import BusyStoreError, DamagedStoreError, PalateError, StoreError
from palate.store.log import Log

Work = Operation[Any] | Recommend
UNREACHABLE, UNWRITABLE, BUSY = "unreachable", "unwritable", "busy"
TURN_SECONDS = 0.02  # for which a write lock that is known to be held is waited for at a time
_LIST_PATIENCE = 1.0  # seconds for which a list waits for the write lock
_OUTDATING = {"settings", "experiment", "allocation", "erasure"}  # kinds of record, after which a list is made again


class ListCounts:
    """Of the lists that one process has made, by placement."""

    def __init__(self) -> None:
        self.by_name = {name: Counter[str]() for name in ("lists", "short_lists", "empty_lists", "lists_without_slate")}
        self.locked_seconds = 0.0  # for which it held the log's write lock

    def note(self, made: Made, has_slate: bool) -> None:
        placement, length = made.shown.placement, len(made.shown.items)
        for counts, holds in zip(
            self.by_name.values(), (True, length < made.wanted, not length, not has_slate), strict=True
        ):
            counts[placement] += holds


class GroupCommit:
    """One thread uses it at a time."""

    def __init__(self, log: Log, replica: Replica) -> None:
        self._log, self._replica = log, replica
        self._is_server = bool(replica.warm_up)
        self.fault: str | None = None  # of the log, when it was last used
        self.counts = ListCounts()
        self._unlogged = 0  # lists since the last commit, each of which needs a seed of its own

    def refuse_if_unreachable(self) -> None:
        """A server leaves the log alone until `Transactions.check` has reached it again, for each try may take long."""
        if self._is_server and self.fault == UNREACHABLE:
            raise StoreError(f"{self._log.name} cannot be reached.")

    def current(self) -> Replayed:
        self.refuse_if_unreachable()
        try:
            return self._replica.current()
        except StoreError:
            self.fault = UNREACHABLE
            raise

    def _make(self, replayed: Replayed, requests: dict[int, Recommend], is_reachable: bool = True) -> dict[int, Any]:
        if not requests:
            return {}
        log, number = self._log if is_reachable else None, replayed.offset + 1 + self._unlogged
        made = slates.make(replayed, log, [*requests.values()], number, now_after(replayed))
        return dict(zip(requests, made, strict=True))

    def _are_outdated(self, made: dict[int, Any], after: int, last: int) -> bool:
        kinds = self._log.bytes_by_kind(after, last)
        is_counted = any(isinstance(own, Made) and own.exposures for own in made.values())
        return not _OUTDATING.isdisjoint(kinds) or (is_counted and "merge" in kinds)

    def _commit(
        self, replayed: Replayed, writes: dict[int, Any], requests: dict[int, Recommend], made: dict[int, Any]
    ) -> dict[int, Any]:
        """`made` is brought up to date if need be. Returns the answers to the writes and the ids of the slates."""
        made_at = replayed.offset
        if writes and made and self._log.durable:
            replayed = self._replica.current()  # so that little is left to learn under the lock
        with self._log.writing(patience=TURN_SECONDS if self.fault == BUSY else _LIST_PATIENCE):
            began, last = time.perf_counter(), self._log.last()
            is_outdated = bool(made) and last > made_at and self._are_outdated(made, made_at, last)
            decides = bool(replayed.arms and replayed.arms.assignment.progress.allocation_due)
            if last > replayed.offset and (writes or is_outdated or decides):
                replayed = self._replica.current()
            if is_outdated:
                made |= self._make(replayed, requests)
            transaction = Transaction(replayed, self._log, last)
            answers = {at: transaction.run(operation) for at, operation in writes.items()}
            answers |= {at: own.log(transaction.append) for at, own in made.items() if isinstance(own, Made)}
            if decides and replayed.arms and replayed.arms.assignment.progress.allocation_due:
                transaction.append(replayed.arms.assignment.decide())
        self.counts.locked_seconds += time.perf_counter() - began
        self.fault, self._unlogged = None, 0
        if replayed.offset == last:
            self._replica.apply(transaction.entries)
        return answers

    def _last_state(self, error: StoreError) -> Replayed:
        if self._replica.replayed is None or (isinstance(error, DamagedStoreError) and not self._is_server):
            raise error
        return self._replica.replayed

    def attempt(self, work: Sequence[Work]) -> list[Any]:
        """Each one's answer or error. If the log fails, that is the error of all but the lists."""
        requests = {at: own for at, own in enumerate(work) if isinstance(own, Recommend)}
        writes = {at: own for at, own in enumerate(work) if at not in requests}
        made, answers, failure = None, dict[int, Any](), None
        try:
            replayed = self.current()
            made = self._make(replayed, requests)
            answers = self._commit(replayed, writes, requests, made)
        except StoreError as error:
            failure, replayed = error, self._last_state(error)
            if made is None:
                made = self._make(replayed, requests, is_reachable=False)
            else:
                self.fault = BUSY if isinstance(error, BusyStoreError) else UNWRITABLE
            self._unlogged += len(made)
        for at, own in made.items():
            if isinstance(own, PalateError):
                answers[at] = own
            elif not (failure and requests[at].request.is_mailing):
                answers[at] = own.slate._replace(id=answers.get(at))
                if self._is_server:
                    self.counts.note(own, not failure)
        return [answers.get(at, failure) for at in range(len(work))]
