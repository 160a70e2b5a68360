"""One side's attributes in a store: their values, their kinds, and the traits that the policy knows them by."""

import re
import weakref
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from palate.data.catalogue import Catalogue
from palate.data.dates import birth_attribute
from palate.data.features import SAMPLE, infer_kind, sampled
from palate.data.ids import Index
from palate.data.names import TITLES, plain
from palate.data.ontology import NO_ONTOLOGY, Ontology
from palate.kernels.arrays import Array, Ints
from palate.policies.feature_vocabulary import Vocabulary

_UNNAMED = re.compile(r"column\d+")  # of a file without a header
_WORDS = re.compile(r"(?!https?:).*[^\W\d]")


class _Products:
    """An item without a value is a product of its own, to which those belong whose value is its id."""

    def __init__(self, catalogue: "AttributeTable", ids: Index, name: str) -> None:
        self.name, self._rows, self._ids = name, catalogue.rows, ids.ids
        self._changed, self._firsts = catalogue.watch(self, [name]), dict[str, int]()
        self._by_row = np.zeros(1, np.uint32)

    def by_row(self, size: int) -> Ints:
        known = len(self._by_row) - 1
        if min(self._changed, default=known) < known:
            known, self._firsts = 0, {}
        self._changed.clear()
        if known + 1 != size:
            keys = ((row, self._rows.get(row, {}).get(self.name)) for row in range(known, size - 1))
            more = [
                self._firsts.setdefault(self._ids[row] if key in (None, "") else str(key), row) for row, key in keys
            ]
            self._by_row = np.append(self._by_row[:known], np.array([*more, size - 1], np.uint32))
        return self._by_row


class AttributeTable(Catalogue):
    """A kind that was not `chosen` is inferred again whenever the attribute's rows have doubled, up to a sample."""

    def __init__(
        self,
        ids: Index,
        chosen: Mapping[str, str] | None,
        saved: list[Any] | None = None,
        ontology: Ontology = NO_ONTOLOGY,
    ) -> None:
        super().__init__(ids, ontology)
        self._watchers = weakref.WeakKeyDictionary[object, tuple[Collection[str], set[int]]]()
        self.group: str | None = None  # the attribute that variants share
        self._products: _Products | None = None
        names, rows, traits, kinds, inferred_from, dropped = saved or ((), (), (), {}, {}, None)
        self._dropped = None if dropped is None else set[int](dropped)  # the rows that its feed lacks, if it has one
        self.vocabulary, self.kinds = Vocabulary(traits), dict[str, str](kinds)
        self._chosen, self._inferred_from = chosen or {}, dict[str, int](inferred_from)
        self.names.update(dict.fromkeys(names, 0))
        self.chosen_title: str | None = None
        self._titles: tuple[Any, list[str]] = None, []  # what they were found from, and the attributes that may be one
        for row, attributes in rows:
            self.update(row, attributes)

    def watch(self, watcher: object, names: Collection[str]) -> set[int]:
        """A set of all rows. While the watcher lives, a row is added again when one of those attributes changes."""
        self._watchers[watcher] = names, (changed := set(self.rows))
        return changed

    def update(self, row: int, changes: dict[str, Any]) -> None:
        for names, changed in self._watchers.values() if self._watchers else ():
            own = self.rows.get(row, {})
            if any(name in changes and changes[name] != own.get(name) for name in names):
                changed.add(row)
        super().update(row, changes)

    def change(self, changes: dict[int, dict[str, Any]]) -> list[int]:
        """Apply changes by row, and return the rows whose traits may differ now."""
        altered = {
            row: [name for name, value in own.items() if self.rows.get(row, {}).get(name) != value]
            for row, own in changes.items()
        }
        for row, own in changes.items():
            self.update(row, own)
        if self._dropped:
            self._dropped -= {row for row, own in changes.items() if "available" in own}
        before = self.kinds.copy()
        self._infer({name for names in altered.values() for name in names})
        rows = [row for row, names in altered.items() if any(self.kinds.get(name) != "ignore" for name in names)]
        if revised := {name for name, kind in before.items() if self.kinds[name] != kind}:
            rows += [row for row, own in self.rows.items() if not revised.isdisjoint(own)]
        return list(dict.fromkeys(rows))

    def replace(self, rows: list[int]) -> None:
        """Only these are on offer from now on. One that an earlier feed lacked is available again."""
        listed, dropped = set(rows), self._dropped or set()
        others = (row for row in range(len(self._ids)) if row not in listed)
        gone = {row for row in others if self.rows.get(row, {}).get("available", True)}
        back = dropped & listed
        self.change({row: {"available": False if row in gone else None} for row in sorted(gone | back)})
        self._dropped = (dropped - back) | gone
        self.set_complete(True)

    def set_complete(self, is_complete: bool) -> None:
        super().set_complete(is_complete or self._dropped is not None)

    def birth_dates(self, size: int) -> Array | None:
        """By row, if an attribute says how new each is. A row without one counts as the oldest."""
        name = birth_attribute([name for name, kind in self.kinds.items() if kind == "date" and self.names[name]])
        if name is None:
            return None
        (column := self.column(name)).reach(size)
        return np.nan_to_num(column.numbers[:size], nan=-np.inf)

    def _infer(self, names: set[str]) -> None:
        due = {name for name in names if 2 * self._inferred_from.get(name, 0) <= min(self.names[name], SAMPLE)}
        for name, values in sampled(self.rows.values(), due).items() if due else ():
            self.kinds[name] = self._chosen.get(name) or infer_kind(name, values)
        self._inferred_from |= {name: self.names[name] for name in due if name in self.kinds}

    def products(self, size: int) -> Ints | None:
        """For each item, and the spare row, the row of its product's first variant. None if there are no variants."""
        if not (self.group and self.names[self.group]):
            return None
        if not self._products or self._products.name != self.group:
            self._products = _Products(self, self._ids, self.group)
        return self._products.by_row(size)

    def title_names(self) -> list[str]:
        """The attributes that may say what a person would call a row, the likeliest first."""
        if self._titles[0] != (seen := (len(self.names), len(self.kinds), self.chosen_title)):
            by_name = [name for tier in TITLES for name in self.names if plain(name) in tier]
            unnamed = sorted(filter(_UNNAMED.fullmatch, self.names), key=lambda name: self.kinds.get(name) != "text")
            self._titles = seen, [*filter(None, [self.chosen_title]), *by_name, *unnamed]
        return self._titles[1]

    def title(self, row: int, among: Collection[str] | None = None) -> str | None:
        """What a person would call it, if its attributes say, or those `among` some."""
        own = self.rows.get(row, {})
        names = [name for name in self.title_names() if among is None or name in among]
        texts = ((name, str(own[name])) for name in names if own.get(name) not in (None, ""))
        return next((text[:120] for name, text in texts if not _UNNAMED.fullmatch(name) or _WORDS.match(text)), None)

    def as_json(self) -> list[Any]:
        """A copy of all of it, for a snapshot."""
        rows = [(row, own.copy()) for row, own in self.rows.items()]
        dropped = None if self._dropped is None else sorted(self._dropped)
        inferred = self.kinds.copy(), self._inferred_from.copy()
        return [list(self.names), rows, self.vocabulary.traits.copy(), *inferred, dropped]
