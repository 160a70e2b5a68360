"""Ids and numbers, from whatever types and spellings a table holds them in."""

import polars as pl

from palate.errors import DataError, brief


def trimmed(values: pl.Series) -> pl.Series:
    """Text without the spaces around it, and null where nothing is left. Other types pass."""
    if isinstance(values.dtype, pl.Categorical | pl.Enum) or values.dtype == pl.Null:
        values = values.cast(pl.String)
    if values.dtype != pl.String:
        return values
    values = values.str.strip_chars()
    return values.set(values == "", None)


def parse_ids(values: pl.Series) -> pl.Series:
    """Ids as text. A whole float is its integer: pandas makes floats of a column that has gaps."""
    if not values.dtype.is_float():
        return values.cast(pl.String)
    value = pl.first().fill_nan(None)
    exact = (value == value.round()) & (value.abs() <= 2 ** (24 if values.dtype == pl.Float32 else 53))
    return values.to_frame().select(pl.when(exact).then(value.cast(pl.Int64, strict=False).cast(pl.String))).to_series()


def parse_numbers(values: pl.Series, decimal: str | None) -> pl.Series:
    """Floats, null where a value is not a number. The decimal mark is found from the values unless given."""
    if values.dtype != pl.String:
        return values.cast(pl.Float64, strict=False)
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.null_count() == values.null_count() and decimal != ",":
        return numbers
    values = values.str.replace("\N{MINUS SIGN}", "-")
    decimal = decimal or _decimal_mark(values)
    group = r"[.\s']" if decimal == "," else r"[,\s']"
    grouped = values.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?$")
    values = values.str.replace_all(group, "").zip_with(grouped, values)
    return values.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)


def _decimal_mark(values: pl.Series) -> str:
    commas = values.filter(values.str.contains(r"^[-+]?[\d.\s']*\d,\d[\d.,]*$"))
    if commas.is_empty() or commas.str.contains(r",\d{3}[.,]").any():
        return "."
    if commas.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$").all():
        raise DataError(
            f"the comma in {brief(commas[0])} could mark decimals or thousands. "
            "Name the decimal mark with --decimal , or --decimal ."
        )
    return ","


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
