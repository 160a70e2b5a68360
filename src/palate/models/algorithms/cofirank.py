"""CoFiRank (Weimer, Karatzoglou, Le and Smola 2007 and 2008). The thesis runs it with the ordinal loss.

    minimise Σ_u loss_u + λ/2 (‖P‖² + ‖Q‖²),  f_i = b_i + p_u·q_i

    ordinal:  C_u Σ_{r_i > r_j} (r_i − r_j) max(0, 1 − f_i + f_j)
    ndcg:     n max_π [1 − NDCG@10(π) + Σ_i (c_π(i) − c_π*(i)) f_i],  c_place = place^−¼
    squared:  ½ Σ (r_i − f_i)²

C_u is the user's number of ratings n over their number of pairs. Sorting gives the exact gradient in n log n. The
order π is found by linear assignment, which is cubic, so an epoch takes a sample of a user's ratings; π* is the ideal
order. The paper's bundle method is replaced by gradient steps on P and Q, sized by AdaGrad.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.selection import top
from palate.kernels.sparse import Sparse, as_scipy, lengths, pair_dots, row_numbers
from palate.models.base import Model
from palate.models.training import AdaGrad, Parameters, Training
from palate.settings import choice, setting

_SAMPLE = 30
_PLACES = np.arange(1.0, _SAMPLE + 1)


@inline
def _add(tree: Floats, level: int, rating: float) -> None:
    """A Fenwick tree over rating levels, of counts and of sums of ratings."""
    level += 1
    while level < len(tree):
        tree[level, 0] += 1
        tree[level, 1] += rating
        level += level & -level


@inline
def _shortfall(tree: Floats, level: int, rating: float) -> float:
    """Σ (rating − r) over the ratings r in the tree that are below `level`."""
    total = 0.0
    while level > 0:
        total += rating * tree[level, 0] - tree[level, 1]
        level -= level & -level
    return total


@kernel
def slopes(
    cells: Sparse, levels: Ints, scores: Floats, out: Floats, tree: Floats, order: Ints, first: int, last: int
) -> None:
    """The derivative of the loss by each score of those users. `levels` ranks each user's distinct ratings from 0."""
    for user in range(first, last):
        start, n = cells.starts[user], cells.starts[user + 1] - cells.starts[user]
        f, r, level, slope = scores[start:], cells.values[start:], levels[start:], out[start:]
        slope[:n] = 0
        if n < 2:
            continue
        top(f[:n], np.uint64(0), order[:n])
        highest = 0
        for own in level[:n]:
            highest = max(highest, own)
        # Down the scores, each item meets the worse-rated ones that are not 1 below it; then the mirror image.
        for sign in 1, -1:
            counted, ranked, added = tree[: highest + 2], order[:n][::sign], 0
            counted[:] = 0
            for i in ranked:
                while added < n and sign * (f[ranked[added]] - f[i]) > -1:
                    j = ranked[added]
                    _add(counted, level[j] if sign > 0 else highest - level[j], sign * r[j])
                    added += 1
                slope[i] -= (
                    sign * 2 / (n - 1) * _shortfall(counted, level[i] if sign > 0 else highest - level[i], sign * r[i])
                )


def rating_levels(cells: Sparse) -> Ints:
    rows = row_numbers(cells)
    order, levels = np.lexsort((cells.values, rows)), np.zeros(len(rows), np.int64)
    rises = np.cumsum(np.diff(cells.values[order], prepend=0) != 0)
    levels[order] = rises - rises[cells.starts[rows]]
    return levels


def ndcg_slopes(scores: Floats, gains: Floats) -> Floats:
    """The derivative of the bound on 1 − NDCG@10 by each score."""
    places = _PLACES[: len(scores)]
    c, discounts, ideal = places**-0.25, (places <= 10) / np.log2(1 + places), np.lexsort((-scores, -gains))
    losses = np.outer(gains, discounts) / (gains[ideal] @ discounts) - np.outer(scores, c)
    slope = c[scipy.optimize.linear_sum_assignment(losses)[1]]
    slope[ideal] -= c
    return slope


def _sampled_ndcg_slopes(data: Training, scores: Floats, rng: np.random.Generator) -> Floats:
    assert data.units
    cells, out = data.by_user, np.zeros(len(scores))
    gains = 2.0 ** data.units.to_stars(cells.values) - 1
    for own in np.split(np.argsort(row_numbers(cells) + rng.random(len(scores))), cells.starts[1:-1]):
        if len(sample := own[:_SAMPLE]) > 1:
            out[sample] = len(own) * ndcg_slopes(scores[sample], gains[sample])
    return out


class CoFiRank(Model):
    """Learns the order of each user's ratings, not their values. `regularization` is λ.

    The `loss` "ordinal" counts every pair, "ndcg" mostly the first places, and "squared" the ratings themselves.
    """

    name = "cofirank"
    predicts = False
    biases = 1
    orders_rated = True

    factors: int = setting(15, 1, 1023, search=(4, 63))
    regularization: float | None = setting(None, 0, 1e6, search=(1, 100))
    learning_rate: float = setting(0.2, 1e-9)
    epochs: int = setting(30, 1, 100_000)
    loss: str = choice("ordinal", "ndcg", "squared")

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (12, 1.7)}

    def train(self, data: Training) -> Iterator[Parameters]:
        (P, Q), cells = data.random_factors(self.factors + 1, 0.05), data.by_user
        P[:, 0], Q[:, 0] = 1, 0
        users, levels, longest = row_numbers(cells), rating_levels(cells), lengths(cells).max()
        scores, slope = np.zeros(len(users)), np.zeros(len(users), np.float32)
        steps, rng = AdaGrad((P, Q), self.learning_rate, self.regularization or 0.0), data.rng()

        def ordinal(first: int, last: int) -> None:
            slopes(cells, levels, scores, slope, np.zeros((longest + 1, 2)), np.zeros(longest, np.uint32), first, last)

        for _ in range(self.epochs):
            pair_dots(P, users, Q, cells.columns, scores)
            if self.loss == "ordinal":
                data.spread(ordinal, data.users, 512)
            else:
                slope[:] = scores - cells.values if self.loss == "squared" else _sampled_ndcg_slopes(data, scores, rng)
            by_score = as_scipy(cells, data.items, slope)
            steps.descend(by_score @ Q, by_score.T @ P)
            P[:, 0] = 1
            yield {"P": P, "Q": Q}
