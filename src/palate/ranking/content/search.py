"""A query as a source of candidates, and as two features."""

import numpy as np

from palate.data.text import plain_words
from palate.kernels.arrays import Floats
from palate.ranking.content.text_index import Matches
from palate.ranking.eligibility import Filter, pool_of, within
from palate.ranking.request import Request
from palate.ranking.view import StateView

_BEST_RELEVANCE = 6.0  # as a feature


def _matches(state: StateView, query: str, is_public: bool) -> Matches:
    """A query that has a digit and finds no text may be a product's code, and so an item's id."""
    found = state.indexes.text(is_public).search(plain_words(query))
    if len(found.rows) or not any(map(str.isdigit, query)):
        return found
    rows = np.unique(state.items.rows([query.strip(), query.strip().upper()]))
    rows = rows[rows < len(state.items)]
    return Matches(rows, np.ones(len(rows), np.int64), np.zeros(len(rows)))


def searched(state: StateView, request: Request, filter: Filter) -> tuple[Filter, dict[str, Floats]]:
    """Of the items that the filter allows, those with the most of the query's words; and their features by row."""
    assert request.query is not None
    rows, words, relevance = _matches(state, request.query, bool(request.is_public))
    if filter.named is not None:
        words = words * np.isin(rows, pool_of(state, filter))  # type: ignore[arg-type]
    elif filter.allowed is not None:
        words = words * filter.allowed[rows]
    is_kept = words == words.max(initial=1)
    features: dict[str, Floats] = {name: np.zeros(len(state.items) + 1) for name in ("relevance", "chosen")}
    features["relevance"][rows] = _BEST_RELEVANCE + relevance - relevance[is_kept].max(initial=-_BEST_RELEVANCE)
    for item, users in state.queries.choosers(request.query).items():
        features["chosen"][item] = np.log1p(users)
    return within(state, filter, rows[is_kept]), features
