"""The language of `where` filters. `catalogue.py` tests items against them."""

import operator
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from palate.data.attributes import as_scalar, spellings
from palate.data.dates import is_relative
from palate.data.ids import as_id
from palate.data.limits import MAX_ATTRIBUTES
from palate.errors import DataError, brief, unknown

MAX_CONDITIONS = 32  # attributes in a filter, and branches of an `$or`
MAX_TESTS, MAX_NESTING = 256, 3  # in a whole filter; and of `$or` within `$or`
OR = "$or"
ORDERS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
OPERATORS = ("eq", "ne", "in", "not_in", *ORDERS)
_REFERENCE = re.compile(r"\$(item|user)\.(.+)")

Where = dict[str, Any]
"""For each attribute, operators and their operands; and for `$or`, filters of which one must hold."""


def _operand(op: Any, operand: Any) -> Any:
    if op not in OPERATORS:
        raise unknown("operator", op, OPERATORS)
    if op not in ("in", "not_in"):
        return as_scalar(f"The operand of {op}", operand)
    operand = [operand] if isinstance(operand, str) and _REFERENCE.fullmatch(operand) else operand
    if not isinstance(operand, list | tuple | set) or len(operand) > MAX_ATTRIBUTES:
        raise DataError(f"{op} takes a list of at most {MAX_ATTRIBUTES:,} values, not {brief(operand)}.")
    return [as_scalar(f"A value of {op}", value) for value in operand]


def _branches(given: Any, depth: int) -> list[Where]:
    if not isinstance(given, list | tuple) or not 0 < len(given) <= MAX_CONDITIONS:
        raise DataError(f"{OR} takes 1 to {MAX_CONDITIONS} filters, like [{{'sale': true}}, {{'price': {{'lt': 5}}}}].")
    if depth == MAX_NESTING:
        raise DataError(f"{OR} may be nested {MAX_NESTING} deep, and here it is deeper.")
    return [check_where(branch, depth + 1) for branch in given]


def check_where(where: Any, depth: int = 0) -> Where:
    """A filter in full: a bare value means `eq`, and a bare list `in`."""
    if not isinstance(where, Mapping) or len(where) > MAX_CONDITIONS:
        raise DataError(
            f"where must map at most {MAX_CONDITIONS} attributes to conditions, like {{'genre': 'Comedy'}}."
        )
    checked: Where = {}
    for name, given in where.items():
        if name == OR:
            checked[OR] = _branches(given, depth)
            continue
        tests = given if isinstance(given, Mapping) else {"in" if isinstance(given, list | tuple) else "eq": given}
        if not tests:
            raise DataError(f"The condition on {brief(name)} is empty. Give a value, or one of {', '.join(OPERATORS)}.")
        checked[as_id("attribute name", name)] = {op: _operand(op, operand) for op, operand in tests.items()}
    if OR in checked and sum(1 for _ in tests_of(checked)) > MAX_TESTS:
        raise DataError(f"A filter may have {MAX_TESTS} conditions in all, and this one has more.")
    return checked


def branches_of(where: Where) -> list[Where]:
    """An attribute that an earlier release let be called `$or` has no list."""
    return where[OR] if isinstance(where.get(OR), list) else []


def tests_of(where: Where | None) -> Iterator[tuple[str, str, Any]]:
    """Each attribute, operator and operand, in any branch."""
    for name, tests in (where or {}).items():
        if isinstance(tests, list):
            yield from (test for branch in tests for test in tests_of(branch))
        else:
            yield from ((name, op, operand) for op, operand in tests.items())


def has_relative_time(where: Where) -> bool:
    return any(op in ORDERS and is_relative(operand) for _, op, operand in tests_of(where))


def _reference(value: Any) -> tuple[str, str] | None:
    found = _REFERENCE.fullmatch(value) if isinstance(value, str) and value[:1] == "$" else None
    return (found[1], found[2]) if found else None


def references_of(where: Where | None) -> list[tuple[str, str]]:
    """The side and the attribute of each operand like `$item.brand`."""
    values = (own for _, _, operand in tests_of(where) for own in (operand if isinstance(operand, list) else [operand]))
    return list(filter(None, map(_reference, values)))


class Referents(NamedTuple):
    """The attributes of the viewed item and of the user."""

    item: Mapping[str, Any] = {}
    user: Mapping[str, Any] = {}

    def value(self, side: str, name: str) -> Any:
        return getattr(self, side).get(name)

    def resolve(self, op: str, operand: Any) -> tuple[str, Any]:
        """A value that is missing equals nothing, and is neither more nor less than anything."""
        given = operand if isinstance(operand, list) else [operand]
        if not any(map(_reference, given)):
            return op, operand
        values = [self.value(*found) if (found := _reference(own)) else own for own in given]
        if op in ORDERS and isinstance(values[0], str | int | float):
            return op, values[0]
        return "not_in" if op in ("ne", "not_in") else "in", [] if op in ORDERS else [*filter(None, spellings(values))]


NO_REFERENTS = Referents()
