"""Compiled kernels on disk, shared by every process and install that has the same code.

A source file has one folder, named after all that its machine code depends on. In it, each kernel has a file for each
signature. numba's own cache goes by a file's path and time instead, and cannot be read where it cannot be written.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

from palate.kernels.sources import PACKAGE, digest_of

CALLEES = "callees"  # the subfolder for kernels as other kernels call them
_KEPT_SECONDS = 7 * 86_400  # since its last use, for a folder of other code. Another install may still need it
_PATIENCE_SECONDS = 120  # for another process that is compiling the same kernel


def root() -> Path:
    return Path(os.environ.get("PALATE_CACHE") or platformdirs.user_cache_dir("palate"))


def is_writable() -> bool:
    with contextlib.suppress(OSError):
        root().mkdir(parents=True, exist_ok=True)
    return os.access(root(), os.W_OK)


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(str(parts).encode()).hexdigest()[:16]


@functools.cache
def folder_of(source: Path) -> Path:
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
    options = bool(numba.config.BOUNDSCHECK), int(numba.config.OPT)
    cpu = cpu_target.target_context.codegen().magic_tuple()
    return root() / _short_hash(digest_of(source), versions, options, cpu)


@functools.cache
def _note_use(folder: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(folder)


@functools.cache
def _prune() -> None:
    """Delete the folders of other code that have fallen out of use. Whatever else is under the root stays."""
    current = set(map(folder_of, PACKAGE.rglob("*.py")))
    for callees in list(root().glob(f"{'[0-9a-f]' * 16}/{CALLEES}")):
        folder = callees.parent
        with contextlib.suppress(OSError):  # another process was first
            if folder not in current and folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(folder)


def _describe(kind: Any) -> object:
    """A type's own name leaves out the names of a tuple's fields."""
    if isinstance(kind, types.BaseTuple):
        return kind.name, getattr(kind, "fields", None), [_describe(part) for part in kind.types]
    return kind.name


class KernelCache(NullCache):
    """One kernel's. It meets numba's interface of a cache. A file that cannot be read or written only costs time."""

    def __init__(self, function: Any, is_callee: bool) -> None:
        self._source_folder = folder_of(Path(function.__code__.co_filename))
        self._folder = self._source_folder / CALLEES if is_callee else self._source_folder
        self._name = f"{function.__name__}-{function.__code__.co_firstlineno}"

    def _path(self, signature: Any) -> Path:
        return self._folder / f"{self._name}-{_short_hash(*map(_describe, signature))}.code"

    def is_empty(self) -> bool:
        return not any(self._folder.glob(f"{self._name}-*.code"))

    @contextlib.contextmanager
    def taking_turns(self, signature: Any) -> Iterator[None]:
        """Wait for any other process that is compiling this signature, so that its result can be loaded."""
        path = self._path(signature)
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError, NotImplementedError):  # a timeout, or a folder that takes no lock
                if not path.exists():
                    (self._source_folder / CALLEES).mkdir(parents=True, exist_ok=True)
                    stack.enter_context(filelock.FileLock(path.with_suffix(".lock"), _PATIENCE_SECONDS))
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            payload = zlib.decompress(self._path(signature).read_bytes())  # which also checks its sum
        except (OSError, zlib.error):
            return None
        _note_use(self._source_folder)
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        path = self._path(signature)
        draft = path.with_suffix(f".{secrets.token_hex(4)}.draft")
        with contextlib.suppress(OSError):
            draft.write_bytes(zlib.compress(serialize.dumps(compiled._reduce()), 1))
            draft.replace(path)
            _prune()
