"""An import's events, checked and put by in a temporary file: the log is locked only once all are known to be good."""

import io
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Self

import polars as pl

from palate.data.limits import LATEST, MAX_IMPORT
from palate.data.parsing import default_kind
from palate.data.parts import read_parts
from palate.data.scale import RatingScale
from palate.data.values import one_spelling
from palate.errors import DataError
from palate.kernels.arrays import Array
from palate.store.records import EVENT_COLUMNS, with_event_columns

SORTED_ROWS = 2_000_000  # that are put in order of time together
_SAMPLED = 64  # in a longer import, pairs are counted among one in that many, by their 64-bit hashes


class Spool:
    def __init__(self, parts: Iterable[pl.DataFrame]) -> None:
        self.events, self.has_ids, self.ratings = 0, False, list[Any]()
        self.scale, self.kinds = RatingScale(), Counter[str]()
        self.untimed, self.earliest = 0, LATEST  # events without a time, and the first time of the others
        self.left_out: Array | None = None  # a mark for each row
        self.ids = dict.fromkeys(("user", "item"), pl.Series(dtype=pl.String))  # each in order of arrival
        self._file = tempfile.SpooledTemporaryFile(2**25)  # noqa: SIM115
        self._sizes, self._sample = list[int](), pl.Series(dtype=pl.UInt64)
        waiting = pl.DataFrame(schema=EVENT_COLUMNS)
        try:
            for part in parts:
                waiting = pl.concat([waiting, with_event_columns(part)])
                while len(waiting) > SORTED_ROWS:
                    self._add(waiting[:SORTED_ROWS])
                    waiting = waiting[SORTED_ROWS:]
            self._add(waiting)
        except BaseException:
            self._file.close()
            raise

    @classmethod
    def of(cls, source: Any, progress: bool = True, **options: Any) -> Self:
        return cls(read_parts(source, progress, **options))

    def _add(self, events: pl.DataFrame) -> None:
        self.events, self.has_ids = self.events + len(events), self.has_ids or events["id"].count() > 0
        if self.events > MAX_IMPORT:
            raise DataError(f"An import may have {MAX_IMPORT:,} events. Import a part of them.")
        events = events.filter(pl.col("id").is_null() | pl.col("id").is_first_distinct())
        events = events.with_columns(pl.col("kind").fill_null(default_kind()))
        events = events.sort("time", maintain_order=True, nulls_last=True)
        self.ratings += [events["rating"].min(), events["rating"].max()]
        self.scale.add_all(events["rating"])
        self.kinds.update(dict(events["kind"].value_counts().rows()))
        self.untimed += events["time"].null_count()
        self.earliest = min([self.earliest, *events["time"].to_physical().drop_nulls().head(1)])
        for side, known in self.ids.items():
            self.ids[side] = pl.concat([known, events[side].unique(maintain_order=True)]).unique(maintain_order=True)
        keys = events["user"].hash(1) ^ events["item"].hash(2)
        self._sampling = 1 if self.events <= SORTED_ROWS else _SAMPLED
        self._sample = (keys := pl.concat([self._sample, keys])).filter(keys % self._sampling == 0)
        events.write_parquet(packed := io.BytesIO(), compression="lz4", statistics=False)
        try:
            self._sizes.append(self._file.write(packed.getbuffer()))
        except OSError as error:
            raise DataError(f"Cannot put the events by: {error.strerror}. Set TMPDIR to a disk with room.") from error

    @property
    def pairs(self) -> int:
        """About how many distinct ones there are."""
        return min(self.events, self._sampling * self._sample.n_unique())

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Frames of `EVENT_COLUMNS`, in which a time may be missing."""
        twins = []  # two spellings of one id may be in different parts
        for side, typed in self.ids.items() if len(self._sizes) > 1 else ():
            if (differs := (usual := one_spelling(typed)) != typed).any():
                twins.append(pl.col(side).replace(typed.filter(differs), usual.filter(differs)))
        start = self._file.seek(0)
        for size in self._sizes:
            part = pl.read_parquet(io.BytesIO(self._file.read(size))).with_columns(twins)
            yield part if self.left_out is None else part.filter(~self.left_out[start : start + len(part)])
            start += len(part)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
