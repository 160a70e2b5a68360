"""`palate erase`."""

from typing import Annotated

import typer

from palate.cli.output import AsJson, print_outcome
from palate.cli.stores import Store, open_existing


def run(
    store: Store, user: Annotated[str, typer.Option(metavar="ID", help="Whom to erase.")], as_json: AsJson = False
) -> None:
    """Delete all that a store holds of a user, and unlearn it."""
    with open_existing(store) as engine:
        found = engine.erase(user)
        engine.stats()  # relearns, so that the next start finds a snapshot
    print_outcome(as_json, "Erased the user." if found else "The store holds nothing of that user.", found=found)
