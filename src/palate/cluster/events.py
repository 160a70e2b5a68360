"""Events on the workers: checked as a file's are, and then gathered into blocks of whole users."""

import io
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from palate.data.read import read
from palate.data.table import warn
from palate.errors import DataError, PalateError
from palate.extras import require
from palate.store.records import with_event_columns

BLOCK_EVENTS = 4_000_000
_PART_ROWS = 1_000_000


def packed(frame: pl.DataFrame) -> bytes:
    frame.write_ipc(file := io.BytesIO(), compression="lz4")
    return file.getvalue()


def unpacked(raw: bytes) -> pl.DataFrame:
    return pl.read_ipc(io.BytesIO(raw))


def _parts(batches: Iterable[Any]) -> Iterator[pl.DataFrame]:
    frames, rows = [], 0
    for batch in batches:
        frames.append(pl.DataFrame(batch))
        if (rows := rows + batch.num_rows) >= _PART_ROWS:
            yield pl.concat(frames)
            frames, rows = [], 0
    if rows:
        yield pl.concat(frames)


def _checked(part: pl.DataFrame, options: dict[str, Any]) -> dict[str, Any]:
    """An error travels as text: raised here, it would reach the user inside a Java stack trace."""
    with warnings.catch_warnings(record=True, action="always") as notes:
        try:
            events = read(part, **options)
        except PalateError as error:
            return {"events": b"", "rows": 0, "notes": [], "error": str(error)}
    raw = packed(with_event_columns(events))
    return {"events": raw, "rows": len(events), "notes": [str(note.message) for note in notes], "error": ""}


class Events:
    """It keeps the checked parts on the workers, in the frame's order, until it is closed."""

    def __init__(self, frame: Any, options: dict[str, Any]) -> None:
        pyarrow = require("pyarrow", "Spark")

        def check(batches: Iterable[Any]) -> Iterator[Any]:
            for part in _parts(batches):
                yield pyarrow.RecordBatch.from_pylist([_checked(part, options)], schema)

        kinds = pyarrow.binary(), pyarrow.int64(), pyarrow.list_(pyarrow.string()), pyarrow.string()
        schema = pyarrow.schema(zip(("events", "rows", "notes", "error"), kinds, strict=True))
        self._parts = frame.mapInArrow(check, "events binary, rows long, notes array<string>, error string").rdd.cache()
        reports = self._parts.map(lambda part: part[1:]).collect()
        self.rows = sum(rows for rows, _, _ in reports)
        if error := next((error for _, _, error in reports if error), "" if self.rows else "The table has no events."):
            self.close()
            raise DataError(error + "\nRows are counted within a part of the table." * (len(reports) > 1))
        for note in dict.fromkeys(note for _, notes, _ in reports for note in notes):
            warn(note)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """For the driver, which holds one partition at a time."""
        return (unpacked(part.events) for part in self._parts.toLocalIterator())

    def by_user(self) -> Any:
        """An RDD with a frame for each block of users, whose events are in their first order."""
        blocks = max(self._parts.context.defaultParallelism, self.rows // BLOCK_EVENTS + 1)

        def split(partition: int, parts: Iterable[Any]) -> Iterator[tuple[int, tuple[int, int, bytes]]]:
            for n, part in enumerate(parts):
                for (block,), rows in unpacked(part.events).group_by(pl.col("user").hash() % blocks):
                    yield block, (partition, n, packed(rows))

        grouped = self._parts.mapPartitionsWithIndex(split).groupByKey(blocks, int).values()
        return grouped.map(lambda pieces: pl.concat(unpacked(raw) for *_, raw in sorted(pieces)))

    def close(self) -> None:
        self._parts.unpersist()
