"""Dates among attributes. They are kept as ISO 8601 text, and compared as times."""

import contextlib
import datetime
import math
import re
from typing import Any

import polars as pl

from palate.data.limits import MAX_DAYS
from palate.data.names import plain
from palate.data.times import parse_times
from palate.errors import DataError, brief

UNTIL = "available_until"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_RELATIVE = re.compile(r"now(?: *([-+]) *(\d{1,9}(?:\.\d+)?) *([smhdw]))?")
_WITH_YEAR = r"^(\d{4}[-/.]\d\d?[-/.]\d|(\w+,? +)?\w+[-/. ]+\w+[-/., ]+\d{4}\b)|^\d\d?[-/.]\d\d?[-/.]\d\d,? \d\d?:\d\d"
_BIRTHS = re.compile("publi|release|launch|creat|added|posted|^date$")
_OTHER_DATES = re.compile("updat|modif|chang|edit|until|expir|end|todate|sale|special|avail")
_TRIED = 20  # cells, before a whole column is


def as_seconds(value: Any) -> float:
    """Since 1970, in UTC unless it has an offset. NaN for anything that is no date."""
    if isinstance(value, str) and _ISO.match(value):
        with contextlib.suppress(ValueError):
            moment = datetime.datetime.fromisoformat(value)
            return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
    return math.nan


def is_date(value: Any) -> bool:
    return not math.isnan(as_seconds(value))


def is_relative(operand: Any) -> bool:
    return isinstance(operand, str) and bool(_RELATIVE.fullmatch(operand))


def seconds_from(operand: str, now: int) -> float:
    """Of a relative time, such as `now-2d`."""
    sign, amount, unit = _RELATIVE.findall(operand)[0]
    return now / 1e6 + (float(sign + amount) * _UNITS[unit] if unit else 0)


def check_period(what: str, period: Any) -> float:
    """The seconds in a text like `24h`, or in a timedelta."""
    if isinstance(period, datetime.timedelta):
        period = f"{period.total_seconds():f}s"
    seconds = seconds_from(f"now+{period}", 0) if isinstance(period, str) and is_relative(f"now+{period}") else 0
    if not 1 <= seconds <= MAX_DAYS * _UNITS["d"]:
        raise DataError(f"{what} is a number and one of s, m, h, d and w, such as 24h, not {brief(period)}.").at(what)
    return seconds


def birth_attribute(names: list[str]) -> str | None:
    """Of some attributes that hold dates, the one that says how new an item is."""
    likely = [name for name in names if not _OTHER_DATES.search(plain(name))]
    return next(iter([name for name in likely if _BIRTHS.search(plain(name))] or likely), None)


def in_iso(name: str, texts: pl.Series, time_format: str | None, notes: list[str]) -> pl.Series:
    """A column of a file, in ISO 8601 if all its cells are dates, and else as it is."""
    given = texts.drop_nulls()
    if given.is_empty() or not given.head(_TRIED).str.contains(_WITH_YEAR).all() or all(map(is_date, given.unique())):
        return texts
    try:
        times = parse_times(texts, time_format if time_format in ("day-first", "month-first") else None)
    except DataError as error:
        notes.append(f"{brief(name)} is read as text, not as dates: {error}")
        return texts
    if times.count() < len(given):
        odd = texts.filter(times.is_null()).drop_nulls()[0]
        notes += [f"{brief(name)} is read as text, not as dates, because of {brief(odd)}."] * bool(times.count())
        return texts
    return times.dt.to_string("%Y-%m-%d" if (times == times.dt.truncate("1d")).all() else "%Y-%m-%dT%H:%M:%S%.fZ")
