"""`palate export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from palate.cli import backup
from palate.cli.output import AsJson, check_output, print_outcome
from palate.cli.store_argument import Store, open_existing

_OUT = "The events, as .csv, .csv.gz, .jsonl or .parquet; or everything, as .palate."


def run(
    store: Store,
    out: Annotated[Path, typer.Option(metavar="FILE", help=_OUT)],
    items: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the catalogue, as a table.")] = None,
    users: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the users' attributes.")] = None,
    as_json: AsJson = False,
    slates: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the lists that were shown.")] = None,
) -> None:
    """Write a store to files that `palate import` reads."""
    from palate.data.write import check_destination, write_events, write_table, write_users

    whole = out.suffix.lower() == ".palate"
    for table in filter(None, [None if whole else out, items, users, slates]):
        check_output(table, *(other for other in (out, items, users, slates) if other is not table))
        check_destination(table)
    with open_existing(store) as engine:
        events, tables = (
            None if whole else engine.events(),
            {"item": (items, engine.items()), "user": (users, engine.users())},
        )
        if slates:
            write_table(engine.slates(), slates)
    for write, (path, attributes) in zip((write_table, write_users), tables.values(), strict=True):
        if path:
            write(attributes, path)
    if events is None:
        backup.run(store, out, as_json)
        return
    write_events(events, out)
    print_outcome(as_json, f"Wrote {len(events):,} events to {out}.", events=len(events), file=str(out))
    for side, (path, attributes) in tables.items():
        if not path and any(column.count() for column in attributes.drop(side)):
            print(
                f"The {side}s' attributes are not in it. Add --{side}s FILE, or end --out with .palate.",
                file=sys.stderr,
            )
