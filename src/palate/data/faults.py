"""The ways in which a row can be bad, and what is done about such rows."""

import polars as pl

from palate.data.limits import MAX_COUNT, MAX_ID_LENGTH, MAX_RATING
from palate.data.names import TIERS
from palate.data.roles import option
from palate.data.table import FAULT, LINE, BadRows, Table
from palate.errors import DataError, brief

_NO_USER = "A user that is spelled as missing, such as NA or NULL, is empty too. "
Fault = tuple[str, pl.Expr, str]
"""A way in which a row can be bad: the role, the test, and what to say of the raw value."""


def id_faults(frame: pl.DataFrame, role: str) -> list[Fault]:
    value, raw, faults = pl.col(role), pl.col(f"raw {role}"), list[Fault]()
    if role in ("user", "item"):
        blank = raw.fill_nan(None) if frame[f"raw {role}"].dtype.is_float() else raw
        faults.append((role, blank.is_null(), "is empty"))
        faults.append((role, value.is_null(), "{} is a fraction or an inexact number; give ids as text"))
    faults.append((role, value.str.len_chars() > MAX_ID_LENGTH, f"{{}} is over {MAX_ID_LENGTH} characters long"))
    faults.append((role, value.str.contains(r"[\x00-\x1f]"), "{} holds a line break or a control character"))
    return faults


def event_faults(frame: pl.DataFrame) -> list[Fault]:
    faults: list[Fault] = []
    for role in (role for role in TIERS if role in frame):
        value, raw = pl.col(role), pl.col(f"raw {role}")
        unread = value.is_null() & raw.is_not_null()
        if role in ("rating", "count", "value", "duration"):
            limit = MAX_RATING if role == "rating" else MAX_COUNT
            faults.append((role, unread | value.is_nan(), "{} is not a number"))
            faults.append((role, value.abs() > limit, f"{{}} is beyond the limit of ±{limit:,.0f}"))
        elif role == "propensity":
            faults.append((role, ~value.is_between(0, 1, "right").fill_null(False), "{} is not above 0 and at most 1"))
        elif role == "label":
            faults.append((role, unread | ~value.is_in([-1.0, 0.0, 1.0]), "{} is not 0 or 1"))
        elif role == "time":
            faults.append((role, unread, "{} is not a time that Palate knows; --time-format takes a pattern"))
        else:
            faults += id_faults(frame, role)
    if "kind" in frame:
        unrated = pl.col("rating").is_null() if "rating" in frame else pl.lit(True)
        faults.append(("kind", (pl.col("kind") == "rating") & unrated, "is {}, but there is no rating"))
    return faults


def refuse(found: BadRows, skip: bool) -> None:
    """Unless the bad rows of a whole source may be skipped."""
    if 2 * found.count > found.among and not (skip and found.count < found.among):
        raise DataError(f"{found}\n{found.remark}{found.advice}To leave bad rows out, give --skip-bad-rows.")
    if found.count and not skip:
        raise DataError(
            f"{found}\n{found.remark}Mend them, or leave them out with --skip-bad-rows (skip_bad_rows=True)."
        )
    if not found.among:
        raise DataError("it has no rows of events.")


def refuse_bad_rows(table: Table, frame: pl.DataFrame, faults: list[Fault], skip: bool, hint: str = "") -> pl.DataFrame:
    """The good rows. Those of a part are only counted. `hint` is for a file where most are bad."""
    first = pl.coalesce(pl.when(test).then(n) for n, (_, test, _) in enumerate(faults))
    frame = frame.with_columns(fault=first)
    is_bad = pl.col("fault").is_not_null() | pl.col(FAULT).is_not_null()
    bad, good = frame.filter(is_bad), frame.filter(~is_bad)
    found = table.skipped or BadRows()
    found.count, found.among = found.count + len(bad), found.among + len(frame)
    for row in bad.head(found.shown).cast({pl.selectors.temporal(): pl.Int64}).iter_rows(named=True):
        role, _, text = faults[row["fault"] or 0]
        found.add(table, row[LINE], row[FAULT] or f"the {role} {text.format(brief(row[f'raw {role}']))}")
        role = "rating" if text.endswith("no rating") else role
        advice = f"If that is the wrong column, name the right one, or none, with {option(role)}. {hint}"
        found.advice = found.advice or advice
        found.remark = found.remark or _NO_USER * (role == "user" and row["raw user"] is None)
    if not table.skipped:
        refuse(found, skip)
        table.notes += [f"left out {found}"] * bool(found.count)
    return good.drop("fault")
