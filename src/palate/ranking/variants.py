"""Listing products in place of their variants.

Every variant of a product is scored, sold out or not, so that all that was learned of any counts for the one shown.
"""

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.rows import cells_of
from palate.ranking.eligibility import Filter, waiting_rows, within
from palate.ranking.view import StateView
from palate.signals.history import UNFILTERED


def products_of(state: StateView) -> Ints | None:
    """For each item's row, and the spare one, the row of its product's first variant. None without a `group`."""
    return state.catalogue.products(len(state.items) + 1)


def _with_siblings(products: Ints, rows: Ints) -> Array:
    marks = np.zeros(len(products), bool)
    marks[products[rows]] = True
    return marks[products]


def siblings_of(state: StateView, items: list[str]) -> list[str]:
    """With the items themselves."""
    if (products := products_of(state)) is None:
        return items
    rows = np.flatnonzero(_with_siblings(products, state.items.rows(items))[:-1])
    return [*items, *(state.items.ids[row] for row in rows.tolist())]


def by_product(state: StateView, user: int, filter: Filter) -> Filter:
    """Without the siblings of what is excluded, bought or waiting, and with those of what is allowed."""
    if (products := products_of(state)) is None:
        return filter
    items, pairs = cells_of(state.history.by_user, user)
    bought = items[state.history.bought[pairs] > 0] if filter.rule != UNFILTERED else items[:0]
    own = np.append(bought, waiting_rows(state, user, filter))
    is_open = ~_with_siblings(products, own)
    is_open[own] = True
    is_open &= ~_with_siblings(products, filter.excluded)
    if filter.named is not None:
        is_open[-1] = True
        return filter._replace(named=[id for id in filter.named if is_open[state.items.row(id)]], products=products)
    listable = is_open if filter.allowed is None else is_open & filter.allowed
    scored = is_open & _with_siblings(products, np.flatnonzero(listable))
    return within(state, filter._replace(allowed=None), np.flatnonzero(scored))._replace(
        products=products, listable=listable
    )


def count_products(filter: Filter) -> int:
    assert filter.products is not None
    assert filter.listable is not None
    return int(np.count_nonzero(np.bincount(filter.products[:-1][filter.listable[:-1]])))


def one_each(filter: Filter, rows: Ints, scores: Floats, adds_up: bool) -> tuple[Ints, Ints, Floats]:
    """For each product among some rows: the place of its best variant, the row to show, and its score.

    With `adds_up` the scores are logarithms of chances, and a product's chance is the sum of its variants'.
    """
    assert filter.products is not None
    keys, spare = filter.products[rows].astype(np.int64), len(filter.products) - 1
    keys[rows == spare] = spare + np.arange(np.count_nonzero(rows == spare))  # unknown candidates are each their own
    is_listable = np.ones(len(rows), bool) if filter.listable is None else filter.listable[rows]
    order = np.lexsort((-scores, ~is_listable, keys))
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    best, shown = order[firsts], rows[order[firsts]]
    totals = (np.logaddexp if adds_up else np.maximum).reduceat(scores[order], firsts)
    if filter.listable is not None and (lacking := ~is_listable[best]).any():  # retrieval missed those on offer
        offered = np.flatnonzero(filter.listable)[::-1]
        stand_in = np.zeros(len(filter.products), np.uint32)
        stand_in[filter.products[offered]] = offered
        shown[lacking] = stand_in[filter.products[shown[lacking]]]
    return best, shown, totals
