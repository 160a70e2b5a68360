"""Putting any number of events in order of time, in bounded memory: an external merge sort."""

import io
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Self

import polars as pl

from palate.errors import DataError

SORTED_ROWS = 2_000_000  # that are sorted in memory, as one run
_PIECES = 64  # of a run. Merging holds one of each
_NO_TIME = 2**62
_TIME = pl.col("time").to_physical().fill_null(_NO_TIME)


class FrameFile:
    """Frames in a temporary file, by their numbers."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(2**25)  # noqa: SIM115
        self._ends = [0]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def append(self, frame: pl.DataFrame) -> int:
        frame.write_parquet(packed := io.BytesIO(), compression="lz4", statistics=False)
        try:
            self._ends.append(self._file.seek(self._ends[-1]) + self._file.write(packed.getbuffer()))
        except OSError as error:
            raise DataError(f"Cannot put the events by: {error.strerror}. Set TMPDIR to a disk with room.") from error
        return len(self) - 1

    def read(self, number: int) -> pl.DataFrame:
        start = self._file.seek(self._ends[number])
        return pl.read_parquet(io.BytesIO(self._file.read(self._ends[number + 1] - start)))

    def close(self) -> None:
        self._file.close()


def _regrouped(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """In frames of `SORTED_ROWS`, but for the last."""
    waiting, rows = list[pl.DataFrame](), 0
    for frame in frames:
        waiting.append(frame)
        rows += len(frame)
        while rows > SORTED_ROWS:
            joined = pl.concat(waiting)
            yield joined[:SORTED_ROWS]
            waiting, rows = [joined[SORTED_ROWS:]], rows - SORTED_ROWS
    if rows:
        yield pl.concat(waiting)


def _by_time(events: pl.DataFrame) -> pl.DataFrame:
    return events.sort("time", maintain_order=True, nulls_last=True)


class TimeOrder:
    """Events of one time stay in their order, and those without a time come last."""

    def __init__(self) -> None:
        self._file = FrameFile()

    def of(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        runs = list[deque[int]]()
        for run in map(_by_time, _regrouped(frames)):
            if not runs and len(run) < SORTED_ROWS:
                yield run
                return
            runs.append(deque(map(self._file.append, run.iter_slices(SORTED_ROWS // _PIECES or 1))))
        yield from _regrouped(self._merged(runs))

    def _merged(self, runs: list[deque[int]]) -> Iterator[pl.DataFrame]:
        """Each step gives all that comes before the end of the piece that ends first."""
        pieces, times = dict[int, pl.DataFrame](), dict[int, pl.Series]()

        def read_next(run: int) -> None:
            if runs[run]:
                pieces[run] = self._file.read(runs[run].popleft())
                times[run] = pieces[run].select(_TIME).to_series()
            else:
                del pieces[run], times[run]

        for run in range(len(runs)):
            read_next(run)
        while pieces:
            end, first = min((own[-1], run) for run, own in times.items())
            taken = []
            for run in pieces:
                if rows := times[run].search_sorted(end, "right" if run <= first else "left"):
                    taken.append(pieces[run][:rows])
                    pieces[run], times[run] = pieces[run][rows:], times[run][rows:]
            yield _by_time(pl.concat(taken))
            read_next(first)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
