"""The tables of users and of items that a caller gives beside the events."""

import itertools
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from palate.data.attribute_files import read_attributes
from palate.data.attributes import Rows
from palate.data.features import check_kinds, infer_kind, sampled, traits
from palate.data.paths import is_paths, label_of
from palate.data.table import warn

SIDES = ("user", "item")


@dataclass(frozen=True)
class Features:
    """One side's attributes by id, and the kind of each attribute."""

    rows: Rows
    kinds: dict[str, str]
    name: str = ""  # of its file

    def of(self, ids: pl.Series) -> list[dict[str, Any]]:
        return [self.rows.get(id, {}) for id in ids]

    def __bool__(self) -> bool:
        return bool(self.rows)


def read_features(source: Any, side: str, **options: Any) -> Features:
    """Rows in order of id, so that nothing depends on the order of a file. `options` are of `read_attributes`."""
    if isinstance(source, Features) or source is None:
        return source or Features({}, {})
    rows = dict(sorted(read_attributes(source, side, **options).items()))
    kinds = {name: infer_kind(name, values) for name, values in sampled(rows.values()).items()}
    return Features(rows, kinds, Path(label_of(source)).name if is_paths(source) else "")


def read_tables(users: Any, items: Any, kinds: Any) -> tuple[Features, Features]:
    """Both tables, either of which may be None. `kinds` overrides the inferred kind of the attributes that it names."""
    tables = read_features(users, "user"), read_features(items, "item")
    chosen = check_kinds({} if kinds is None else kinds, tables[0].kinds | tables[1].kinds)
    first, second = (
        replace(own, kinds={name: chosen.get(name, kind) for name, kind in own.kinds.items()}) for own in tables
    )
    return first, second


def warn_if_unmatched(table: Features, ids: pl.Series, side: str) -> None:
    if table and not any(id in table.rows for id in ids.unique()):
        warn(
            f"No {side} of the events is in the table of {side}s: {ids[0]!r} is not, and {next(iter(table.rows))!r} is."
        )


def summary(tables: Iterable[tuple[Iterable[Mapping[str, Any]], Mapping[str, str]]]) -> pl.DataFrame:
    """From the rows and kinds of users and of items: each attribute's kind, counts and first few traits."""
    facts = []
    for side, (rows, kinds) in zip(SIDES, tables, strict=True):
        for name, values in sampled(rows, most=sys.maxsize).items():
            found = dict.fromkeys(trait for value in values for trait in traits(kinds[name], value))
            facts.append((side, name, kinds[name], len(values), len(found), [*itertools.islice(found, 3)]))
    names = dict.fromkeys(("side", "attribute", "kind"), pl.String)
    return pl.DataFrame(facts, {**names, "rows": int, "traits": int, "examples": pl.List(str)}, orient="row")
