"""What a request's context adds to a score, learned from what the model failed to predict in that context.

Each trait of a context, such as the device being a phone, has two terms:

    for each item shown in it    how far the item's mean error there differs from its mean error overall
    a vector, like a user's      the regression of such differences on the items' vectors, which reaches other items

Each attribute's terms count by a trust from 0 to 1: how well they predicted the errors that came after them. A context
that makes no difference thus changes nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import vectors
from palate.kernels.least_squares import dot
from palate.kernels.links import MAX_CONTEXT, Context, FeatureCapacity
from palate.kernels.rows import Rows, append, find, new_rows, span
from palate.policies.bayes_mf import constants as c

COUNT, ERROR = range(2)
BY_ITEM, BY_VECTOR = range(2)
PREDICTED, SIZE, SCATTER = range(3)


class ContextWork(NamedTuple):
    terms: Floats
    vector: Floats


class Contexts(NamedTuple):
    shown: Rows  # by trait: the items shown in it
    pairs: Floats  # the count and the sum of their errors
    items: Floats  # the same, in any context
    weighted_target: Floats  # by trait
    weight: Floats  # by trait
    records: Floats  # by attribute and term: the sums that give its trust
    work: ContextWork


def new_contexts(items: int, capacity: FeatureCapacity, k: int) -> Contexts:
    return Contexts(
        shown=new_rows(capacity.traits, capacity.links),
        pairs=np.zeros((capacity.links, 2)),
        items=np.zeros((items * (capacity.links > 0), 2)),
        weighted_target=vectors(capacity.traits, k),
        weight=vectors(capacity.traits, k),
        records=np.zeros((capacity.attributes, 2, 3)),
        work=ContextWork(np.zeros((MAX_CONTEXT, 2)), vectors(1, k)),
    )


@inline
def _trust(contexts: Contexts, attribute: int, term: int) -> float:
    record = contexts.records[attribute, term]
    return min(max(record[PREDICTED] - c.CONTEXT_MARGIN * math.sqrt(record[SCATTER]), 0.0) / (record[SIZE] + 1e-9), 1.0)


@inline
def _difference(contexts: Contexts, pair: int, item: int) -> float:
    count, overall = contexts.pairs[pair, COUNT], contexts.items[item]
    elsewhere = 1 - count / max(overall[COUNT], 1.0)
    excess = contexts.pairs[pair, ERROR] - (1 - elsewhere) * overall[ERROR]
    return elsewhere * excess / (count * elsewhere + c.CONTEXT_PRIOR_SHOWINGS)


@inline
def _add_vector(contexts: Contexts, trait: int, times: float) -> None:
    for a in range(contexts.weighted_target.shape[1]):
        contexts.work.vector[0, a] += (
            times * contexts.weighted_target[trait, a] / (contexts.weight[trait, a] + c.CONTEXT_RIDGE)
        )


@kernel
def context_shifts(state: Any, context: Context, out: Floats) -> None:
    """Add each item's shift to `out`."""
    contexts, Q = state.contexts, state.items.posterior.mean
    contexts.work.vector[0] = 0
    for n, trait in enumerate(context.traits):
        attribute, rows = context.attributes[context.places[n]], contexts.shown
        _add_vector(contexts, trait, _trust(contexts, attribute, BY_VECTOR))
        trust = _trust(contexts, attribute, BY_ITEM)
        if trust > 0:
            for slot in range(*span(rows, trait)):
                out[rows.other[slot]] += trust * _difference(contexts, rows.pair[slot], rows.other[slot])
    if dot(contexts.work.vector, 0, contexts.work.vector, 0) > 0:
        for item in range(len(out)):
            out[item] += dot(contexts.work.vector, 0, Q, item)


@inline
def _update_trust(contexts: Contexts, context: Context, Q: Floats, item: int, residual: float) -> None:
    """Note how well each term predicted what the others left of a `residual`."""
    terms = contexts.work.terms[: len(context.attributes)]
    terms[:] = 0
    for n, trait in enumerate(context.traits):
        contexts.work.vector[0] = 0
        _add_vector(contexts, trait, 1.0)
        terms[context.places[n], BY_VECTOR] += dot(contexts.work.vector, 0, Q, item)
        pair = find(contexts.shown, int64(trait), item)
        if pair >= 0:
            terms[context.places[n], BY_ITEM] += _difference(contexts, pair, item)
    for place, attribute in enumerate(context.attributes):
        for term in range(2):
            residual -= _trust(contexts, attribute, term) * terms[place, term]
    for place, attribute in enumerate(context.attributes):
        for term in range(2):
            told, record = terms[place, term], contexts.records[attribute, term]
            left = residual + _trust(contexts, attribute, term) * told
            for at, value in enumerate((told * left, told * told, (told * residual) ** 2)):
                record[at] += value - record[at] / c.CONTEXT_MEMORY


@kernel
def note_context(contexts: Contexts, context: Context, Q: Floats, item: int, error: float, first: bool) -> None:
    """Take in a showing's error, or if it is not the `first` word of it, only the change in that."""
    overall = contexts.items[item]
    residual = error - first * overall[ERROR] / max(overall[COUNT], 1.0)
    comparable = overall[COUNT] > 0  # else the error is the item's own
    if first and comparable:
        _update_trust(contexts, context, Q, item, residual)
    overall[COUNT] += first
    overall[ERROR] += error
    for trait in context.traits:
        pair = find(contexts.shown, int64(trait), item)
        if pair < 0:
            pair = append(contexts.shown, int64(trait), item)
        contexts.pairs[pair, COUNT] += first
        contexts.pairs[pair, ERROR] += error
        for a in range(Q.shape[1] * comparable):
            contexts.weighted_target[trait, a] += (
                residual * Q[item, a] - first * contexts.weighted_target[trait, a] / c.CONTEXT_MEMORY
            )
            contexts.weight[trait, a] += first * (Q[item, a] ** 2 - contexts.weight[trait, a] / c.CONTEXT_MEMORY)
