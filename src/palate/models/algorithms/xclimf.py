"""xCLiMF (Shi, Karatzoglou, Baltrunas, Larson and Hanjalic 2013): a smooth lower bound on each user's ERR.

    maximise Σ_u Σ_i r_i [ln σ(f_i) + Σ_j ln(1 − r_j σ(f_j − f_i))] − λ/2 (‖P‖² + ‖Q‖²),  f_i = p_u·q_i

i and j run over the user's items, and r = (2^stars − 1) / 2^5. Without ratings r = 1, which is CLiMF. The inner
sum is quadratic, so an epoch takes at most `sample` items of each user, drawn afresh.

The bound never lowers a score, so over a whole catalogue it learns little but popularity. Without ratings, some random
items l are therefore added as rivals, each with the term Σ_i r_i ln σ(f_i − f_l). The sum over j makes a user's
items equal, which would undo that, so the samples are then pairs.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.draws import below, stream
from palate.kernels.jit import kernel
from palate.kernels.lanes import LANES, load, store
from palate.kernels.least_squares import dot
from palate.kernels.selection import shuffle
from palate.kernels.sparse import Sparse, lengths
from palate.metrics.definitions import satisfaction
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import setting


@kernel
def slopes(f: Floats, r: Floats, out: Floats) -> None:
    """The derivative of one user's bound by each of their scores."""
    for i in range(len(f)):
        out[i] = r[i] / (1 + math.exp(f[i]))
    for i in range(len(f)):
        for j in range(i):
            s = 1 / (1 + math.exp(f[i] - f[j]))  # σ(f_j − f_i)
            push = r[i] * r[j] * s * (1 - s) * (1 / (1 - r[j] * s + 1e-12) - 1 / (1 - r[i] * (1 - s) + 1e-12))
            out[i] += push
            out[j] -= push


@kernel
def rival_slopes(f: Floats, r: Floats, out: Floats) -> None:
    """Add the derivative of the rivals' terms. Their scores follow those of the user's `len(r)` items."""
    out[len(r) :] = 0
    for i in range(len(r)):
        for rival in range(len(r), len(f)):
            push = r[i] / (1 + math.exp(f[i] - f[rival]))
            out[i] += push
            out[rival] -= push


@kernel
def ascend(
    P: Floats,
    Q: Floats,
    cells: Sparse,
    users: Ints,
    rate: float,
    regularization: float,
    rng: Ints,
    negatives: int,
    chosen: Ints,
    items: Ints,
    work: Floats,
) -> None:
    keep = 1 - rate * regularization
    for u in users:
        start, n = cells.starts[u], cells.starts[u + 1] - cells.starts[u]
        picks = chosen[:n]
        shuffle(n, rng, picks)
        size = len(picks) + negatives
        f, r, slope = work[0, :size], work[1, : len(picks)], work[2, :size]
        for at in range(size):
            items[at] = cells.columns[start + picks[at]] if at < len(picks) else below(rng, len(Q) - 1)
            f[at] = dot(P, u, Q, items[at])
        for at, pick in enumerate(picks):
            r[at] = cells.values[start + pick]
        slopes(f[: len(r)], r, slope)
        rival_slopes(f, r, slope)
        for column in range(0, P.shape[1], LANES):
            p = load(P, u, column)
            moved = keep * p
            for at, item in enumerate(items[:size]):
                q = load(Q, item, column)
                moved += rate * slope[at] * q
                store(Q, item, column, keep * q + rate * slope[at] * p)
            store(P, u, column, moved)


class XCLiMF(Model):
    """Learns to put a user's best items first. Its scores are not ratings.

    The bound is loose: trained for long, it orders a user's rated items worse, so the rate is left to validation.
    """

    name = "xclimf"
    learns_from = "either"
    predicts = False

    factors: int = setting(16, 1, 1024)
    regularization: float | None = setting(None, 0, 10, search=(0.0001, 0.3))
    learning_rate: float | None = setting(None, 1e-9, search=(0.001, 0.1))
    epochs: int = setting(25, 1, 100_000)
    sample: int | None = setting(None, 1, 1000)
    negatives: int | None = setting(None, 0, 1000)

    def sized_for(self, data: Training) -> Self:
        negatives = (0 if data.units else 8) if self.negatives is None else self.negatives
        return dataclasses.replace(self, negatives=negatives, sample=self.sample or (2 if negatives else 16))

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"learning_rate": (0.01, 2), "regularization": (0.01, 4) if data.units else (0.1, 2)}

    def train(self, data: Training) -> Iterator[Parameters]:
        cells, order = data.by_user, data.rng()
        P, Q = (np.abs(X) for X in data.random_factors(self.factors, 0.01))  # the bound only pushes scores up
        relevance = satisfaction(data.units.to_stars(cells.values)) if data.units else np.ones_like(cells.values)
        cells, users = cells._replace(values=relevance.astype(np.float32)), np.flatnonzero(lengths(cells))
        sample, negatives = self.sample or 1, self.negatives or 0
        size = sample + negatives
        if negatives:  # each user is taken as often as their items would fill a sample
            users = users.repeat(-(-lengths(cells)[users] // sample))
        work = (
            stream(data.seed, "xclimf"),
            negatives,
            np.zeros(sample, np.uint32),
            np.zeros(size, np.uint32),
            np.zeros((3, size)),
        )
        for _ in range(self.epochs):
            ascend(P, Q, cells, order.permutation(users), self.learning_rate or 0.0, self.regularization or 0.0, *work)
            yield {"P": P, "Q": Q}
