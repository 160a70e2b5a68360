"""`palate history` and `palate undo`."""

from typing import Annotated

import typer

from palate.cli.output import AsJson, print_json, print_outcome, print_table
from palate.cli.store_argument import Store, open_existing, yield_to_servers


def run(
    store: Store,
    most: Annotated[int, typer.Option("-n", help="How many of the latest changes.")] = 100,
    as_json: AsJson = False,
) -> None:
    """List a store's imports, feeds, settings, placements and promotions, the newest first."""
    with open_existing(store) as engine:
        changes = engine.history(most)
    changes = changes.with_columns(changes["time"].dt.to_string("%Y-%m-%dT%H:%M:%SZ"))
    if as_json:
        print_json(changes.to_dicts())
        return
    rows = (
        [str(number), time, kind, summary + " (undone)" * undone]
        for number, time, kind, summary, undone in changes.rows()
    )
    print_table(["Change", "Time", "Kind", "Summary"], rows, text_columns=4)


def undo(
    store: Store,
    change: Annotated[int, typer.Argument(metavar="CHANGE", help="Its number in `palate history`.")],
    as_json: AsJson = False,
) -> None:
    """Take a change back, and keep all that came after it. The store may be being served."""
    yield_to_servers()
    with open_existing(store) as engine:
        number = engine.undo(change)
    print_outcome(as_json, f"Undid change {change}. To bring it back, undo {number}.", undone=change, change=number)
