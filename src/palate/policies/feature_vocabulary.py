"""From attributes by name to the numbered traits that a policy is told of."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from palate.data.features import Trait, row_traits, traits
from palate.data.ontology import NO_ONTOLOGY, Ontology
from palate.kernels.links import Context, Descriptions, FeatureCapacity
from palate.kernels.sparse import sparse

# Of a context's names, and of each name's values: how many are learned from at once, and how many at most.
FREE_NAMES, MOST_NAMES, FREE_VALUES, MOST_VALUES = 32, 128, 200, 2_000
SIGHTINGS = 5  # that a further one needs, so that ids and other one-offs leave room for what recurs
_MOST_WAITING = 20_000


class Vocabulary:
    """The traits and attributes of users, of items or of contexts, numbered in order of arrival."""

    def __init__(self, known: Iterable[Trait] = ()) -> None:
        self.traits = list[Trait]()
        self._numbers: dict[Trait, int] = {}
        self._attributes: dict[str, int] = {}
        for name, value in known:
            self.add((name, value))

    def capacity(self, links: int) -> FeatureCapacity:
        return FeatureCapacity(len(self._attributes), len(self.traits), links)

    def add(self, trait: Trait) -> int:
        number = self._numbers.setdefault(trait, len(self.traits))
        if number == len(self.traits):
            self.traits.append(trait)
            self._attributes.setdefault(trait[0], len(self._attributes))
        return number

    def describe(
        self, rows: Mapping[int, Mapping[str, Any]], kinds: Mapping[str, str], ontology: Ontology = NO_ONTOLOGY
    ) -> Descriptions:
        starts, numbers, strengths, attributes = [0], list[int](), list[float](), list[int]()
        for row in rows.values():
            own = row_traits(row, kinds, ontology)
            numbers += map(self.add, own)
            strengths += own.values()
            attributes += [self._attributes[name] for name, _ in own]
            starts.append(len(numbers))
        cells = sparse(np.array(starts), np.array(numbers), np.array(strengths))
        return Descriptions(np.array(list(rows), np.int64), cells, np.array(attributes, np.uint32))


class ContextVocabulary(Vocabulary):
    """Any caller can make up names and values, so there is room for only so many."""

    def __init__(self, known: Iterable[Trait] = (), waiting: Iterable[tuple[list[str], int]] = ()) -> None:
        super().__init__(known)
        self._values = Counter(name for name, _ in self.traits)
        self._waiting = {tuple(key): sightings for key, sightings in waiting}

    def as_json(self) -> list[Any]:
        return [self.traits.copy(), list(self._waiting.items())]

    def _admits(self, key: tuple[str, ...], taken: int, free: int, most: int) -> bool:
        if not free <= taken < most:
            return taken < free
        if (sightings := self._waiting.pop(key, 0) + 1) < SIGHTINGS:
            if len(self._waiting) >= _MOST_WAITING:
                self._waiting = dict(list(self._waiting.items())[_MOST_WAITING // 2 :])  # those seen last
            self._waiting[key] = sightings
        return sightings >= SIGHTINGS

    def _admit(self, name: str, values: list[str]) -> None:
        if name in self._attributes or self._admits((name,), len(self._attributes), FREE_NAMES, MOST_NAMES):
            for trait in ((name, value) for value in values):
                if trait not in self._numbers and self._admits(trait, self._values[name], FREE_VALUES, MOST_VALUES):
                    self._values[name] += 1
                    self.add(trait)

    def context(self, values: Mapping[str, Any], learn: bool) -> Context:
        """A request's context. Traits that are new may be numbered if it is to `learn`, and else are left out."""
        given = {name: _circumstances(values[name]) for name in sorted(values)}
        for name, own in given.items() if learn else ():
            self._admit(name, own)
        found = [(name, trait) for name, own in given.items() for trait in own if (name, trait) in self._numbers]
        numbers, places = list(map(self.add, found)), {name: at for at, name in enumerate(dict(found))}
        parts = numbers, [places[name] for name, _ in found], [self._attributes[name] for name in places]
        return Context(*(np.array(part, np.int64) for part in parts))


@functools.lru_cache(maxsize=4096, typed=True)
def _circumstances(value: Any) -> list[str]:
    """A number is known to one digit and to two, so that the hour 14 is itself, and also like 15."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return (traits("number", value)[1:3] or ["0"]) if is_number else traits("list", str(value).lower()[:200])[:8]
