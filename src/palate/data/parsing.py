"""From a table's cells, once each role has a column, to checked events."""

from typing import NamedTuple

import polars as pl

from palate.data.evidence import Evidence
from palate.data.faults import event_faults, refuse_bad_rows
from palate.data.limits import MAX_COUNT
from palate.data.meanings import Meanings
from palate.data.names import (
    CONTEXT,
    GORSE_KINDS,
    MISSING,
    NOT_SET,
    OPTIONAL,
    SESSIONS,
    UNIT_PRICES,
    plain,
    spellings_of,
)
from palate.data.roles import TRUTH, clock_column, is_export, option, stand_in_for
from palate.data.table import FAULT, LINE, Table
from palate.data.times import parse_times
from palate.data.values import likely_decimal, one_spelling, parse_ids, parse_numbers, shown_marks, trimmed
from palate.errors import DataError, brief

_NUMBERS = "rating", "count", "propensity", "value", "label", "duration"
_OF_AN_ORDER = "user", "time"  # which its later lines may leave empty
_MAY_BE_MISSING = "user", "count", "value", "order", "duration", "id"  # an item may well be called NA


class Settings(NamedTuple):
    """The keywords of `read` that say what values mean."""

    decimal: str | None
    time_format: str | None
    event_kind: str | None
    unrated: float | None
    skip_bad_rows: bool
    evidence: Evidence  # of a file's other parts


def default_kind() -> pl.Expr:
    """The kind of an event that names none."""
    return pl.when(pl.col("rating").is_null()).then(pl.lit("click")).otherwise(pl.lit("rating"))


def _one_row_an_item(cells: pl.DataFrame, item: str, lists: list[str]) -> pl.DataFrame:
    """Each of the `lists` that is as long as the list of items goes with it. `entry` numbers a list's items from 1."""
    lengths = pl.col(item).list.len().fill_null(0)
    padding = pl.int_ranges(lengths.clip(1)).list.eval(pl.when(pl.element() < 0).then(pl.element()))
    aligned = (
        pl.when((lengths > 0) & (pl.col(own).list.len() == lengths))
        .then(own)
        .otherwise(padding.cast(cells[own].dtype))
        .alias(own)
        for own in lists
    )
    return cells.with_columns(*aligned, entry=pl.int_ranges(1, lengths.clip(1) + 1)).explode(*lists, "entry")


def _cells_of(table: Table, role: str, column: str, values: pl.Series, is_stand_in: bool) -> pl.Series:
    """Empty where they are spelled as missing. A session's number must not be taken for a user's."""
    values = trimmed(values)
    if role in _MAY_BE_MISSING and values.dtype == pl.String and not is_export(table):
        values = values.set(values.is_in(MISSING).fill_null(False), None)
    if is_stand_in and role == "user" and plain(table.name_of(column)) in SESSIONS and not values.dtype.is_nested():
        return parse_ids(values).str.replace(r"^\d+$", "session-$0")
    return values


def _raw_columns(table: Table, roles: dict[str, str]) -> pl.DataFrame:
    """Each role's cells, with a row for each item, beside LINE and FAULT."""
    cells = table.cells if FAULT in table.cells else table.cells.with_columns(pl.lit(None, pl.String).alias(FAULT))
    sources = {role: [own, *filter(None, [stand_in_for(table, role, own)])] for role, own in roles.items()}
    lists = [own for given in sources.values() for own in given if isinstance(cells[own].dtype, pl.List)]
    if items := next((own for own in sources["item"] if own in lists), None):
        siblings = [own for own in lists if own == items or "." in table.name_of(own)]
        cells = _one_row_an_item(cells, items, list(dict.fromkeys(siblings)))
    raw = {}
    for role, given in sources.items():
        first, *others = (_cells_of(table, role, own, cells[own], own != given[0]) for own in given)
        if first.dtype.is_nested() and role in OPTIONAL:
            continue
        is_time = role == "time" and first.dtype in (pl.Date, pl.Datetime)
        if not (first.dtype.is_numeric() or first.dtype in (pl.String, pl.Boolean) or is_time):
            raise DataError(f"the {role} column holds {first.dtype}. Convert it, or name another with {option(role)}.")
        for other in (own for own in others if not own.dtype.is_nested()):
            first = (
                parse_ids(first).fill_null(parse_ids(other))
                if role not in _NUMBERS
                else first.cast(pl.String).fill_null(other.cast(pl.String))
            )
        is_analytics = role in ("item", "order") and first.dtype == pl.String and "." in table.name_of(given[0])
        raw[role] = first.replace(NOT_SET, None) if is_analytics else first
    if "time" in raw and (clock := clock_column(table, roles)):
        raw["time"] = trimmed(raw["time"].cast(pl.String) + " " + trimmed(cells[clock].cast(pl.String)).fill_null(""))
    frame = pl.DataFrame({LINE: cells[LINE], FAULT: cells[FAULT]} | raw)
    if items and "id" in frame:
        frame = frame.with_columns(
            id=pl.when(cells["entry"] > 1).then(pl.format("{}/{}", "id", cells["entry"])).otherwise("id")
        )
    if any(plain(name) == "userpseudoid" for name in table.names or ()):
        frame = _without_unconsented(table, frame)
    return _without_other_events(table, frame, bool(items) or "." in table.name_of(roles["item"]))


def _without_unconsented(table: Table, raw: pl.DataFrame) -> pl.DataFrame:
    """Under Google's consent mode, a visitor who refuses cookies has no id."""
    kept = raw.filter(pl.col("user").is_not_null() | pl.col(FAULT).is_not_null())
    if len(kept) < len(raw):
        table.notes.append(f"left out {len(raw) - len(kept):,} events of visitors who gave no consent, and have no id.")
    return kept


def _without_other_events(table: Table, raw: pl.DataFrame, is_nested: bool) -> pl.DataFrame:
    """An analytics export also holds events that concern no item, such as page views."""
    if not 0 < raw["item"].null_count() < len(raw) or not (is_nested or "kind" in raw):
        return raw
    is_other = (
        pl.col("item").is_null()
        if is_nested
        else pl.col("item").is_null().all().over("kind") & ~_shows_choice(raw["kind"])
    )
    kept = raw.filter(~is_other | pl.col(FAULT).is_not_null())
    if len(kept) < len(raw) and "kind" in raw:
        table.notes.append(f"left out {len(raw) - len(kept):,} events that concern no item.")
    return kept


def _of_meanings(kinds: pl.Series, *names: str) -> pl.Expr:
    meanings, texts = Meanings(), kinds.cast(pl.String).drop_nulls().unique()
    matching = [kind for kind in texts if meanings.knows(kind) and meanings.of(kind).name in names]
    return pl.col("kind").cast(pl.String).is_in(matching).fill_null(False)


def _shows_choice(kinds: pl.Series) -> pl.Expr:
    return _of_meanings(kinds, "purchase", "rating", "like", "cart")


def _values(role: str, raw: pl.Series, table: Table, settings: Settings, likely: str | None) -> pl.Series:
    if role == "time":
        return parse_times(settings.evidence.after(role, raw), settings.time_format)[: len(raw)]
    if role in _NUMBERS:
        spelled = raw.str.to_lowercase().replace(TRUTH) if role == "label" and raw.dtype == pl.String else raw
        return parse_numbers(settings.evidence.after(role, spelled), settings.decimal, likely)[: len(raw)]
    if role == "kind":
        return parse_ids(raw).str.to_lowercase()
    return parse_ids(raw) if is_export(table) else one_spelling(parse_ids(raw))


def _if_sound(role: str, raw: pl.Series, table: Table, settings: Settings, likely: str | None) -> list[pl.Series]:
    """The values and the raw ones of a guessed column that is optional. Bad ones are empty, unless most are bad."""
    raw = raw.fill_nan(None) if raw.dtype.is_float() else raw
    if raw.null_count() == len(raw) or raw.dtype == pl.Boolean:
        return []
    try:
        frame = pl.DataFrame([_values(role, raw, table, settings, likely).alias(role), raw.alias(f"raw {role}")])
    except DataError:
        return []
    is_bad = pl.any_horizontal(test for _, test, _ in event_faults(frame)).fill_null(False)
    bad = frame.filter(is_bad)[f"raw {role}"]
    if 2 * len(bad) > raw.count():
        return []
    if len(bad):
        table.notes.append(f"left the {role} of {len(bad):,} rows empty, for it is no {role}, such as {brief(bad[0])}.")
    return frame.select(pl.when(~is_bad).then(pl.all()).name.keep()).get_columns()


def gather_evidence(table: Table, roles: dict[str, str], evidence: Evidence) -> None:
    evidence.marks |= shown_marks(table)
    cells = _raw_columns(table, roles)
    for role in {"time", *_NUMBERS}.intersection(cells.columns) - {"label"}:
        evidence.add(role, cells[role])


def _parsed(table: Table, roles: dict[str, str], guessed: set[str], settings: Settings) -> pl.DataFrame:
    """Each role's values, beside the raw ones (`raw user`, ...), LINE and FAULT."""
    cells = _raw_columns(table, roles)
    likely = None if settings.decimal else likely_decimal(settings.evidence.marks | shown_marks(table), table.separator)
    if "order" in cells and (gaps := [role for role in _OF_AN_ORDER if role in cells and cells[role].has_nulls()]):
        filled = (
            pl.when(pl.col("order").is_null()).then(role).otherwise(pl.col(role).forward_fill().over("order"))
            for role in gaps
        )
        cells = cells.with_columns(filled)
    columns = [cells[LINE], cells[FAULT]]
    for role, raw in cells.drop(LINE, FAULT).to_dict().items():
        if role.startswith(CONTEXT):
            columns.append(raw.cast(pl.String).str.replace(r"^(-?\d+)\.0$", "$1"))
        elif role in OPTIONAL and role in guessed:
            columns += _if_sound(role, raw, table, settings, likely)
        elif raw.null_count() < len(raw) or role in ("user", "item"):
            values = _values(role, raw, table, settings, likely)
            # A column that only shares a name, such as a `Time` of weekdays, is not the caller's mistake.
            is_wordy = not values.count() and not raw.cast(pl.String).str.contains(r"\d").any()
            if is_wordy and table.names and role in guessed & {"time", "count"}:
                example = brief(raw.drop_nulls()[0])
                table.notes.append(f"left out the {role} column, whose values, such as {example}, are not {role}s.")
            else:
                columns += [values.alias(role), raw.alias(f"raw {role}")]
    return pl.DataFrame(columns).filter(pl.col(LINE) > table.repeated)


def _with_what_follows(frame: pl.DataFrame, value_name: str, settings: Settings) -> pl.DataFrame:
    """What one column says of another."""

    def changed(role: str, values: pl.Expr) -> pl.DataFrame:
        return frame.with_columns(values.alias(role), values.alias(f"raw {role}"))

    def unless(role: str, condition: pl.Expr) -> pl.DataFrame:
        return frame.with_columns(
            pl.when(~condition.fill_null(False)).then(own).alias(own) for own in (role, f"raw {role}")
        )

    if settings.event_kind:
        frame = changed("kind", pl.lit(settings.event_kind))
    if "rating" in frame and "kind" in frame and frame["raw rating"].dtype.is_float():
        frame = unless("rating", pl.col("rating").is_nan() & pl.col("kind").ne_missing("rating"))  # as pandas has none
    is_price = not UNIT_PRICES.isdisjoint(spellings_of(value_name))
    is_rating = _of_meanings(frame["kind"], "rating") if "kind" in frame else pl.lit(False)
    if "value" in frame and not ("rating" in frame or is_price) and frame.select(is_rating.any()).item():
        frame = changed("rating", pl.when(is_rating).then("value"))
        frame = unless("value", is_rating)
        frame = frame if frame["value"].count() else frame.drop("value", "raw value")
    if "rating" in frame and settings.unrated is not None:
        frame = unless("rating", pl.col("rating") == settings.unrated)
    if "label" in frame:
        others = pl.col("kind") if "kind" in frame else default_kind() if "rating" in frame else pl.lit("click")
        frame = changed("kind", pl.when(pl.col("label") <= 0).then(pl.lit("skip")).otherwise(others))
    if "value" in frame and "count" in frame and is_price:
        frame = frame.with_columns((pl.col("value") * pl.col("count").fill_null(1)).clip(-MAX_COUNT, MAX_COUNT))
    return frame


def _as_gorse_means_them(frame: pl.DataFrame, is_value_guessed: bool) -> pl.DataFrame:
    """Its `read` is an item that was shown. Its `Value` is an amount, and 0 where none was given."""
    frame = frame.with_columns(pl.col("kind").replace("read", "skip"))
    if is_value_guessed and "value" in frame and "count" not in frame:
        frame = frame.with_columns(pl.col("value").replace(0, None)).with_columns(pl.col("value").alias("raw value"))
        return frame.rename({"value": "count", "raw value": "raw count"})
    return frame


def _with_orders(events: pl.DataFrame) -> pl.DataFrame:
    """One event id with several items is one order."""
    if "id" not in events or "order" in events or not events["id"].drop_nulls().is_duplicated().any():
        return events
    orders = events.select(order=pl.when(pl.col("item").n_unique().over("id") > 1).then("id")).to_series()
    return events.with_columns(orders) if orders.count() else events


def events_of(table: Table, roles: dict[str, str], guessed: set[str], settings: Settings) -> pl.DataFrame:
    """`guessed` are the roles whose columns the caller did not name. A column `label` says which rows are skips."""
    frame = _parsed(table, roles, guessed, settings)
    frame = _with_what_follows(frame, table.name_of(roles["value"]) if "value" in roles else "", settings)
    if "kind" in frame and "kind" in roles and plain(table.name_of(roles["kind"])) == GORSE_KINDS:
        frame = _as_gorse_means_them(frame, "value" in guessed)
    hint = "For one basket a line, give --baskets. " * (table.names is None)
    good = refuse_bad_rows(table, frame, event_faults(frame), settings.skip_bad_rows, hint)
    events = _with_orders(good.drop(LINE, FAULT, "^raw .*$"))
    if "rating" in events and "kind" not in events and (unrated := events["rating"].null_count()):
        if settings.unrated is None:
            first = table.place(good.filter(pl.col("rating").is_null())[LINE][0])
            table.notes.append(f"{unrated:,} of the rows, the first at {first}, have no rating and count as clicks.")
        events = events.with_columns(kind=default_kind())
    return events
