"""A file's or a frame's cells, before any column has a meaning."""

import inspect
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from palate.errors import PalateWarning

LINE = "\0line"
FAULT = "\0fault"
SHOWN = 5  # bad rows
_SAMPLE = 1000  # cells by which a column is judged


@dataclass
class BadRows:
    count: int = 0
    among: int = 0
    shown: int = SHOWN  # how many of them are named
    reasons: list[tuple[int, str]] = field(default_factory=list)  # the LINE of each of those, and what is wrong with it
    first: list[str] = field(default_factory=list)  # the same, for a message
    remark: str = ""
    advice: str = ""  # for when most rows are bad

    def __str__(self) -> str:
        more = [f"and {self.count - self.shown:,} more"] * (self.count > self.shown)
        return "\n  ".join([f"{self.count:,} bad row{'s' * (self.count > 1)} of {self.among:,}.", *self.first, *more])

    def add(self, table: "Table", line: int, reason: str) -> None:
        if len(self.reasons) < self.shown:
            self.reasons.append((line, reason))
            self.first.append(f"{table.place(line)}: {reason}")


@dataclass
class Table:
    """`cells` has the columns "0", "1", ..., then LINE, each row's place in the source, and maybe FAULT,
    why a row could not be taken apart."""

    cells: pl.DataFrame
    names: list[str] | None  # None while the header, if there is one, is still among the rows
    unit: str = "line"  # what LINE counts
    notes: list[str] = field(default_factory=list)  # what was left out or assumed
    files: list[tuple[int, str]] = field(
        default_factory=list
    )  # if it joins several: the LINE before each, and its name
    repeated: int = 0  # in a later part of a file: the LINE up to which its rows only repeat the first part's
    separator: str | None = None  # of delimited text
    skipped: BadRows | None = None  # in a part of a file: those of all the parts so far

    def place(self, line: int) -> str:
        """For messages."""
        start, name = next(((start, f"{name}, ") for start, name in reversed(self.files) if start < line), (0, ""))
        return f"{name}{self.unit} {line - start}"

    def warn_of_notes(self, label: str) -> None:
        for note in self.notes:
            warn(f"{label}: {note}")

    def name_of(self, column: str) -> str:
        """As a flag would name it."""
        at = self.columns.index(column)
        return (self.names and at < len(self.names) and self.names[at].strip()) or str(at + 1)

    def sample(self, column: str) -> pl.Series:
        """Some of its filled cells, from all over the table, as text."""
        values = self.cells[column]
        values = (
            values.gather_every(len(values) // _SAMPLE + 1)
            if 2 * values.null_count() < len(values)
            else values.drop_nulls().head(_SAMPLE)
        )
        values = values.explode() if isinstance(values.dtype, pl.List) else values
        texts = (
            pl.Series(dtype=pl.String)
            if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object, pl.Duration)
            else values.cast(pl.String)
        )
        return (texts := texts.str.strip_chars()).filter(texts != "")

    @property
    def columns(self) -> list[str]:
        return [name for name in self.cells.columns if name not in (LINE, FAULT)]


def numbered(frame: Iterable[pl.Series], first: int = 1) -> pl.DataFrame:
    """A frame in the form of `Table.cells`."""
    return pl.DataFrame([column.alias(str(n)) for n, column in enumerate(frame)]).with_row_index(LINE, first)


def warn(message: str) -> None:
    """It points at the line that called Palate."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("palate."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, PalateWarning, stacklevel=level)
