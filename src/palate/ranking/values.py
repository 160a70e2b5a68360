"""Ranking the values of an attribute, such as brands: by their best items, and by the clicks on the values."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from palate.data.attributes import spellings
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import CLICKED, SKIPPED, UNSEEN
from palate.policies.attribute_table import AttributeTable

_BEST_ITEMS = 10  # of a value, whose chances add up
_PRIOR_CLICKS = 5.0  # that every value starts with, and is expected to have had
_OWN_ITEM, _OWN_CLICK, _OWN_SKIP = 1.0, 3.0, 0.3  # how much each raises or lowers a value for its user
EVERYONE = -1  # as a user's row


class ValueClicks:
    """By attribute, user and value: clicks and skips."""

    def __init__(self, saved: list[Any] | None = None) -> None:
        self._counts = defaultdict[tuple[str, int], dict[str, list[int]]](dict)
        self._counts.update({(name, user): counts for name, user, counts in saved or ()})

    def as_json(self) -> list[Any]:
        return [(*key, {value: own.copy() for value, own in counts.items()}) for key, counts in self._counts.items()]

    def note(self, name: str, user: int, value: str, outcome: int, earlier: int) -> None:
        if outcome not in (earlier, UNSEEN):
            counts = self._counts[name, user].setdefault(value, [0, 0])
            counts[0] += outcome == CLICKED
            counts[1] += (outcome == SKIPPED) - (earlier == SKIPPED)

    def merge(self, visitor: int, user: int, names: list[str]) -> None:
        for name in names:
            for value, theirs in self._counts.pop((name, visitor), {}).items():
                own = self._counts[name, user].get(value, (0, 0))
                self._counts[name, user][value] = [own[0] + theirs[0], own[1] + theirs[1]]

    def lifts(self, name: str, user: int, values: list[str]) -> Floats:
        """The logarithm of what each value's chance is multiplied by."""
        crowd, own = (self._counts.get((name, row), {}) for row in (EVERYONE, user))
        rate = sum(clicks for clicks, _ in crowd.values()) / max(sum(map(sum, crowd.values())), 1)

        def lift(value: str) -> float:
            (clicks, skips), (own_clicks, own_skips) = crowd.get(value, (0, 0)), own.get(value, (0, 0))
            of_crowd = (clicks + _PRIOR_CLICKS) / (rate * (clicks + skips) + _PRIOR_CLICKS)
            return math.log(of_crowd * (1 + _OWN_CLICK * own_clicks) / (1 + _OWN_SKIP * own_skips))

        return np.array(list(map(lift, values)))


def values_of(catalogue: AttributeTable, name: str, row: int) -> list[str]:
    return [text for text in dict.fromkeys(spellings(catalogue.rows.get(row, {}).get(name))) if text]


def by_value(
    catalogue: AttributeTable, name: str, rows: Ints, chances: Floats, own: Ints
) -> tuple[list[str], Ints, Floats]:
    """The values that some rows have, the place of the best row of each, and its score.

    `chances` and the scores are logarithms. `own` are the items that the user has chosen.
    """
    places = defaultdict[str, list[int]](list)
    order = np.argsort(-chances, kind="stable")
    for place, row in zip(order.tolist(), rows[order].tolist(), strict=True):
        for value in values_of(catalogue, name, row):
            places[value].append(place)
    chosen = defaultdict[str, int](int)
    for row in own.tolist():
        for value in values_of(catalogue, name, row):
            chosen[value] += 1
    scores = [
        np.logaddexp.reduce(chances[best[:_BEST_ITEMS]]) + math.log1p(_OWN_ITEM * chosen[value])
        for value, best in places.items()
    ]
    return list(places), np.array([best[0] for best in places.values()], np.int64), np.array(scores, float)
