"""The flags of every command that takes tables of items and users."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from palate.cli.output import print_table
from palate.cli.reading import with_flags
from palate.errors import SettingError, brief

if TYPE_CHECKING:
    import polars as pl

    from palate.data.tables import Features

Tables = dict[str, Any]
"""The flags that were given."""

_KINDS = "category, list, hierarchy, number, text or ignore"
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


def read_given(tables: Tables, decimal: str | None, kinds: bool = True) -> "dict[str, Features]":
    """The keywords `users` and `items`."""
    from palate.data.tables import SIDES, read_features, read_tables

    given = (read_features(tables.get(f"{side}s"), side, tables.get(f"{side}s_key"), decimal) for side in SIDES)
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
