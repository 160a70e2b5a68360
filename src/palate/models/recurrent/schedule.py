"""A whole fit: its size, chosen from the data, and its two phases.

The learning rate first stays level for as long as validation improves. From the best epoch it then falls to 0, over
all the events.
"""

import math
from collections.abc import Iterator

import numpy as np

from palate.kernels.arrays import Ints
from palate.kernels.sparse import Sparse, lengths
from palate.models.recurrent.trainer import Trainer
from palate.models.recurrent.validation import JUDGED, Validation

LEARNING_RATE, REGULARIZATION = 0.008, 0.1
STEPS_IN_ALL = 14_000_000  # events times epochs
_FEWEST_EPOCHS, _MOST_EPOCHS = 4, 30
_FEWEST_IN_ALL, _TINY = 1_500_000, 15_000  # a small log gets more epochs, as if it had at least that many events
_SMALL = 150_000  # events
_LEVEL_SHARE = 0.6  # of the epochs, at most
_PATIENCE = 2  # epochs
_PLATEAU = 100  # steps at the start, in which a validation may not improve at all
_FEWEST_JUDGED = 200  # with fewer, a validation is noise


def factors_for(events: int) -> int:
    return 32 if events < _SMALL else 64


def epochs_for(events: int, steps: int = STEPS_IN_ALL) -> int:
    return min(max(steps // max(events, 1), _FEWEST_EPOCHS), max(_MOST_EPOCHS, _FEWEST_IN_ALL // max(events, _TINY)))


def dropout_for(events: int, items: int) -> float:
    """The fewer events an item has, the more."""
    return round(float(np.interp(math.log10(max(events, 1) / max(items, 1)), (1.2, 2.5), (0.3, 0.1))), 2)


def without_last_items(sequences: Sparse, seed: int) -> Ints:
    """How many events of each user to train on, so that some users' last ones are left for validation."""
    known = lengths(sequences)
    known[np.random.default_rng(seed).permutation(np.flatnonzero(known > 1))[:JUDGED]] -= 1
    return known


def level_epochs(trainer: Trainer, epochs: int) -> Iterator[None]:
    """The first phase of a fit of at most that many epochs."""
    validation = Validation(trainer.sequences, trainer.known, trainer.counts, trainer.rng)
    best, highest, since = None, 0.0, 0
    for _ in range(int(_LEVEL_SHARE * epochs)):
        trainer.epoch(1, 1)
        yield
        if len(validation.targets) >= _FEWEST_JUDGED:
            ndcg, since = validation.ndcg(trainer.weights, trainer.item_vectors(), trainer.spread), since + 1
            if ndcg > highest:
                best, highest, since = (trainer.weights.flat.copy(), trainer.table.copy()), ndcg, 0
            elif since >= _PATIENCE and trainer.steps > _PLATEAU:
                break
    if best:
        trainer.weights.flat[:], trainer.table[:] = best
        trainer.epochs -= since


def falling_epochs(trainer: Trainer) -> Iterator[None]:
    trainer.learn_from(lengths(trainer.sequences))
    count = max(math.floor(trainer.epochs * (1 / _LEVEL_SHARE - 1) + 0.5), 1)
    for left in range(count, 0, -1):
        trainer.epoch(left / count, (left - 1) / count)
        yield
