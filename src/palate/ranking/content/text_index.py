"""Searching some attributes of a catalogue, with SQLite's FTS5 in memory.

FTS5 stems English words and ranks by BM25. Its statistics stay exact as rows come and go, so an index that followed
the changes answers as a new one does. It is only ever asked for one quoted word, so no query is syntax.
"""

import bisect
import functools
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from palate.data.attributes import spellings
from palate.data.text import is_unspaced, plain_words
from palate.kernels.arrays import Floats, Ints
from palate.policies.attribute_table import AttributeTable

_WEIGHTS = "3.0, 1.0, 0.5, 0.0"  # of the title, the other attributes, the ontology's terms, and the unstemmed words
_POWER = 4.0  # of BM25. A title that is twice as long is then about half as likely to be meant
_UNSTEMMED = "0"  # ends a word that the stemmer is to leave as it is
_COMPLETIONS = 20  # of a prefix: the commonest words
_STEM_COST, _PREFIX_COST = 2.0, 4.0  # in logits, beside the word as it was typed
_SHORTEST_PREFIX, _SHORTEST_MISTYPED, _LONGEST_MISTYPED = 2, 3, 30  # characters
_INSERT = "INSERT INTO items (rowid, title, other, implied, unstemmed) VALUES (?, ?, ?, ?, ?)"
_KEPT_WORDS = 512  # whose matches are remembered


class Matches(NamedTuple):
    """By row, in order."""

    rows: Ints
    words: Ints  # of the query that each has
    relevance: Floats  # a sum of logarithms, which is 0 for an item that is the best for each of those words


def _edits(word: str, letters: Collection[str]) -> Iterator[str]:
    """With one letter dropped, added, changed, or swapped with the next."""
    for at in range(len(word) + 1):
        before, after = word[:at], word[at:]
        yield before + after[1:]
        yield before + after[1:2] + after[:1] + after[2:]
        for letter in letters:
            yield before + letter + after
            yield before + letter + after[1:]


class TextIndex:
    def __init__(self, catalogue: AttributeTable, names: tuple[str, ...], titles: tuple[str, ...]) -> None:
        self.names, self.titles, self._catalogue = names, titles, catalogue
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        columns = "title, other, implied, unstemmed"
        self._db.execute(f"CREATE VIRTUAL TABLE items USING fts5({columns}, tokenize='porter ascii')")
        self._counts, self._letters = Counter[str](), set[str]()  # of the words as they are spelled
        self._sorted: list[str] = []
        self._changed = catalogue.watch(self, names)
        self._of_word = functools.lru_cache(_KEPT_WORDS)(self._find)

    def __del__(self) -> None:
        self._db.close()

    def _columns(self, row: int) -> list[str]:
        own = self._catalogue.rows.get(row, {})
        title, other = (
            " | ".join(text for name in self.names if (name in self.titles) == is_title for text in _texts(own, name))
            for is_title in (True, False)
        )
        implied = " ".join(self._catalogue.ontology.implied_within(f"{title} {other}"))
        return [" ".join(plain_words(text)) for text in (title, other, implied)]

    def update(self) -> None:
        """Take in the rows that have changed."""
        if not self._changed:
            return
        added = set[str]()
        with self._db:
            for row in sorted(self._changed):
                for old in self._db.execute(
                    "SELECT title, other, implied FROM items WHERE rowid = ?", [row]
                ).fetchall():
                    self._counts.subtract(set(" ".join(old).split()))
                    self._db.execute("DELETE FROM items WHERE rowid = ?", [row])
                if own := set(" ".join(columns := self._columns(row)).split()):
                    added.update(word for word in own if word not in self._counts)
                    self._counts.update(own)
                    self._db.execute(_INSERT, [row, *columns, " ".join(word + _UNSTEMMED for word in own)])
        self._sorted += sorted(added)
        self._sorted.sort()
        self._letters.update(letter for word in added if not is_unspaced(word) for letter in word)
        self._changed.clear()
        self._of_word.cache_clear()

    def _bm25(self, word: str) -> tuple[Ints, Floats]:
        """The rows that have a word or its stem, and the logarithm of each one's score over the best."""
        query = f"SELECT rowid, -bm25(items, {_WEIGHTS}) FROM items WHERE items MATCH ?"
        matches = self._db.execute(query, [f'- unstemmed : "{word}"'])
        found = np.fromiter(matches, [("row", np.uint32), ("score", float)])
        return found["row"], _POWER * np.log(found["score"] / found["score"].max(initial=1e-300))

    def _as_typed(self, word: str) -> tuple[Ints, Floats]:
        """Rows that have only other forms of it come after those that have this one."""
        rows, scores = self._bm25(word)
        if 0 < self._counts.get(word, 0) < len(rows):
            query = "SELECT rowid FROM items WHERE items MATCH ?"
            exact = [row for (row,) in self._db.execute(query, [f'unstemmed : "{word}{_UNSTEMMED}"'])]
            scores -= _STEM_COST * ~np.isin(rows, exact)
        return rows, scores

    def _completions(self, prefix: str) -> list[str]:
        if len(prefix) < _SHORTEST_PREFIX or is_unspaced(prefix):
            return []
        first, last = (bisect.bisect_right(self._sorted, end) for end in (prefix, prefix + "\U0010ffff"))
        longer = sorted(self._sorted[first:last], key=self._counts.__getitem__, reverse=True)[:_COMPLETIONS]
        return [word for word in longer if self._counts[word]]

    def _corrections(self, word: str) -> list[str]:
        if not _SHORTEST_MISTYPED <= len(word) <= _LONGEST_MISTYPED or is_unspaced(word) or word.isdecimal():
            return []
        forms = {word, word.removesuffix("s")}
        return sorted({edit for form in forms for edit in _edits(form, self._letters) if self._counts.get(edit)})

    def _find(self, word: str) -> tuple[Ints, Floats]:
        """Other spellings are tried only for a word that no item has."""
        exact = self._as_typed(word)
        others = self._completions(word) + ([] if len(exact[0]) else self._corrections(word))
        cost = _PREFIX_COST if len(exact[0]) else 0.0
        parts = [exact, *((rows, scores - cost) for rows, scores in map(self._as_typed, others))]
        rows, scores = map(np.concatenate, zip(*parts, strict=True))
        best = np.lexsort((-scores, rows))
        rows, firsts = np.unique(rows[best], return_index=True)
        return rows, scores[best][firsts]

    def search(self, words: list[str]) -> Matches:
        self.update()
        found = [self._of_word(word) for word in dict.fromkeys(words)] or [(np.zeros(0, np.uint32), np.zeros(0))]
        rows, scores = map(np.concatenate, zip(*found, strict=True))
        rows, places, counts = np.unique(rows, return_inverse=True, return_counts=True)
        return Matches(rows, counts, np.bincount(places, scores, len(rows)).astype(float))


def _texts(row: dict[str, object], name: str) -> list[str]:
    return [] if isinstance(row.get(name), bool) else spellings(row.get(name))
