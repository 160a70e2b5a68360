"""`palate recommend`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from palate.cli.output import AsJson, check_output, print_json, print_outcome, print_table
from palate.cli.stores import Store, open_existing
from palate.errors import SettingError
from palate.progress import progress_bar


def run(
    store: Store,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Who the list is for.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Write every user's list to --out.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv, .csv.gz, .jsonl or .parquet.")] = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many items.")] = 10,
    where: Annotated[str | None, typer.Option(metavar="JSON", help='Such as `{"price": {"lte": 20}}`.')] = None,
    as_json: AsJson = False,
) -> None:
    """Print a user's list, or write everyone's to a file."""
    from palate.data.write import check_destination, write_table

    if (user is not None) == everyone or (out is not None) != everyone:
        raise SettingError("Give either --user ID, or --all with --out FILE.")
    try:
        conditions = None if where is None else json.loads(where)
    except (ValueError, RecursionError) as error:
        raise SettingError(f"""--where must be JSON, such as '{{"genre": "Comedy"}}': {error}.""") from error
    if out:
        check_output(out)
        check_destination(out)
        with open_existing(store) as engine, progress_bar("Making lists", None):
            lists = engine.recommend_all(k, where=conditions)
        write_table(lists, out)
        users = lists["user"].n_unique()
        print_outcome(as_json, f"Wrote the lists of {users:,} users to {out}.", users=users, file=str(out))
        return
    with open_existing(store) as engine:
        slate = engine.recommend(user, k, where=conditions)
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
