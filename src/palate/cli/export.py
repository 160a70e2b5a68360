"""`palate export`."""

from pathlib import Path
from typing import Annotated

import typer

from palate.cli.output import AsJson, check_output, print_json
from palate.cli.stores import Store, open_existing


def run(
    store: Store,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends with .csv, .csv.gz, .jsonl or .parquet.")],
    as_json: AsJson = False,
) -> None:
    """Write every rating, click and purchase of a store to a file that `palate import` reads."""
    from palate.data.write import check_destination, write_events

    check_output(out)
    check_destination(out)
    with open_existing(store) as engine:
        events = engine.events()
    write_events(events, out)
    if as_json:
        print_json({"events": len(events), "file": str(out)})
    else:
        print(f"Wrote {len(events):,} events to {out}.")
