"""CoFiRank with the ordinal regression loss (Weimer, Karatzoglou, Le and Smola 2008), as the thesis runs it.

    minimise Σ_u C_u Σ_{r_i > r_j} (r_i − r_j) max(0, 1 − f_i + f_j) + λ/2 (‖P‖² + ‖Q‖²),  f_i = b_i + p_u·q_i

C_u is the user's number of ratings over their number of pairs. Sorting gives the exact gradient in n log n for a
user. The paper's bundle method is replaced by gradient steps on P and Q, sized by AdaGrad.
"""

from collections.abc import Iterator

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.selection import top
from palate.kernels.sparse import Sparse, as_scipy, lengths, pair_dots, row_numbers
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import setting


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


class CoFiRank(Model):
    """Learns the order of each user's ratings, not their values. `regularization` is λ."""

    name = "cofirank"
    predicts = False
    biases = 1
    orders_rated = True

    factors: int = setting(15, 1, 1023, search=(4, 63))
    regularization: float | None = setting(None, 0, 1e6, search=(1, 100))
    learning_rate: float = setting(0.2, 1e-9)
    epochs: int = setting(30, 1, 100_000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (12, 1.7)}

    def train(self, data: Training) -> Iterator[Parameters]:
        (P, Q), cells = data.random_factors(self.factors + 1, 0.05), data.by_user
        P[:, 0], Q[:, 0] = 1, 0
        users, levels, longest = row_numbers(cells), rating_levels(cells), lengths(cells).max()
        scores, slope = np.zeros(len(users)), np.zeros(len(users), np.float32)
        squares = np.full_like(P, 1e-12), np.full_like(Q, 1e-12)

        def job(first: int, last: int) -> None:
            slopes(cells, levels, scores, slope, np.zeros((longest + 1, 2)), np.zeros(longest, np.uint32), first, last)

        for _ in range(self.epochs):
            pair_dots(P, users, Q, cells.columns, scores)
            data.spread(job, data.users, 512)
            by_score = as_scipy(cells, data.items, slope)
            for X, gradient, history in zip((P, Q), (by_score @ Q, by_score.T @ P), squares, strict=True):
                gradient += (self.regularization or 0) * X
                history += gradient**2
                X -= self.learning_rate * gradient / np.sqrt(history)
            P[:, 0] = 1
            yield {"P": P, "Q": Q}
