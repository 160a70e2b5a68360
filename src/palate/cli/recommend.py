"""`palate recommend`."""

import sys
from typing import Annotated

import typer

from palate.cli.output import AsJson, print_json, print_table
from palate.cli.stores import Store, open_existing


def run(
    store: Store,
    user: Annotated[str, typer.Option(metavar="ID", help="Who the list is for.")],
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many items.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Print a user's list."""
    with open_existing(store) as engine:
        slate = engine.recommend(user, k)
    pairs = list(zip(slate.items, slate.scores, strict=True))
    if as_json:
        items = [{"item": item, "score": score} for item, score in pairs]
        print_json({"slate": slate.id, "items": items, "personalised": slate.personalised})
        return
    print_table(["Item", "Score"], [(item, f"{score:.3f}") for item, score in pairs])
    if not pairs:
        print("The store has no item that this user may be shown.", file=sys.stderr)
    elif not slate.personalised:
        print("This list is not personalised: the policy has learned nothing about this user.", file=sys.stderr)
