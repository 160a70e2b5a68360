"""What a request's context adds to a score, learned from what the model failed to predict in that context.

Each trait of a context, such as the device being a phone, has two terms:

    for each item shown in it    how far the item's mean error there differs from its mean error overall
    a vector, like a user's      the regression of such differences on the items' vectors, which reaches other items

Each attribute's terms count by a trust from 0 to 1: how well they foretold the errors that came after them. A context
that makes no difference thus changes nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import vectors
from palate.kernels.links import Room
from palate.kernels.rows import Rows, append, find, new_rows, span
from palate.kernels.squares import dot

PRIOR_SHOWINGS = 10  # with no difference, that each item's term starts from
RIDGE = 2.0  # on a trait's vector
MEMORY = 20_000  # showings over which a vector and a trust fade, since the items' vectors move
SURE = 1.5  # standard errors that a trust is lowered by
MAX_CONTEXT = 32  # attributes in one

COUNT, ERROR = range(2)
BY_ITEM, BY_VECTOR = range(2)
FORETOLD, SIZE, SCATTER = range(3)


class Context(NamedTuple):
    """A request's context."""

    traits: Ints
    places: Ints  # beside each trait, its attribute's place in `attributes`
    attributes: Ints


class ContextWork(NamedTuple):
    terms: Floats
    lean: Floats


class Contexts(NamedTuple):
    shown: Rows  # by trait: the items shown in it
    pairs: Floats  # the count and the sum of their errors
    items: Floats  # the same, in any context
    pull: Floats  # by trait
    weight: Floats  # by trait
    records: Floats  # by attribute and term: the sums that give its trust
    work: ContextWork


def new_contexts(items: int, room: Room, k: int) -> Contexts:
    return Contexts(
        shown=new_rows(room.traits, room.links),
        pairs=np.zeros((room.links, 2)),
        items=np.zeros((items * (room.links > 0), 2)),
        pull=vectors(room.traits, k),
        weight=vectors(room.traits, k),
        records=np.zeros((room.attributes, 2, 3)),
        work=ContextWork(np.zeros((MAX_CONTEXT, 2)), vectors(1, k)),
    )


@inline
def _trust(contexts: Contexts, attribute: int, term: int) -> float:
    record = contexts.records[attribute, term]
    return min(max(record[FORETOLD] - SURE * math.sqrt(record[SCATTER]), 0.0) / (record[SIZE] + 1e-9), 1.0)


@inline
def _difference(contexts: Contexts, pair: int, item: int) -> float:
    count, overall = contexts.pairs[pair, COUNT], contexts.items[item]
    elsewhere = 1 - count / max(overall[COUNT], 1.0)
    excess = contexts.pairs[pair, ERROR] - (1 - elsewhere) * overall[ERROR]
    return elsewhere * excess / (count * elsewhere + PRIOR_SHOWINGS)


@inline
def _add_vector(contexts: Contexts, trait: int, times: float) -> None:
    for a in range(contexts.pull.shape[1]):
        contexts.work.lean[0, a] += times * contexts.pull[trait, a] / (contexts.weight[trait, a] + RIDGE)


@kernel
def context_shifts(contexts: Contexts, context: Context, Q: Floats, out: Floats) -> None:
    """Add each item's shift to `out`."""
    contexts.work.lean[0] = 0
    for n, trait in enumerate(context.traits):
        attribute, rows = context.attributes[context.places[n]], contexts.shown
        _add_vector(contexts, trait, _trust(contexts, attribute, BY_VECTOR))
        trust = _trust(contexts, attribute, BY_ITEM)
        if trust > 0:
            for slot in range(*span(rows, trait)):
                out[rows.other[slot]] += trust * _difference(contexts, rows.pair[slot], rows.other[slot])
    if dot(contexts.work.lean, 0, contexts.work.lean, 0) > 0:
        for item in range(len(out)):
            out[item] += dot(contexts.work.lean, 0, Q, item)


@inline
def _judge(contexts: Contexts, context: Context, Q: Floats, item: int, surprise: float) -> None:
    """Note how well each term foretold what the others left of a `surprise`."""
    terms = contexts.work.terms[: len(context.attributes)]
    terms[:] = 0
    for n, trait in enumerate(context.traits):
        contexts.work.lean[0] = 0
        _add_vector(contexts, trait, 1.0)
        terms[context.places[n], BY_VECTOR] += dot(contexts.work.lean, 0, Q, item)
        pair = find(contexts.shown, int64(trait), item)
        if pair >= 0:
            terms[context.places[n], BY_ITEM] += _difference(contexts, pair, item)
    for place, attribute in enumerate(context.attributes):
        for term in range(2):
            surprise -= _trust(contexts, attribute, term) * terms[place, term]
    for place, attribute in enumerate(context.attributes):
        for term in range(2):
            told, record = terms[place, term], contexts.records[attribute, term]
            left = surprise + _trust(contexts, attribute, term) * told
            for at, value in enumerate((told * left, told * told, (told * surprise) ** 2)):
                record[at] += value - record[at] / MEMORY


@kernel
def note_context(contexts: Contexts, context: Context, Q: Floats, item: int, error: float, first: bool) -> None:
    """Take in a showing's error, or if it is not the `first` word of it, only the change in that."""
    overall = contexts.items[item]
    surprise = error - first * overall[ERROR] / max(overall[COUNT], 1.0)
    comparable = overall[COUNT] > 0  # else the error is the item's own
    if first and comparable:
        _judge(contexts, context, Q, item, surprise)
    overall[COUNT] += first
    overall[ERROR] += error
    for trait in context.traits:
        pair = find(contexts.shown, int64(trait), item)
        if pair < 0:
            pair = append(contexts.shown, int64(trait), item)
        contexts.pairs[pair, COUNT] += first
        contexts.pairs[pair, ERROR] += error
        for a in range(Q.shape[1] * comparable):
            contexts.pull[trait, a] += surprise * Q[item, a] - first * contexts.pull[trait, a] / MEMORY
            contexts.weight[trait, a] += first * (Q[item, a] ** 2 - contexts.weight[trait, a] / MEMORY)
