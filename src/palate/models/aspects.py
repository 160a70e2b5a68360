"""Aspects: what reviews talk about, such as the price or the recipes (Guigue's lecture; Zhang and others 2014).

A user cares about the aspects that they mention. An item is as good in an aspect as the stars of the reviews that
mention it, beside their writers' usual stars. Aspects are told from other words by their English neighbours.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import scipy.sparse

from palate.data.names import CONTEXT
from palate.data.text import words
from palate.extras import require
from palate.models.training import Training

_BEFORE_A_NOUN = {"the", "its", "their", "good", "great", "bad", "poor", "nice", "excellent", "terrible", "many"}
_LEAST_SHARE, _FEWEST_REVIEWS = 0.15, 5  # with a word, that have it between one of those and a stop word
_MOST_COMMON = 0.3  # the share of reviews above which a word just names the kind of product
_MOST_ASPECTS = 300
_SHRINKAGE = 2.0  # reviews, that every aspect of an item starts with at the usual stars


class Aspects(NamedTuple):
    names: list[str]
    cares: scipy.sparse.csr_array  # by user: shares that add up to 1
    qualities: scipy.sparse.csr_array  # by item: about 0 if it is usual, in deviations of the ratings


def _names(reviews: list[list[str]]) -> list[str]:
    stop_words = require("sklearn.feature_extraction.text", "Aspects").ENGLISH_STOP_WORDS | _BEFORE_A_NOUN
    mentions = Counter(word for review in reviews for word in set(review))
    as_noun = Counter(
        word
        for review in reviews
        for word in {
            word
            for before, word, after in zip(review, review[1:], [*review[2:], "and"], strict=False)
            if before in _BEFORE_A_NOUN and after in stop_words
        }
    )
    most = max(_MOST_COMMON * len(reviews), 10 * _FEWEST_REVIEWS)
    likely = [
        word
        for word, count in sorted(as_noun.items(), key=lambda pair: (-pair[1], pair[0]))
        if count >= max(_FEWEST_REVIEWS, _LEAST_SHARE * mentions[word]) and mentions[word] <= most
        if word not in stop_words and word.isalpha() and len(word) > 2
    ]
    return sorted(likely[:_MOST_ASPECTS])


def find_aspects(data: Training, column: str) -> Aspects:
    assert data.events is not None
    events = data.events.drop_nulls(CONTEXT + column)
    reviews, cells = list(map(words, events[CONTEXT + column])), events["cell"].to_numpy()
    numbers = {name: number for number, name in enumerate(_names(reviews))}
    pairs = [(at, numbers[word]) for at, review in enumerate(reviews) for word in set(review) & numbers.keys()]
    review, aspect = np.array(pairs, np.int64).reshape(-1, 2).T
    users, items = np.searchsorted(data.by_user.starts, cells, "right") - 1, data.by_user.columns[cells]
    stars = events["value"].to_numpy().astype(float) if data.units else np.ones(len(cells))
    usual = np.bincount(users, stars) / (np.bincount(users) + _SHRINKAGE) if data.units else np.zeros(data.users)

    def summed(values: np.ndarray, rows: np.ndarray, height: int) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array((values, (rows[review], aspect)), (height, len(numbers)), np.float32)

    mentioned = np.ones(len(review))
    cares, counts = summed(mentioned, users, data.users), summed(mentioned, items, data.items)
    cares.data /= np.repeat(cares.sum(axis=1), np.diff(cares.indptr))
    counts.data = 1 / (counts.data + _SHRINKAGE)
    return Aspects(list(numbers), cares, summed((stars - usual[users])[review], items, data.items) * counts)
