"""Progress bars, drawn on standard error when a person is watching."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

_LOCK = threading.Lock()


@functools.cache
def _bars() -> Progress:
    """One display for all, so that a bar within another stands below it."""
    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def progress_bar(label: str, total: int | None, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. Without a total, the bar only pulses."""
    bars = _bars()
    if not (show and (bars.console.is_terminal or bars.console.is_jupyter)):
        yield lambda done: None
        return
    with _LOCK:
        task = bars.add_task(label, total=total)
        bars.start()
    try:
        yield lambda done: bars.advance(task, done)
    finally:
        with _LOCK:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()
                _bars.cache_clear()


def steps(label: str, total: int, show: bool = True) -> Iterator[int]:
    """`range(total)`, under a bar."""
    with progress_bar(label, total, show) as advance:
        for step in range(total):
            yield step
            advance(1)
