"""Attributes as features: the kind of each column, and the traits that a value of that kind has."""

import itertools
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any

from palate.data.attributes import spellings
from palate.data.dates import UNTIL, is_date
from palate.data.ids import as_id
from palate.data.limits import MAX_ATTRIBUTES
from palate.data.names import plain
from palate.data.ontology import NO_ONTOLOGY, Ontology
from palate.data.text import words
from palate.data.vectors import cells, is_packed
from palate.errors import SettingError, brief, unknown

KINDS = ("category", "list", "hierarchy", "number", "date", "text", "vector", "ignore")
SAMPLE = 1_000  # values from which a kind is inferred
MAX_CODES = 24  # distinct numbers that may be categories, as hours are
MAX_WORDS = 100  # distinct ones that a text is known by
FULL_STRENGTH = 8  # traits of one attribute; more than that share the strength, so that a long text drowns out nothing

Trait = tuple[str, str]
"""An attribute's name, and one thing that its value says: `("genre", "Comedy")`, `("price", "4 to 5")`."""

_STATUS = ("available", "stock", UNTIL)
_PROSE = ("title", "name", "description", "summary", "text")
_ID = re.compile(r"(?i:(?<![a-z])(id|gtin|ean|upc|isbn|mpn))$|[a-z](Id|ID)$")  # the name of a column of ids
_MOST_LEVELS = 16
_LEVELS = re.compile(r"\s*[>→]\s*")


def check_kinds(kinds: Any, names: Collection[str] | None = None) -> dict[str, str]:
    """A caller's choice of kinds. Given the `names` that exist, it refuses any other."""
    if not isinstance(kinds, Mapping) or len(kinds) > 2 * MAX_ATTRIBUTES:
        raise SettingError(f"kinds must map attributes to kinds, such as {{'zip': 'category'}}, not {brief(kinds)}.")
    checked = {as_id("attribute name", name): kind for name, kind in kinds.items()}
    for name, kind in checked.items():
        if kind not in KINDS:
            raise unknown("kind", kind, KINDS)
        if names is not None and name not in names:
            raise unknown("attribute", name, list(names)[:50])
    return checked


def sampled(
    rows: Iterable[Mapping[str, Any]], names: Collection[str] | None = None, most: int = SAMPLE
) -> dict[str, list[Any]]:
    """The first values of each attribute, or of those `names`."""
    samples: dict[str, list[Any]] = {}
    for row in rows:
        for name, value in row.items():
            wanted = value not in (None, "") and (names is None or name in names)
            if wanted and len(samples.setdefault(name, [])) < most:
                samples[name].append(value)
    return samples


def infer_kind(name: str, values: list[Any]) -> str:
    if any(map(is_packed, values)):
        return "vector"
    texts = [value for value in values if isinstance(value, str)]
    distinct = len(set(map(str, values)))
    if name in _STATUS or 2 * sum(text.startswith(("http://", "https://")) for text in texts) > len(values):
        return "ignore"
    if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        are_codes = _ID.search(name) or distinct <= min(MAX_CODES, len(values) / 5)
        return "category" if are_codes and all(isinstance(value, int) for value in values) else "number"
    if all(map(is_date, values)):
        return "date"
    if 5 * sum(" > " in text or "→" in text for text in texts) >= len(values):
        return "hierarchy"
    wordy = sum(len(words(text[:200].partition("|")[0])) for text in texts) / len(values)
    if plain(name).endswith(_PROSE[2:]) or plain(name) in _PROSE or wordy > (2.5 if 2 * distinct > len(values) else 6):
        return "text"
    return "list" if any(isinstance(value, list) or "|" in str(value) for value in values) else "category"


def as_number(value: Any) -> float:
    """NaN for anything that is no finite number."""
    try:
        return float(value) if math.isfinite(float(value)) else math.nan
    except (TypeError, ValueError):
        return math.nan


def _ranges(number: float) -> list[str]:
    """Ranges about a number, to 1, 2 and 3 digits. They need no other number, so a row's never change."""
    if not number:
        return ["0"]
    size, sign = abs(Decimal(f"{number:.12g}")), math.copysign(1, number)
    steps = [Decimal(1).scaleb(size.adjusted() - digit) for digit in range(3)]
    ends = [(steps[0], 10 * steps[0]), *((size // step * step, size // step * step + step) for step in steps)]
    return ["{:.12g} to {:.12g}".format(*sorted(sign * float(end) for end in pair)) for pair in ends]


def paths_of(text: str) -> list[str]:
    """`Gifts > Bag` is in `Gifts` too."""
    return list(itertools.accumulate(_LEVELS.split(text, _MOST_LEVELS), "{} > {}".format))


def traits(kind: str, value: Any, ontology: Ontology = NO_ONTOLOGY) -> list[str]:
    """What a value says, each thing once. A missing one says nothing."""
    if kind == "vector":
        return cells(value)
    found = [] if kind == "ignore" else [text for text in spellings(value) if text]
    if kind == "number":
        found = [text for number in map(as_number, found) if not math.isnan(number) for text in _ranges(number)]
    elif kind == "hierarchy":
        found = [path for text in found for path in paths_of(text)]
    elif kind == "date":
        found = [text[:digits] for text in filter(is_date, found) for digits in (4, 7)]  # its year, and its month
    elif kind == "text":
        text = " ".join(found)
        return list(dict.fromkeys(words(" ".join([*ontology.implied_within(text), text]))))[:MAX_WORDS]
    if kind not in ("number", "date"):
        found += ontology.implied(found)
    return list(dict.fromkeys(unicodedata.normalize("NFC", text) for text in found))


def row_traits(
    row: Mapping[str, Any], kinds: Mapping[str, str], ontology: Ontology = NO_ONTOLOGY
) -> dict[Trait, float]:
    """A row's traits, and their strengths."""
    each = ((name, traits(kinds.get(name, "ignore"), row[name], ontology)) for name in sorted(row))
    return {(name, trait): min(1.0, (FULL_STRENGTH / len(own)) ** 0.5) for name, own in each for trait in own}


def context_values(context: Mapping[str, Any]) -> dict[str, str]:
    """As text, so that a request's 3 or True and a file's are the same."""

    def spelled(value: Any) -> str:
        if isinstance(value, str):
            return value
        return str(value).lower().removesuffix(".0")

    return {name: spelled(value) for name, value in context.items() if value is not None}
