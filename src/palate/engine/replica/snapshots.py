"""Starting from a snapshot, and writing one."""

import functools
import hashlib
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from palate.data.table import warn
from palate.engine.replica import replay
from palate.engine.replica.replayed import Replayed
from palate.errors import PalateError
from palate.store import snapshot
from palate.store.log import Log

_DUE_SHARE = 0.01  # replaying that share of the events costs about as much as writing a snapshot


@functools.cache
def _code() -> str:
    """A digest of the package, and of the libraries that compute for it. Any other code's snapshot is discarded."""
    digest = hashlib.sha256(str([version(name) for name in ("numba", "numpy", "polars", "scipy")]).encode())
    for source in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _read(log: Log) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        if file := log.open_snapshot():
            with file:
                return snapshot.read(file)
    except (OSError, ValueError):
        warn(f"The snapshot of {log.name} is damaged, so the store is being rebuilt from its log.")
    return {}, {}


def load(log: Log) -> Replayed | None:
    """What was saved, under the settings and the experiment that it had."""
    saved, arrays = _read(log)
    is_of_use = saved.get("code") == _code() and saved["states"][0]["erasure"] == log.last_erasure()
    return Replayed.restore(saved, arrays) if is_of_use and replay.holds(log, *saved["anchor"]) else None


def is_due(log: Log, replayed: Replayed) -> bool:
    return log.durable and not replayed.provisional and replayed.unsaved > _DUE_SHARE * replayed.state.events


def capture(log: Log, replayed: Replayed, copy: bool) -> Callable[[], None]:
    """The function that writes a snapshot. With `copy`, the state may change while that runs."""
    replayed.unsaved = 0
    saved, arrays = replayed.save()
    arrays = {path: array.copy() if copy else array for path, array in arrays.items()}
    return functools.partial(_write, log, snapshot.pieces_of(saved | {"code": _code()}, arrays), replayed.state.erasure)


def _write(shared: Log, pieces: Iterable[snapshot.Piece], erasure: int) -> None:
    try:
        with shared.reader() as log:
            if log.last_erasure() == erasure:
                log.save_snapshot(pieces)
                if log.last_erasure() != erasure:  # it holds a user who was erased since
                    log.discard_snapshot()
    except PalateError as error:
        warn(f"{error} Nothing is lost, but the next start will be slower.")
