"""Reading a log of impressions: what was shown where, with what chance, and whether it was clicked."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from palate.data.faults import Fault, id_faults, refuse_bad_rows
from palate.data.layout import find_header
from palate.data.limits import MAX_K, MAX_RATING
from palate.data.names import CONTEXT, TIERS, plain
from palate.data.paths import label_of, naming
from palate.data.roles import TRUTH, Choices, chosen_names, column_by_name, column_chosen, listed, option
from palate.data.sources import Form, source_table
from palate.data.table import FAULT, LINE, Table
from palate.data.times import parse_times
from palate.data.values import likely_decimal, one_spelling, parse_ids, parse_numbers, shown_marks, trimmed
from palate.errors import DataError

_NAMES = {
    "item": [*TIERS["item"], {"action", "arm"}],
    "click": [{"click", "clicked", "isclick", "isclicked"}, {"reward", "clicks"}],
    "propensity": [{*TIERS["propensity"][0], "pscore", "actionprob"}, {"probability", "prob"}],
    "position": [{"position", "pos"}, {"rank", "slot"}],
    "slate": [{"slate", "slateid", "listid", "requestid"}],
    "user": TIERS["user"],
    "time": TIERS["time"],
}
_REQUIRED = "item", "click", "propensity"
_FEATURE = "userfeature"  # starts the name of Open Bandit's columns of context


def read_impressions(
    source: Any,
    *,
    context: Sequence[str | int] | str = (),
    separator: str | None = None,
    decimal: str | None = None,
    time_format: str | None = None,
    sheet: str | None = None,
    skip_bad_rows: bool = False,
    **columns: str | int | None,
) -> pl.DataFrame:
    """Rows of `item`, `click`, `propensity`, and those of `position`, `slate`, `user`, `time` and contexts that the
    source has. A keyword of such a name chooses its column."""
    for role in columns.keys() - _NAMES.keys():
        raise DataError(f"A log has no {role} column to choose. It has {', '.join(_NAMES)} and context.")
    choices: Choices = {role: column for role, column in columns.items() if column is not None}
    choices |= {f"{CONTEXT}{name}": name for name in ([context] if isinstance(context, str | int) else context or ())}
    label, named = label_of(source), chosen_names(choices)
    with naming(label):
        table = source_table(source, Form(lambda rows: find_header(rows, None, named), named, separator, sheet))
        frame = _parse(table, _roles(table, choices), decimal, time_format)
        rows = refuse_bad_rows(table, frame, _faults(frame), skip_bad_rows).drop(LINE, FAULT, "^raw .*$")
    table.warn_of_notes(label)
    return rows


def _roles(table: Table, choices: Choices) -> dict[str, str]:
    roles = {role: column_chosen(table, role, column) for role, column in choices.items() if column != "none"}
    for role, tiers in _NAMES.items() if table.names else ():
        if role not in choices and (found := column_by_name(table, role, tiers, set(roles.values()))):
            roles[role] = found
    for role in _REQUIRED:
        if role not in roles:
            why = " A log without the chance that each item had of being shown supports no estimate."
            raise DataError(
                f"no column looks like the {role}. {listed(table)} Name it with {option(role)}."
                + why * (role == "propensity")
            )
    if not any(role.startswith(CONTEXT) for role in roles):
        named = zip(table.names or [], table.columns, strict=False)
        roles |= {f"{CONTEXT}{name}": column for name, column in named if plain(name).startswith(_FEATURE)}
    return roles


def _parse(table: Table, roles: dict[str, str], decimal: str | None, time_format: str | None) -> pl.DataFrame:
    cells = table.cells if FAULT in table.cells else table.cells.with_columns(pl.lit(None, pl.String).alias(FAULT))
    columns, likely = [cells[LINE], cells[FAULT]], likely_decimal(shown_marks(table), table.separator)
    for role, column in roles.items():
        if (raw := trimmed(cells[column])).dtype.is_nested():
            raise DataError(f"the {role} column holds lists. Give a row for each item that was shown.")
        if role == "time":
            values = parse_times(raw, time_format)
        elif role in ("click", "propensity", "position"):
            spelled = role == "click" and raw.dtype == pl.String
            values = parse_numbers(raw.str.to_lowercase().replace(TRUTH) if spelled else raw, decimal, likely)
        else:
            values = raw.cast(pl.String) if role.startswith(CONTEXT) else one_spelling(parse_ids(raw))
        columns += [values.alias(role), raw.alias(f"raw {role}")]
    return pl.DataFrame(columns)


def _faults(frame: pl.DataFrame) -> list[Fault]:
    click, position = pl.col("click"), pl.col("position")
    checks = {
        "click": (click.is_between(0, MAX_RATING), "{} is not 0, 1 or another reward of 0 or more"),
        "propensity": (pl.col("propensity").is_between(0, 1, "right"), "{} is not above 0 and at most 1"),
        "position": (position.is_between(0, MAX_K) & (position % 1 == 0), f"{{}} is not a whole number to {MAX_K:,}"),
        "slate": (pl.col("slate").is_not_null(), "{} is not an id"),
        "time": (pl.col("time").is_not_null(), "{} is not a time that Palate knows; --time-format takes a pattern"),
    }
    faults = id_faults(frame, "item")
    for role, (sound, text) in checks.items():
        if role in frame:
            faults += [(role, pl.col(f"raw {role}").is_null(), "is missing"), (role, ~sound.fill_null(False), text)]
    if "slate" in frame and "position" in frame:
        faults.append(("position", ~pl.struct("slate", "position").is_first_distinct(), "{} is in its slate twice"))
    return faults
