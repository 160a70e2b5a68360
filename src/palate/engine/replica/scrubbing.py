"""Making what a store's files still hold of erased users unreadable, as soon as their readers allow."""

import contextlib
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from palate.engine.replica.relearning import wait_for_a_lull
from palate.errors import StoreError
from palate.store.log import Log

_TRIES, _PAUSE_SECONDS = 20, 0.02
_LULL_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 10  # for a lull, in a stream of erasures


class Scrubber:
    """The log says which erasure was the last to be scrubbed, so any process can take over after a crash."""

    def __init__(self, log: Log, locked: Callable[[], AbstractContextManager[object]]) -> None:
        self._log, self._locked = log, locked
        self._stopped, self._thread = threading.Event(), threading.Thread()
        self._discarded = 0  # the erasure after which the snapshot was last deleted

    def _replace_master_keys(self, is_serving: bool) -> None:
        """A server leaves the lock free for three quarters of the time."""
        while True:
            began = time.monotonic()
            with self._locked():
                if not self._log.replace_a_master_key():
                    return
            time.sleep(3 * (time.monotonic() - began) * is_serving)

    def _attempt(self, is_serving: bool = False) -> bool:
        with self._locked():
            if (erasure := self._log.last_erasure()) <= self._log.last_scrubbed():
                return True
        if erasure != self._discarded:
            with self._log.reader() as log:
                self._discarded = erasure * log.discard_snapshot()
        self._replace_master_keys(is_serving)
        with self._locked():
            if done := self._log.scrub() and erasure == self._discarded:
                self._log.mark_scrubbed(erasure)
        return done

    def scrub(self) -> None:
        """Do it now, or if a reader is in the way, leave it to a thread."""
        with contextlib.suppress(StoreError):
            for _ in range(_TRIES):
                if self._attempt():
                    return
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
                    wait_for_a_lull(log, _LULL_SECONDS, self._stopped, _LONGEST_WAIT_SECONDS)
                if not self._stopped.is_set() and self._attempt(is_serving=True):
                    return
            self._stopped.wait(_LULL_SECONDS)

    def close(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()
            with contextlib.suppress(StoreError):
                self._attempt()
