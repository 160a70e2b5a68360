"""`palate expire`."""

from typing import Annotated

import typer

from palate.cli.output import AsJson, print_outcome
from palate.cli.store_argument import Store, open_existing


def run(
    store: Store, days: Annotated[float, typer.Option(metavar="N", help="How long to keep.")], as_json: AsJson = False
) -> None:
    """Delete old slates. What they taught stays, and they take no more feedback."""
    with open_existing(store) as engine:
        expired = engine.expire(days)
    print_outcome(as_json, f"Expired {expired:,} slates.", expired=expired)
