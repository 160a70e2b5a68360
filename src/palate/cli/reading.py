"""The flags of every command that reads a file of events."""

import shlex
from typing import TYPE_CHECKING, Any

from palate.cli.flags import Flags, with_flags
from palate.cli.output import print_table

if TYPE_CHECKING:
    from palate.data.description import Description

Reading = dict[str, Any]
"""Keywords for `palate.read`."""

FILES = "Several paths, a pattern or a folder are read as one table, and - is standard input."

_KINDS_SHOWN = 30
COLUMN = "By name or number from 1"
EVENT_FLAGS: Flags = {
    "user": (str, "--user-column", f"{COLUMN}."),
    "item": (str, "--item-column", f"{COLUMN}."),
    "rating": (str, "--rating-column", f"{COLUMN}, or `none`."),
    "time": (str, "--time-column", f"{COLUMN}, or `none`."),
    "kind": (str, "--kind-column", "What the user did: click, purchase, ..."),
    "count": (str, "--count-column", "Plays or quantities."),
    "id": (str, "--id-column", "Event ids, by which an event counts once."),
    "propensity": (str, "--propensity-column", "The chance that a row was observed; `evaluate` then weights by it."),
    "value": (str, "--value-column", "What an event was worth. A unit price is multiplied by the count."),
    "order": (str, "--order-column", "What the events of one order share."),
    "label": (str, "--label-column", "1 for a click, and 0 for a skip."),
    "duration": (str, "--duration-column", "In seconds. A view of under three shows no interest."),
    "unrated": (float, "--unrated", "The rating that means none, such as 0."),
    "event_kind": (str, "--event-kind", "The kind of every row, such as `purchase`."),
    "context": (list[str], "--context-column", "Such as the device or the region. Repeatable."),
    "header": (bool, "--header/--no-header", "Whether the first row names the columns."),
    "separator": (str, "--separator", "Such as `;` or `tab`."),
    "decimal": (str, "--decimal", "The decimal mark: `.` or `,`."),
    "time_format": (
        str,
        "--time-format",
        "day-first, month-first, seconds, milliseconds, excel, or like %d/%m/%Y.",
    ),
    "sheet": (str, "--sheet", "The sheet of a workbook."),
    "baskets": (bool, "--baskets", "Each line is one user's items."),
    "skip_bad_rows": (bool, "--skip-bad-rows", "Leave out bad rows, with a warning."),
}


reads_events = with_flags("reading", "Reading the file", EVENT_FLAGS)


def _cell(value: Any) -> str:
    """A price times a count is rounded, or 24 at 0.65 would show as 15.600000000000001."""
    return "" if value is None else str(float(f"{value:.15g}") if isinstance(value, float) else value)


def print_reading(description: "Description", kinds: list[dict[str, Any]]) -> None:
    """Which column took which role, some rows as they were understood, the kinds, and what was left out."""
    print_table(
        ["Role", "Column"],
        (
            [role, ", or else ".join(names) if role != "time" else " and ".join(names)]
            for role, names in description.columns.items()
        ),
        text_columns=2,
    )
    rows = description.as_json()["rows"]
    print()
    print_table(description.rows.columns, (list(map(_cell, row.values())) for row in rows), text_columns=2)
    print()
    _print_kinds(kinds)
    if description.left_out:
        print()
        uses = (
            [name, f"{flag} {'FILE' if flag == '--items' else shlex.quote(name)}"]
            for name, flag in description.left_out.items()
        )
        print_table(["Left out", "To use it"], uses, text_columns=2)
    for hint in description.hints():
        print(f"\n{hint}")


def _print_kinds(kinds: list[dict[str, Any]]) -> None:
    """As `Meanings.describe` gives them."""

    def effect(own: dict[str, Any]) -> str:
        if own["sign"] < 0:
            return {"dislike": "hides the item", "skip": "rests the item"}.get(own["meaning"], "undoes")
        return "none" if not own["weight"] else "uses the item up" if own["uses_up"] else "shows interest"

    rows = [
        [
            own["kind"],
            own["meaning"],
            effect(own),
            f"{own['weight']:g}",
            f"{own['count']:,}",
        ]
        for own in kinds[:_KINDS_SHOWN]
    ]
    print_table(["Kind", "Meaning", "Effect", "Weight", "Events"], rows, text_columns=3)
    if len(kinds) > _KINDS_SHOWN:
        print(f"There are {len(kinds) - _KINDS_SHOWN:,} more kinds.")
    if not all(own["known"] for own in kinds):
        print("An unknown kind teaches nothing. To say what it means, import with --meaning KIND=MEANING.")
