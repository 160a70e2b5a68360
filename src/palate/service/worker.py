"""The engine as the event loop sees it. Writes that arrive together share one commit, on a thread of their own."""

import asyncio
import gc
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from palate.engine.engine import Engine
from palate.engine.ledger import Operation
from palate.errors import PalateError
from palate.service.monitor import log

T = TypeVar("T")
_EXPIRY_SECONDS = 600
_PAUSE_SECONDS = 0.02
_GROUP = 64


def _warm_up(settings: dict[str, Any]) -> None:
    """Load or compile every kernel that a request can need, on a store of no consequence."""
    with Engine(**settings | {"scale": None}) as engine:
        engine.record("user", "item", 1)
        engine.put_items([{"item": "new", "genre": "any"}])
        engine.put_users([{"user": "new", "genre": "any"}])
        for _ in range(2):
            slate = engine.recommend("other", context={"hour": 1, "item": "new"}, explain=True)
            engine.feedback(slate.id, slate.items)
        engine.onboard()
        engine.similar("item")


class Worker:
    engine: Engine

    def __init__(self, store: str, snapshot_seconds: float = 60, keep_days: float | None = None) -> None:
        self._store, self._snapshot_seconds, self._keep_days = store, snapshot_seconds, keep_days
        self._writer = ThreadPoolExecutor(1, "palate-writer")
        self._waiting: list[tuple[Operation[Any], asyncio.Future[Any]]] = []
        self._committing: asyncio.Task[None] | None = None
        self.ready, self.reachable = asyncio.Event(), True

    def _open(self) -> None:
        self.engine = Engine(self._store)
        self.ledger = self.engine._ledger
        self.ledger.save()
        self.ledger.replica.patient = False
        _warm_up(self.engine.configure())
        gc.freeze()  # else each full collection walks the compiler's many objects

    async def run(self) -> None:
        """Open the store, and then tend it until cancelled."""
        began = time.monotonic()
        await asyncio.wrap_future(self._writer.submit(self._open))
        self.ready.set()
        log.info("ready", extra={"facts": {"seconds": round(time.monotonic() - began, 2)}})
        chores = [self._repeat(1, self._catch_up), self._repeat(self._snapshot_seconds, self.ledger.save, True)]
        if self._keep_days is not None:
            chores.append(self._repeat(_EXPIRY_SECONDS, self.engine.expire, self._keep_days))
        await asyncio.gather(*chores)

    def _catch_up(self) -> None:
        try:
            with self.ledger.view():
                self.reachable = True
        except PalateError:
            self.reachable = False
            raise

    async def _repeat(self, seconds: float, chore: Callable[..., object], *arguments: Any) -> None:
        while True:
            try:
                await asyncio.to_thread(chore, *arguments)
            except PalateError as error:
                log.error(error)
            await asyncio.sleep(seconds)

    def commit(self, operation: Operation[T]) -> "asyncio.Future[T]":
        """The operation's answer, once it is on disk and learned."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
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
            work = self._writer.submit(self.ledger.commit_all, operations)
            # The loop stands still for a quick commit. Running beside it, the two would trade the GIL at every
            # call to SQLite or a kernel, which costs more than the calls do.
            wait([work], _PAUSE_SECONDS)
            try:
                answers = await asyncio.wrap_future(work)
            except Exception as error:
                answers = [error] * len(futures)
            for future, answer in zip(futures, answers, strict=True):
                if not future.cancelled():
                    (future.set_exception if isinstance(answer, Exception) else future.set_result)(answer)
        self._committing = None

    def close(self) -> None:
        self._writer.shutdown()
        if hasattr(self, "engine"):
            self.engine.close()
