"""The attributes of items or of users, by row, and the `where` filters on them."""

import contextlib
import itertools
import math
import time
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from palate.data.attributes import spellings
from palate.data.dates import UNTIL, as_seconds, is_date, is_relative, seconds_from
from palate.data.features import paths_of
from palate.data.ids import Index, as_id
from palate.data.limits import MAX_NUMBER
from palate.data.ontology import NO_ONTOLOGY, Ontology
from palate.data.where import NO_REFERENTS, OR, ORDERS, Referents, Where, branches_of
from palate.errors import DataError, brief, unknown
from palate.kernels.arrays import Array

_DAY = 86_400
IDS = "item", "id"  # what a filter calls the ids, unless an attribute has that name


def _number(value: Any) -> float:
    """A date's is its seconds."""
    with contextlib.suppress(TypeError, ValueError):
        return float(value)
    return as_seconds(value)


def _present(now: int | None) -> int:
    return time.time_ns() // 1000 if now is None else now


def _texts(value: Any, ontology: Ontology) -> set[str]:
    """By which a filter finds it."""
    texts = spellings(value)
    return {
        *texts,
        *ontology.implied(texts),
        *(path for text in texts if " > " in text or "→" in text for path in paths_of(text)),
    }


class _Column:
    """An index of one attribute. In one that `ends` something, a date without a time includes that day."""

    def __init__(self, ontology: Ontology, ends: bool = False) -> None:
        self._ontology, self._ends = ontology, ends
        self.rows = defaultdict[str, set[int]](set)  # by spelling
        self.numbers: Array = np.zeros(0)
        self.changes = 0

    def reach(self, size: int) -> None:
        if size > len(self.numbers):
            self.numbers = np.append(self.numbers, np.full(size, math.nan))

    def change(self, row: int, old: Any, new: Any) -> None:
        for text in _texts(old, self._ontology):
            self.rows[text].discard(row)
            if not self.rows[text]:
                del self.rows[text]
        for text in _texts(new, self._ontology):
            self.rows[text].add(row)
        self.reach(row + 1)
        self.changes += 1
        self.numbers[row] = _number(new) + _DAY * (self._ends and is_date(new) and len(new) == len("2030-01-31"))

    def has(self, text: str, rows: Array, size: int) -> Array:
        """Which of some rows have a value."""
        if len(rows) < len(holders := self.rows.get(text, set())):
            return np.fromiter(map(holders.__contains__, rows.tolist()), bool, len(rows))
        return self.test("eq", text, size)[rows]

    def test(self, op: str, operand: Any, size: int) -> Array:
        self.reach(size)
        if op in ORDERS and not math.isnan(_number(operand)):
            if self.rows and np.isnan(self.numbers).all():
                needs = f"{op} needs numbers or ISO 8601 dates"
                raise DataError(f"{needs}, and the attribute holds text like {brief(min(self.rows))}.")
            return ORDERS[op](self.numbers[:size], _number(operand))
        texts = [text for text in self.rows if ORDERS[op](text, operand)] if op in ORDERS else spellings(operand)
        found = np.zeros(size, bool)
        for text in set(texts):
            found[list(self.rows.get(text, ()))] = True
            if is_date(text):
                found |= self.numbers[:size] == as_seconds(text)
        return ~found if op in ("ne", "not_in") else found


class Catalogue:
    def __init__(self, ids: Index, ontology: Ontology = NO_ONTOLOGY) -> None:
        self.ontology = ontology
        self._ids, self.is_complete = ids, False  # if it is, an item without a row is not on offer
        self.rows: dict[int, dict[str, Any]] = {}
        self.names = Counter[str]()  # every attribute that was ever set, and the rows that have it now
        self._closed: set[int] = set()  # hidden or sold out
        self._open: Array = np.zeros(0, bool)
        self._columns: dict[str, _Column] = {}  # made on first use

    def update(self, row: int, changes: dict[str, Any]) -> None:
        own = self.rows.setdefault(row, {})
        for name, value in changes.items():
            old = own.pop(name, None) if value is None else own.get(name)
            if value is not None:
                own[name] = value
            self.names[name] += (value is not None) - (old is not None)
            if name in self._columns:
                self._columns[name].change(row, old, value)
        closed = not own.get("available", True) or own.get("stock", 1) <= 0
        (self._closed.add if closed else self._closed.discard)(row)
        if row < len(self._open):
            self._open[row] = not closed

    def sell(self, row: int, quantity: float) -> float | None:
        """Returns the stock that is left, if the item has one."""
        if (stock := self.rows.get(row, {}).get("stock")) is not None:
            left = min(max(stock - quantity, -float(MAX_NUMBER)), float(MAX_NUMBER))
            self.update(row, {"stock": int(left) if left == int(left) and abs(left) < 2**53 else left})
            return left
        return None

    def set_complete(self, is_complete: bool) -> None:
        self.is_complete, self._open = is_complete, self._open[:0]

    def allowed(
        self, size: int, now: int | None, *filters: Where | None, referents: Referents = NO_REFERENTS
    ) -> Array | None:
        """For each of `size` rows, whether it is on offer `now` and meets the filters. None if all do."""
        expires = self.names[UNTIL] > 0
        if not (self._closed or self.is_complete or expires or any(filters)):
            return None
        if size > len(self._open):
            self._open = np.full(2 * size, not self.is_complete)
            self._open[list(self.rows) if self.is_complete else []] = True
            self._open[list(self._closed)] = False
        allowed = self._open[:size]
        if expires:
            (ends := self.column(UNTIL)).reach(size)
            allowed = allowed & ~(ends.numbers[:size] <= seconds_from("now", _present(now)))
        for where in filter(None, filters):
            allowed = allowed & self.matching(size, where, now, referents)
        return allowed

    def matching(self, size: int, where: Where, now: int | None = None, referents: Referents = NO_REFERENTS) -> Array:
        found = np.ones(size, bool)
        for name, tests in where.items():
            if name == OR and (branches := branches_of(where)):
                found &= np.logical_or.reduce([self.matching(size, own, now, referents) for own in branches])
                continue
            try:
                test = self._test_ids if self._means_ids(name) else self.column(name).test
                for op, operand in itertools.starmap(referents.resolve, tests.items()):
                    is_moving = op in ORDERS and is_relative(operand)
                    found &= test(op, seconds_from(operand, _present(now)) if is_moving else operand, size)
            except DataError as error:
                raise error.at(f"where.{name}") from None
        return found

    def _means_ids(self, name: str) -> bool:
        return name in IDS and name not in self.names

    def _test_ids(self, op: str, operand: Any, size: int) -> Array:
        if op in ORDERS:
            raise DataError(f"Ids are text and have no order, so they take eq, ne, in or not_in, and not {op}.")
        found = np.zeros(size, bool)
        found[self._ids.rows([as_id("item", id) for id in (operand if isinstance(operand, list) else [operand])])] = (
            True
        )
        found[len(self._ids) :] = False
        return ~found if op in ("ne", "not_in") else found

    def version(self, name: str) -> int:
        """It rises with each change to an attribute."""
        return 0 if self._means_ids(name) else self.column(name).changes

    def column(self, name: str, argument: str = "where") -> _Column:
        if name not in self._columns:
            if name not in self.names:
                raise DataError(str(unknown("attribute", name, list(self.names)[:50]))).at(f"{argument}.{name}")
            column = self._columns[name] = _Column(self.ontology, ends=name == UNTIL)
            for row, own in self.rows.items():
                column.change(row, None, own.get(name))
        return self._columns[name]
