"""Times as people write them, turned into UTC. A time with no offset is taken to be UTC."""

import calendar
import contextlib
import datetime
from typing import Any

import polars as pl

from palate.data.limits import EARLIEST, LATEST
from palate.errors import DataError, brief
from palate.settings import within

UTC_TIME = pl.Datetime("us", "UTC")
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)
_MICROSECONDS = {"seconds": 1e6, "milliseconds": 1e3, "excel": 86_400e6}
TIME_FORMATS = ("day-first", "month-first", *_MICROSECONDS)
_LEAST_STRAY = 1e7
_EXCEL_EPOCH = 25_569  # 1970-01-01, in days since the day that Excel calls 0

_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
    if name
} | {"sept": 9}
_STAMP = (
    r"^(?P<date>.+?)(?:(?:T|,? +(?:at +)?)(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)? *(?P<half>[AaPp][Mm])?"
    r" *(?:Z|UTC|GMT)? *(?:(?P<sign>[+-])(?P<hours>[01][0-9]):?(?P<minutes>[0-5][0-9])?(?: [A-Z]{2,5})?)?)?$"
)
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?P<a>[0-9]{1,4}|[a-z]+)(?:st|nd|rd|th)?[-/. ]+(?P<b>[0-9]{1,2}|[a-z]+)(?:st|nd|rd|th)?[-/., ]+(?P<c>[0-9]{1,4})$"
)


def parse_times(values: pl.Series, time_format: str | None) -> pl.Series:
    """The times that `values` spell; null where one spells none from the year 1 to 9999."""
    micros = _parse(values, time_format).to_physical()
    return micros.set(~micros.is_between(EARLIEST, LATEST).fill_null(True), None).cast(UTC_TIME)


def _parse(values: pl.Series, time_format: str | None) -> pl.Series:
    if values.dtype == pl.Date or isinstance(values.dtype, pl.Datetime):
        return values.cast(UTC_TIME, strict=False)
    if time_format and time_format not in TIME_FORMATS:
        try:
            return values.cast(pl.String).str.to_datetime(time_format, strict=False, time_unit="us", time_zone="UTC")
        except pl.exceptions.PolarsError as error:
            raise DataError(f"--time-format {brief(time_format)} is not a pattern that gives a time.") from error
    numbers = values.cast(pl.Float64, strict=False)
    micros = _from_numbers(numbers, time_format)
    if numbers.null_count() > values.null_count():
        dated = _from_text(values.set(numbers.is_not_null(), None), time_format)
        if time_format not in _MICROSECONDS and dated.count() >= numbers.count():  # a small number among dates is none
            micros = micros.set((numbers.abs() < _LEAST_STRAY).fill_null(False), None)
        micros = micros.zip_with(numbers.is_not_null(), dated)
    return micros.cast(UTC_TIME)


def _from_numbers(numbers: pl.Series, time_format: str | None) -> pl.Series:
    value, given = pl.col("value"), numbers.drop_nulls()
    frame = numbers.to_frame("value")
    if time_format in _MICROSECONDS:
        micros = (value - _EXCEL_EPOCH * (time_format == "excel")) * _MICROSECONDS[time_format]
    else:
        if len(given) and given.is_between(20_000, 80_000).all():
            raise DataError(
                f"times like {given[0]:g} could be a spreadsheet's days or epoch seconds. "
                "Say which with --time-format excel or --time-format seconds."
            )
        for digits, pattern in (8, "%Y%m%d"), (14, "%Y%m%d%H%M%S"):
            if len(given) and given.is_between(19 * 10 ** (digits - 2), 21 * 10 ** (digits - 2)).all():
                compact = numbers.cast(pl.Int64).cast(pl.String).str.to_datetime(pattern, strict=False, time_unit="us")
                if compact.null_count() - numbers.null_count() <= len(given) // 10:
                    return compact.cast(pl.Int64)
        # Seconds reach 1e11 in the year 5138, and milliseconds passed it in 1973.
        size = value.abs()
        micros = value * pl.when(size < 1e11).then(1e6).when(size < 1e14).then(1e3).when(size < 1e17).then(
            1.0
        ).otherwise(1e-3)
    if time_format == "excel":
        micros = (micros / 1e3).round() * 1e3  # a fraction of a day is only that exact
    return frame.select(micros.round().cast(pl.Int64, strict=False)).to_series()


def _from_text(texts: pl.Series, time_format: str | None) -> pl.Series:
    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    distinct = texts.drop_nulls().unique(maintain_order=True)
    stamps = distinct.str.extract_groups(_STAMP).struct.unnest()
    dates = stamps["date"].drop_nulls().unique(maintain_order=True)
    day = pl.col("date").replace_strict(dates, _days(dates, time_format), default=None, return_dtype=pl.Int64)
    afternoon = pl.col("half").str.to_lowercase() == "pm"
    hour = pl.when(pl.col("half").is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * afternoon)
    offset = (60 * part("hours") + part("minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    micros = (((day * 24 + hour) * 60 + part("minute") - offset) * 60 + part("second")) * 1_000_000 + fraction
    valid = part("hour") < 24
    return texts.replace_strict(distinct, stamps.select(pl.when(valid).then(micros)).to_series(), default=None)


def _days(dates: pl.Series, time_format: str | None) -> pl.Series:
    """Days since 1970 for dates of three parts. Day-first or month-first is settled for all of them at once."""
    parts = dates.str.to_lowercase().str.extract_groups(_DATE).struct.unnest()
    a, b, c = (
        pl.col(name).replace({k: str(v) for k, v in _MONTHS.items()}).cast(pl.Int32, strict=False) for name in "abc"
    )
    year_first, worded = pl.col("a").str.contains("^[0-9]{4}$"), pl.col("a", "b").str.contains("[a-z]")
    open_order = ~year_first & ~pl.any_horizontal(worded) & c.is_not_null()

    day_first = time_format == "day-first"
    if time_format not in ("day-first", "month-first"):
        doubtful = parts.with_columns(date=dates).filter(open_order & (a != b))
        by_day, by_month = (doubtful.filter((x > 12) & (y <= 12))["date"] for x, y in ((a, b), (b, a)))
        day_first = len(by_day) > 0
        if len(by_day) and len(by_month):
            raise DataError(
                f"{brief(by_day[0])} is day-first and {brief(by_month[0])} is month-first. "
                "Say which is right with --time-format day-first or --time-format month-first."
            )
        undecided = doubtful.filter((a <= 12) & (b <= 12))["date"]
        if len(undecided) and not (len(by_day) or len(by_month)):
            raise DataError(
                f"every date, such as {brief(undecided[0])}, could be day-first or month-first. "
                "Say which with --time-format day-first or --time-format month-first."
            )

    month_first = pl.col("a").str.contains("[a-z]") | (open_order & (not day_first))
    short_year = pl.col("c").str.len_chars() <= 2
    year = (
        pl.when(year_first).then(a).when(short_year).then(c + pl.when(c < 69).then(2000).otherwise(1900)).otherwise(c)
    )
    month = pl.when(month_first).then(a).otherwise(b)
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    spelled = pl.format("{}-{}-{}", year, month, day)
    return parts.select(spelled.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64)).to_series()


def check_time(value: Any) -> int:
    """A datetime, ISO 8601 text or epoch time, in microseconds."""
    if within(value, -6e10, 1e11):
        return round(float(value) * 1_000_000)
    if within(value, 1e11, 1e14):  # milliseconds, as JavaScript gives them
        return round(float(value) * 1_000)
    text = value.isoformat() if isinstance(value, datetime.date) else str(value).strip()
    if text[4:5] == "-":  # the usual form, at a thousandth of the cost
        with contextlib.suppress(ValueError):
            moment = datetime.datetime.fromisoformat(text)
            since = moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH
            if EARLIEST <= (exact := since // datetime.timedelta(microseconds=1)) <= LATEST:
                return exact
    try:
        micros = parse_times(pl.Series([text]), None).to_physical()[0]
    except (DataError, UnicodeError):
        micros = None
    if micros is None:
        raise DataError(
            f"{brief(value)} is not a time in the years 1 to 9999. Give a datetime, ISO 8601 text or epoch seconds."
        )
    return micros


def as_text(micros: int) -> str:
    """In ISO 8601."""
    return (_EPOCH + datetime.timedelta(microseconds=min(micros, LATEST))).isoformat()
