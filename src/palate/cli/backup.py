"""`palate backup`."""

from pathlib import Path
from typing import Annotated

import typer

from palate.cli.output import AsJson, check_output, print_outcome
from palate.cli.store_argument import Store


def run(
    store: Store,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Such as shop.palate.")],
    as_json: AsJson = False,
) -> None:
    """Copy a whole store to one file, even while it is served. `palate import NEW FILE` restores it."""
    from palate.store.backup import back_up

    check_output(out)
    back_up(store, out)
    print_outcome(as_json, f"Wrote the whole store to {out}.", file=str(out))
