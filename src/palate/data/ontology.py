"""Terms that are kinds of others, or the same as others: a mug is drinkware, and a sofa is a couch."""

import graphlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from palate.data.ids import as_id
from palate.data.text import plain_words
from palate.errors import DataError, brief

RELATIONS = "is_a", "same_as"
MAX_STATEMENTS = 20_000
MAX_IMPLIED = 100  # terms, by one term
_LONGEST_PHRASE = 4  # words of a term that is looked for within a text

Statements = list[list[str]]
"""Each is a term, a relation and another term."""


def _key(term: str) -> str:
    return " ".join(plain_words(term))


class Ontology:
    """Case and accents do not count, and a plural in -s or -es is its singular."""

    def __init__(self, statements: Statements | None = None) -> None:
        keyed = [(_key(term), relation, _key(other)) for term, relation, other in statements or ()]
        synonyms = DisjointSet(key for term, _, other in keyed for key in (term, other))
        for term, relation, other in keyed:
            if relation == "same_as":
                synonyms.merge(term, other)
        spelled, parents = defaultdict[str, set[str]](set), {synonyms[key]: set[str]() for key in synonyms}
        for term, relation, other in statements or ():
            own, others = synonyms[_key(term)], synonyms[_key(other)]
            spelled[own].add(term)
            spelled[others].add(other)
            if relation == "is_a":
                parents[own].add(others)
        try:
            order = list(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            circle = " is_a ".join(map(brief, error.args[1][::-1][:10]))
            raise DataError(f"The ontology has a cycle: {circle}. Remove one of those rows.") from None
        for key in order:
            spelled[key].update(*(spelled[parent] for parent in parents[key]))
            if len(spelled[key]) > MAX_IMPLIED:
                raise DataError(f"The term {brief(key)} implies over {MAX_IMPLIED} others, which is the limit.")
        self._implied = {key: sorted(spelled[synonyms[key]]) for key in synonyms}

    def __bool__(self) -> bool:
        return bool(self._implied)

    def _of_key(self, key: str) -> list[str]:
        forms = key, key.removesuffix("s"), key.removesuffix("es")
        return next((self._implied[form] for form in forms if form in self._implied), [])

    def implied(self, values: Iterable[str]) -> list[str]:
        """By whole values, or by any level of a hierarchy. The terms are spelled as the ontology has them."""
        levels = (level for value in values for level in value.split(" > ")) if self else ()
        return [term for level in levels for term in self._of_key(_key(level))]

    def implied_within(self, text: str) -> list[str]:
        """By any word or phrase of a text."""
        own = plain_words(text) if self else []
        spans = itertools.product(range(len(own)), range(1, _LONGEST_PHRASE + 1))
        phrases = dict.fromkeys(" ".join(own[first : first + length]) for first, length in spans)
        return list(dict.fromkeys(term for phrase in phrases for term in self._of_key(phrase)))


NO_ONTOLOGY = Ontology()


def statements_of(row: Any) -> Statements:
    given = {name: cell for name, cell in row.items() if cell not in (None, "")} if isinstance(row, Mapping) else {}
    if "term" not in given or len(given) < 2 or not given.keys() <= {"term", *RELATIONS}:
        raise DataError(f"A row of an ontology has a term, and is_a or same_as, unlike {brief(row)}.")
    statements = []
    for relation in RELATIONS:
        cell = given.get(relation, [])
        for other in cell if isinstance(cell, list | tuple) else filter(str.strip, str(cell).split("|")):
            terms = as_id("term", given["term"]), as_id("term", other)
            if not all(map(_key, terms)):
                raise DataError(f"A term needs a letter or a digit, unlike one in {brief(row)}.")
            statements.append([terms[0], relation, terms[1]])
    return statements


def check_ontology(rows: Any) -> Statements:
    """From rows like `{"term": "mug", "is_a": "drinkware"}`. A relation may have a list of terms."""
    if not isinstance(rows, Sequence) or isinstance(rows, str):
        raise DataError("An ontology is a list of rows, like [{'term': 'mug', 'is_a': 'drinkware'}].")
    statements: Statements = []
    for row in rows:
        statements += statements_of(row)
        if len(statements) > MAX_STATEMENTS:
            raise DataError(f"An ontology may have {MAX_STATEMENTS:,} relations, and this one has more.")
    Ontology(statements)
    return statements
