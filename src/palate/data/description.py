"""How a source of events was understood, for `palate inspect` and `palate import` to show."""

import re
from collections import Counter
from typing import Any

import polars as pl

from palate.data.names import TIERS, TITLES, spellings_of
from palate.data.roles import clock_column, holds_kinds, holds_labels, holds_times, stand_in_for
from palate.data.table import Table

_ROWS = 5
_CONTEXTS = re.compile("^(device|browser|platform|region|country|city|language|referr?er|channel|campaign)")
_MONEY = re.compile("sales|amount|total|spen[dt]|paid|turnover")
_MOST_STARS = 10  # in size
_MANY_ZEROS = 0.05  # of the ratings


def _flag_for(table: Table, column: str, roles: dict[str, str]) -> str:
    """The one that is most likely to make use of a column."""
    values, name = table.sample(column), table.name_of(column)
    spellings, is_numeric = spellings_of(name), values.cast(pl.Float64, strict=False).null_count() == 0
    if not set[str]().union(*TITLES).isdisjoint(spellings):
        return "--items"
    if _CONTEXTS.search(spellings[0]):
        return "--context-column"
    if is_numeric and "value" not in roles and _MONEY.search(spellings[0]):
        return "--value-column"
    if spellings[0] in ("session", "sessionid") and "order" not in roles:
        return "--order-column"  # a session is then a basket
    is_on_a_scale = is_numeric and values.n_unique() > 1 and not spellings[-1].endswith("id")
    is_on_a_scale = is_on_a_scale and bool((values.cast(pl.Float64).abs() <= _MOST_STARS).all())
    by_name = (role for role, tiers in TIERS.items() if any(tier.intersection(spellings) for tier in tiers))
    by_values = {
        "time": holds_times(values),
        "kind": holds_kinds(values),
        "label": "rating" not in roles and holds_labels(values) and values.n_unique() == 2,
        "count": "count" not in roles and is_numeric and values.n_unique() > 20 and not spellings[-1].endswith("id"),
        "rating": "rating" not in roles and is_on_a_scale and not _MONEY.search(spellings[0]),
        "context": True,
    }
    return f"--{next(by_name, None) or next(role for role, fits in by_values.items() if fits)}-column"


class Description:
    """It takes in each part of a source in turn."""

    def __init__(self) -> None:
        self.columns: dict[str, list[str]] = {}  # by role
        self.left_out: dict[str, str] = {}  # each column, and the flag that would use it
        self.kinds, self.rows = Counter[str](), pl.DataFrame()
        self._ratings = Counter[str]()

    def add(self, table: Table, roles: dict[str, str], events: pl.DataFrame) -> None:
        if "rating" in events and "rating" not in roles and "value" in roles:
            roles = roles | {"rating": roles["value"]}
        if "count" in events and "count" not in roles and "value" in roles:
            roles = roles | {"count": roles["value"]}
        used = {role: [own, stand_in_for(table, role, own)] for role, own in roles.items() if role in events}
        used.get("time", []).append(clock_column(table, roles))
        self.columns = {
            role: [table.name_of(own) for own in given if own] for role, given in used.items()
        } | self.columns
        known = {*self.left_out, *(name for names in self.columns.values() for name in names)}
        for column in table.columns:
            if table.name_of(column) not in known and (table.names or len(table.sample(column))):
                self.left_out[table.name_of(column)] = _flag_for(table, column, roles)
        self.rows = self.rows if len(self.rows) else events.drop("label", strict=False).head(_ROWS)
        ratings = events["rating"] if "rating" in events else pl.Series(dtype=pl.Float64)
        if "kind" in events:
            self.kinds.update(dict(events["kind"].fill_null("click").value_counts().rows()))
        else:
            self.kinds += Counter(rating=ratings.count(), click=len(events) - ratings.count())
        ranges = {
            "negative": ratings < 0,
            "zero": ratings == 0,
            "low": ratings.is_between(0, 1, "right"),
            "high": ratings >= 3,
        }
        self._ratings.update({name: int(marks.sum()) for name, marks in ranges.items()}, all=ratings.count())

    def hints(self) -> list[str]:
        """What may have been meant otherwise."""
        found, ratings = [], self._ratings
        if (
            not ratings["negative"]
            and ratings["high"]
            and ratings["zero"] > max(2 * ratings["low"], _MANY_ZEROS * ratings["all"])
        ):
            share = ratings["zero"] / ratings["all"]
            found.append(f"{share:.0%} of the ratings are 0, the lowest. If 0 means unrated, give --unrated 0.")
        if "order" in self.columns and set(self.kinds) == {"click"} and "kind" not in self.columns:
            found.append(
                "The rows have orders, and count as clicks. If they are sales, import again with --event-kind purchase."
            )
        return found

    def as_json(self) -> dict[str, Any]:
        rows = self.rows.with_columns(pl.selectors.datetime().dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))
        return {
            "columns": {role: names[0] for role, names in self.columns.items()},
            "rows": rows.to_dicts(),
            "left_out": [{"column": name, "flag": flag} for name, flag in self.left_out.items()],
            "hints": self.hints(),
        }
