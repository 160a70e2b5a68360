"""Ids and numbers, from whatever types and spellings a table holds them in."""

import polars as pl

from palate.data.table import Table
from palate.errors import DataError, brief

_NO_NUMBER = ["-", "?", "n/a", "#n/a", "na", "nan", "none", "null"]
_SYMBOL = r"\s?\p{Sc}\s?"
_NUMBER = r"^[-+]?(\d+|\d{1,3}([.,\s']\d{3})+)([.,]\d+)?$"


def trimmed(values: pl.Series) -> pl.Series:
    """Text without the spaces around it, and null where nothing is left. Other types pass."""
    if isinstance(values.dtype, pl.Categorical | pl.Enum) or values.dtype == pl.Null:
        values = values.cast(pl.String)
    if values.dtype != pl.String:
        return values
    values = values.str.strip_chars()
    return values.set(values == "", None)


def without_missing(texts: pl.Series) -> pl.Series:
    """Null where a cell says that it has no number."""
    return texts.set(texts.str.to_lowercase().is_in(_NO_NUMBER).fill_null(False), None)


def parse_ids(values: pl.Series) -> pl.Series:
    """Ids as text. A whole float is its integer: pandas makes floats of a column that has gaps."""
    if not values.dtype.is_float():
        return values.cast(pl.String)
    value = pl.first().fill_nan(None)
    exact = (value == value.round()) & (value.abs() <= 2 ** (24 if values.dtype == pl.Float32 else 53))
    return values.to_frame().select(pl.when(exact).then(value.cast(pl.Int64, strict=False).cast(pl.String))).to_series()


def parse_numbers(values: pl.Series, decimal: str | None, likely: str | None = None) -> pl.Series:
    """Floats, null where a value is not a number.

    The decimal mark is found from the values unless given. Where they leave it open, it is the `likely` one.
    """
    if values.dtype != pl.String:
        return values.cast(pl.Float64, strict=False)
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.null_count() == values.null_count() and (decimal or likely or ".") == ".":
        return numbers
    values = ascii_numbers(values)
    decimal = decimal or _decimal_mark(values, likely)
    group = r"[.\s']" if decimal == "," else r"[,\s']"
    grouped = values.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?$")
    values = values.str.replace_all(group, "").zip_with(grouped, values)
    return values.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)


def ascii_numbers(texts: pl.Series) -> pl.Series:
    """With plain digits and signs, and without a currency's symbol that they all share."""
    texts = texts.str.replace("\N{MINUS SIGN}", "-")
    texts = texts.str.normalize("NFKC") if texts.str.contains("[\uff0b-\uff19]").any() else texts
    symbols = texts.drop_nulls().str.extract(_SYMBOL, 0).str.strip_chars()
    return texts.str.replace(_SYMBOL, "") if symbols.n_unique() == 1 else texts


def _shown_mark(values: pl.Series) -> str | None:
    """The decimal mark, if any value can be read in only one way."""
    numbers = values.filter(values.str.contains(_NUMBER))
    for mark, other in (",", "."), (".", ","):
        fraction = rf"\d[{mark}](\d\d?|\d{{4,}})$|^[-+]?(0|\d{{4,}})[{mark}]\d+$|[{other}]\d{{3}}[{mark}]\d+$"
        if numbers.str.contains(rf"{fraction}|[{other}]\d{{3}}[{other}]\d{{3}}$").any():
            return mark
    return None


def shown_marks(table: Table) -> set[str]:
    """The decimal marks that the table's columns of numbers show."""
    texts = (column for column in table.columns if table.cells[column].dtype == pl.String)
    numbers = (table.cells[column] for column in texts if table.sample(column).str.contains(_NUMBER).all())
    marked = (own.filter(own.str.contains_any([".", ","])).unique().str.strip_chars() for own in numbers)
    return set(filter(None, map(_shown_mark, marked)))


def likely_decimal(marks: set[str], separator: str | None) -> str | None:
    """Given the `shown_marks`. "?" for a point that may mark thousands, as beside semicolons."""
    return min(marks) if len(marks) == 1 else "?" if separator == ";" and not marks else None


def _decimal_mark(values: pl.Series, likely: str | None) -> str:
    if shown := _shown_mark(values):
        return shown
    doubtful = values.filter(values.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"))
    if likely in (".", ",") or doubtful.is_empty() or (likely is None and not doubtful.str.contains(",").any()):
        return "," if likely == "," else "."
    raise DataError(
        f"the {'comma' if ',' in doubtful[0] else 'point'} in {brief(doubtful[0])} could mark decimals or thousands. "
        "Name the decimal mark with --decimal , or --decimal ."
    )


def one_spelling(ids: pl.Series) -> pl.Series:
    """Ids as typed, except that two which look the same are one: they differ only in how an accent is encoded,
    or in a no-break space."""
    usual = pl.col("typed").str.normalize("NFC").str.replace_all("\N{NO-BREAK SPACE}", " ")
    if not ids.str.contains(r"[^\x00-\x7f]").any():
        return ids
    twins = (
        ids.unique().drop_nulls().to_frame("typed").with_columns(usual=usual).filter(pl.col("usual").is_duplicated())
    )
    return ids.replace(twins["typed"], twins["usual"]) if len(twins) else ids
