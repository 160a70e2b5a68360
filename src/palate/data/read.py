"""`palate.read`: from a file or a table, as people keep them, to checked events."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from palate.data.baskets import basket_table
from palate.data.description import Description
from palate.data.evidence import Evidence
from palate.data.layout import find_header
from palate.data.limits import MAX_RATING
from palate.data.meanings import Meanings, check_kind
from palate.data.names import CONTEXT, TIERS, VISITORS, plain
from palate.data.parsing import Settings, events_of, gather_evidence
from palate.data.paths import files_of, is_paths, label_of, naming
from palate.data.roles import Choices, assign_roles, chosen_names
from palate.data.sources import Form, source_table
from palate.data.table import Table, warn
from palate.data.times import TIME_FORMATS
from palate.data.write import HEADER
from palate.errors import DataError, brief, unknown
from palate.settings import number

Column = str | int | None


def read(
    source: Any,
    *,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    time: Column = None,
    kind: Column = None,
    count: Column = None,
    id: Column = None,
    propensity: Column = None,
    value: Column = None,
    order: Column = None,
    label: Column = None,
    duration: Column = None,
    event_kind: str | None = None,
    unrated: float | None = None,
    context: Sequence[str | int] | str = (),
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    time_format: str | None = None,
    sheet: str | None = None,
    baskets: bool = False,
    skip_bad_rows: bool = False,
) -> pl.DataFrame:
    """Read events from a path, a pattern, a folder or a list of those; or from a polars, pandas or Arrow table.

    The result has the columns `user` and `item` (text), and those of `rating`, `time` (UTC), `kind`, `count`,
    `id`, `propensity`, `value`, `order` and `duration` that the source has. Each is found by its name, or without a
    header by its place: user, item, rating, time. The keyword of the same name chooses another, by name or by number
    from 1, or `"none"`. A value from a column of unit prices is multiplied by the count. `event_kind` is every row's.
    Where a `label` is 0, the kind is "skip". A rating that equals `unrated` is none. A nested field is like `a.b`.
    Each column named in `context` is kept too, as the text `context:NAME`.

    A source that is ambiguous or has bad rows raises a `DataError` that names the cause and the keyword that
    settles it. With `skip_bad_rows`, bad rows are left out, and a `PalateWarning` names them.
    """
    roles = user, item, rating, time, kind, count, id, propensity, value, order, label, duration
    return Reader(
        source, context=context, header=header, separator=separator, decimal=decimal, time_format=time_format,
        sheet=sheet, baskets=baskets, skip_bad_rows=skip_bad_rows, event_kind=event_kind, unrated=unrated,
        **dict(zip(TIERS, roles, strict=True)),
    ).whole()  # fmt: skip


def chosen(events: pl.DataFrame) -> pl.DataFrame:
    """Only what shows interest, or has a rating: to a batch model every row is a choice."""
    if "kind" not in events:
        return events
    meanings = {kind: Meanings().of(kind) for kind in events["kind"].drop_nulls().unique()}
    others = [kind for kind, meaning in meanings.items() if meaning.sign * meaning.weight <= 0]
    is_other = pl.col("kind").is_in(others).fill_null(False)
    kept = events.filter(~(is_other & pl.col("rating").is_null() if "rating" in events else is_other))
    if len(kept) < len(events):
        names = ", ".join(map(brief, sorted(others)[:10]))
        if kept.is_empty():
            raise DataError(
                f"A model needs some choices, and no kind here is one: {names}. If all are, give --event-kind click."
            )
        warn(f"Left out {len(events) - len(kept):,} events that are no choices, or whose kinds are not known: {names}.")
    return kept


class Reader:
    """One source under the keywords of `read`. Its parts keep the roles that the first one's columns were given."""

    def __init__(
        self, source: Any, *, context: Sequence[str | int] | str = (), header: bool | None = None,
        separator: str | None = None, decimal: str | None = None, time_format: str | None = None,
        sheet: str | None = None, baskets: bool = False, skip_bad_rows: bool = False,
        event_kind: str | None = None, unrated: float | None = None, **columns: Column,
    ) -> None:  # fmt: skip
        if time_format and time_format not in TIME_FORMATS and "%" not in time_format:
            raise unknown("time format", time_format, [*TIME_FORMATS, "a pattern such as %d/%m/%Y"])
        if decimal not in (None, ".", ","):
            raise unknown("decimal mark", decimal, ["'.'", "','"])
        for name in columns.keys() - TIERS.keys():
            raise TypeError(f"read() got an unexpected keyword argument {name!r}")
        self._choices: Choices = {"kind": "none"} if event_kind else {}
        self._choices |= {role: column for role, column in columns.items() if column is not None}
        self._choices |= {
            f"{CONTEXT}{name}": name for name in ([context] if isinstance(context, str | int) else context or ())
        }
        named, unrated = chosen_names(self._choices), unrated and number("unrated", unrated, -MAX_RATING, MAX_RATING)
        self.form = Form(lambda rows: find_header(rows, header, named), named, separator, sheet)
        self.event_kind, self.skips_bad_rows = event_kind and check_kind(event_kind), skip_bad_rows
        self._settings = Settings(decimal, time_format, self.event_kind, unrated, skip_bad_rows, Evidence())
        self.source, self.label, self.baskets = source, label_of(source), baskets and is_paths(source)
        self.description: Description | None = None  # a caller who wants one sets it
        self._first_roles: dict[str, str] = {}  # by the columns' names
        self._warned: set[str] = set()

    def whole(self) -> pl.DataFrame:
        with naming(self.label):
            if self.baskets:
                return self.events(basket_table(files_of(self.source), self.form.separator, self.form.sheet))
            return self.events(source_table(self.source, self.form))

    def _roles(self, table: Table) -> dict[str, str]:
        columns = {table.name_of(column): column for column in table.columns}
        kept = {role: columns[name] for role, name in self._first_roles.items() if name in columns}
        if plain(self._first_roles.get("user", "")) in VISITORS and "user" not in self._choices:
            kept.pop("user", None)  # users who have signed in may only come in a later part
        roles = assign_roles(table, self._choices | {role: table.columns.index(own) + 1 for role, own in kept.items()})
        self._first_roles = {role: table.name_of(column) for role, column in roles.items()} | self._first_roles
        return roles

    def take_evidence(self, table: Table) -> None:
        """Of each part, before any is read."""
        if not table.cells.is_empty():
            gather_evidence(table, self._roles(table), self._settings.evidence)

    def events(self, table: Table) -> pl.DataFrame:
        """Of the whole source, or of a part."""
        if table.cells.is_empty() and ",".join(table.names or ()) == HEADER:  # the export of a store without events
            return pl.DataFrame(schema={"user": pl.String, "item": pl.String})
        if table.cells.is_empty():
            raise DataError("it has no rows of events.")
        roles = self._roles(table)
        events = events_of(table, roles, roles.keys() - self._choices.keys(), self._settings)
        if self.description:
            self.description.add(table, roles, events)
        for note in table.notes:
            if note not in self._warned:
                self._warned.add(note)
                warn(f"{self.label}: {note}")
        return events.drop("label", strict=False)
