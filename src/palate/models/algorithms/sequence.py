"""A recurrent network that predicts each user's next item. `palate.models.recurrent` says what it computes."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.lanes import padded, vectors
from palate.kernels.sparse import grouped
from palate.models.base import Model
from palate.models.recurrent import schedule
from palate.models.recurrent.network import PARTS, as_weights, read
from palate.models.recurrent.trainer import Recipe, Trainer
from palate.models.training import Parameters, Training
from palate.settings import setting


class Sequence(Model):
    """Learns what comes next from the order of each user's events. Items' attributes add to their vectors.

    `factors`, `dropout` and `epochs` follow from the size of the data unless given. `factors` is rounded up to a
    multiple of 16, and validation may stop before `epochs`.
    """

    name = "sequence"
    learns_from = "events"
    takes_tables = True
    reads_order = True
    biases = 1

    factors: int | None = setting(None, 1, 512, search=(32, 128))
    dropout: float | None = setting(None, 0, 0.9, search=(0.02, 0.6))
    regularization: float = setting(schedule.REGULARIZATION, 0, 10, search=(0.01, 1))
    learning_rate: float = setting(schedule.LEARNING_RATE, 1e-9, search=(0.001, 0.02))
    epochs: int | None = setting(None, 1, 100_000)

    def sized_for(self, data: Training) -> Self:
        events = data.pairs if data.order is None else len(data.order)
        sizes: dict[str, Any] = {
            "factors": schedule.factors_for(events),
            "dropout": schedule.dropout_for(events, int(np.count_nonzero(data.counts(1)))),
            "epochs": schedule.epochs_for(events),
        }
        return dataclasses.replace(self, **{name: size for name, size in sizes.items() if getattr(self, name) is None})

    def train(self, data: Training) -> Iterator[Parameters]:
        assert self.factors and self.epochs and self.dropout is not None  # noqa: PT018
        sequences, traits = data.sequences(), data.features(1).matrix
        traits = traits.multiply(1 / np.sqrt(np.maximum(np.diff(traits.indptr), 1))[:, None]).tocsr()
        recipe = Recipe(padded(self.factors), self.dropout, self.learning_rate, self.regularization)
        known = schedule.without_last_items(sequences, data.seed)
        trainer = Trainer(sequences, known, traits, recipe, data.seed, data.spread)
        epochs = itertools.chain(schedule.level_epochs(trainer, self.epochs), schedule.falling_epochs(trainer))
        for _ in itertools.islice(epochs, 1, None):
            yield {}
        Q, states = trainer.item_vectors(), vectors(data.users, PARTS * recipe.factors)
        yield {
            "P": read(trainer.weights, Q, sequences, states),
            "Q": Q,
            "weights": trainer.weights.flat,
            "states": states,
        }

    def scores_after(self, parameters: Parameters, users: Ints, recent: list[Ints]) -> Floats:
        Q, rows = parameters["Q"], np.repeat(np.arange(len(users)), list(map(len, recent)))
        weights, items = (
            as_weights(parameters["weights"], Q.shape[1]),
            grouped(rows, np.concatenate(recent), len(users)),
        )
        return read(weights, Q, items, parameters["states"][users]) @ Q.T
