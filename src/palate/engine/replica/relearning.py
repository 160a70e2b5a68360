"""Learning a log again on a thread of its own, while the old state serves."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from palate.engine.replica import replay, snapshots
from palate.engine.replica.replayed import Replayed
from palate.store.log import Log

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

    def _run(self, shared: Log, warm_up: WarmUp, lull: float) -> None:
        try:
            with shared.reader() as log:
                basis = self.basis._replace(erasure=wait_for_a_lull(log, lull, self.abandoned))
                replayed = replay.learn(log, basis, abandoned=self.abandoned)
                for policy in dict.fromkeys(basis.policies()):
                    warm_up(policy, basis.settings.objective)
                replay.try_out(replayed)
                if snapshots.is_due(log, replayed):  # now, while nothing else uses the state, it needs no copy
                    snapshots.capture(log, replayed, copy=False)()
                for _ in range(2):  # what came in meanwhile
                    replay.catch_up(replayed, log)
            self.replayed.set_result(replayed)
        except Exception as error:
            self.replayed.set_exception(error)
