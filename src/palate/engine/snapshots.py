"""Starting from a snapshot, and writing one."""

import functools
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from palate.data.table import warn
from palate.engine import replay
from palate.engine.facts import put_together, take_apart
from palate.engine.state import State
from palate.errors import PalateError
from palate.store import snapshot
from palate.store.log import Log

_DUE_SHARE = 0.01  # replaying that share of the events costs about as much as writing a snapshot


@functools.cache
def _code() -> str:
    """A digest of the code that turns a log into state. Any other code's snapshot is discarded."""
    digest, package = hashlib.sha256(), Path(__file__).parents[1]
    for folder in "kernels", "data", "models", "policies", "engine":
        for source in sorted((package / folder).rglob("*.py")):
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


def load(log: Log) -> State | None:
    """The state that was saved, under the settings and the experiment that it had."""
    facts, arrays = _read(log)
    if (
        facts.get("code") != _code()
        or facts["erasure"] != log.last_erasure()
        or not replay.holds(log, *facts["anchor"])
    ):
        return None
    state = put_together(facts, arrays)
    state.offset, state.time = state.anchor = tuple(facts["anchor"])
    return state


def is_due(log: Log, state: State) -> bool:
    return log.durable and not state.provisional and state.unsaved > _DUE_SHARE * state.events


def capture(log: Log, state: State, copy: bool) -> Callable[[], None]:
    """The function that writes a snapshot.

    With `copy`, the state may change while that runs. A large one is then not copied, but learned a second time from
    the last snapshot, whose pages the two share.
    """
    state.unsaved = 0
    if copy and state.events >= replay.LARGE:
        return functools.partial(_write_from_a_twin, log, replay.Basis.held_by(state))
    facts, arrays = take_apart(state)
    facts |= {"code": _code(), "anchor": state.anchor}
    arrays = {path: array.copy() if copy else array for path, array in arrays.items()}
    return functools.partial(_write, log, snapshot.pieces_of(facts, arrays), state.erasure)


def _write_from_a_twin(shared: Log, basis: replay.Basis) -> None:
    with shared.reader() as log:
        twin = load(log)
        if twin and twin.arms and not basis.experiment:
            twin.arms = None
        if twin is None or replay.Basis.held_by(twin).differs_from(basis):
            twin = replay.learn(log, basis)
        replay.catch_up(twin, log, log.last())
        capture(log, twin, copy=False)()


def _write(shared: Log, pieces: Iterable[snapshot.Piece], erasure: int) -> None:
    try:
        with shared.reader() as log:
            if log.last_erasure() == erasure:
                log.save_snapshot(pieces)
                if log.last_erasure() != erasure:  # it holds a user who was erased since
                    log.discard_snapshot()
    except PalateError as error:
        warn(f"{error} Nothing is lost, but the next start will be slower.")
