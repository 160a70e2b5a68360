"""A caller's arguments, checked once on their way into the engine."""

import contextlib
import datetime
import decimal
from collections.abc import Mapping
from typing import Any

import polars as pl

from palate.data.features import check_kinds
from palate.data.ids import as_id
from palate.data.limits import EARLIEST, LATEST, MAX_RATING
from palate.data.times import parse_times
from palate.errors import DataError, SettingError, brief, unknown
from palate.policies.base import OBJECTIVES
from palate.policies.registry import as_policy, is_registered
from palate.settings import MAX_SEED, number, whole, within
from palate.signals.history import REPEATS

_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)


def check_settings(
    policy: Any = None,
    seed: Any = None,
    scale: Any = None,
    repeats: Any = None,
    rest: Any = None,
    objective: Any = None,
    explore: Any = None,
    weights: Any = None,
    kinds: Any = None,
) -> dict[str, Any]:
    """The store settings that were given, in their logged form."""
    given: dict[str, Any] = {}
    if policy is not None:
        policy = as_policy(policy)
        if policy.hindsight or not is_registered(policy):
            raise SettingError(f"{policy.name} runs only in simulations. A store can use 'auto', the default.")
        given["policy"] = policy.spec
    if seed is not None:
        given["seed"] = whole("seed", seed, 0, MAX_SEED)
    if scale is not None:
        ends = (
            [number("scale", end, -MAX_RATING, MAX_RATING) for end in scale] if isinstance(scale, list | tuple) else []
        )
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise SettingError(f"scale must be the lowest and the highest rating, such as (1, 5), not {brief(scale)}.")
        given["scale"] = ends
    if repeats is not None:
        if repeats not in REPEATS:
            raise unknown("value of repeats", repeats, REPEATS)
        given["repeats"] = repeats
    if rest is not None:
        given["rest"] = whole("rest", rest, 0, 10**6)
    if objective is not None:
        if objective not in OBJECTIVES:
            raise unknown("objective", objective, OBJECTIVES)
        given["objective"] = objective
    if explore is not None:
        given["explore"] = number("explore", explore, 0, 1)
    if weights is not None:
        if not isinstance(weights, Mapping):
            raise SettingError(f"weights must map kinds to numbers, such as {{'purchase': 3}}, not {brief(weights)}.")
        given["weights"] = {check_kind(kind): number("a weight", weight, 0, 1e6) for kind, weight in weights.items()}
    if kinds is not None:
        given["kinds"] = check_kinds(kinds)
    return given


def check_kind(kind: Any) -> str:
    return as_id("kind", as_id("kind", kind).lower())  # some letters take two in lower case


def check_amount(what: str, value: Any, limit: float = MAX_RATING) -> float:
    """A rating or a count as a float."""
    if isinstance(value, decimal.Decimal) and value.is_finite():
        value = float(value)
    if not within(value, -limit, limit):
        raise DataError(f"A {what} must be a number within ±{limit:,.0f}, not {brief(value)}.")
    return float(value)


def check_scale(scale: list[float] | None, *ratings: Any) -> None:
    for rating in ratings:
        if scale and rating is not None and not scale[0] <= rating <= scale[1]:
            raise DataError(
                f"The rating {rating:g} is outside this store's scale of {scale[0]:g} to {scale[1]:g}. "
                "Mend it, or open the store with a wider scale."
            ).at("rating")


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
