"""A placement's settings, checked and in the form that is logged."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from palate.data.ids import as_id
from palate.data.limits import MAX_K
from palate.data.times import as_text, check_time
from palate.data.where import Where, check_where
from palate.errors import SettingError, brief, unknown
from palate.ranking.request_checks import check_cap
from palate.settings import number, whole
from palate.store.settings import REPEATS

MAX_PLACEMENTS = 200  # besides the built-in ones
MAX_BOOSTS = MAX_PINS = 50  # of one placement
MAX_BOOST = 1e6
_DAY = 86_400 * 10**6


class Placement(NamedTuple):
    source: str
    where: Where | None = None
    repeats: str | None = None  # None for the store's rule. In a search, None holds nothing back
    diversity: float | None = None
    cap: dict[str, int] | None = None
    boosts: list[dict[str, Any]] | None = None  # each has `where` and `by`, and maybe `from` and `until`
    pins: dict[str, Any] | None = None  # by position: its `item`, and maybe `from` and `until`; or a list of such
    value: str | None = None  # an attribute


BUILT_IN = {
    "home": Placement("home"),
    "similar": Placement("similar", repeats="always"),
    "together": Placement("together", repeats="always"),
    "trending": Placement("trending"),
    "new": Placement("new"),
    "buy-again": Placement("buy-again", repeats="always"),
    "search": Placement("search"),
    "viewed": Placement("viewed", repeats="always"),
}


BEST_SELLERS = "best-sellers"  # the source of a holdout's lists


def as_best_sellers(placement: Placement) -> Placement:
    """It keeps the rules of what may be shown, and the pins."""
    repeats = "always" if placement.source == "search" else None
    return Placement(BEST_SELLERS, placement.where, repeats, cap=placement.cap, pins=placement.pins)


def is_active(rule: Mapping[str, Any], time: int) -> bool:
    """Whether a boost or a pin holds at a time."""
    return ("from" not in rule or check_time(rule["from"]) <= time) and (
        "until" not in rule or time < check_time(rule["until"])
    )


def _check_date(given: Any, end: str) -> int:
    """As `until`, a day without a time stands for the end of that day, however it is spelled."""
    text = str(given).strip()
    if re.fullmatch(r"\d{1,8}|\d{4}-\d\d?", text):
        example = "2027-12-31" if end == "until" else "2027-01-01"
        raise SettingError(f"Which day is {end} {brief(given)}? Write it like {example}.")
    is_day = not re.search(r":|\dT\d|^[\d.]{9,}$", text) or bool(re.fullmatch(r"\d+\.\d+\.\d+", text))
    return check_time(given) + _DAY * (is_day and end == "until")


def _check_rule(what: str, given: Any, *required: str) -> dict[str, str]:
    """Returns its dates."""
    if not isinstance(given, Mapping) or not given.keys() >= set(required):
        raise SettingError(f"A {what} needs {' and '.join(required)}, unlike {brief(given)}.")
    for part in given.keys() - (parts := (*required, "from", "until")):
        raise unknown(f"part of a {what}", part, parts)
    times = {end: _check_date(given[end], end) for end in ("from", "until") if given.get(end) is not None}
    if len(times) == 2 and times["from"] >= times["until"]:
        raise SettingError(f"A {what} must start before it ends, unlike {brief(given)}.")
    return {end: as_text(time) for end, time in times.items()}


def _check_boosts(boosts: Any) -> list[dict[str, Any]]:
    if not isinstance(boosts, list | tuple) or len(boosts) > MAX_BOOSTS:
        raise SettingError(
            f"boosts must list at most {MAX_BOOSTS} rules, like [{{'where': {{'brand': 'acme'}}, 'by': 2}}]."
        )
    dates = [_check_rule("boost", boost, "where", "by") for boost in boosts]
    return [
        {"where": check_where(own["where"]), "by": number("A boost's by", own["by"], 0, MAX_BOOST)} | its_dates
        for own, its_dates in zip(boosts, dates, strict=True)
    ]


def _check_pin(given: Any) -> dict[str, str]:
    pin = given if isinstance(given, Mapping) else {"item": given}
    dates = _check_rule("pin", pin, "item")
    return {"item": as_id("pinned item", pin["item"])} | dates


def _check_pins(pins: Any) -> dict[str, Any]:
    listed = (
        {at: own if isinstance(own, list | tuple) else [own] for at, own in pins.items()}
        if isinstance(pins, Mapping)
        else None
    )
    if listed is None or sum(map(len, listed.values())) > MAX_PINS:
        raise SettingError(f"pins must map positions to at most {MAX_PINS} items, like {{1: 'mug'}}.")
    checked = defaultdict[int, list[dict[str, str]]](list)
    for place, given in listed.items():
        place = int(place) if re.fullmatch("[0-9]{1,9}", str(place)) else place
        checked[whole("A pin's position", place, 1, MAX_K)] += map(_check_pin, given)
    return {str(place): own if len(own) > 1 else own[0] for place, own in sorted(checked.items()) if own}


def _one_of(what: str, value: Any, valid: tuple[str, ...]) -> str:
    if value not in valid:
        raise unknown(what, value, valid)
    return value


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "like": lambda name: as_id("placement", name),
    "source": lambda source: _one_of("source", source, tuple(BUILT_IN)),
    "where": check_where,
    "repeats": lambda rule: _one_of("value of repeats", rule, REPEATS),
    "diversity": lambda share: number("diversity", share, 0, 1),
    "cap": check_cap,
    "boosts": _check_boosts,
    "pins": _check_pins,
    "value": lambda name: name and as_id("attribute name", name),
}


def check_placement(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the settings, and of `like`, that are not None. An empty one, such as `[]`, stands for none."""
    for name in given.keys() - _CHECKS.keys():
        raise unknown("setting of a placement", name, _CHECKS)
    return {name: _CHECKS[name](own) or None for name, own in given.items() if own is not None}
