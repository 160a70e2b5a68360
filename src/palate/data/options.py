"""Checking what a caller gave for the fields of a declaration."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from palate.data.ids import as_id, as_ids
from palate.errors import SettingError, brief, unknown
from palate.options import Field, fields_of
from palate.settings import number, whole

Check = Callable[[Any], Any]


def _check_by_kind(name: str, field: Field, value: Any) -> Any:
    kind, option = field
    if isinstance(value, str) and value in option.choices:
        return value
    if option.low is not None and option.high is not None:
        return (number if kind is float else whole)(name, value, option.low, option.high)
    if option.choices:
        raise unknown(f"value of {name}", value, option.choices)
    if kind is bool:
        if value not in (True, False):
            raise SettingError(f"{name} must be true or false, not {brief(value)}.")
        return bool(value)
    if kind == list[str] and option.high:
        return as_ids(name, value, int(option.high), "attribute" if option.metavar == "NAME" else "item")
    return as_id(name, value)


class Checks:
    """A field is checked by its type and its `Option`, unless it has a check of its own."""

    def __init__(self, declaration: type, what: str, **own: Check) -> None:
        self.fields, self._what = fields_of(declaration), what
        self.by_name = {
            name: functools.partial(_check_by_kind, name, field) for name, field in self.fields.items()
        } | own

    def __call__(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The values that are not None, in the form that is logged."""
        for name in given.keys() - self.fields.keys():
            raise unknown(self._what, name, self.fields)
        return {name: self.by_name[name](value) for name, value in given.items() if value is not None}
