"""The engine as the event loop sees it. Writes that arrive together share one commit, on a thread of their own."""

import asyncio
import contextlib
import gc
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from palate.engine.refitting import Refitter
from palate.engine.server_engine import ServerEngine
from palate.engine.slates import Recommend
from palate.engine.transactions import Operation
from palate.errors import PalateError, StoreError
from palate.service.monitor import log
from palate.store.patrol import patrol
from palate.store.rows import RowTable
from palate.warming import warm_requests

_EXPIRY_SECONDS, _ERASURE_SECONDS, _COUNTING_SECONDS = 600, 5, 1
_REFIT_SECONDS = 30
_PATROL_SECONDS = 6 * 3600
_PAUSE_SECONDS = 0.02
_GROUP = 64


class Worker:
    engine: ServerEngine

    def __init__(self, store: str, snapshot_seconds: float = 60, keep_days: float | None = None) -> None:
        self.store, self._snapshot_seconds, self._keep_days = store, snapshot_seconds, keep_days
        self._writer = ThreadPoolExecutor(1, "palate-writer")
        self._waiting: list[tuple[Operation[Any] | Recommend, asyncio.Future[Any]]] = []
        self._committing: asyncio.Task[None] | None = None
        self._counting: asyncio.Task[None] | None = None
        self._stats: dict[str, Any] = {}
        self._closing = threading.Event()
        self._reported_damage = 0
        self.ready, self._reachable, self._writable = asyncio.Event(), True, True

    def _open(self) -> None:
        self.engine = ServerEngine(self.store, warm_requests)
        self.transactions = self.engine.transactions
        self.transactions.save()
        with self.transactions.view() as replayed:
            for own in replayed.states():
                warm_requests(own.settings.policy, own.settings.objective)
        self._stats = self.engine.stats()
        gc.freeze()  # else each full collection walks the compiler's many objects

    async def open(self) -> None:
        await asyncio.wrap_future(self._writer.submit(self._open))
        self.ready.set()

    async def run(self) -> None:
        """Open the store, and then tend it until cancelled."""
        began = time.monotonic()
        await self.open()
        threading.Thread(target=self._patrol, daemon=True).start()
        log.info("ready", extra={"facts": {"seconds": round(time.monotonic() - began, 2)}})
        chores = [self._repeat(1, self._check), self._repeat(self._snapshot_seconds, self.transactions.save, True)]
        chores.append(self._repeat(_ERASURE_SECONDS, self.transactions.finish_erasures))
        chores.append(self._repeat(_REFIT_SECONDS, Refitter(self.transactions).start_if_due))
        if self._keep_days is not None:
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
        """Catch up with the log. After a failed commit, try to write: a balancer sends no more requests that would."""
        self._report_damage()
        try:
            with self.transactions.view():
                self._reachable = True
        except PalateError:
            self._reachable = False
            raise
        if not self._writable:
            self.transactions.probe()
            self._writable = True

    def status(self) -> str:
        checks = {"loading": self.ready.is_set(), "unreachable": self._reachable, "unwritable": self._writable}
        return next((fault for fault, passed in checks.items() if not passed), "ready")

    def _count(self) -> None:
        with contextlib.suppress(PalateError):
            self._stats = {"outliers": 0, "placements": self.engine.placements()} | self.engine.stats()

    async def figures(self) -> dict[str, Any]:
        """The store's counts, or if it does not give them at once, the last that it gave."""
        if not self.ready.is_set():
            return {"ready": False}
        if self._counting is None or self._counting.done():
            self._counting = asyncio.create_task(asyncio.to_thread(self._count))
        await asyncio.wait([self._counting], timeout=_COUNTING_SECONDS)
        return self._stats | {
            "ready": self.status() == "ready",
            "damaged": self.damage(),
            "lists": dict(self.transactions.lists),
            "relearning": bool(self.transactions.replica.relearning),
        }

    async def _repeat(self, seconds: float, chore: Callable[..., object], *arguments: Any) -> None:
        while True:
            try:
                await asyncio.to_thread(chore, *arguments)
            except PalateError as error:
                log.error(error)
            await asyncio.sleep(seconds)

    def commit(self, operation: Operation[Any] | Recommend) -> "asyncio.Future[Any]":
        """The operation's answer, once it is on disk and learned."""
        future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._waiting.append((operation, future))
        self._committing = self._committing or asyncio.create_task(self._commit_waiting())
        return future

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
            (operations, futures), self._waiting = zip(*self._waiting, strict=True), []
            work = self._writer.submit(self.transactions.commit_all, operations)
            # The loop stands still for a quick commit. Running beside it, the two would trade the GIL at every
            # call to SQLite or a kernel, which costs more than the calls do.
            wait([work], _PAUSE_SECONDS)
            try:
                answers = await asyncio.wrap_future(work)
            except Exception as error:
                answers, self._writable = [error] * len(futures), self._writable and not isinstance(error, StoreError)
            for future, answer in zip(futures, answers, strict=True):
                if not future.cancelled():
                    (future.set_exception if isinstance(answer, Exception) else future.set_result)(answer)
        self._committing = None

    def close(self) -> None:
        self._closing.set()
        self._writer.shutdown()
        if hasattr(self, "engine"):
            self.engine.close()
