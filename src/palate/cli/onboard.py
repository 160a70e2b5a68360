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
    from palate.engine.engine import labels

    with open_existing(store) as engine:
        questions = engine.onboard(user, k)
        names = labels(engine, questions["item"].to_list())
    if as_json:
        print_json({"items": questions.to_dicts()})
    else:
        columns = {"Item": questions["item"].to_list()} | (
            {"Name": [name or "" for name in names]} if any(names) else {}
        )
        rows = zip(*columns.values(), (f"{score:.3g}" for score in questions["score"]), strict=True)
        print_table([*columns, "Score"], rows, text_columns=len(columns))
