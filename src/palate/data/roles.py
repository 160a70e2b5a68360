"""Which column plays which role: by the caller's choice, by its name, and by its values."""

import contextlib
import re

import polars as pl

from palate.data.layout import POSITIONS
from palate.data.limits import MAX_RATING
from palate.data.meanings import Meanings
from palate.data.names import CONTEXT, MISSING, OPTIONAL, SESSIONS, TIERS, VISITORS, plain, spellings_of
from palate.data.table import Table
from palate.data.times import parse_times
from palate.errors import DataError, brief

Choices = dict[str, str | int]
"""For some roles, the column that the caller chose: its name, its number from 1, or "none"."""

TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_OWN_COLUMNS = ["user", "item", "kind", "rating", "count", "time", "id"]  # of `Engine.events`
_FEW_VALUES = 10  # of a column that is more likely a platform or a shop than the item
_MOSTLY = 0.8
_LEAST_ID = 1000  # whole numbers that are mostly above this are no ratings
_EPOCH_TIME = r"^[6-9]\d{8}(\.\d*)?$|^[1-3]\d{9}(\d{3}){0,3}(\.\d*)?$"  # from 1989 to 2096
_DATE = r"^\d{4}[-/.]\d\d?[-/.]\d\d?\b|^\d{4}-\d\d-\d\dT|^\d\d?[-/.]\d\d?[-/.]\d{4}\b"
_SAME_TIME = 2 * 86_400 * 10**6  # a date in one time zone, and a time in another


def option(role: str) -> str:
    role = role.partition(":")[0]
    return f"--{role}-column ({role}= in Python)"


def chosen_names(choices: Choices) -> set[str]:
    return {str(column) for column in choices.values() if not str(column).isdigit()} - {"none"}


def _mostly(marks: pl.Series) -> bool:
    return len(marks) > 0 and marks.sum() >= _MOSTLY * len(marks)


def holds_dates(values: pl.Series) -> bool:
    return _mostly(values.str.contains(_DATE))


def holds_times(values: pl.Series) -> bool:
    return _mostly(values.str.contains(f"{_DATE}|{_EPOCH_TIME}"))


def holds_kinds(values: pl.Series) -> bool:
    return values.n_unique() <= 50 and _mostly(values.is_in([*filter(Meanings().knows, values.unique())]))


def holds_labels(values: pl.Series) -> bool:
    return len(values) > 0 and bool(
        values.str.to_lowercase()
        .replace(TRUTH)
        .cast(pl.Float64, strict=False)
        .is_in([-1.0, 0.0, 1.0])
        .fill_null(False)
        .all()
    )


def holds_ids(values: pl.Series) -> bool:
    return _mostly(values.cast(pl.Int64, strict=False).is_between(_LEAST_ID, MAX_RATING).fill_null(False))


def is_export(table: Table) -> bool:
    """Of a store's events, whose ids are just as it had them."""
    return (
        table.names is not None and table.names[:6] == _OWN_COLUMNS[:6] and table.names[6:7] in (["id"], ["event_id"])
    )


def assign_roles(table: Table, choices: Choices) -> dict[str, str]:
    """For each role that the table fills, its column in `table.cells`."""
    roles = {role: column_chosen(table, role, column) for role, column in choices.items() if column != "none"}
    if len(set(roles.values())) < len(roles):
        raise DataError("one column is named for two roles. Give each role its own column.")
    (_assign_by_name if table.names else _assign_by_place)(table, choices, roles)
    for role in "user", "item":
        if role not in roles:
            raise DataError(f"no column looks like the {role}. {listed(table)} Name it with {option(role)}.")
    return {role: roles[role] for role in [*TIERS, *sorted(roles, key=lambda role: int(roles[role]))] if role in roles}


def _assign_by_place(table: Table, choices: Choices, roles: dict[str, str]) -> None:
    """Times and kinds are known by their values. Where they come before the ids, no other column is taken on trust."""

    def free() -> list[str]:
        return [column for column in table.columns if column not in roles.values()]

    columns, samples = table.columns, {column: table.sample(column) for column in table.columns[:20]}
    if "time" not in choices and len(columns) > 2:
        dated = [own for own in columns[:2] if holds_dates(samples[own])]
        times = [own for own in (*columns[3:4], *dated, *columns[2:3], *columns[4:20]) if holds_times(samples[own])]
        roles |= dict(zip(["time"], (own for own in times if own in free()), strict=False))
    if "kind" not in choices and len(free()) + ("user" in roles) + ("item" in roles) > 2:
        roles |= dict(
            zip(["kind"], (own for own in samples if own in free() and holds_kinds(samples[own])), strict=False)
        )
    if {roles.get("time"), roles.get("kind")} & {*columns[:2]}:
        roles |= dict(zip([role for role in POSITIONS[:2] if role not in roles], free(), strict=False))
    else:
        roles |= {
            role: own
            for role, own in zip(POSITIONS, columns, strict=False)
            if role not in choices | roles and own in free() and not (role == "rating" and holds_ids(samples[own]))
        }
    if not choices and any(len(table.sample(column)) for column in free()):
        table.notes.append(f"has no header, so its columns other than the {', '.join(roles)} were left out.")


def _assign_by_name(table: Table, choices: Choices, roles: dict[str, str]) -> None:
    named = list(zip(table.names or (), table.columns, strict=False))
    roles |= {name: column for name, column in named if name.startswith(CONTEXT) and name not in roles}
    further = {"id": [{"id"}] * (table.names is not None and table.names[:7] == _OWN_COLUMNS)}
    further["order"] = [{"name"}] * any(plain(name).startswith("lineitem") for name, _ in named)
    for role in TIERS:
        if role == "label" and {"rating", "propensity"} & roles.keys():
            continue
        taken = {
            *roles.values(),
            *(_outside_the_items(table, roles["item"]) if role == "value" and "item" in roles else ()),
        }
        if role not in choices and (found := column_by_name(table, role, TIERS[role] + further.get(role, []), taken)):
            roles[role] = found


def _is_list(table: Table, column: str) -> bool:
    return isinstance(table.cells[column].dtype, pl.List)


def _outside_the_items(table: Table, item: str) -> list[str]:
    """Beside a list of items, a value is the whole order's. One in any other list is no item's."""

    def parent(column: str) -> str:
        return table.name_of(column).rpartition(".")[0]

    lists = [parent(own) for own in (item, stand_in_for(table, "item", item)) if own and _is_list(table, own)]
    return [
        own
        for own in table.columns
        if (parent(own) not in lists if _is_list(table, own) else lists and not stand_in_for(table, "value", own))
    ]


def _is_named(table: Table, column: str, names: set[str]) -> bool:
    return plain(table.name_of(column)) in names


def _visitors_column(table: Table, user: str) -> str | None:
    """A cookie's id, or if the users have gaps, a session's."""
    others = [own for own in table.columns if own != user]
    if cookie := next((own for own in others if _is_named(table, own, VISITORS)), None):
        return cookie
    session = next((own for own in others if _is_named(table, own, SESSIONS)), None)
    if session is None or table.cells[user].dtype.is_nested():
        return None
    users = table.cells[user].cast(pl.String).str.strip_chars()
    return session if users.is_in(["", *MISSING]).fill_null(True).any() else None


def stand_in_for(table: Table, role: str, column: str) -> str | None:
    """The column that fills the gaps of another: a visitor's id, or the same field in or beside a list of objects."""
    if role == "user" and (visitors := _visitors_column(table, column)):
        return visitors
    *path, leaf = table.name_of(column).split(".")
    for other, name in zip(table.columns, table.names or (), strict=False):
        *its_path, its_leaf = name.split(".")
        is_twin = its_leaf == leaf and (its_path[:-1] == path or its_path == path[:-1])
        if is_twin and _is_list(table, other) != _is_list(table, column):
            return other
    return None


def _suits(table: Table, role: str, column: str) -> bool:
    if role == "label":
        return holds_labels(table.sample(column))
    if role == "rating" and holds_times(table.sample(column)):
        table.notes.append(f"left out {brief(table.name_of(column))}, which holds times and not ratings.")
        return False
    return True


def column_by_name(table: Table, role: str, tiers: list[set[str]], taken: set[str]) -> str | None:
    """Of the columns whose names fit, those with the surest names that are not nested come first."""
    ranks = {}
    for column, name in zip(table.columns, table.names or [], strict=False):
        fits = [
            (n, depth) for depth, own in enumerate(spellings_of(name)) for n, tier in enumerate(tiers) if own in tier
        ]
        if fits and column not in taken and _suits(table, role, column):
            ranks[column] = min(fits)
    if role == "user":  # an id deep inside an event is some other account's, such as an advertiser's
        ranks = {own: rank for own, rank in ranks.items() if table.name_of(own).count(".") < 2} or ranks
    may_be_empty = len(ranks) == 1 or (role == "user" and any(_is_named(table, own, VISITORS) for own in ranks))
    ranks = {column: rank for column, rank in ranks.items() if may_be_empty or len(table.sample(column))} or ranks
    if role == "item" and len(ranks) > 1:
        sizes = {column: table.sample(column).n_unique() for column in ranks}
        ranks = {
            own: rank for own, rank in ranks.items() if sizes[own] > _FEW_VALUES or 2 * sizes[own] > max(sizes.values())
        }
    best = [column for column, rank in ranks.items() if rank == min(ranks.values())]
    best = [own for own in best if not (_is_list(table, own) and stand_in_for(table, role, own) in best)]
    if role == "item":  # in Segment's messages, `sku` is the optional one
        best = [own for own in best if re.fullmatch(r"properties\.(products\.)?product_id", table.name_of(own))] or best
    if role == "time" and len(best) > 1:
        best = _one_time(table, best)
    if len(best) > 1 and role not in (*OPTIONAL, "label"):
        names = " and ".join(brief(table.name_of(column)) for column in best)
        raise DataError(f"{names} could each be the {role}. Name one with {option(role)}.")
    return best[0] if len(best) == 1 else None


def _one_time(table: Table, columns: list[str]) -> list[str]:
    """A date beside a time of day, which `read` joins; or the most exact of several spellings of one time."""
    if len(columns) == 2 and (clock := clock_column(table, {})) in columns:
        return [column for column in columns if column != clock]
    rows = table.cells.select(columns).gather_every(len(table.cells) // 1000 + 1)

    def readings(column: str) -> list[pl.Series]:
        found = []
        for order in "month-first", "day-first":
            with contextlib.suppress(DataError, pl.exceptions.PolarsError):
                found.append(parse_times(rows[column], order).to_physical())
        return [own for own in found if own.count()]

    def exactness(column: str) -> tuple[int, bool]:
        return int((times[column][0] % (86_400 * 10**6) != 0).sum()), holds_times(table.sample(column))

    if not (times := {column: own for column in columns if (own := readings(column))}):
        return columns
    best = max(times, key=exactness)
    agree = all(any(((own - times[best][0]).abs() < _SAME_TIME).all() for own in given) for given in times.values())
    return [best] if agree else columns


def clock_column(table: Table, roles: dict[str, str]) -> str | None:
    """The column of times of day that goes with a column of dates, if there is one."""
    for column, name in zip(table.columns, table.names or [], strict=False):
        if (
            plain(name) == "time"
            and column not in roles.values()
            and table.sample(column).str.contains(r"^\d{1,2}:\d\d").any()
        ):
            return column
    return None


def column_chosen(table: Table, role: str, wanted: str | int) -> str:
    """An object stands for its id."""
    text, names = str(wanted).strip(), table.names or []
    matches = [n for n, name in enumerate(names) if name.strip() in (text, role if ":" in role else text)]
    matches = matches or [n for n, name in enumerate(names) if plain(name) == plain(text) != ""]
    matches = matches or [n for n, name in enumerate(names) if name == f"{text}.id"]
    if not matches and text.isdecimal() and 1 <= int(text) <= len(table.columns):
        matches = [int(text) - 1]
    if len(matches) != 1:
        count = "several columns" if matches else "no column"
        raise DataError(f"it has {count} {brief(wanted)}. {listed(table)} Give {option(role)} a name or a number.")
    return table.columns[matches[0]]


def listed(table: Table) -> str:
    if table.names is None:
        return f"It has no header and {len(table.columns)} column(s); if that is wrong, give --separator or --header."
    names = ", ".join(brief(name) for name in table.names[:20] if name) + ", ..." * (len(table.names) > 20)
    return f"The columns are {names}" + ("." if table.unit != "line" else " (if those are data, give --no-header).")
