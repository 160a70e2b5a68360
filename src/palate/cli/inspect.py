"""`palate inspect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import palate
from palate.cli.attribute_options import Tables, print_features, read_given, takes_tables
from palate.cli.output import AsJson, print_json, print_table
from palate.cli.reading import Reading, reads_events


@reads_events
@takes_tables
def run(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="CSV or other delimited text, JSON Lines, Parquet or xlsx.")
    ] = None,
    *,
    as_json: AsJson = False,
    reading: Reading,
    tables: Tables,
) -> None:
    """Show how a file of events is read and what it holds, and the kind of each attribute of --items and --users."""
    from palate.data.tables import summary

    if not (file or tables):
        raise palate.SettingError("Give a FILE of events, or --items FILE or --users FILE.")
    given = read_given(tables, reading.get("decimal"))
    facts = _inspect(palate.read(file, **reading), as_json) if file else {}
    if tables:
        features = summary((table.rows.values(), table.kinds) for table in given.values())
        facts["features"] = features.to_dicts()
        if not as_json:
            print(end="\n" * bool(file))
            print_features(features)
    if as_json:
        print_json(facts)


def _inspect(events: Any, quiet: bool) -> dict[str, Any]:
    import polars as pl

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
    if quiet:
        return facts
    print("{events:,} events by {users:,} users on {items:,} items".format(**facts))
    if len(ratings):
        print(f"Ratings from {ratings.min()!s} to {ratings.max()!s}, with a mean of {facts['mean_rating']:.3f}")
    if times[0]:
        print("Times from {} to {}".format(*times))
    print()
    print_table(events.columns, events.head(5).cast(pl.String).fill_null("").rows(), text_columns=2)
    return facts
