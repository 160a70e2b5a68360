"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from palate.settings import parse_pairs

Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Threads = Annotated[int | None, typer.Option(help="By default one a core.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page with charts.")]
SparkMaster = Annotated[
    str | None, typer.Option("--spark", metavar="MASTER", help="Run on Spark, such as `local` or `spark://host:7077`.")
]
WeightPairs = Annotated[list[str] | None, typer.Option(metavar="KIND=W", help="Such as `purchase=3`. Repeatable.")]
MeaningPairs = Annotated[
    list[str] | None, typer.Option(metavar="KIND=MEANING", help="Such as `share=like`. Repeatable.")
]


def weights_of(pairs: list[str] | None) -> dict[str, Any] | None:
    return parse_pairs(",".join(pairs), "purchase=3") if pairs else None


def meanings_of(pairs: list[str] | None) -> dict[str, Any] | None:
    return parse_pairs(",".join(pairs), "share=like") if pairs else None
