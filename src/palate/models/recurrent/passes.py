"""The forward and backward passes over one shard of a batch, under a sampled softmax loss.

Users' sequences are laid end to end and cut into streams. A shard takes the next steps of a few streams, and carries
their states from batch to batch (truncated backpropagation through time). Its steps share one sample of negatives.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.blas import multiply
from palate.kernels.draws import below, uniform
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store, total, vectors
from palate.kernels.least_squares import copy_row, dot
from palate.kernels.sparse import Sparse
from palate.models.recurrent.network import DECAYS, HIDDEN, PARTS, Weights, normalise, squashed

_LOOK_BACK = 1000  # events of a user, whose items are no negatives for them
_LEFT_OUT = np.float32(-1e4)


class Corpus(NamedTuple):
    """What all shards read. An event is a place in `items`, and its target is the next."""

    items: Ints
    firsts: Ints  # by event: its user's first
    is_repeat: Ints  # by event: its user had the item before
    bags: Sparse  # by item: the rows of `table` that add up to its vector
    table: Floats
    weights: Weights
    cumulative: Floats  # of the items' chances to be among the negatives
    corrections: Floats  # by item: minus the logarithm of that chance
    masks: Floats  # rows of dropout, to draw from


class Shard(NamedTuple):
    """Rows are by stream, and then by step. The backward pass writes most slopes over the values that they are of."""

    rng: Ints
    events: Ints  # by stream and step; −1 after the end
    carried: Floats  # by stream: its running means
    gradient: Weights
    items: Ints  # the inputs, the targets and the negatives
    vectors: Floats  # theirs, and afterwards their slopes
    slots: Ints  # by item: its place among the negatives plus 1
    offsets: Floats  # of the negatives' logits: for any user, and for the present one
    drawn: Ints  # by row: its two masks
    scales: Floats  # by row: of its parts of z, and of its query
    inputs: Floats
    gates: Floats
    means: Floats
    z: Floats
    units: Floats
    hidden: Floats
    outputs: Floats
    queries: Floats
    logits: Floats
    z_slopes: Floats
    slopes: Floats  # as wide as a vector
    later: Floats  # what the next step passes back to the running means


def new_shard(rng: Ints, streams: int, steps: int, negatives: int, items: int, gradient: Weights) -> Shard:
    d, rows, means = gradient.second.shape[1], streams * steps, len(DECAYS)
    widths = {"inputs": 1, "gates": means, "means": means, "z": PARTS, "units": 1 + HIDDEN, "hidden": HIDDEN}
    widths |= {"outputs": 1, "queries": 1, "z_slopes": PARTS, "slopes": 1}
    return Shard(
        rng=rng,
        events=np.zeros((streams, steps), np.int64),
        carried=vectors(streams, means * d),
        gradient=gradient,
        items=np.zeros(2 * rows + negatives, np.uint32),
        vectors=vectors(2 * rows + negatives, d),
        slots=np.zeros(items, np.uint16),
        offsets=np.zeros((2, negatives), np.float32),
        drawn=np.zeros((rows, 2), np.uint32),
        scales=np.zeros((rows, PARTS + 1), np.float32),
        logits=np.zeros((rows, negatives), np.float32),
        later=vectors(1, means * d),
        **{name: vectors(rows, n * d) for name, n in widths.items()},
    )


@inline
def _exp(x: Any) -> Any:
    """To six digits, from e⁻³⁰ to e³⁰. Unlike the library's, it is vectorised."""
    twos = min(max(x, np.float32(-30)), np.float32(30)) * np.float32(1 / math.log(2))
    whole = np.floor(twos + np.float32(0.5))
    rest, power = (twos - whole) * np.float32(math.log(2)), np.float32(1 / 120)
    for coefficient in 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0:
        power = power * rest + np.float32(coefficient)
    return power * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@inline
def _undo_normalise(unit: Floats, row: int, start: int, scale: float, slopes: Floats, width: int) -> None:
    """Turn the slopes of normalised values, which are in `unit`, into those of the values."""
    products = load(unit, row, start) * load(slopes, row, start)
    for column in range(start + LANES, start + width, LANES):
        products += load(unit, row, column) * load(slopes, row, column)
    along = total(products) / np.float32(width)
    for column in range(start, start + width, LANES):
        store(slopes, row, column, scale * (load(slopes, row, column) - along * load(unit, row, column)))


@inline
def _drop(corpus: Corpus, mask: int, source: Floats, target: Floats, row: int, width: int) -> None:
    for column in range(0, width, LANES):
        store(target, row, column, load(source, row, column) * load(corpus.masks, mask, column))


@kernel
def _add_biases(matrix: Floats, values: Floats) -> None:
    for row in range(len(values)):
        for column in range(0, values.shape[1], LANES):
            store(values, row, column, load(values, row, column) + load(matrix, len(matrix) - 1, column))


@kernel
def _affine_gradient(inputs: Floats, slopes: Floats, gradient: Floats) -> None:
    multiply(inputs.T, slopes, gradient[: inputs.shape[1]])
    for column in range(0, slopes.shape[1], LANES):
        summed = load(slopes, 0, column)
        for row in range(1, len(slopes)):
            summed += load(slopes, row, column)
        store(gradient, inputs.shape[1], column, summed)


@kernel
def _gather(corpus: Corpus, shard: Shard) -> None:
    """The negatives are a systematic sample, so none is drawn twice."""
    rows, start, bags = len(shard.inputs), uniform(shard.rng), corpus.bags
    for row, event in enumerate(shard.events.reshape(rows)):
        shard.items[row], shard.items[rows + row] = (
            corpus.items[max(int64(event), 0)],
            corpus.items[max(int64(event), 0) + 1],
        )
        for n in range(2):
            shard.drawn[row, n] = below(shard.rng, len(corpus.masks))
    for slot in range(shard.offsets.shape[1]):
        item = np.searchsorted(corpus.cumulative, start + slot, side="right")
        shard.items[2 * rows + slot], shard.slots[item], shard.offsets[0, slot] = (
            item,
            slot + 1,
            corpus.corrections[item],
        )
    for n, item in enumerate(shard.items):
        for column in range(0, corpus.table.shape[1], LANES):
            vector = bags.values[bags.starts[item]] * load(corpus.table, bags.columns[bags.starts[item]], column)
            for at in range(bags.starts[item] + 1, bags.starts[item + 1]):
                vector += bags.values[at] * load(corpus.table, bags.columns[at], column)
            store(shard.vectors, n, column, vector)


@inline
def _opens(corpus: Corpus, event: int) -> bool:
    return bool(event < 0 or corpus.firsts[event] == event)


@kernel
def _forward(corpus: Corpus, shard: Shard) -> None:
    """`gates` are left with their values, and `z_slopes` with the slope of each running mean in its gate's logit."""
    weights, (rows, d), steps = corpus.weights, shard.inputs.shape, shard.events.shape[1]
    for row in range(rows):
        shard.scales[row, 0] = normalise(shard.vectors, row, 0, shard.vectors, row, 0, d)
        _drop(corpus, shard.drawn[row, 0], shard.vectors, shard.inputs, row, d)
    multiply(shard.inputs, weights.gates[:d], shard.gates)
    _add_biases(weights.gates, shard.gates)
    gates = shard.gates.reshape(shard.gates.size)
    for at in range(len(gates)):
        gates[at] = squashed(gates[at])
    for row, event in enumerate(shard.events.reshape(rows)):
        stream, goes_on = row // steps, np.float32(not _opens(corpus, event))
        copy_row(shard.inputs, row, shard.z, row)
        for part in range(len(DECAYS)):
            for column in range(0, d, LANES):
                x, at = load(shard.inputs, row, column), part * d + column
                gap = goes_on * load(shard.carried, stream, at) - x
                store(shard.means, row, at, gap)
                store(shard.carried, stream, at, x + load(shard.gates, row, at) * gap)
            shard.scales[row, 1 + part] = normalise(shard.carried, stream, part * d, shard.z, row, (1 + part) * d, d)
    multiply(shard.z, weights.first[: PARTS * d], shard.units)
    _add_biases(weights.first, shard.units)
    for row in range(rows):
        hidden, units, mask = shard.hidden[row], shard.units[row, d:], corpus.masks[shard.drawn[row, 1]]
        for at in range(len(hidden)):
            hidden[at] = max(units[at], np.float32(0)) * mask[at]
    multiply(shard.hidden, weights.second, shard.outputs)
    for row in range(rows):
        for column in range(0, d, LANES):
            store(shard.outputs, row, column, load(shard.outputs, row, column) + load(shard.units, row, column))
        shard.scales[row, PARTS] = normalise(shard.outputs, row, 0, shard.outputs, row, 0, d)
        copy_row(shard.outputs, row, shard.queries, row)
        shard.queries[row, 0] = 1


@kernel
def _softmax(logits: Floats, offsets: Floats, own: Any, own_slot: int) -> Any:
    """Turn the negatives' logits into their chances, and return that of the target, whose logit is `own`."""
    summed = np.float32(1)
    if own_slot >= 0:
        logits[own_slot] = _LEFT_OUT
    for at in range(len(logits)):
        logits[at] = _exp(logits[at] + offsets[at] - own)
        summed += logits[at]
    chance = np.float32(1) / summed
    for at in range(len(logits)):
        logits[at] *= chance
    return chance


@kernel
def _loss(corpus: Corpus, shard: Shard) -> float:
    """The sum over the rows. It leaves the slopes of the queries in `slopes`, and of the targets and negatives.

    A target that is new to its user competes only with other new items. The state cannot hold all that a user has
    had, and lists leave that out anyway.
    """
    (rows, d), steps, loss = shard.inputs.shape, shard.events.shape[1], 0.0
    negatives, anyone, own = shard.vectors[2 * rows :], shard.offsets[0], shard.offsets[1]
    multiply(shard.queries, negatives.T, shard.logits)
    for row, event in enumerate(shard.events.reshape(rows)):
        if event < 0:
            shard.logits[row], shard.units[row, 0] = 0, 0
            continue
        first = event
        if row % steps == 0 or _opens(corpus, event):
            first = max(int64(corpus.firsts[event]), event - _LOOK_BACK)
            for slot in range(len(own)):
                own[slot] = anyone[slot]
        for item in corpus.items[first : event + 1]:
            if shard.slots[item]:
                own[shard.slots[item] - 1] = _LEFT_OUT
        logit, slot = (
            dot(shard.queries, row, shard.vectors, rows + row),
            int64(shard.slots[shard.items[rows + row]]) - 1,
        )
        chance = _softmax(shard.logits[row], anyone if corpus.is_repeat[event + 1] else own, logit, slot)
        loss, shard.units[row, 0] = loss - math.log(chance), chance - 1
    multiply(shard.logits, negatives, shard.slopes)
    multiply(shard.logits.T, shard.queries, negatives)
    for row in range(rows):
        for column in range(0, d, LANES):
            error, target = shard.units[row, 0], load(shard.vectors, rows + row, column)
            store(shard.slopes, row, column, load(shard.slopes, row, column) + error * target)
            store(shard.vectors, rows + row, column, error * load(shard.queries, row, column))
    for item in shard.items[2 * rows :]:
        shard.slots[item] = 0
    return loss


@kernel
def _back_through_time(corpus: Corpus, shard: Shard) -> None:
    """From the slopes of z, those of the inputs in its first columns, and those of the gates' logits."""
    (rows, d), steps, events = shard.inputs.shape, shard.events.shape[1], shard.events.reshape(shard.events.size)
    for row in range(rows - 1, -1, -1):
        goes_on = np.float32((row + 1) % steps > 0 and not _opens(corpus, events[row + 1]))
        for part in range(len(DECAYS)):
            _undo_normalise(shard.z, row, (1 + part) * d, shard.scales[row, 1 + part], shard.z_slopes, d)
            for column in range(0, d, LANES):
                at = part * d + column
                slope = load(shard.z_slopes, row, d + at) + goes_on * load(shard.later, 0, at)
                kept = slope * load(shard.gates, row, at)
                store(shard.later, 0, at, kept)
                store(shard.z_slopes, row, column, load(shard.z_slopes, row, column) + slope - kept)
                store(shard.means, row, at, slope * load(shard.means, row, at))
    gates, slopes = shard.gates.reshape(shard.gates.size), shard.means.reshape(shard.means.size)
    for at in range(len(gates)):
        spread = gates[at] * (np.float32(1) - gates[at])
        slopes[at] *= np.float32(4) * spread * np.sqrt(spread)


@kernel
def _backward(corpus: Corpus, shard: Shard) -> None:
    weights, gradient, (rows, d) = corpus.weights, shard.gradient, shard.inputs.shape
    for row in range(rows):
        shard.slopes[row, 0] = 0
        _undo_normalise(shard.outputs, row, 0, shard.scales[row, PARTS], shard.slopes, d)
        copy_row(shard.slopes, row, shard.units, row)
    multiply(shard.hidden.T, shard.slopes, gradient.second)
    multiply(shard.slopes, weights.second.T, shard.hidden)
    for row in range(rows):
        hidden, units, mask = shard.hidden[row], shard.units[row, d:], corpus.masks[shard.drawn[row, 1]]
        for at in range(len(hidden)):
            units[at] = hidden[at] * mask[at] * np.float32(units[at] > 0)
    _affine_gradient(shard.z, shard.units, gradient.first)
    multiply(shard.units, weights.first[: PARTS * d].T, shard.z_slopes)
    _back_through_time(corpus, shard)
    _affine_gradient(shard.inputs, shard.means, gradient.gates)
    multiply(shard.means, weights.gates[:d].T, shard.slopes)
    for row in range(rows):
        for column in range(0, d, LANES):
            store(shard.slopes, row, column, load(shard.slopes, row, column) + load(shard.z_slopes, row, column))
        _drop(corpus, shard.drawn[row, 0], shard.slopes, shard.slopes, row, d)
        _undo_normalise(shard.vectors, row, 0, shard.scales[row, 0], shard.slopes, d)
        copy_row(shard.slopes, row, shard.vectors, row)


@kernel
def find_gradient(corpus: Corpus, shard: Shard, streams: Ints, first: int) -> float:
    """Of the loss on the steps of `streams` from `first` on. Returns that loss."""
    for stream, events in enumerate(shard.events):
        for step in range(len(events)):
            events[step] = streams[stream, first + step]
    _gather(corpus, shard)
    _forward(corpus, shard)
    loss = _loss(corpus, shard)
    _backward(corpus, shard)
    return loss
