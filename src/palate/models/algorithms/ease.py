"""EASE (Steck 2019): each item's column, predicted from all the others by ridge regression.

P = (XᵀX + λ I)⁻¹,  B = I − P / diag(P),  scores = X B
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from palate.errors import DataError, SettingError
from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import kernel
from palate.kernels.sparse import Sparse
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import setting


@kernel
def lower_gram(by_item: Sparse, by_user: Sparse, gram: Floats, first: int, last: int) -> None:
    """Rows of XᵀX, up to the diagonal."""
    for item in range(first, last):
        row = gram[item]
        for at in range(by_item.starts[item], by_item.starts[item + 1]):
            user, value = by_item.columns[at], by_item.values[at]
            cell = np.uint64(by_user.starts[user])
            while by_user.columns[cell] < item:  # the user's own cell for `item` ends it
                row[by_user.columns[cell]] += value * by_user.values[cell]
                cell += np.uint64(1)
            row[item] += value * value


@kernel
def weights_from_inverse(P: Floats) -> None:
    """Transaction the lower triangle of the inverse into the whole of B, in place."""
    for block in range(0, len(P), 64):  # so that the columns being written stay in the cache
        for i in range(block, len(P)):
            for j in range(block, min(block + 64, i)):
                P[i, j], P[j, i] = -P[i, j] / P[j, j], -P[i, j] / P[i, i]
    for i in range(len(P)):
        P[i, i] = 0


class EASE(Model):
    """A closed form that ranks as well as any model here, in memory that grows as the square of the items.

    `regularization` is λ. It refuses a catalogue whose matrix would take more than `memory` gigabytes.
    """

    name = "ease"
    learns_from = "events"

    regularization: float | None = setting(None, 1e-2, search=(1, 10_000))
    memory: float = setting(4.0, 1e-6)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (40 * np.sqrt(len(data.by_user.values) / data.items), 2)}

    def train(self, data: Training) -> Iterator[Parameters]:
        assert self.regularization
        n, cells = data.items, data.by_user
        if 4 * n * n > self.memory * 1e9:
            raise DataError(
                f"ease needs {4 * n * n / 1e9:.3g} GB for {n - 1:,} items, and its `memory` is {self.memory:g} GB. "
                "Use ials, which needs no item matrix; or keep fewer items; or raise it, as in ease:memory=16."
            )
        B, by_item = np.zeros((n, n), np.float32), data.by_item
        data.spread(lambda first, last: lower_gram(by_item, cells, B, first, last), n, 256)
        B[np.diag_indices(n)] += self.regularization
        # LAPACK works in place on the transpose, which is in its column order.
        if lapack.spotrf(B.T, clean=False, overwrite_a=True)[1] or lapack.spotri(B.T, overwrite_c=True)[1]:
            raise SettingError(
                f"ease cannot invert its matrix. Raise regularization, which is {self.regularization:g}."
            )
        weights_from_inverse(B)
        yield {"B": B, "starts": cells.starts, "columns": cells.columns, "values": cells.values}

    def scores(self, parameters: Parameters, users: Ints) -> Floats:
        B, starts, columns, values = (parameters[name] for name in ("B", "starts", "columns", "values"))
        scores = np.zeros((len(users), len(B)), np.float32)
        add_rows(B, Sparse(starts, columns, values, values), users, scores)
        return scores

    def item_similarities(self, parameters: Parameters, item: int) -> Floats | None:
        return parameters["B"][item]

    def contributions(self, parameters: Parameters, user: int, item: int) -> tuple[Ints, Floats]:
        cells = slice(*parameters["starts"][user : user + 2])
        past = parameters["columns"][cells]
        return past, parameters["values"][cells] * parameters["B"][past, item]


@kernel
def add_rows(B: Floats, X: Sparse, users: Ints, scores: Floats) -> None:
    """`X[users] @ B`."""
    for n, user in enumerate(users):
        for at in range(X.starts[user], X.starts[user + 1]):
            total, row, value = scores[n], B[X.columns[at]], X.values[at]
            for item in range(len(row)):
                total[item] += value * row[item]
