"""`palate onboard`."""

from typing import Annotated

import typer

from palate.cli.output import AsJson, print_json, print_table
from palate.cli.store_argument import Store, open_existing


def run(
    store: Store,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Someone who has answered some already.")] = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many questions.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Print the items to ask a new user about."""
    with open_existing(store) as engine:
        questions = engine.onboard(user, k)
    if as_json:
        print_json({"items": questions.to_dicts()})
    else:
        print_table(["Item", "Score"], [(item, f"{score:.3g}") for item, score in questions.rows()])
