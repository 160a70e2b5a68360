"""Policies by name."""

import functools
from collections.abc import Callable

from palate import policies
from palate.errors import SettingError, brief
from palate.models import Model
from palate.models.base import MODELS
from palate.policies.base import Policy
from palate.policies.custom import IN_MEMORY
from palate.policies.refit import Refit
from palate.settings import parse_spec

POLICIES: dict[str, Callable[..., Policy]] = {
    policy.name: policy
    for policy in vars(policies).values()
    if isinstance(policy, type) and issubclass(policy, Policy) and policy is not Refit
} | {name: functools.partial(Refit.of, name) for name in MODELS}


def is_registered(policy: Policy) -> bool:
    """Whether its SPEC gives it back, as a store's log needs."""
    return policy.spec.partition(":")[0] in POLICIES and as_policy(policy.spec) == policy


def as_policy(given: object) -> Policy:
    """The policy that a SPEC spells, the one that refits a model, or `given` itself."""
    if isinstance(given, str):
        return IN_MEMORY.get(given) or parse_spec(given, "policy", POLICIES)
    if isinstance(given, Model):
        return Refit(model=given)
    if not isinstance(given, Policy):
        raise SettingError(
            f"{brief(given)} is not a policy. Give a name such as 'bayes-mf' or an object such as "
            "palate.policies.SeALS(). "
            "A simulation, a backtest and an engine in memory also take your own object with `recommend` and `learn`."
        )
    return given
