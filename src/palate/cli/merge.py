"""`palate merge`."""

from typing import Annotated

import typer

from palate.cli.output import AsJson, print_outcome
from palate.cli.store_argument import Store, open_existing


def run(
    store: Store,
    visitor: Annotated[str, typer.Argument(metavar="VISITOR", help="The id that they had before signing in.")],
    user: Annotated[str, typer.Argument(metavar="USER")],
    as_json: AsJson = False,
) -> None:
    """Join a visitor to a user: from now on the two ids are one person."""
    with open_existing(store) as engine:
        merged = engine.merge(visitor, user)
    print_outcome(as_json, "Merged them." if merged else "They were already one person.", merged=merged)
