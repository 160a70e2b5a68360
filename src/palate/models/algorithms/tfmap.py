"""TFMAP (Shi, Karatzoglou, Baltrunas, Larson, Hanjalic and Oliver 2012): a smooth mean average precision.

    AP ≈ 1/n Σ_i 1/rank_i × (1 + Σ_{j≠i} σ(f_j − f_i)),  rank_i = 1 + Σ_{j≠i} σ(f_j − f_i) + Σ_l σ(f_l − f_i)
    f_i = Σ_k p_uk q_ik c_k

A list is one user's items in one context; i and j run over a `sample` of them. As in the paper's fast learning, l
runs over the best scored of some other items, drawn at random. The paper puts σ(f_i) for 1/rank_i, which only raises
the scores of a list's own items; here those others are counted in the rank. Steps are sized by AdaGrad.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
import scipy.sparse

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import kernel
from palate.kernels.sparse import Sparse, as_scipy, grouped, lengths, pair_dots
from palate.models.contextual import TensorModel
from palate.models.training import AdaGrad, Parameters, Training
from palate.settings import setting

_DRAWN = 6  # other items for each of the `sample`, of which the best two are kept


@kernel
def slopes(scores: Floats, counts: Ints, sample: int, out: Floats) -> None:
    """The derivative of each list's AP by its `scores`: `counts` of its own, and from `sample` on the others'."""
    for row in range(len(scores)):
        f, n, slope = scores[row], counts[row], out[row]
        for i in range(n):
            own, others = 1.0, 0.0
            for j in range(len(f)):
                if j != i and (j < n or j >= sample):
                    above = 1 / (1 + np.exp(f[i] - f[j]))
                    own, others = own + above * (j < n), others + above * (j >= n)
            for j in range(len(f)):
                if j != i and (j < n or j >= sample):
                    above = 1 / (1 + np.exp(f[i] - f[j]))
                    push = (others if j < n else -own) / (own + others) ** 2 * above * (1 - above) / n
                    slope[j] += push
                    slope[i] -= push


def lists_of(rows: pl.DataFrame, features: scipy.sparse.csr_array) -> tuple[Ints, Sparse]:
    """The first row of each list, and its distinct items. Rows with the same user and features are one list."""
    context = features @ np.random.default_rng(0).random(features.shape[1])
    keys = rows.select(pl.struct("user", context=context).rank("dense") - 1, "item")
    distinct, firsts = keys.unique().sort(pl.all()).to_numpy(), np.unique(keys[:, 0], return_index=True)[1]
    return firsts, grouped(distinct[:, 0], distinct[:, 1], len(firsts))


class TFMAP(TensorModel):
    """Top lists from events, in a context or without one. `regularization` is the weight of an L2 penalty."""

    name = "tfmap"
    learns_from = "events"

    factors: int = setting(32, 1, 1024, search=(8, 128))
    regularization: float | None = setting(None, 0, 1e3, search=(0.001, 1))
    learning_rate: float = setting(0.1, 1e-9, search=(0.03, 1))
    epochs: int = setting(100, 1, 100_000)
    sample: int = setting(8, 1, 1000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (0.1, 2)}

    def train(self, data: Training) -> Iterator[Parameters]:
        (rows, features, encoder), rng, sample = self.observations(data), data.rng(), self.sample
        firsts, lists = lists_of(rows, features)
        users, features, sizes = rows["user"].to_numpy()[firsts], features[firsts], lengths(lists)
        (P, Q), C = data.random_factors(self.factors, 0.1), self.random_contexts(data, features.shape[1], self.factors)
        n, steps = len(users), AdaGrad((P, Q, C), self.learning_rate, self.regularization or 0.0)
        owners = scipy.sparse.csr_array((np.ones(n, np.float32), (users, np.arange(n))), shape=(len(P), n))

        members = as_scipy(lists, data.items)

        def scored(queries: Floats, items: Ints) -> Floats:
            out = np.zeros(items.size)
            pair_dots(queries, np.arange(n, dtype=np.uint32).repeat(items.shape[1]), Q, items.ravel(), out)
            return out.reshape(items.shape)

        for _ in range(self.epochs):
            scales = 1 + features @ C
            queries = P[users] * scales
            places = (rng.random((n, 1)) + np.arange(sample)) * np.maximum(sizes / sample, 1)[:, None]
            own = lists.columns[lists.starts[:-1, None] + places.astype(int) % sizes[:, None]]
            drawn = rng.integers(data.items - 1, size=(n, _DRAWN * sample), dtype=np.uint32)
            is_own = members[np.arange(n).repeat(drawn.shape[1]), drawn.ravel()].reshape(drawn.shape)
            best = np.argsort(np.where(is_own, np.inf, -scored(queries, drawn)), axis=1)[:, : 2 * sample]
            items = np.hstack([own, np.take_along_axis(drawn, best, 1)])
            slopes(
                scored(queries, items), np.minimum(sizes, sample), sample, slope := np.zeros(items.shape, np.float32)
            )
            slope *= np.sqrt(sizes)[:, None]
            by_score = scipy.sparse.csr_array(
                (-slope.ravel(), items.ravel(), np.arange(n + 1) * items.shape[1]), (n, len(Q))
            )
            by_query = by_score @ Q
            steps.descend(owners @ (by_query * scales), by_score.T @ queries, features.T @ (by_query * P[users]))
            yield self.assembled(P, Q, C, encoder)
