"""`palate inspect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import palate
from palate.cli.attribute_options import Tables, print_features, read_given, takes_tables
from palate.cli.output import AsJson, print_json
from palate.cli.reading import FILES, Reading, print_reading, reads_events


@reads_events
@takes_tables
def run(
    file: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help=f"Delimited text, JSON, Parquet or xlsx. {FILES}")
    ] = None,
    *,
    as_json: AsJson = False,
    reading: Reading,
    tables: Tables,
) -> None:
    """Show how a file of events is read and what it holds, and the kind of each attribute of --items and --users."""
    from palate.data.description import Description
    from palate.data.meanings import Meanings
    from palate.data.read import Reader
    from palate.data.tables import summary

    if not (file or tables):
        raise palate.SettingError("Give a FILE of events, or --items FILE or --users FILE.")
    events, facts = None, {}
    if file:
        (reader := Reader(file, **reading)).description = description = Description()
        facts = (
            _facts(events := reader.whole()) | description.as_json() | {"kinds": Meanings().describe(description.kinds)}
        )
    given = read_given(tables, reading, events)
    features = summary((table.rows.values(), table.kinds) for table in given.values())
    if as_json:
        print_json(facts | ({"features": features.to_dicts()} if tables else {}))
        return
    if events is not None:
        _print_facts(events, facts)
        print_reading(description, facts["kinds"])
    if tables:
        print(end="\n" * bool(file))
        print_features(features)


def _facts(events: Any) -> dict[str, Any]:
    import polars as pl

    if "time" in events:
        span = events.select(pl.col("time").min(), last=pl.col("time").max())
        times = span.select(pl.all().dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")).row(0)
    else:
        times = None, None
    return {
        "events": len(events),
        "users": events["user"].n_unique(),
        "items": events["item"].n_unique(),
        "mean_rating": events["rating"].mean() if "rating" in events else None,
        "first_time": times[0],
        "last_time": times[1],
    }


def _print_facts(events: Any, facts: dict[str, Any]) -> None:
    print("{events:,} events by {users:,} users on {items:,} items".format(**facts))
    if facts["mean_rating"] is not None:
        ratings = events["rating"]
        print(f"Ratings from {ratings.min()!s} to {ratings.max()!s}, with a mean of {facts['mean_rating']:.3f}")
    if facts["first_time"]:
        print("Times from {first_time} to {last_time}".format(**facts))
    print()
