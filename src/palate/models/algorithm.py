"""The part of a model that each algorithm writes: training, and scoring by row number."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from palate.kernels.arrays import Floats, Ints, cosines
from palate.kernels.sparse import pair_dots
from palate.models.training import Parameters, Training
from palate.settings import Settings


def pair_scores_by_user(scores: Callable[[Ints], Floats], users: Ints, items: Ints) -> Floats:
    """From a function that scores all items, called once for each distinct user."""
    out, order = np.zeros(len(users)), np.argsort(users, kind="stable")
    distinct, firsts = np.unique(users[order], return_index=True)
    for at, cells in enumerate(np.split(order, firsts[1:]) if len(order) else []):
        out[cells] = scores(distinct[at : at + 1])[0, items[cells]]
    return out


class Algorithm(Settings):
    """Unless it says otherwise, an algorithm's scores are products of its parameters `P` and `Q`."""

    learns_from: ClassVar[Literal["ratings", "events", "either"]] = "ratings"
    predicts: ClassVar[bool] = True  # fitted to ratings, its scores are standardised ratings
    orders_rated: ClassVar[bool] = False  # it learns the order of rated items, and nothing of the unrated
    takes_weights: ClassVar[bool] = False
    takes_tables: ClassVar[bool] = False  # of attributes; it then also knows the ids that have no event
    reads_order: ClassVar[bool] = False  # it is to be given `Training.order`
    personal: ClassVar[bool] = True
    biases: ClassVar[int] = 0  # leading columns of P and Q that say nothing of taste

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        """For each setting that may be left to validation: a first guess, and the ratio between steps."""
        return {}

    def sized_for(self, data: Training) -> Self:
        """With the settings filled in that follow from the size of the data."""
        return self

    def needs_table(self, side: str) -> bool:
        """Whether it cannot do without the attributes of each "user", or of each "item"."""
        return False

    def parts(self) -> list[Any]:
        """The algorithms that do its work."""
        return [self]

    def context_names(self) -> list[str]:
        """The columns of context that its settings name."""
        return []

    def hears_context(self, events: pl.DataFrame) -> bool:
        """Whether it is to be given `Training.events`."""
        return False

    def taught(self, data: Training) -> Ints:
        """For each user, how much it knows of them."""
        return data.counts(0)

    def train(self, data: Training) -> Iterator[Parameters]:
        """Yield the parameters after each epoch. They may be the same arrays each time, or empty if not yet usable."""
        raise NotImplementedError

    def scores(self, parameters: Parameters, users: Ints) -> Floats:
        """A row of scores for each of `users`, over all items."""
        return parameters["P"][users] @ parameters["Q"].T

    def pair_scores(self, parameters: Parameters, users: Ints, items: Ints) -> Floats:
        if "P" not in parameters:
            return pair_scores_by_user(functools.partial(self.scores, parameters), users, items)
        pair_dots(parameters["P"], users, parameters["Q"], items, out := np.zeros(len(users)))
        return out

    def item_similarities(self, parameters: Parameters, item: int) -> Floats | None:
        """How alike every item is to `item`, or None if the model has no view."""
        if "Q" not in parameters:
            return None
        Q = parameters["Q"][:, self.biases :]
        return cosines(Q, item) if Q[item].any() else None

    def contributions(self, parameters: Parameters, user: int, item: int) -> tuple[Ints, Floats] | None:
        """A user's past items, and each one's term in the score of `item`; or None if scores have no such terms."""
        return None

    def scores_after(self, parameters: Parameters, users: Ints, recent: list[Ints]) -> Floats | None:
        """`scores`, once each user has gone on to their `recent` items; or None if order means nothing to it."""
        return None

    def in_context(self, parameters: Parameters, users: Ints, context: pl.DataFrame) -> Floats | None:
        """The rows of `P` for `users`, each in its row of `context` or all in the only one; or None if that is moot."""
        return None
