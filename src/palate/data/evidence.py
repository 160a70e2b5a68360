"""What settles how a file spells its numbers and times, gathered from all its parts so that each is read one way."""

import polars as pl

_MOST_SHAPES = 2000
_DAY_AND_MONTH = r"^(\D{3,9},? +)?\d{1,2}[-/. ]+\d{1,2}[-/., ]"


def _one_of_each(values: pl.Series, shapes: pl.Series) -> pl.Series:
    return values.filter(shapes.is_first_distinct() & shapes.is_not_null()).head(_MOST_SHAPES)


def _telling_numbers(texts: pl.Series) -> pl.Series:
    """One of each shape, such as 1.110 or €1,11."""
    distinct = texts.filter(texts.str.contains(r"\D")).unique(maintain_order=True)
    return _one_of_each(distinct, distinct.str.replace_all("[1-9]", "1").str.replace_all(r"\d{4,}", "1111"))


def _telling_times(texts: pl.Series) -> pl.Series:
    """One of each day and month, and the least and the greatest number."""
    numbers = texts.cast(pl.Float64, strict=False)
    ends = texts.gather([at for at in (numbers.arg_min(), numbers.arg_max()) if at is not None])
    dates = texts.filter(numbers.is_null())
    return pl.concat([ends, _one_of_each(dates, dates.str.extract(_DAY_AND_MONTH, 0))])


class Evidence:
    def __init__(self) -> None:
        self.marks: set[str] = set()  # the decimal marks that any column shows
        self._cells: dict[str, pl.Series] = {}  # by role

    def add(self, role: str, values: pl.Series) -> None:
        if values.dtype == pl.String or (role == "time" and values.dtype.is_numeric()):
            texts = pl.concat([self._cells.get(role, pl.Series(dtype=pl.String)), values.cast(pl.String)])
            self._cells[role] = (_telling_times if role == "time" else _telling_numbers)(texts)

    def after(self, role: str, values: pl.Series) -> pl.Series:
        """The values of one part, and then those that settle how they are read."""
        if role not in self._cells:
            return values
        return pl.concat([values, self._cells[role].cast(values.dtype, strict=False)])
