"""A setting of a placement, in a few words."""

from typing import Any

from palate.data.where import Where
from palate.ranking.placements.pins import listed_pins
from palate.ranking.placements.settings import Placement

_SIGNS = {"eq": "=", "ne": "≠", "lt": "<", "lte": "≤", "gt": ">", "gte": "≥", "in": " in ", "not_in": " not in "}
_LONGEST = 120  # characters


def _filter(where: Where) -> str:
    parts = []
    for name, tests in where.items():
        if isinstance(tests, list):
            parts.append(f"({' or '.join(map(_filter, tests))})")
        else:
            parts += [f"{name}{_SIGNS[op]}{operand}" for op, operand in tests.items()]
    return " and ".join(parts) or "all"


def described(name: str, value: Any) -> str:
    if not value:
        return f"no {name}"
    if name == "where":
        text = f"where {_filter(value)}"
    elif name == "boosts":
        text = "boosts " + "; ".join(f"{_filter(boost['where'] or {})} ×{boost['by']:g}" for boost in value)
    elif name == "pins":
        pins = listed_pins(Placement("home", pins=value))
        text = "pins " + "; ".join(f"{pin['item']} at {place + 1}" for place, pin in pins)
    elif name == "cap":
        text = "cap " + "; ".join(f"{attribute}={most}" for attribute, most in value.items())
    else:
        text = f"{name}={value}"
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"
