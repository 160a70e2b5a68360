"""A placement's settings, checked and in the form that is logged."""

import re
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
    pins: dict[str, dict[str, str]] | None = None  # by position: its `item`, and maybe `from` and `until`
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


def _check_rule(what: str, given: Any, *required: str) -> dict[str, str]:
    """Returns its dates. A bare date as `until` stands for the end of that day."""
    if not isinstance(given, Mapping) or not given.keys() >= set(required):
        raise SettingError(f"A {what} needs {' and '.join(required)}, unlike {brief(given)}.")
    for part in given.keys() - (parts := (*required, "from", "until")):
        raise unknown(f"part of a {what}", part, parts)
    times = {end: check_time(given[end]) for end in ("from", "until") if given.get(end) is not None}
    if re.fullmatch(r"\d{4}-\d\d-\d\d", str(given.get("until"))):
        times["until"] += _DAY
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


def _check_pins(pins: Any) -> dict[str, dict[str, str]]:
    if not isinstance(pins, Mapping) or len(pins) > MAX_PINS:
        raise SettingError(f"pins must map at most {MAX_PINS} positions to items, like {{1: 'mug'}}.")
    checked = {}
    for place, given in pins.items():
        pin = given if isinstance(given, Mapping) else {"item": given}
        dates, place = _check_rule("pin", pin, "item"), int(place) if re.fullmatch("[0-9]{1,9}", str(place)) else place
        checked[whole("A pin's position", place, 1, MAX_K)] = {"item": as_id("pinned item", pin["item"])} | dates
    return {str(place): pin for place, pin in sorted(checked.items())}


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
