"""What a table of events says of their order, and of their repeats."""

import polars as pl

_SORTED = 0.95  # the share of a user's next rows with a higher id, from which the rows were sorted by id


def is_sorted_by_id(events: pl.DataFrame) -> bool:
    """Whether each user's items stand in the order of their ids, as numbers or as text, rising or falling."""
    ids = pl.col("item"), pl.col("item").cast(pl.Float64, strict=False)
    rises = (own > own.shift() for own in ids)
    follows = (pl.col("user") == pl.col("user").shift()) & (pl.col("item") != pl.col("item").shift())
    by_user = events.select("user", "item").sort("user", maintain_order=True)
    shares = by_user.select(own.filter(follows).mean().alias(str(n)) for n, own in enumerate(rises)).row(0)
    return any(share is not None and max(share, 1 - share) >= _SORTED for share in shares)


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """By time, and then by row. Events without a time come last, as in a store."""
    return events.sort("time", maintain_order=True, nulls_last=True) if "time" in events else events


def has_order_of_rows(events: pl.DataFrame) -> bool:
    """Whether only their rows say which came first. An import gives one time to all the events that have none."""
    return (
        events["time"].min() == events["time"].max() and events["user"].n_unique() > 1 and not is_sorted_by_id(events)
    )
