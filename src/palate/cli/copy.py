"""`palate copy`."""

from typing import Annotated

import typer

from palate.cli.output import AsJson, print_outcome
from palate.cli.store_argument import Store
from palate.progress import progress_bar


def run(
    store: Store,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A new folder, or a postgresql:// URL.")],
    as_json: AsJson = False,
) -> None:
    """Copy a whole store between folders and PostgreSQL, even while it is served."""
    from palate.store.places import copy_store

    with progress_bar("Copying", None):
        offset = copy_store(store, target)
    print_outcome(as_json, f"Copied the store, up to record {offset:,}.", offset=offset)
