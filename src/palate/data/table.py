"""A file's or a frame's cells, before any column has a meaning."""

import warnings
from dataclasses import dataclass, field

import polars as pl

from palate.errors import PalateWarning

LINE = "\0line"
FAULT = "\0fault"
SHOWN = 5  # bad rows


@dataclass
class BadRows:
    count: int = 0
    among: int = 0
    first: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        more = [f"and {self.count - SHOWN:,} more"] * (self.count > SHOWN)
        return "\n  ".join(
            [f"{self.count:,} bad row{'s' * (self.count > 1)} of {self.among:,}.", *self.first[:SHOWN], *more]
        )


@dataclass
class Table:
    """`cells` has the columns "0", "1", ..., then LINE, each row's place in the source, and maybe FAULT,
    why a row could not be taken apart."""

    cells: pl.DataFrame
    names: list[str] | None  # None while the header, if there is one, is still among the rows
    unit: str = "line"  # what LINE counts
    notes: list[str] = field(default_factory=list)  # what was left out or assumed
    label: str = "the table"  # for messages
    repeated: int = 0  # in a later part of a file: the LINE up to which its rows only repeat the first part's
    skipped: BadRows | None = None  # in a part of a file: those of all the parts so far

    @property
    def columns(self) -> list[str]:
        return [name for name in self.cells.columns if name not in (LINE, FAULT)]


def numbered(frame: pl.DataFrame, first: int = 1) -> pl.DataFrame:
    """A frame in the form of `Table.cells`."""
    return pl.DataFrame([column.alias(str(n)) for n, column in enumerate(frame)]).with_row_index(LINE, first)


def warn(message: str) -> None:
    warnings.warn(message, PalateWarning, stacklevel=3)
