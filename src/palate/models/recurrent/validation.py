"""How well a network ranks events that it was not trained on."""

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import kernel
from palate.kernels.lanes import vectors
from palate.kernels.sparse import Sparse, lengths, row_numbers, sparse
from palate.kernels.threads import Spread
from palate.models.recurrent.network import LONGEST_READ, PARTS, Weights, read

JUDGED = 2000  # events
_RIVALS = 20_000  # the most popular items, against which an event's is ranked
_BLOCK = 125


@kernel
def _rank(scores: Floats, own: Floats, places: Ints, before: Sparse, targets: Ints, ranks: Ints) -> None:
    """As in training, a new item competes only with other new ones. `places` are among the rivals, or −1."""
    for n, target in enumerate(targets):
        row, earlier, is_new, rank = scores[n], before.columns[before.starts[n] : before.starts[n + 1]], True, 0
        for item in earlier:
            is_new &= item != target
        for item in earlier if is_new else earlier[:0]:
            if places[item] >= 0:
                row[places[item]] = -np.inf
        if places[target] >= 0:
            row[places[target]] = -np.inf
        for at in range(len(row)):
            rank += not row[at] < own[n]
        ranks[n] = rank


class Validation:
    """On a sample of the events after the first `known` of each user, whose items are among the `counts`."""

    def __init__(self, sequences: Sparse, known: Ints, counts: Ints, rng: np.random.Generator) -> None:
        position = np.arange(len(sequences.columns)) - np.repeat(sequences.starts[:-1], lengths(sequences))
        held = np.flatnonzero(
            (position >= np.maximum(known, 1)[row_numbers(sequences)]) & (counts[sequences.columns] > 0)
        )
        events = rng.permutation(held)[:JUDGED]
        sizes = np.minimum(position[events], LONGEST_READ)
        starts = np.append(0, np.cumsum(sizes))
        before = sequences.columns[np.repeat(events - starts[1:], sizes) + np.arange(starts[-1])]
        self._before, self.targets = sparse(starts, before, np.ones(len(before))), sequences.columns[events]
        self._rivals = np.argsort(-counts, kind="stable")[: min(_RIVALS, np.count_nonzero(counts))]
        self._places = np.full(len(counts), -1)
        self._places[self._rivals] = np.arange(len(self._rivals))

    def ndcg(self, weights: Weights, Q: Floats, spread: Spread) -> float:
        """Over the whole ranking, which is less noisy than over its top."""
        rivals, ranks = Q[self._rivals], np.zeros(len(self.targets), np.int64)

        def job(first: int, last: int) -> None:
            before, targets = (
                self._before._replace(starts=self._before.starts[first : last + 1]),
                self.targets[first:last],
            )
            P = read(weights, Q, before, vectors(last - first, PARTS * Q.shape[1]))
            _rank(P @ rivals.T, (P * Q[targets]).sum(axis=1), self._places, before, targets, ranks[first:last])

        spread(job, len(ranks), _BLOCK)
        return float(np.mean(1 / np.log2(ranks + 2)))
