"""User neighbours (Resnick and others 1994): an item is judged by what similar users made of it."""

from palate.kernels.neighbours import Compare
from palate.kernels.sparse import Sparse
from palate.models.hashing import by_hashing
from palate.models.neighbour_model import Neighbours
from palate.models.training import Training
from palate.settings import setting

_CANDIDATES = 10  # compared for each neighbour that is kept


class UserKNN(Neighbours):
    """Each user keeps their most similar users. See `Neighbours` for the settings.

    With `hashes`, that many MinHash tables find the users to compare, instead of all who share an item.
    """

    name = "user-knn"
    between_items = False

    hashes: int = setting(0, 0, 1000)

    def comparison(self, rows: Sparse, columns: Sparse, seed: int) -> Compare:
        if not self.hashes:
            return super().comparison(rows, columns, seed)
        return by_hashing(rows, len(columns.starts) - 1, self.hashes, _CANDIDATES * (self.neighbours or 1), seed)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        if data.units:
            return {"neighbours": (800, 2), "shrinkage": (100, 3), "damping": (0.01, 3)}
        return {"neighbours": (80, 2), "shrinkage": (5, 4)}
