"""Printing results. Ids and other people's text are printed as text, never as markup or a terminal's codes."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from palate.errors import DataError

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_outcome(as_json: bool, sentence: str, **facts: Any) -> None:
    if as_json:
        print_json(facts)
    else:
        print(sentence)


def _printable(text: str) -> str:
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left, and the figures after them right."""
    columns = [
        Column(_printable(heading), justify="left" if n < text_columns else "right", overflow="fold")
        for n, heading in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(_printable, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # a file has no margin to fold at
    console.print(table)


def print_report(summary: str, tables: Iterable[tuple[list[str], list[list[str]]]], notes: Iterable[str]) -> None:
    print(summary, end="\n\n")
    for table in tables:
        print_table(*table)
        print()
    print(*map(_printable, notes), sep="\n")


def with_differences(result: Any) -> list[dict[str, Any]]:
    """The rows of a comparison's table, each with its `differences` from those before it."""
    who, gaps = result.table.columns[0], result.differences
    return [
        row | {"differences": gaps.filter(**{who: row[who]}).drop(who).to_dicts()} for row in result.table.to_dicts()
    ]


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse before the work, not after it, a file that could not be written or that is being read."""
    if path.is_dir() or not path.parent.is_dir():
        raise DataError(f"Cannot write {path}: name a file in a folder that exists.")
    if any(source and source.resolve() == path.resolve() for source in inputs):
        raise DataError(f"Cannot write {path}: it is the file being read. Choose another name.")
