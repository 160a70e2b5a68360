"""A snapshot: learned state as arrays and JSON. It is only a cache, so one that fails any check is discarded."""

import contextlib
import time
import warnings
from pathlib import Path
from typing import Any

from palate.archive import read_archive, write_archive
from palate.errors import DataError, PalateWarning
from palate.kernels.arrays import Array

FILE_NAME = "snapshot.npz"
_ABANDONED_SECONDS = 3600


def save(folder: Path, facts: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Replace the folder's snapshot. The log already holds everything, so a failure is only a warning."""
    for draft in folder.glob(f".{FILE_NAME}.*.draft"):  # left by a process that was killed
        with contextlib.suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()
    try:
        write_archive(folder / FILE_NAME, facts, arrays)
    except DataError as error:
        warnings.warn(f"{error} Nothing is lost, but the next start will be slower.", PalateWarning, stacklevel=2)


def load(folder: Path) -> tuple[dict[str, Any], dict[str, Array]] | None:
    """The folder's snapshot, if it has one that is whole."""
    path = folder / FILE_NAME
    if not path.exists():
        return None
    try:
        return read_archive(path)
    except DataError:
        warnings.warn(f"{path} is damaged, so the store is being rebuilt from its log.", PalateWarning, stacklevel=2)
        discard(folder)
        return None


def discard(folder: Path) -> None:
    """Delete the folder's snapshot, and any draft of one."""
    for path in folder / FILE_NAME, *folder.glob(f".{FILE_NAME}.*.draft"):
        with contextlib.suppress(OSError):
            path.unlink()
