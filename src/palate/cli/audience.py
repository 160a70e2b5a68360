"""`palate audience`."""

from pathlib import Path
from typing import Annotated

import typer

from palate.cli.output import AsJson, check_output, print_json, print_outcome, print_table
from palate.cli.store_argument import Store, open_existing


def run(
    store: Store,
    item: Annotated[str, typer.Argument(metavar="ITEM")],
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many users.")] = 1000,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv, .csv.gz, .jsonl or .parquet.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the users who are most likely to want an item."""
    from palate.data.write import check_destination, write_table

    if out:
        check_output(out)
        check_destination(out)
    with open_existing(store) as engine:
        users = engine.audience(item, k)
    if out:
        write_table(users, out)
        print_outcome(as_json, f"Wrote {len(users):,} users to {out}.", users=len(users), file=str(out))
    elif as_json:
        print_json(users.to_dicts())
    else:
        print_table(["User", "Score"], ([user, f"{score:.3f}"] for user, score in users.rows()))
