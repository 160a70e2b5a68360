"""How similar items are: by the policy's embeddings, or where it has none by shared users, or else by shared traits."""

import functools
import math
from collections.abc import Callable

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, total
from palate.kernels.links import shared_traits
from palate.policies.capabilities import HasEmbeddings, UsesFeatures, has_capability
from palate.ranking.eligibility import eligible_rows, filter_of, referents_of
from palate.ranking.request import DEFAULT_K, Request
from palate.ranking.variants import by_product, one_each
from palate.ranking.view import StateView
from palate.signals.fans import shared_users
from palate.signals.history import FANS, UNFILTERED

MAX_RECENT = 20  # the last of the viewed items, which the policy is told of
_COMPARED = 3  # and whose words are compared
_LEAST_KNOWN = 0.5  # beside mere words. Even a new item's factors say who likes others with its traits
_FEW_FANS = 3.0  # at which an item's events count as much as its content


def viewed_rows(state: StateView, request: Request) -> list[int]:
    """Of the viewed items that the store knows."""
    return [row for row in map(state.items.row, request.viewed) if row < len(state.items)]


def embeddings(state: StateView) -> tuple[Floats, Floats]:
    """The items' vectors, and a row that is 1 in the columns that count. Without any, both are empty."""
    if not has_capability(state.learner, HasEmbeddings):
        return np.zeros((len(state.items) + 1, 0), np.float32), np.zeros((1, 0), np.float32)
    X, skipped = state.learner.item_embeddings()
    return X, _mask(X.shape[1], skipped)


@functools.cache
def _mask(columns: int, skipped: int) -> Floats:
    return (np.arange(columns) >= skipped).astype(np.float32)[None]


@inline
def along(X: Floats, mask: Floats, row: int, directions: Floats, at: int) -> float:
    """An item's unit embedding times one of `directions`."""
    products = squares = 0 * load(mask, 0, 0)
    for column in range(0, X.shape[1], LANES):
        x = load(mask, 0, column) * load(X, row, column)
        products, squares = products + x * load(directions, at, column), squares + x * x
    return total(products) / math.sqrt(total(squares) + 1e-60)


@kernel
def _all_along(X: Floats, mask: Floats, rows: Ints, direction: Floats, out: Floats) -> None:
    for n, row in enumerate(rows):
        out[n] = along(X, mask, row, direction, 0)


def cosines(X: Floats, mask: Floats, rows: Ints, direction: Floats) -> Floats:
    _all_along(X, mask, rows, direction[None], out := np.empty(len(rows)))
    return out


def unit_embeddings(X: Floats, mask: Floats, rows: Ints | list[int]) -> Floats:
    """Zeros for an item that has none."""
    own = X[rows].astype(float) * mask
    return (own / np.sqrt(np.einsum("ik,ik->i", own, own) + 1e-300)[:, None]).astype(np.float32)


def by_counting(state: StateView, row: int) -> Floats:
    """The cosine between an item that has no embedding and each, the spare one included."""
    n = len(state.items) + 1
    scores, fans = np.zeros(n), state.history.tallies[:n, FANS]
    if fans[row]:
        shared_users(state.history, row, scores)
        scores /= np.sqrt(np.maximum(fans * fans[row], 1))
    elif has_capability(state.learner, UsesFeatures):
        shared_traits(state.learner.links(1), row, scores)
    return scores


def similarity(state: StateView, row: int, others: Ints) -> Floats:
    return mean_similarity(state, [row])(others)


def mean_direction(state: StateView, items: list[int]) -> tuple[Floats, list[Floats]]:
    """The part in their mean similarity of the items with embeddings, as one vector; and that of each other one."""
    directions = unit_embeddings(*embeddings(state), items)
    others = [item for item, own in zip(items, directions, strict=True) if not own.any()][-MAX_RECENT:]
    return directions.sum(axis=0) / max(len(items), 1), [by_counting(state, item) / len(items) for item in others]


def _by_content(state: StateView, items: list[int]) -> Callable[[Ints], Floats] | None:
    """By their vectors, or else by their words and other traits. None if the catalogue has neither."""
    size, indexes = len(state.items) + 1, state.indexes.vectors()
    if indexes := [index for index in indexes if index.has_any(items, size)]:
        return lambda rows: sum(index.cosines(items, size, rows) for index in indexes) / len(indexes)  # type: ignore[return-value]
    if "text" not in state.catalogue.kinds.values() or not has_capability(state.learner, UsesFeatures):
        return None
    total = np.zeros(size)
    for row in items[-_COMPARED:]:
        shared_traits(state.learner.links(1), row, own := np.zeros(size))
        total += own / len(items[-_COMPARED:])
    return total.__getitem__ if total.any() else None


def mean_similarity(state: StateView, items: list[int]) -> Callable[[Ints], Floats]:
    """The function that gives it for some rows. Content places an item until its events take over."""
    by_events = functools.partial(similarity_along, state, *mean_direction(state, items))
    if not items or (by_content := _by_content(state, items)) is None:
        return by_events
    fans = state.history.tallies[:, FANS]
    least = 0.0 if state.indexes.vectors() else _LEAST_KNOWN
    known = max(float(np.mean(fans[items] / (fans[items] + _FEW_FANS))), least)

    def values(rows: Ints) -> Floats:
        trust = known * (1 + fans[rows] / (fans[rows] + _FEW_FANS)) / 2
        return trust * by_events(rows) + (1 - trust) * by_content(rows)

    return values


def similarity_along(state: StateView, direction: Floats, counted: list[Floats], rows: Ints) -> Floats:
    embedded = cosines(*embeddings(state), rows, direction) if direction.any() else np.zeros(len(rows))
    return sum((own[rows] for own in counted), embedded)


def similar(state: StateView, item: str, request: Request) -> tuple[list[str], list[float]]:
    """Equals come in order of popularity."""
    k = request.k or DEFAULT_K
    nobody, others = len(state.users), request._replace(exclude=[item, *(request.exclude or ())])
    filter = filter_of(state, others, UNFILTERED, referents=referents_of(state, nobody, [item]))
    rows = eligible_rows(state, nobody, filter := by_product(state, nobody, filter))
    scores = similarity(state, state.items.row(item), rows)
    if filter.products is not None and len(rows):
        _, rows, scores = one_each(filter, rows, scores, adds_up=False)
    if len(rows) > k:
        rows, scores = rows[kept := scores >= np.partition(scores, -k)[-k]], scores[kept]
    best = np.lexsort((-state.history.tallies[rows, FANS], -scores))[:k]
    return [state.items.ids[row] for row in rows[best]], scores[best].tolist()
