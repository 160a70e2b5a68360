"""Policies by name."""

from palate import policies
from palate.errors import SettingError, brief
from palate.policies.base import Policy
from palate.settings import parse_spec

POLICIES: dict[str, type[Policy]] = {
    policy.name: policy for policy in vars(policies).values() if isinstance(policy, type) and issubclass(policy, Policy)
}


def as_policy(given: object) -> Policy:
    """The policy that a SPEC spells, or `given` itself."""
    if isinstance(given, str):
        return parse_spec(given, "policy", POLICIES)
    if not isinstance(given, Policy):
        raise SettingError(
            f"{brief(given)} is not a policy. Give a name such as 'bayes-mf' or an object such as "
            "palate.policies.SeALS(). A simulation also takes your own object with `recommend` and `learn`."
        )
    return given
