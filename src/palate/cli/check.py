"""`palate check` and `palate compact`."""

import shlex
from contextlib import closing
from typing import Annotated, Any

import typer

import palate
from palate.cli.output import AsJson, print_json, print_outcome
from palate.cli.store_argument import Store
from palate.errors import without_password
from palate.progress import progress_bar

_SHOWN = 20


def run(
    store: Store,
    salvage: Annotated[
        str | None, typer.Option(metavar="NEW", help="Copy the sound records to a new folder or URL.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Read every record of a store, and name the damaged ones. The exit status is 2 if there are any."""
    with progress_bar("Checking", None):
        found = palate.check(store, salvage)
    if as_json:
        print_json(found)
    else:
        _describe(found, shlex.quote(without_password(store)), salvage)
    if not (found["ok"] or salvage):
        raise typer.Exit(2)


def _describe(found: dict[str, Any], store: str, salvage: str | None) -> None:
    damaged = found["damaged"]
    print(f"{found['records']:,} records are sound" + (f", and {len(damaged):,} damaged:" if damaged else "."))
    for record in damaged[:_SHOWN]:
        print(f"  record {record['offset']}: {record['kind'] or 'of unknown kind'}")
    if len(damaged) > _SHOWN:
        print(f"  and {len(damaged) - _SHOWN:,} more, which --json lists")
    if found["faults"]:
        print("The database itself is damaged, and may have lost others:", *found["faults"][:_SHOWN], sep="\n  ")
    if found["format"] == 1:
        print("This store is of format 1, which has no checksums. It gets them when it is next opened.")
    if salvage:
        print(f"The sound records are now a store at {without_password(salvage)}.")
    elif not found["ok"]:
        print("\nThere are two ways back, and each makes a new store:")
        print("  palate import NEW BACKUP.palate    loses what came after the backup")
        print(f"  palate check {store} --salvage NEW    loses the damaged records")


def compact(store: Store, as_json: AsJson = False) -> None:
    """Give back the free space in a store's database. In a folder, writers wait meanwhile."""
    from palate.store.places import open_log

    with closing(open_log(store, create=False)) as log, progress_bar("Compacting", None):
        log.migrate()
        log.compact()
    print_outcome(as_json, "Compacted the store.", ok=True)
