"""Which rows have which traits, readable from either side, as attributes come and change."""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.rows import Rows, active_rows, append, cells_of, find, new_rows, span
from palate.kernels.sparse import Sparse

MAX_CONTEXT = 32  # attributes in a context


class FeatureCapacity(NamedTuple):
    """Capacities for the descriptions of users, of items or of contexts."""

    attributes: int = 0
    traits: int = 0
    links: int = 0


class Descriptions(NamedTuple):
    """All that is now known of some users or some items."""

    rows: Ints
    cells: Sparse  # for each of `rows`, its traits and their strengths
    attribute: Ints  # beside each cell, the number of the attribute that its trait belongs to


class Context(NamedTuple):
    """A request's context."""

    traits: Ints
    places: Ints  # beside each trait, its attribute's place in `attributes`
    attributes: Ints


class Links(NamedTuple):
    by_row: Rows
    by_trait: Rows
    strength: Floats  # by link; 0 once a row has lost the trait
    attribute: Ints  # by trait


def new_links(rows: int, capacity: FeatureCapacity) -> Links:
    strength, attribute = np.zeros(capacity.links, np.float32), np.zeros(capacity.traits, np.uint32)
    return Links(new_rows(rows, capacity.links), new_rows(capacity.traits, capacity.links), strength, attribute)


@kernel
def relink(links: Links, given: Descriptions, n: int) -> None:
    """Give the `n`-th described row its traits, in place of any that it had."""
    row, cells = int64(given.rows[n]), given.cells
    for slot in range(*span(links.by_row, row)):
        links.strength[links.by_row.pair[slot]] = 0
    for cell in range(cells.starts[n], cells.starts[n + 1]):
        trait = int64(cells.columns[cell])
        link = find(links.by_row, row, trait)
        if link < 0:
            append(links.by_row, row, trait)
            link = append(links.by_trait, trait, row)
        links.strength[link], links.attribute[trait] = cells.values[cell], given.attribute[cell]


def traits_of(links: Links, row: int) -> tuple[Ints, Floats]:
    """A row's traits, and their strengths."""
    traits, own = cells_of(links.by_row, row)
    kept = links.strength[own] > 0
    return traits[kept], links.strength[own[kept]]


@kernel
def has_trait(links: Links, rows: Ints, trait: int) -> bool:
    """Whether any of the rows has it."""
    for row in rows:
        link = find(links.by_row, int64(row), trait)
        if link >= 0 and links.strength[link] > 0:
            return True
    return False


@inline
def _tf_idf(links: Links, trait: int, link: int) -> float:
    """A trait's strength, times its inverse document frequency."""
    return links.strength[link] * math.log((1 + active_rows(links.by_row)) / links.by_trait.length[trait])


@kernel
def _length(links: Links, row: int) -> float:
    square = 1e-30
    for slot in range(*span(links.by_row, row)):
        square += _tf_idf(links, links.by_row.other[slot], links.by_row.pair[slot]) ** 2
    return math.sqrt(square)


@kernel
def shared_traits(links: Links, row: int, out: Floats) -> None:
    """Fill the zeroed `out` with the TF-IDF cosine between a row and each."""
    by_row, by_trait = links.by_row, links.by_trait
    if row >= len(by_row.start):
        return
    for slot in range(*span(by_row, row)):
        trait = by_row.other[slot]
        own = _tf_idf(links, trait, by_row.pair[slot]) / _length(links, row)
        for at in range(*span(by_trait, trait)):
            out[by_trait.other[at]] += own * _tf_idf(links, trait, by_trait.pair[at])
    for other in range(len(out)):
        if out[other]:
            out[other] /= _length(links, other)
