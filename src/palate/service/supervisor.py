"""Running several workers on one port, and replacing any that is killed."""

import dataclasses
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path

from palate.errors import PalateError
from palate.service.monitor import log
from palate.service.team import Team

Work = Callable[[socket.socket, Team], None]
"""Serves until SIGTERM."""

_POLL_SECONDS = 0.2


def _end_with_supervisor() -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _run_worker(work: Work, listener: socket.socket, team: Team) -> None:
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    try:
        work(listener, team)
    except PalateError as error:
        log.error(error)
        sys.exit(2)


def supervise(work: Work, listeners: list[socket.socket]) -> int:
    """Until SIGTERM or SIGINT, or until a worker fails with an error. Returns the exit status."""
    stopping, count = threading.Event(), len(listeners)
    for name in signal.SIGTERM, signal.SIGINT:
        signal.signal(name, lambda *_: stopping.set())
    with tempfile.TemporaryDirectory(prefix="palate-workers-") as folder:
        team = Team(size=count, folder=Path(folder))

        def start(number: int) -> BaseProcess:
            arguments = work, listeners[number], dataclasses.replace(team, number=number)
            process = multiprocessing.get_context("spawn").Process(target=_run_worker, args=arguments)
            process.start()
            return process

        workers = [start(number) for number in range(count)]
        while not (stopping.is_set() or any((worker.exitcode or 0) > 0 for worker in workers)):
            for number, worker in enumerate(workers):
                if worker.exitcode is not None and worker.exitcode <= 0 and not stopping.is_set():
                    log.error("A worker ended, and is replaced.", extra={"facts": {"status": worker.exitcode}})
                    workers[number] = start(number)
            time.sleep(_POLL_SECONDS)
        for worker in workers:
            worker.terminate()
        for own in listeners:
            own.close()
        for worker in workers:
            worker.join()
    return max(0, *(worker.exitcode or 0 for worker in workers))
