"""Compiling on all cores. numba compiles on one, so other processes fill the cache with what this one will need next.

They only save time. If one fails or is slow, this process compiles the same kernels itself. They end when it does.
"""

import contextlib
import os
import sys
from subprocess import DEVNULL, PIPE, Popen

from palate.kernels import cache
from palate.kernels.threads import thread_count
from palate.memory import free_bytes
from palate.policies.auto import Auto
from palate.policies.registry import as_policy
from palate.store.settings import LearningSettings

_FIRST_USE = ["factorization", "sequence", "scoring", "import"]  # jobs of `palate.warming`
_PROCESS_BYTES = 600e6
_helpers: list[Popen[bytes]] = []


def start_helpers(jobs: list[str]) -> None:
    """One for each further core, as far as memory allows. A process starts them once."""
    if _helpers or not cache.is_writable():
        return
    processes = min(thread_count(None), int(free_bytes() / _PROCESS_BYTES), len(jobs) + 1)
    command = [sys.executable, "-P", "-m", "palate.warming", *jobs]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PALATE_IS_HELPER": "1"}
    with contextlib.suppress(OSError):
        for _ in range(processes - 1):
            _helpers.append(Popen(command, env=environment, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL))


def help_with_first_use(settings: LearningSettings) -> None:
    """Start helpers if the settings call for the default policy, and that has yet to be compiled."""
    if settings.policy.partition(":")[0] != Auto.name or "PALATE_IS_HELPER" in os.environ:
        return
    if as_policy(settings.policy).aimed_at(settings.objective).learn is Auto.learn and Auto.learn.needs_compiling():
        start_helpers(_FIRST_USE)
