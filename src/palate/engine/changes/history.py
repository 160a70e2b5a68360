"""A store's changes, and which of them stand."""

from typing import Any

import polars as pl

from palate.store.log import Log
from palate.store.records import EVENT_COLUMNS, Change
from palate.store.settings import StoreSettings

SETTINGS = ""  # among a change's values, where the others are placements
_COLUMNS = {"change": pl.Int64, "time": pl.Int64, "kind": pl.String, "summary": pl.String, "undone": pl.Boolean}
_LONGEST_VALUE = 40  # characters, in a summary

Changes = dict[int, Change]
"""By number, the oldest first."""


def changes_of(log: Log, after: int = 0) -> Changes:
    return {offset: record for offset, _, record in log.entries_of(Change, after) if isinstance(record, Change)}


def undone_among(changes: Changes) -> set[int]:
    """Only a change that stands undoes others."""
    undone = set[int]()
    for number in reversed(changes):
        if number not in undone:
            undone.update(changes[number].undoes or ())
    return undone


def latest(log: Log, most: int) -> pl.DataFrame:
    entries = [
        (offset, time, own) for offset, time, own in log.entries_of(Change, most=most) if isinstance(own, Change)
    ]
    undone = undone_among({offset: change for offset, _, change in entries})
    rows = [(offset, time, change.kind, change.summary, offset in undone) for offset, time, change in reversed(entries)]
    return pl.DataFrame(rows, _COLUMNS, orient="row").with_columns(pl.col("time").cast(EVENT_COLUMNS["time"]))


def differences(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in after.items() if before.get(name) != value}


def _described(before: dict[str, Any], after: dict[str, Any]) -> str:
    def part(name: str, value: Any) -> str:
        is_short = isinstance(value, str | float | int) and len(str(value)) <= _LONGEST_VALUE
        return f"{name}={value}" if is_short else name

    return ", ".join(part(*pair) for pair in differences(before, after).items())


def of_settings(before: StoreSettings, after: StoreSettings) -> Change:
    values = [before._asdict(), after._asdict()]
    return Change("settings", _described(*values), values={SETTINGS: values})


def of_placement(name: str, before: dict[str, Any] | None, after: dict[str, Any] | None) -> Change:
    what = "deleted" if after is None else "made" if before is None else _described(before, after) or "saved"
    return Change("placement", f"{name}: {what}", values={name: [before, after]})
