"""The engine as the event loop sees it. Writes that arrive together share one commit, on a thread of their own."""

import asyncio
import contextlib
import gc
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

from palate.engine.group_commit import BUSY, Work
from palate.engine.lookups import last_event
from palate.engine.refitting import Refitter
from palate.engine.replica.replay import build_indexes
from palate.engine.server_engine import ServerEngine
from palate.errors import BusyStoreError, PalateError, StoreError
from palate.service.allocator import release_free_memory
from palate.service.monitor import log
from palate.service.team import Team
from palate.store.patrol import patrol
from palate.store.rows import WAIT_SECONDS, RowTable
from palate.warming import warm_requests

_EXPIRY_SECONDS, _ERASURE_SECONDS, _COUNTING_SECONDS = 600, 5, 1
_REFIT_SECONDS, _RELEASE_SECONDS = 30, 10
_PATROL_SECONDS = 6 * 3600
_PAUSE_SECONDS, _RETRY_SECONDS = 0.02, 0.1
_GROUP = 64


class Waiting(NamedTuple):
    work: Work
    answer: "asyncio.Future[Any]"
    deadline: float  # until which it is tried again, while another process holds the write lock


class Worker:
    engine: ServerEngine

    def __init__(
        self, store: str, snapshot_seconds: float = 60, keep_days: float | None = None, team: Team | None = None
    ) -> None:
        self.store, self._snapshot_seconds, self._keep_days = store, snapshot_seconds, keep_days
        self.team = team or Team()
        self._writer = ThreadPoolExecutor(1, "palate-writer")
        self._waiting: list[Waiting] = []
        self._committing: asyncio.Task[None] | None = None
        self._counting: asyncio.Task[None] | None = None
        self._stats: dict[str, Any] = {}
        self._closing = threading.Event()
        self._reported_damage = 0
        self.ready = asyncio.Event()

    def _open(self) -> None:
        self.engine = ServerEngine(self.store, warm_requests)
        self.transactions = self.engine.transactions
        self.transactions.save()
        with self.transactions.view() as replayed:
            for own in replayed.states():
                warm_requests(own.settings.policy, own.settings.objective)
                build_indexes(own)
        self._stats = self.engine.stats()
        gc.freeze()  # else each full collection walks the compiler's many objects

    async def open(self) -> None:
        await asyncio.wrap_future(self._writer.submit(self._open))
        self.ready.set()

    async def run(self) -> None:
        """Open the store, and then tend it until cancelled."""
        began = time.monotonic()
        is_first = self.team.number == 0
        while not (is_first or self.team.others().get(0, {}).get("ready")):  # it leaves a snapshot for all
            await asyncio.sleep(_RETRY_SECONDS)
        await self.open()
        log.info("ready", extra={"facts": {"seconds": round(time.monotonic() - began, 2)}})
        chores = [self._repeat(1, self._check), self._repeat(_RELEASE_SECONDS, release_free_memory)]
        chores.append(self._repeat(self._snapshot_seconds, self.transactions.save_in_background, is_first))
        if is_first:
            threading.Thread(target=self._patrol, daemon=True).start()
            chores.append(self._repeat(_ERASURE_SECONDS, self.transactions.finish_erasures))
            chores.append(self._repeat(_REFIT_SECONDS, Refitter(self.transactions).start_if_due))
        if is_first and self._keep_days is not None:
            chores.append(self._repeat(_EXPIRY_SECONDS, self.engine.expire, self._keep_days))
        await asyncio.gather(*chores)

    def _patrol(self) -> None:
        assert isinstance(self.transactions.log, RowTable)
        pause = 0.0
        while not self._closing.wait(pause):
            try:
                patrol(self.transactions.log, self._closing)
                pause = _PATROL_SECONDS
            except StoreError as error:
                log.error(error)
                pause = _EXPIRY_SECONDS

    def damage(self) -> int:
        """How many damaged records and faults have been found."""
        found = self.transactions.log.damage
        return len(found.records) + len(found.faults) if found else 0

    def _report_damage(self) -> None:
        if (found := self.transactions.log.damage) and self.damage() > self._reported_damage:
            self._reported_damage = self.damage()
            facts = {"damaged": self.damage(), "records": sorted(found.records.copy())[:20], "faults": found.faults}
            log.error(
                "The log is damaged, and is served without those records. Run: palate check STORE",
                extra={"facts": facts},
            )

    def _check(self) -> None:
        self._report_damage()
        self.transactions.check()

    def status(self) -> str:
        if not self.ready.is_set():
            return "loading"
        fault = self.transactions.group.fault
        return fault if fault and fault != BUSY else "ready"

    def own_figures(self) -> dict[str, Any]:
        """Those in which workers differ."""
        if not self.ready.is_set():
            return {"ready": False}
        replica, counts = self.transactions.replica, self.transactions.group.counts
        return {
            "ready": self.status() == "ready",
            "damaged": self.damage(),
            "relearning": replica.is_relearning(),
            "lag_seconds": time.monotonic() - replica.level_at,
            "write_lock_seconds": counts.locked_seconds,
        } | {name: dict(own) for name, own in counts.by_name.items()}

    def _count(self) -> None:
        with contextlib.suppress(PalateError):
            more = {"outliers": 0, "placements": self.engine.placements(), "last_event": self.engine.look(last_event)}
            self._stats = more | self.engine.stats()

    async def figures(self) -> dict[str, Any]:
        """The store's counts, or if it does not give them at once, the last that it gave."""
        if not self.ready.is_set():
            return {}
        if self._counting is None or self._counting.done():
            self._counting = asyncio.create_task(asyncio.to_thread(self._count))
        await asyncio.wait([self._counting], timeout=_COUNTING_SECONDS)
        return self._stats

    async def _repeat(self, seconds: float, chore: Callable[..., object], *arguments: Any) -> None:
        while True:
            try:
                await asyncio.to_thread(chore, *arguments)
            except PalateError as error:
                log.error(error)
            await asyncio.sleep(seconds)

    def commit(self, work: Work) -> "asyncio.Future[Any]":
        """Its answer, once it is on disk and learned."""
        answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._queue(Waiting(work, answer, time.monotonic() + WAIT_SECONDS))
        return answer

    def _queue(self, waiting: Waiting) -> None:
        self._waiting.append(waiting)
        self._committing = self._committing or asyncio.create_task(self._commit_waiting())

    async def _gather(self) -> None:
        """Let in the requests that have already arrived: a commit costs the same for one as for many."""
        gathered = 0
        while gathered < len(self._waiting) < _GROUP:
            gathered = len(self._waiting)
            for _ in range(2):  # a turn of the loop reads a request, and the next one runs it
                await asyncio.sleep(0)

    async def _commit_waiting(self) -> None:
        while self._waiting:
            await self._gather()
            group, self._waiting = self._waiting, []
            attempt = self._writer.submit(self.transactions.attempt, [waiting.work for waiting in group])
            # The loop stands still for a quick commit. Running beside it, the two would trade the GIL at every
            # call to SQLite or a kernel, which costs more than the calls do.
            wait([attempt], _PAUSE_SECONDS)
            try:
                answers = await asyncio.wrap_future(attempt)
            except Exception as error:
                answers = [error] * len(group)
            for waiting, answer in zip(group, answers, strict=True):
                self._settle(waiting, answer)
        self._committing = None

    def _settle(self, waiting: Waiting, answer: Any) -> None:
        if waiting.answer.cancelled():
            return
        if isinstance(answer, BusyStoreError) and time.monotonic() < waiting.deadline:
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._queue, waiting)
        elif isinstance(answer, Exception):
            waiting.answer.set_exception(answer)
        else:
            waiting.answer.set_result(answer)

    def close(self) -> None:
        self._closing.set()
        self._writer.shutdown()
        if hasattr(self, "transactions"):
            self.transactions.close(saves=self.team.number == 0)
