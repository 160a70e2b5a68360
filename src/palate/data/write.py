"""Writing events to a file that `palate.read` reads back as they were."""

import gzip
from pathlib import Path

import polars as pl

from palate.errors import DataError
from palate.files import replacing

HEADER = "user,item,kind,rating,count,time,event_id"
_TIME = "%Y-%m-%dT%H:%M:%S%.fZ"
# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. Text that already
# has apostrophes there gets one more, so that the reader can always take exactly one away.
_FORMULA = r"('*[=+\-@])"


def check_destination(path: Path) -> None:
    if not path.name.lower().endswith((".csv", ".csv.gz", ".jsonl", ".parquet")):
        raise DataError(
            f"Cannot tell what to write from the name {path.name}. End it with .csv, .csv.gz, .jsonl or .parquet."
        )


def write_events(events: pl.DataFrame, path: Path) -> None:
    """Write a store's events, in the format that the file's name ends with."""
    check_destination(path)
    events, ending = events.rename({"id": "event_id"}).select(HEADER.split(",")), path.suffix.lower()
    with replacing(path) as file:
        if ending == ".parquet":
            events.write_parquet(file)
        elif ending == ".jsonl":
            events.with_columns(pl.col("time").dt.to_string(_TIME)).write_ndjson(file)
        else:
            guarded = events.with_columns(pl.col(pl.String).str.replace(f"^{_FORMULA}", "'$1"))
            if ending == ".gz":
                file.write(gzip.compress(guarded.write_csv(datetime_format=_TIME).encode(), 4))
            else:
                guarded.write_csv(file, datetime_format=_TIME)


def unguarded(cells: pl.DataFrame) -> pl.DataFrame:
    """The cells of a CSV file that `write_events` wrote, without the apostrophes that it added."""
    return cells.with_columns(pl.col(pl.String).str.replace(f"^'{_FORMULA}", "$1"))
