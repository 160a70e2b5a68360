"""Progress bars, drawn on standard error when a person is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(label: str, total: int | None, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. Without a total, the bar only pulses."""
    console = Console(stderr=True)
    hidden = not (show and (console.is_terminal or console.is_jupyter))
    with Progress(console=console, transient=True, disable=hidden, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)


def steps(label: str, total: int, show: bool = True) -> Iterator[int]:
    """`range(total)`, under a bar."""
    with progress_bar(label, total, show) as advance:
        for step in range(total):
            yield step
            advance(1)
