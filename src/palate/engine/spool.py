"""An import's events, checked and put by in order of time: the log is locked only once all are known to be good."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import polars as pl

from palate.data.limits import EARLIEST, LATEST, MAX_IMPORT
from palate.data.parsing import default_kind
from palate.data.parts import read_parts
from palate.data.read import Reader
from palate.data.scale import RatingScale
from palate.data.values import one_spelling
from palate.engine import time_order
from palate.engine.time_order import FrameFile, TimeOrder
from palate.errors import DataError
from palate.kernels.arrays import Array
from palate.store.records import EVENT_KEYS, with_event_columns

_SAMPLED = 64  # in a longer import, pairs are counted among one in that many, by their 64-bit hashes
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS, _BLOCKS = 16_000, 250_000, 64


def blocks_of(events: pl.DataFrame, total: int) -> Iterator[pl.DataFrame]:
    """For an import of `total` events. An erasure rewrites a block while writers wait, so a small one's are small."""
    return events.iter_slices(min(_MOST_BLOCK_ROWS, max(_FEWEST_BLOCK_ROWS, total // _BLOCKS)))


class Spool:
    def __init__(self, parts: Iterable[pl.DataFrame], name: str = "a table", kind: str | None = None) -> None:
        """`kind` is the one that the caller gave to all the rows."""
        self.name, self.kind, self.assumes_kind = name, kind, True
        self.events = 0  # as they were given,
        self.rows = 0  # and without those that repeat an id
        self.has_ids, self.ratings = False, list[Any]()
        self.scale, self.kinds = RatingScale(), Counter[str]()
        self.untimed, self.earliest, self.latest = 0, LATEST, EARLIEST  # the last two are of the other events
        self.ids = dict.fromkeys(("user", "item"), pl.Series(dtype=pl.String))  # each in order of its first event
        self._file, self._sample, self._sampling = FrameFile(), pl.Series(dtype=pl.UInt64), 1
        try:
            with TimeOrder() as order:
                for events in order.of(map(self._counted, parts)):
                    self._add(events)
        except BaseException:
            self._file.close()
            raise

    @classmethod
    def of(cls, source: Any, progress: bool = True, **options: Any) -> Self:
        reader = source if isinstance(source, Reader) else Reader(source, **options)
        return cls(read_parts(reader, progress), Path(reader.label).name, reader.event_kind)

    def _counted(self, part: pl.DataFrame) -> pl.DataFrame:
        self.events += len(part)
        self.assumes_kind &= "kind" not in part
        if self.events > MAX_IMPORT:
            raise DataError(f"An import may have {MAX_IMPORT:,} events. Import a part of them.")
        events = with_event_columns(part).filter(pl.col("id").is_null() | EVENT_KEYS.is_first_distinct())
        return events.with_columns(pl.col("kind").fill_null(default_kind()))

    def _add(self, events: pl.DataFrame) -> None:
        self.rows += len(events)
        self.has_ids |= events["id"].count() > 0
        self.ratings += [events["rating"].min(), events["rating"].max()]
        self.scale.add_all(events["rating"])
        self.kinds.update(dict(events["kind"].value_counts().rows()))
        self.untimed += events["time"].null_count()
        if len(times := events["time"].to_physical().drop_nulls()):
            self.earliest, self.latest = min(self.earliest, times[0]), times[-1]
        for side, known in self.ids.items():
            self.ids[side] = pl.concat([known, events[side].unique(maintain_order=True)]).unique(maintain_order=True)
        keys = events["user"].hash(1) ^ events["item"].hash(2)
        self._sampling = 1 if self.events <= time_order.SORTED_ROWS else _SAMPLED
        self._sample = (keys := pl.concat([self._sample, keys])).filter(keys % self._sampling == 0)
        self._file.append(events)

    @property
    def pairs(self) -> int:
        """About how many distinct ones there are."""
        return min(self.events, self._sampling * self._sample.n_unique())

    @property
    def span(self) -> list[int]:
        """The first and the last time at which a store may have its events."""
        return [EARLIEST, LATEST] if self.untimed else [self.earliest, self.latest]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Frames of `EVENT_COLUMNS`, in which a time may be missing."""
        twins = []  # two spellings of one id may be in different parts
        for side, typed in self.ids.items() if len(self._file) > 1 else ():
            if (differs := (usual := one_spelling(typed)) != typed).any():
                twins.append(pl.col(side).replace(typed.filter(differs), usual.filter(differs)))
        return (self._file.read(number).with_columns(twins) for number in range(len(self._file)))

    def marked(self, marks: Array) -> Iterator[pl.DataFrame]:
        """The same, with only some of the rows."""
        start = 0
        for part in self if marks.any() else ():
            yield part.filter(marks[start : start + len(part)])
            start += len(part)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
