"""Removing what a store's files still hold of erased users, as soon as their readers allow."""

import contextlib
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

from palate.engine.replica.relearning import wait_for_a_lull
from palate.errors import StoreError
from palate.store.log import Log

_TRIES, _PAUSE_SECONDS = 20, 0.02
_LULL_SECONDS = 0.5


class Scrubber:
    """The log says which erasure was the last to be scrubbed, so any process can take over after a crash."""

    def __init__(self, log: Log, locked: Callable[[], AbstractContextManager[object]]) -> None:
        self._log, self._locked = log, locked
        self._stopped, self._thread = threading.Event(), threading.Thread()
        self._discarded = 0  # the erasure after which the snapshot was last deleted

    def _attempt(self, thorough: bool) -> bool:
        with self._locked():
            if (erasure := self._log.last_erasure()) <= self._log.last_scrubbed():
                return True
        if erasure != self._discarded:
            with self._log.reader() as log:
                self._discarded = erasure * log.discard_snapshot()
        with self._locked():
            if (done := self._log.scrub(thorough) and erasure == self._discarded) and thorough:
                self._log.mark_scrubbed(erasure)
        return done

    def scrub(self, thorough: bool) -> None:
        """Do what can be done at once, and leave the rest to a thread. The `thorough` part holds up writers."""
        with contextlib.suppress(StoreError):
            for _ in range(_TRIES):
                if self._attempt(thorough):
                    if thorough:
                        return
                    break
                self._stopped.wait(_PAUSE_SECONDS)
        self.start()

    def start(self) -> None:
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=self._persist, daemon=True)
            self._thread.start()

    def _persist(self) -> None:
        while not self._stopped.wait(_PAUSE_SECONDS):
            with contextlib.suppress(StoreError):
                with self._log.reader() as log:
                    wait_for_a_lull(log, _LULL_SECONDS, self._stopped)
                if not self._stopped.is_set() and self._attempt(thorough=True):
                    return
            self._stopped.wait(_LULL_SECONDS)

    def close(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()
            with contextlib.suppress(StoreError):
                self._attempt(thorough=True)
