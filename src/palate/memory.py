"""Refusing a job that would not fit in memory, before it starts."""

import contextlib
import os
from pathlib import Path

import psutil

from palate.errors import SettingError
from palate.settings import number

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_bytes() -> float:
    if given := os.environ.get("PALATE_MEMORY_GB"):
        return 1e9 * number(
            "PALATE_MEMORY_GB", float(given) if given.replace(".", "", 1).isdecimal() else given, 0, 1e9
        )
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # there is no container, or it has no limit
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    with contextlib.suppress(AttributeError):  # psutil reads a process's own limits on Linux alone
        process, used = psutil.Process(), psutil.Process().memory_info()
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free = min(free, limit - taken)
    return free


def require_memory(needed: float, job: str, cure: str, free: float | None = None) -> None:
    if needed > (free := free_bytes() if free is None else free):
        raise SettingError(
            f"{job} would take about {needed / 1e9:.3g} GB of memory, and {free / 1e9:.3g} GB is free. {cure} "
            "To overrule this, set PALATE_MEMORY_GB."
        )
