"""`palate click-models`."""

from pathlib import Path
from typing import Annotated

import typer

import palate
from palate.cli.output import AsJson, print_json, print_table


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON Lines or Parquet: `user`, `items`, `clicked`.")],
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="Held-out lists; else a random fifth.")] = None,
    seed: Annotated[int, typer.Option(help="Of that fifth.")] = 0,
    skip_bad_rows: Annotated[bool, typer.Option("--skip-bad-rows", help="Leave out bad rows, with a warning.")] = False,
    as_json: AsJson = False,
) -> None:
    """Fit click models to a log of lists, and show how much position matters."""
    table = palate.click_models(file, test, seed=seed, skip_bad_rows=skip_bad_rows).table
    if as_json:
        print_json(table.to_dicts())
        return
    rows = [["Held-out log-likelihood", *table["log_likelihood"]], ["Perplexity", *table["perplexity"]]]
    rows += [[f"Examined at {at}", *bias] for at, bias in enumerate(zip(*table["position_bias"], strict=True), 1)]
    print_table(["", *table["model"]], [[label, *(f"{value:.3f}" for value in values)] for label, *values in rows])
