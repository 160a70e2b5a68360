"""`palate export`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from palate.cli import backup
from palate.cli.output import AsJson, check_output, print_json, print_outcome
from palate.cli.store_argument import Store, open_existing
from palate.errors import SettingError
from palate.files import replacing

_OUT = "The events, as .csv, .csv.gz, .jsonl or .parquet; or everything, as .palate."
_USER = "Give all that is held of this person instead, as JSON: on standard output, or in --out."


def _export_user(store: str, user: str, out: Path | None, as_json: bool) -> None:
    if out and out.suffix.lower() != ".json":
        raise SettingError("A person's data is one JSON document. End --out with .json, or leave it out.")
    with open_existing(store) as engine:
        held = engine.export_user(user)
    if not out:
        print_json(held)
        return
    with replacing(out) as file:
        file.write(json.dumps(held, indent=2).encode())
    records = len(held["records"])
    print_outcome(as_json, f"Wrote {records:,} records to {out}.", records=records, file=str(out))


def run(
    store: Store,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=_OUT)] = None,
    items: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the catalogue, as a table.")] = None,
    users: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the users' attributes.")] = None,
    as_json: AsJson = False,
    slates: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the lists that were shown.")] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help=_USER)] = None,
) -> None:
    """Write a store to files that `palate import` reads."""
    from palate.data.write import check_destination, write_events, write_table, write_users

    if user is not None:
        if items or users or slates:
            raise SettingError("--user writes one document, so it takes no --items, --users or --slates.")
        _export_user(store, user, out, as_json)
        return
    if out is None:
        raise SettingError("Give --out FILE for the events, or --user ID for one person's data.")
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
