"""Having glibc give freed memory back. That of a replaced state would otherwise stay taken."""

import ctypes
import platform

_M_MMAP_THRESHOLD = -3  # of mallopt(3). Left alone, it rises to 32 MiB
_LARGE_BYTES = 2 * 2**20


def release_free_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        libc.malloc_trim(0)
