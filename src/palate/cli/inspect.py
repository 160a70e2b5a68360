"""`palate inspect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import palate
from palate.cli.output import AsJson, print_json, print_table
from palate.cli.reading import Reading, reads_events


@reads_events
def run(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="CSV or other delimited text, JSON Lines, Parquet or xlsx.")
    ],
    *,
    as_json: AsJson = False,
    reading: Reading,
) -> None:
    """Show how a file of events is read, and what it holds."""
    import polars as pl

    events = palate.read(file, **reading)
    if "time" in events:
        span = events.select(pl.col("time").min(), last=pl.col("time").max())
        times = span.select(pl.all().dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")).row(0)
    else:
        times = None, None
    ratings = events["rating"] if "rating" in events else pl.Series([], dtype=pl.Float64)
    facts: dict[str, Any] = {
        "events": len(events),
        "users": events["user"].n_unique(),
        "items": events["item"].n_unique(),
        "mean_rating": ratings.mean(),
        "first_time": times[0],
        "last_time": times[1],
    }
    if as_json:
        print_json(facts)
        return
    print("{events:,} events by {users:,} users on {items:,} items".format(**facts))
    if len(ratings):
        print(f"Ratings from {ratings.min()!s} to {ratings.max()!s}, with a mean of {facts['mean_rating']:.3f}")
    if times[0]:
        print("Times from {} to {}".format(*times))
    print()
    print_table(events.columns, events.head(5).cast(pl.String).fill_null("").rows(), text_columns=2)
