"""`palate erase`."""

from typing import Annotated

import typer

from palate.cli.output import AsJson, print_outcome
from palate.cli.store_argument import Store, open_existing


def run(
    store: Store,
    user: Annotated[list[str], typer.Option(metavar="ID", help="Whom to erase. Repeatable.")],
    as_json: AsJson = False,
) -> None:
    """Delete all that a store holds of some users, and unlearn it."""
    with open_existing(store) as engine:
        found = engine.erase(user if len(user) > 1 else user[0])
        engine.stats()  # relearns, so that the next start finds a snapshot
    one = "Erased the user." if found else "The store holds nothing of that user."
    print_outcome(as_json, f"Erased the {found:,} of those users that it held." if len(user) > 1 else one, found=found)
