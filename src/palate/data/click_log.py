"""Reading a log of lists and their clicks."""

from typing import Any

import polars as pl

from palate.data.names import TIERS, plain
from palate.data.paths import label_of, naming
from palate.data.sources import Form, source_table
from palate.data.table import LINE, Table, warn
from palate.data.values import parse_ids, trimmed
from palate.errors import DataError

MAX_LENGTH = 100
_NAMES = {
    "user": {"query", "queryid"}.union(*TIERS["user"]),
    "items": {"items", "results", "shown"},
    "clicked": {"clicked", "clicks"},
}


def read_click_log(source: Any, skip_bad_rows: bool = False) -> pl.DataFrame:
    """Rows of `user`, `items`, and `clicked`: a flag for each of the items."""
    label = label_of(source)
    with naming(label):
        table = source_table(source, Form(lambda _: None, set()))
        lists = _columns(table)
    items, clicked = pl.col("items"), pl.col("clicked")
    sound = (
        pl.col("user").is_not_null()
        & items.list.drop_nulls().list.len().eq(items.list.len())
        & items.list.len().is_between(1, MAX_LENGTH)
    )
    good, bad = lists.filter(sound), lists.filter(~sound.fill_null(False))
    if len(bad):
        problem = f"{len(bad):,} rows, the first at {table.place(bad[LINE][0])}, "
        problem += f"lack a user or a list of 1 to {MAX_LENGTH} items"
        if not skip_bad_rows or good.is_empty():
            raise DataError(f"Cannot read {label}: {problem}. Mend them, or leave them out with --skip-bad-rows.")
        warn(f"{label}: {problem}, and were left out.")
    if good.is_empty():
        raise DataError(f"Cannot read {label}: it has no lists.")
    inside = clicked.list.set_intersection(items).list.len()
    if len(odd := good.filter(inside < clicked.list.len())):
        warn(
            f"{label}: {len(odd):,} lists, the first at {table.place(odd[LINE][0])}, have a click that repeats, which "
            "counts once, or one outside the list, which does not count."
        )
    results = good.explode("items").with_columns(clicked=clicked.list.contains(items))
    return results.group_by(LINE, maintain_order=True).agg(pl.col("user").first(), items, clicked).drop(LINE)


def _columns(table: Table) -> pl.DataFrame:
    by_name, found = dict(zip(map(plain, table.names or []), table.columns, strict=False)), {}
    for role, names in _NAMES.items():
        matches = [by_name[name] for name in by_name if name in names]
        if len(matches) != 1:
            raise DataError(
                'give JSON Lines or Parquet with rows like {"user": "u", "items": ["a", "b"], "clicked": ["b"]}.'
            )
        found[role] = table.cells[matches[0]]
    for role in "items", "clicked":
        if not isinstance(found[role].dtype, pl.List) and found[role].null_count() < len(table.cells):
            raise DataError(f"`{role}` must be a list of ids in every row.")
        found[role] = found[role].cast(pl.List(pl.String)).list.eval(pl.element().str.strip_chars())
    found["user"] = parse_ids(trimmed(found["user"]))
    return pl.DataFrame(found).with_columns(table.cells[LINE], pl.col("clicked").fill_null([]))
