"""Neighbours whose weights are learned (Koren 2008, equation 10; Guigue's lecture).

    r̂ = b_u + b_i + |R(u)|^−½ Σ_j [(r_uj − b̄_uj) w_ij + c_ij]

j runs over the items that the user rated among the nearest to i, and b̄ is a fixed baseline. w says how far a rating
of j carries over to i, and c what merely having rated j says. They are fitted by stochastic gradient descent.
The paper starts w at 0. Here it starts from the correlation, which is all that a seldom rated item has to go by.
"""

import functools
from collections.abc import Iterator

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import kernel
from palate.kernels.neighbours import nearest, overlaps
from palate.kernels.sparse import Sparse, lengths, row_numbers, transpose
from palate.models.algorithms.bias import fit_biases
from palate.models.base import Model
from palate.models.fitting import refuse_divergence
from palate.models.neighbour_model import as_parameters, neighbour_sums, part
from palate.models.training import Parameters, Training
from palate.settings import setting

_START = 1.5  # times the correlation
_BIAS_RATE = 1 / 30  # of the weights' rate


@kernel
def descend(
    ratings: Sparse,
    evidence: Sparse,
    graph: Sparse,
    user_bias: Floats,
    item_bias: Floats,
    users: Ints,
    rate: float,
    regularization: float,
    known: Floats,
    hits: Ints,
) -> None:
    """One epoch. `evidence` has the factors of w and c for each rating, and `graph` has w and c."""
    keep = np.float32(1 - rate * regularization)
    for u in users:
        cells = range(ratings.starts[u], ratings.starts[u + 1])
        for at in cells:
            known[0, ratings.columns[at]], known[1, ratings.columns[at]] = evidence.values[at], evidence.weights[at]
        for at in cells:
            i, found = ratings.columns[at], 0
            for link in range(graph.starts[i], graph.starts[i + 1]):
                hits[found] = link
                found += known[1, graph.columns[link]] != 0
            error = ratings.values[at] - user_bias[u] - item_bias[i]
            for link in hits[:found]:
                j = graph.columns[link]
                error -= known[0, j] * graph.values[link] + known[1, j] * graph.weights[link]
            step = np.float32(rate * error)
            user_bias[u] += _BIAS_RATE * step
            item_bias[i] += _BIAS_RATE * step
            for link in hits[:found]:
                j = graph.columns[link]
                graph.values[link] = keep * graph.values[link] + step * known[0, j]
                graph.weights[link] = keep * graph.weights[link] + step * known[1, j]
        for at in cells:
            known[1, ratings.columns[at]] = 0


class LearnedKNN(Model):
    """Each item keeps weights for its `neighbours`, which are chosen by a shrunk correlation."""

    name = "learned-knn"

    neighbours: int = setting(300, 1, 10_000, search=(50, 2000))
    regularization: float | None = setting(None, 0, 10, search=(0.0001, 0.1))
    learning_rate: float = setting(0.12, 1e-9, search=(0.01, 0.3))
    epochs: int = setting(12, 1, 10_000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (0.002, 3)}

    def train(self, data: Training) -> Iterator[Parameters]:
        cells, (user_bias, item_bias), rng = data.by_user, fit_biases(data, 5.0), data.rng()
        users = row_numbers(cells)
        residuals = cells._replace(
            values=(cells.values - user_bias[users] - item_bias[cells.columns]).astype(np.float32)
        )
        by_item = transpose(residuals, data.items)
        graph = nearest(
            by_item, functools.partial(overlaps, by_item, residuals), "pearson", 100.0, self.neighbours, data.spread
        )
        graph.values[:], graph.weights[:] = _START * graph.values, 0
        scale = lengths(cells)[users].astype(np.float32) ** -0.5
        evidence = cells._replace(values=residuals.values * scale, weights=scale)
        work = np.zeros((2, data.items), np.float32), np.zeros(self.neighbours + 1, np.uint64)
        for epoch in range(self.epochs):
            rate = self.learning_rate * (1 - epoch / self.epochs)
            descend(
                cells,
                evidence,
                graph,
                user_bias,
                item_bias,
                rng.permutation(data.users),
                rate,
                self.regularization or 0.0,
                *work,
            )
            refuse_divergence(self, {"P": user_bias}, epoch + 1)
            yield as_parameters(user_bias, item_bias, evidence, transpose(graph, data.items))

    def scores(self, parameters: Parameters, users: Ints) -> Floats:
        scores, sums = neighbour_sums(parameters, users)
        for row, own in zip(scores, sums, strict=True):
            row += own[:, 0] + own[:, 1]
        return scores

    def item_similarities(self, parameters: Parameters, item: int) -> Floats:
        """What a rating of `item` one deviation above the baseline adds to each other item."""
        graph, out = part(parameters, "right"), np.zeros(len(parameters["item_bias"]))
        links = slice(*graph.starts[item : item + 2])
        out[graph.columns[links]] = graph.values[links] + graph.weights[links]
        return out
