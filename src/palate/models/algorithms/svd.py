"""The truncated singular value decomposition, with every missing cell taken as 0.

For ratings that is the mistake that Guigue's lecture warns of: most of what it fits is zeros, so it predicts
ratings far too low. The same zeros make it a fair ranker (PureSVD; Cremonesi, Koren and Turrin 2010).
"""

from collections.abc import Iterator

import numpy as np
import scipy

from palate.kernels.arrays import Floats
from palate.kernels.lanes import vectors
from palate.kernels.sparse import as_scipy
from palate.models.base import Model
from palate.models.training import Parameters, Training, from_star_factors
from palate.settings import setting


class SVD(Model):
    """The plain SVD of the matrix of stars or, where there are no ratings, of strengths."""

    name = "svd"
    learns_from = "either"

    factors: int | None = setting(None, 1, 1024, search=(2, 128))

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"factors": (16, 1.6)}

    def train(self, data: Training) -> Iterator[Parameters]:
        assert self.factors
        cells = data.by_user
        matrix = as_scipy(cells, data.items, data.units.to_stars(cells.values) if data.units else None).astype(float)
        k = min(self.factors, *matrix.shape)
        if min(matrix.shape) <= 2 * k + 1:  # too small for an iterative method
            right = np.linalg.svd(matrix.toarray(), full_matrices=False)[2][:k]
        else:
            right = scipy.sparse.linalg.svds(matrix, k, tol=1e-6, v0=data.rng().normal(size=min(matrix.shape)))[2]
        P, Q = vectors(data.users, self.factors), vectors(data.items, self.factors)
        P[:, :k], Q[:, :k] = matrix @ right.T, right.T
        yield from_star_factors(P[:, : self.factors], Q[:, : self.factors], data) if data.units else {"P": P, "Q": Q}

    def item_similarities(self, parameters: Parameters, item: int) -> Floats | None:
        return super().item_similarities({"Q": parameters["Q"][:, : self.factors]}, item)
