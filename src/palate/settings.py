"""Frozen, validated settings, and the SPEC text that spells them: `seals:alpha=8000,period=1000`."""

import contextlib
import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar, dataclass_transform

from palate.errors import SettingError, brief, unknown

MAX_SEED = 2**63 - 1


def setting(default: Any, low: float = 0, high: float = 1e9) -> Any:
    """A numeric setting and the range, ends included, in which it is valid."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def whole(name: str, value: Any, low: float, high: float) -> int:
    """`value` as an int, if it is a whole number from `low` to `high`."""
    if not (within(value, low, high) and value == int(value)):
        raise SettingError(f"{name} must be a whole number from {low:,.0f} to {high:,.0f}, not {brief(value)}.")
    return int(value)


def number(name: str, value: Any, low: float, high: float) -> float:
    """`value` as a float, if it is a number from `low` to `high`."""
    if not within(value, low, high):
        raise SettingError(f"{name} must be a number from {low:g} to {high:g}, not {brief(value)}.")
    return float(value)


def within(value: Any, low: float, high: float) -> bool:
    """Whether `value` is a number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, int | float | numbers.Real):
        return False
    return not value < low and value <= high  # written so that NaN fails


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """A named algorithm. A subclass is a frozen dataclass whose fields are checked when it is made."""

    name: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, kw_only=True)

    def __new__(cls, /, **given: Any) -> Any:
        known = [field.name for field in dataclasses.fields(cls) if field.init]
        for key in given.keys() - known:
            raise unknown(f"{cls.name} setting", key, known)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            check = whole if field.type is int else number
            value = check(f"{self.name}'s {field.name}", getattr(self, field.name), *field.metadata["range"])
            object.__setattr__(self, field.name, value)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, defaults included."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.init}

    @property
    def spec(self) -> str:
        """The shortest SPEC that gives these settings."""
        changed = ",".join(
            f"{key}={str(value).removesuffix('.0')}"
            for key, value in self.settings.items()
            if value != self.__dataclass_fields__[key].default
        )
        return f"{self.name}:{changed}" if changed else self.name


S = TypeVar("S", bound=Settings)


def parse_spec(spec: str, what: str, registry: Mapping[str, type[S]]) -> S:
    """The settings that `name` or `name:key=value,key=value` spells."""
    name, _, rest = (part.strip() for part in spec.partition(":"))
    if name not in registry:
        raise unknown(what, name, registry)
    given: dict[str, Any] = {}
    for pair in filter(str.strip, rest.split(",")):
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise SettingError(f"{brief(pair)} is not key=value. Write {name}:key=value,key=value.")
        if key in given:
            raise SettingError(f"{brief(key)} is set twice in {brief(spec)}. Keep one.")
        given[key] = text
        with contextlib.suppress(ValueError):
            given[key] = float(text)
    return registry[name](**given)
