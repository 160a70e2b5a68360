"""Frozen, validated settings, and the SPEC text that spells them: `seals:alpha=8000,period=1000`."""

import contextlib
import dataclasses
import itertools
import numbers
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

from palate.errors import SettingError, brief, unknown

MAX_SEED = 2**63 - 1
MAX_TEXT = 10_000


class Span(NamedTuple):
    """Where `palate.tune` looks for a setting: by ratios, unless it starts at 0."""

    whole: bool
    low: float
    high: float


def setting(default: Any, low: float = 0, high: float = 1e9, search: tuple[float, float] | None = None) -> Any:
    """A numeric setting, the range in which it is valid, ends included, and the part that is worth a search.

    A default of None means "auto".
    """
    return dataclasses.field(default=default, metadata={"range": (low, high), "search": search})


def is_whole(field: dataclasses.Field[Any]) -> bool:
    return field.type in (int, int | None)


def choice(*options: Any) -> Any:
    """A setting with a few valid values, the first being the default."""
    return dataclasses.field(default=options[0], metadata={"options": options})


def text(default: str | None) -> Any:
    """A setting of free text, or of several names or members, which a SPEC joins with `+`."""
    return dataclasses.field(default=default, metadata={"text": True})


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "+".join(_as_member(each) for each in value) or "none"
    return _spell(value) if isinstance(value, float) else str(value)


def _as_member(given: Any) -> str:
    name, colon, pairs = (given.spec if isinstance(given, Settings) else str(given)).partition(":")
    return f"{name}({pairs.replace(',', ' ')})" if colon and "=" in pairs else name + colon + pairs


def member_specs(members: str) -> list[str]:
    """The SPECs in `als(factors=8 epochs=5)+content`."""
    found = re.findall(r"([^+(]+)(?:\((.*?)\)(?=\s*(?:\+|$)))?", members)
    return [name.strip() + ":" + re.sub(r"\s+(?=\w+=)", ",", pairs) for name, pairs in found]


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
            label, value = f"{self.name}'s {field.name}", getattr(self, field.name)
            if options := field.metadata.get("options"):
                spelled = {_spell(option): option for option in options}
                if _spell(value) not in spelled:
                    raise unknown(f"value of {label}", value, spelled)
                value = spelled[_spell(value)]
            elif field.default is None and _spell(value) == "auto":
                value = None
            elif "text" in field.metadata:
                if len(value := _as_text(value)) > MAX_TEXT:
                    raise SettingError(f"{label} has more than {MAX_TEXT:,} characters, which is the limit.")
            elif "range" in field.metadata:
                value = (whole if is_whole(field) else number)(label, value, *field.metadata["range"])
            object.__setattr__(self, field.name, value)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, defaults included."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.init}

    def spans(self) -> dict[str, Span]:
        """The settings that are worth a search."""
        fields = (field for field in dataclasses.fields(self) if field.init and field.metadata.get("search"))
        return {field.name: Span(is_whole(field), *field.metadata["search"]) for field in fields}

    def changes(self) -> list[str]:
        """`key=value` for each setting that is not at its default."""
        changed = [
            (key, value) for key, value in self.settings.items() if value != self.__dataclass_fields__[key].default
        ]
        return [f"{key}={value if isinstance(value, str) else _spell(value)}" for key, value in changed]

    @property
    def spec(self) -> str:
        """The shortest SPEC that gives these settings."""
        return f"{self.name}:{','.join(self.changes())}".removesuffix(":")


def _spell(value: Any) -> str:
    return "auto" if value is None else str(value).lower().removesuffix(".0")


S = TypeVar("S", bound=Settings)
T = TypeVar("T")


def parse_spec(spec: str, what: str, registry: Mapping[str, Callable[..., S]]) -> S:
    """The settings that `name` or `name:key=value,key=value` spells."""
    name, _, rest = (part.strip() for part in spec.partition(":"))
    if name not in registry:
        raise unknown(what, name, registry)
    return registry[name](**parse_pairs(rest, f"{name}:key=value,key=value"))


def parse_pairs(pairs: str, example: str) -> dict[str, Any]:
    """The numbers and words that `key=value,key=value` spells."""
    given: dict[str, Any] = {}
    for pair in filter(str.strip, pairs.split(",")):
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise SettingError(f"{brief(pair)} is not key=value. Write it like {example}.")
        if key in given:
            raise SettingError(f"{brief(key)} is set twice in {brief(pairs)}. Keep one.")
        given[key] = text
        with contextlib.suppress(ValueError):
            given[key] = float(text)
    return given


def labelled(given: Any, resolve: Callable[[Any], tuple[str, T]], what: str) -> dict[str, T]:
    """One thing or a list of them, each under the name that `resolve` gives it, numbered where names repeat."""
    found: dict[str, T] = {}
    for name, thing in map(resolve, given if isinstance(given, list | tuple) else [given]):
        labels = itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2)))
        found[next(label for label in labels if label not in found)] = thing
    if not found:
        raise SettingError(f"Give at least one {what}.")
    return found
