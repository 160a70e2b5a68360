"""Spreading a serial kernel over threads, in blocks that do not depend on how many threads there are."""

import functools
import importlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import threadpoolctl

from palate.settings import whole

Spread = Callable[[Callable[[int, int], Any], int, int], list[Any]]
"""`spread(job, n, block)` calls `job(start, stop)` on each block of `range(n)`, and lists the results in order."""


def thread_count(threads: int | None) -> int:
    return whole("threads", (os.cpu_count() or 1) if threads is None else threads, 1, 1024)


@functools.cache
def _blas() -> Any:
    importlib.import_module("scipy.linalg")  # the controller finds only libraries that are loaded
    return threadpoolctl.ThreadpoolController()


@contextmanager
def workers(threads: int | None) -> Iterator[Spread]:
    """BLAS is held to one thread meanwhile: its own would compete with these, and round differently."""
    count = thread_count(threads)
    with _blas().limit(limits=1, user_api="blas"), ThreadPoolExecutor(count) as pool:

        def spread(job: Callable[[int, int], Any], n: int, block: int) -> list[Any]:
            run = map if count == 1 or n <= block else pool.map
            return list(run(lambda start: job(start, min(start + block, n)), range(0, n, block)))

        yield spread
