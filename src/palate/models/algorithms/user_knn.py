"""User neighbours (Resnick and others 1994): an item is judged by what similar users made of it."""

from palate.models.neighbour_model import Neighbours
from palate.models.training import Training


class UserKNN(Neighbours):
    """Each user keeps their most similar users. See `Neighbours` for the settings."""

    name = "user-knn"
    between_items = False

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        if data.units:
            return {"neighbours": (800, 2), "shrinkage": (100, 3), "damping": (0.01, 3)}
        return {"neighbours": (80, 2), "shrinkage": (5, 4)}
