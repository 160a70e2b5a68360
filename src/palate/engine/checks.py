"""A caller's arguments, checked once on their way into the engine."""

import decimal
from typing import Any

from palate.data.features import check_kinds
from palate.data.ids import as_id, as_ids
from palate.data.limits import MAX_ATTRIBUTES, MAX_RATING
from palate.data.meanings import check_meanings, check_weights
from palate.errors import DataError, SettingError, brief, unknown
from palate.policies.base import OBJECTIVES
from palate.policies.registry import as_policy, is_registered
from palate.settings import MAX_SEED, number, whole, within
from palate.signals.history import REPEATS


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
    meanings: Any = None,
    catalogue_only: Any = None,
    public: Any = None,
    title: Any = None,
    ration: Any = None,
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
        given["weights"] = check_weights(weights)
    if kinds is not None:
        given["kinds"] = check_kinds(kinds)
    if meanings is not None:
        given["meanings"] = check_meanings(meanings)
    if catalogue_only is not None:
        if not isinstance(catalogue_only, bool):
            raise SettingError(f"catalogue_only must be true or false, not {brief(catalogue_only)}.")
        given["catalogue_only"] = catalogue_only
    if public is not None:
        given["public"] = as_ids("public", public, MAX_ATTRIBUTES, "attribute")
    if title is not None:
        given["title"] = as_id("title", title)
    if ration is not None:
        given["ration"] = number("ration", ration, 0, 10_000)
    return given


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
