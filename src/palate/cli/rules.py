"""`palate rules`."""

from pathlib import Path
from typing import Annotated

import typer

import palate
from palate.cli.output import AsJson, print_json, print_table
from palate.cli.reading import Reading, reads_events

SHOWN = 30


@reads_events
def run(
    file: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Events, each user being a basket; or see --baskets.")
    ],
    *,
    min_support: Annotated[
        float, typer.Option(metavar="S", help="The share of baskets that hold a rule's items.")
    ] = 0.01,
    min_confidence: Annotated[float, typer.Option(metavar="C", help="How often the rule must hold.")] = 0.25,
    max_size: Annotated[int | None, typer.Option(help="The most items in a rule.")] = None,
    as_json: AsJson = False,
    reading: Reading,
) -> None:
    """Find which items go together: if a basket holds these, then it holds that."""
    found = palate.rules(palate.read(file, **reading), min_support, min_confidence, max_size=max_size)
    if as_json:
        print_json(found.to_dicts())
    elif found.is_empty():
        print("No rule is that frequent and that sure. Lower --min-support or --min-confidence.")
    else:
        rows = [
            (" + ".join(given), then, f"{support:.4f}", f"{confidence:.3f}", f"{lift:.3f}")
            for given, then, support, confidence, lift in found.head(SHOWN).iter_rows()
        ]
        print_table(["If", "Then", "Support", "Confidence", "Lift"], rows, text_columns=2)
        if len(found) > SHOWN:
            print(f"\nThese are the {SHOWN} of {len(found):,} rules with the highest lift. --json prints all.")
