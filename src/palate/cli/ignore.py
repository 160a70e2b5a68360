"""`palate ignore`."""

from typing import Annotated

import typer

from palate.cli.output import AsJson, print_outcome
from palate.cli.store_argument import Store, open_existing


def run(
    store: Store,
    user: Annotated[list[str], typer.Option(metavar="ID", help="Such as a crawler. Repeatable.")],
    undo: Annotated[bool, typer.Option("--undo", help="Let them count again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Learn nothing from some users, also in retrospect. Their events stay."""
    with open_existing(store) as engine:
        ignored = engine.ignore(user, not undo)
    print_outcome(as_json, f"The store now ignores {ignored:,} of its users' ids.", ignored=ignored)
