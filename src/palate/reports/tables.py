"""Result tables as rows of text, for a page and a terminal alike."""

from typing import Any

import polars as pl

_HEADINGS = {"policy": "Policy", "regret": "Regret", "mean_reward": "Mean reward", "seconds": "Seconds a run"}


def text_table(table: pl.DataFrame) -> tuple[list[str], list[list[str]]]:
    """The headings and the rows. A figure with an interval reads `mean ± half`."""
    label, *figures = (name for name in _HEADINGS if name in table)
    largest = table.select(pl.col(figures).abs().max()).row(0, named=True)
    digits = {name: 0 if largest[name] >= 1000 else 2 if name == "seconds" else 3 for name in figures}
    rows = [
        [row[label], *(_figure(row, name, digits[name]) for name in figures)] for row in table.iter_rows(named=True)
    ]
    return [_HEADINGS[name] for name in (label, *figures)], rows


def _figure(row: dict[str, Any], name: str, digits: int) -> str:
    high = row.get(f"{name}_high")
    return f"{row[name]:,.{digits}f}" + ("" if high is None else f" ± {high - row[name]:,.{digits}f}")


def describe(setup: dict[str, Any]) -> str:
    """What was simulated, in a line."""
    noise = f" with noise {setup['noise']:g}" if setup["noise"] else ""
    runs = "1 run" if setup["runs"] == 1 else f"{setup['runs']} runs (± is a 95% interval)"
    return (
        f"{setup['protocol']}{noise} on {setup['ratings']:,} ratings by {setup['users']:,} users of "
        f"{setup['items']:,} items: {setup['steps']:,} steps, {runs}, seed {setup['seed']}"
    )
