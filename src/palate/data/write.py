"""Writing tables that a spreadsheet opens safely, and that Palate reads back as they were."""

import gzip
import re
from pathlib import Path

import polars as pl

from palate.errors import DataError
from palate.files import replacing

HEADER = "user,item,kind,rating,count,time,event_id"
ITEMS_HEADER = "item,available,stock"
USERS_HEADER = "user (id)"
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
    write_table(events.rename({"id": "event_id"}), path)


def write_users(users: pl.DataFrame, path: Path) -> None:
    """In CSV their header must be one by which the reader knows that Palate wrote the file."""
    write_table(users.rename({"user": USERS_HEADER}) if path.suffix.lower() in (".csv", ".gz") else users, path)


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write in the format that the file's name ends with."""
    check_destination(path)
    ending = path.suffix.lower()
    with replacing(path) as file:
        if ending == ".parquet":
            table.write_parquet(file)
        elif ending == ".jsonl":
            table.with_columns(pl.selectors.datetime().dt.to_string(_TIME)).write_ndjson(file)
        else:
            guarded = pl.DataFrame([_guarded(column) for column in table])
            if ending == ".gz":
                file.write(gzip.compress(guarded.write_csv(datetime_format=_TIME).encode(), 4))
            else:
                guarded.write_csv(file, datetime_format=_TIME)


def _guarded(column: pl.Series) -> pl.Series:
    cells = column.str.replace(f"^{_FORMULA}", "'$1") if column.dtype == pl.String else column
    return cells.alias(re.sub(f"^{_FORMULA}", r"'\1", column.name))


def unguarded(cells: pl.DataFrame) -> pl.DataFrame:
    """The cells of a CSV file that Palate wrote, without the apostrophes that it added."""
    return cells.with_columns(pl.col(pl.String).str.replace(f"^'{_FORMULA}", "$1"))
