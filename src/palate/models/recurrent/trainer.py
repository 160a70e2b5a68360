"""A network in training, an epoch at a time."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from palate.kernels.arrays import Floats, Ints
from palate.kernels.draws import stream
from palate.kernels.jit import pin
from palate.kernels.lanes import vectors
from palate.kernels.sparse import Sparse, lengths, row_numbers, sparse
from palate.kernels.threads import Spread
from palate.models.recurrent.network import HIDDEN, as_weights, first_weights
from palate.models.recurrent.optimiser import new_optimiser, step_table, step_weights
from palate.models.recurrent.passes import Corpus, find_gradient, new_shard

SHARDS = 8  # of a batch, whatever the number of threads
STREAMS, STEPS = 4, 64  # of a shard
NEGATIVES = 1024
_FLATTENING = 0.9  # an item is drawn as a negative by this power of its count
_FIRST_DEVIATION = 0.02  # of an item's numbers
_WEIGHT_DECAY = 0.02  # of all but the items' vectors
_MASKS = 4096
_WARM_UP = 50  # steps


class Recipe(NamedTuple):
    factors: int
    dropout: float
    learning_rate: float
    regularization: float
    negatives: int = NEGATIVES


def chances_of_sample(weights: Floats, size: int) -> Floats:
    """Each item's chance to be in a sample of that size: in proportion to its weight, but at most 1."""
    falling = np.sort(weights)[::-1]
    rest, places = np.cumsum(falling[::-1])[::-1][:size], np.arange(size, 0, -1)
    return np.minimum(weights * (places / rest).max(), 1)


def _repeats(sequences: Sparse, items: int) -> Ints:
    is_repeat = np.ones(len(sequences.columns), np.uint8)
    is_repeat[np.unique(row_numbers(sequences).astype(np.int64) * items + sequences.columns, return_index=True)[1]] = 0
    return is_repeat


class Trainer:
    """It learns from the first `known` events of each user.

    `traits` has a row for each item. An item's vector is its own, if it has any event, plus those of its traits.
    """

    def __init__(
        self, sequences: Sparse, known: Ints, traits: scipy.sparse.csr_array, recipe: Recipe, seed: int, spread: Spread
    ) -> None:
        self.sequences, self._recipe, self.spread, self.steps, self.epochs = sequences, recipe, spread, 0, 0
        self.rng, d, items = np.random.default_rng(seed), recipe.factors, traits.shape[0]
        self._bags, met = (
            scipy.sparse.hstack([scipy.sparse.eye_array(items), traits], "csr", np.float32),
            np.unique(sequences.columns),
        )
        self.table, self.weights = vectors(self._bags.shape[1], d), first_weights(d, self.rng)
        self.table[met] = self.rng.normal(0, _FIRST_DEVIATION, (len(met), d))
        masks = (self.rng.random((_MASKS, HIDDEN * d)) >= recipe.dropout) / np.float32(1 - recipe.dropout)
        self.corpus = pin(
            Corpus(
                items=sequences.columns,
                firsts=np.repeat(sequences.starts[:-1], lengths(sequences)),
                is_repeat=_repeats(sequences, items),
                bags=sparse(self._bags.indptr, self._bags.indices, self._bags.data),
                table=self.table,
                weights=self.weights,
                cumulative=np.zeros(items),
                corrections=np.zeros(items, np.float32),
                masks=masks.astype(np.float32),
            )
        )
        self._negatives = negatives = min(recipe.negatives, int(np.count_nonzero(self._counts_in(known))))
        self.learn_from(known)
        optimiser = new_optimiser(SHARDS, len(self.weights.flat), 2 * STREAMS * STEPS + negatives, self.table)
        self.optimiser, self.shards = pin(optimiser), []
        for n, gradient in enumerate(optimiser.gradients):
            shard = new_shard(stream(seed, n), STREAMS, STEPS, negatives, items, as_weights(gradient, d))
            self.shards.append(pin(shard._replace(items=optimiser.items[n], vectors=optimiser.slopes[n])))

    def _counts_in(self, known: Ints) -> Ints:
        ends = np.repeat(self.sequences.starts[:-1] + known, lengths(self.sequences))
        return np.bincount(self.sequences.columns[np.arange(len(ends)) < ends], minlength=self._bags.shape[0])

    def learn_from(self, known: Ints) -> None:
        """Later events than before. Only their items are drawn as negatives."""
        self.known, self.counts = known, self._counts_in(known)
        chances = chances_of_sample(self.counts**_FLATTENING, self._negatives)
        np.cumsum(chances, out=self.corpus.cumulative)
        self.corpus.cumulative[np.flatnonzero(chances)[-1] :] = self._negatives  # whatever the rounding
        self.corpus.corrections[:] = -np.log(np.maximum(chances, 1e-30))

    def item_vectors(self) -> Floats:
        (Q := vectors(self._bags.shape[0], self.table.shape[1]))[:] = self._bags @ self.table
        return Q

    def _streams(self) -> Ints:
        """By shard and stream, the events whose targets are known."""
        known = self.known
        users = self.rng.permutation(np.flatnonzero(known > 1))
        counts, streams = known[users] - 1, SHARDS * STREAMS
        events = np.repeat(self.sequences.starts[users] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        rows = np.pad(events, (0, -len(events) % streams), constant_values=-1).reshape(
            SHARDS, STREAMS, -(-len(events) // streams)
        )
        return np.pad(rows, ((0, 0), (0, 0), (0, -rows.shape[2] % STEPS)), constant_values=-1)

    def epoch(self, *paces: float) -> float:
        """The learning rate goes in a line between those two shares of the recipe's. Returns the mean loss."""
        streams, loss, self.epochs = self._streams(), 0.0, self.epochs + 1
        for shard in self.shards:
            shard.carried[:] = 0
        firsts = range(0, streams.shape[2], STEPS)
        for first, pace in zip(firsts, np.linspace(paces[0], paces[1], len(firsts), endpoint=False), strict=True):
            loss += self._step(streams, first, pace)
        return loss / max(int(np.count_nonzero(streams >= 0)), 1)

    def _step(self, streams: Ints, first: int, pace: float) -> float:
        losses = self.spread(lambda n, _: find_gradient(self.corpus, self.shards[n], streams[n], first), SHARDS, 1)
        self.steps += 1
        rate, decay = pace * self._recipe.learning_rate * min(self.steps / _WARM_UP, 1), self._recipe.regularization
        step_weights(self.optimiser, self.weights.flat, rate, _WEIGHT_DECAY)
        step_table(self.optimiser, self.table, self.corpus.bags, rate, decay)
        return sum(losses)
