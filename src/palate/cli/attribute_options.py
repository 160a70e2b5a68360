"""The flags of every command that takes tables of items and users."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from palate.cli.flags import with_flags
from palate.cli.output import print_table
from palate.cli.reading import Reading
from palate.errors import SettingError, brief

if TYPE_CHECKING:
    import polars as pl

    from palate.data.tables import Features

Tables = dict[str, Any]
"""The flags that were given."""

_KINDS = "category, list, hierarchy, number, date, text, vector or ignore"
takes_tables = with_flags(
    "tables",
    "Attributes",
    {
        "items": (Path, "--items", "A table of items and their attributes."),
        "users": (Path, "--users", "A table of users and their attributes."),
        "items_key": (str, "--items-key", "The column of --items with the ids."),
        "users_key": (str, "--users-key", "The column of --users with the ids."),
        "kinds": (list[str], "--kind", f"Such as `zip=category`: {_KINDS}. Repeatable."),
    },
)


def chosen_kinds(tables: Tables) -> dict[str, str]:
    for pair in tables.get("kinds", ()):
        if "=" not in pair:
            raise SettingError(f"--kind takes a column and its kind, such as zip=category, not {brief(pair)}.")
    return {pair.rpartition("=")[0].strip(): pair.rpartition("=")[2].strip() for pair in tables.get("kinds", ())}


def read_given(
    tables: Tables, reading: Reading, known: "Mapping[str, pl.Series] | pl.DataFrame | None", kinds: bool = True
) -> "dict[str, Features]":
    """The keywords `users` and `items`. `known` has the events' `user` and `item`, by which a table's ids are found."""
    from palate.data.tables import SIDES, read_features, read_tables

    def of(side: str) -> "Features":
        ids = known[side].unique(maintain_order=True).to_list() if known is not None and f"{side}s" in tables else []
        options = {name: reading[name] for name in ("decimal", "skip_bad_rows", "time_format") if name in reading}
        return read_features(tables.get(f"{side}s"), side, key=tables.get(f"{side}s_key"), known=ids, **options)

    given = map(of, SIDES)
    return dict(zip(("users", "items"), read_tables(*given, chosen_kinds(tables) if kinds else None), strict=True))  # type: ignore[call-arg]


def mention_kinds(given: "dict[str, Features]") -> None:
    for side, table in given.items():
        if table:
            print(
                f"The {side}: {', '.join(f'{name} ({kind})' for name, kind in table.kinds.items())}.", file=sys.stderr
            )


def print_features(features: "pl.DataFrame") -> None:
    rows = [
        (side, name, kind, ", ".join(example[:24] for example in examples), f"{count:,}", f"{traits:,}")
        for side, name, kind, count, traits, examples in features.rows()
    ]
    print_table(["Of", "Attribute", "Kind", "Such as", "Rows", "Traits"], rows, text_columns=4)
    print(f"\n--kind NAME=KIND changes a kind: {_KINDS}.")
