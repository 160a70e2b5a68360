"""RankALS (Takács and Tikk 2012): alternating least squares on the differences between two items' scores.

    minimise Σ_u c_u Σ_{i of u} 1/N Σ_j ((f_ui − f_uj) − (r_ui − r_uj))² + Σ_rows λ (its weight) ‖row‖²

f_ui = p_u·q_i, r is 1 for a pair with an event and else 0, and j runs over all N items. The sums over j cost one
k × k Gramian a pass. The paper has c_u = 1; here it is (the user's number of items)^−`balance`. As in the paper, the
items are solved together, each given the old values of the others.
"""

from collections.abc import Iterator

import numpy as np

from palate.kernels.alternating import solve_rows
from palate.kernels.sparse import as_scipy, row_numbers, row_sums
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import setting


class RankALS(Model):
    """Ranks each of a user's items above the catalogue, without sampling. `regularization` is λ."""

    name = "rank-als"
    learns_from = "events"

    factors: int = setting(128, 1, 1024, search=(8, 256))
    regularization: float | None = setting(None, 1e-6, 1e3, search=(0.001, 1))
    balance: float = setting(0.6, 0, 1, search=(0, 1))
    epochs: int = setting(10, 1, 10_000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (0.04, 1.7)}

    def train(self, data: Training) -> Iterator[Parameters]:
        assert self.regularization
        (P, Q), k, N = data.random_factors(self.factors, 0.1), self.factors, data.items
        counts = data.counts(0)
        n = np.maximum(counts, 1)
        c = n**-self.balance / np.average(n**-self.balance, weights=n)
        had = as_scipy(data.by_user, N, np.ones(data.pairs, np.float32))
        # With the items centred on 0, which changes no difference, each side's equations are those of `solve_rows`.
        shares = (1 / n)[row_numbers(data.by_user)].astype(np.float32)
        users = data.by_user._replace(weights=shares, values=shares)
        shares = c[data.by_item.columns].astype(np.float32)
        items = data.by_item._replace(weights=shares, values=shares)
        ridges = (
            np.full(data.users, 2 * self.regularization),
            self.regularization * (row_sums(items, shares) + c @ counts / N),
        )
        for _ in range(self.epochs):
            Q -= Q.mean(axis=0)
            solve_rows(P, Q, users, Q[:, :k].T @ Q[:, :k] / N, np.zeros(k), ridges[0], data.spread)
            errors = ((had @ Q) * P).sum(axis=1) - counts  # summed over each user's items
            weighted = P[:, :k].T * c / N
            solve_rows(Q, P, items, weighted * counts @ P[:, :k], weighted @ errors, ridges[1], data.spread)
            yield {"P": P, "Q": Q}
