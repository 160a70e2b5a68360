"""A caller's arguments, checked once on their way into the engine."""

import decimal
from typing import Any

from palate.data.features import check_kinds
from palate.data.ids import as_id
from palate.data.limits import MAX_RATING
from palate.data.meanings import check_meanings, check_weights
from palate.data.options import Checks
from palate.errors import DataError, SettingError, brief
from palate.policies.custom import InMemory
from palate.policies.registry import as_policy, is_registered
from palate.settings import number, within
from palate.store.settings import StoreSettings


def _check_policy(given: Any) -> str:
    policy = as_policy(given)
    if isinstance(policy, InMemory) and given is policy:
        return policy.spec
    if policy.hindsight or not is_registered(policy):
        raise SettingError(f"{policy.name} runs only in simulations. A store can use 'auto', the default.")
    return policy.spec


def _check_ends(scale: Any) -> list[float]:
    ends = [number("scale", end, -MAX_RATING, MAX_RATING) for end in scale] if isinstance(scale, list | tuple) else []
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise SettingError(f"scale must be the lowest and the highest rating, such as (1, 5), not {brief(scale)}.")
    return ends


SETTING_CHECKS = Checks(
    StoreSettings,
    "setting",
    policy=_check_policy,
    scale=_check_ends,
    weights=check_weights,
    kinds=check_kinds,
    meanings=check_meanings,
    group=lambda name: as_id("group", name) if name != "" else None,
    encoder=lambda name: as_id("encoder", str(name)) if name != "" else None,
)


def check_settings(**given: Any) -> dict[str, Any]:
    """The store settings that were given, in their logged form."""
    return SETTING_CHECKS(given)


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
