"""The items that the most users have used."""

from collections.abc import Iterator

from palate.kernels.lanes import vectors
from palate.kernels.sparse import lengths
from palate.models.base import Model
from palate.models.training import Parameters, Training


class Popularity(Model):
    """The baseline for ranking. An item's score is its number of users."""

    name = "popularity"
    learns_from = "events"
    personal = False
    biases = 1

    def train(self, data: Training) -> Iterator[Parameters]:
        P, Q = vectors(data.users, 1), vectors(data.items, 1)
        P[:, 0], Q[:, 0] = 1, lengths(data.by_item)
        yield {"P": P, "Q": Q}
