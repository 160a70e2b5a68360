"""Learning a log on a thread of its own, while the old state serves.

A store's processes take turns at it. The first leaves a snapshot, so the others find little left to learn.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from palate.engine.replica import replay, snapshots
from palate.engine.replica.replayed import Replayed
from palate.store.log import Log

_POLL_SECONDS, _LONGEST_WAIT = 0.2, 3600.0  # for the turn to learn
_LONGEST_LULL = 60.0  # seconds for which a stream of erasures can put it off

WarmUp = Callable[[str, str], None]
"""Loads or compiles every kernel that requests need under a policy and an objective."""


def wait_for_a_lull(log: Log, seconds: float, abandoned: threading.Event, longest: float = _LONGEST_LULL) -> int:
    """Wait until no user has been erased for that long, so that many erasures share one job. Returns the last."""
    deadline, last = time.monotonic() + longest, log.last_erasure()
    while not abandoned.wait(seconds) and last != (last := log.last_erasure()) and time.monotonic() < deadline:
        pass
    return last


class Relearning:
    def __init__(self, log: Log, basis: replay.Basis, warm_up: WarmUp, lull: float) -> None:
        self.basis, self.replayed, self.abandoned = basis, Future[Replayed](), threading.Event()
        threading.Thread(target=self._run, args=[log, warm_up, lull], daemon=True).start()

    def _wait_for_turn(self, log: Log) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT
        while not log.claim_learning() and time.monotonic() < deadline:
            if self.abandoned.wait(_POLL_SECONDS):
                raise InterruptedError

    def _learn(self, log: Log, basis: replay.Basis) -> Replayed:
        replayed = snapshots.load(log)
        if replayed and replayed.arms and not basis.experiment:
            replayed.arms = None
        if replayed and replay.Basis.held_by(replayed) == basis:
            replay.catch_up(replayed, log)
        else:
            del replayed
            replayed = replay.learn(log, basis, abandoned=self.abandoned)
        if not snapshots.is_due(log, replayed):
            return replayed
        snapshots.capture(log, replayed, copy=False)()  # now, while nothing else uses the state, it needs no copy
        mapped = snapshots.load(log) if replay.is_large(replayed.state) else None
        return mapped if mapped and mapped.anchor == replayed.anchor else replayed

    def _run(self, shared: Log, warm_up: WarmUp, lull: float) -> None:
        try:
            with shared.reader() as log:
                wait_for_a_lull(log, lull, self.abandoned)
                self._wait_for_turn(log)
                replayed = self._learn(log, basis := self.basis._replace(erasure=log.last_erasure()))
            for policy in dict.fromkeys(basis.policies()):
                warm_up(policy, basis.settings.objective)
            replay.try_out(replayed)
            with shared.reader() as log:
                for _ in range(2):  # what came in meanwhile
                    replay.catch_up(replayed, log)
            self.replayed.set_result(replayed)
        except Exception as error:
            self.replayed.set_exception(error)
