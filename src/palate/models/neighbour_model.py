"""What the two neighbour models share (Guillou 2016, section 2.2.4; Koren 2008 for the baselines and shrinkage).

    ratings:  r̂ = b_ui + Σ s (r − b) / (Σ s + damping),  over the neighbours that have a rating to give
    events:   score = Σ s × strength

Only positive similarities s are kept. For ratings they are squared, so that the nearest neighbours lead.
"""

import functools
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.neighbours import SIMILARITIES, Compare, nearest, overlaps, weighted_sums
from palate.kernels.sparse import Sparse, lengths, row_numbers, transpose
from palate.models.algorithms.bias import fit_biases
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import choice, setting


class Neighbours(Model):
    """`similarity` is "pearson" for ratings and "cosine" for events unless given.

    `shrinkage` is the number of shared ratings at which a similarity is halved. `damping` pulls a prediction with
    weak neighbours to the baseline.
    """

    learns_from = "either"
    between_items: ClassVar[bool]

    similarity: str | None = choice(None, *SIMILARITIES)
    neighbours: int | None = setting(None, 1, 2000, search=(10, 1_500))
    shrinkage: float | None = setting(None, search=(0.3, 1_000))
    damping: float | None = setting(None, 1e-9, search=(0.001, 3))

    def comparison(self, rows: Sparse, columns: Sparse, seed: int) -> Compare:
        """How a row meets the rows that may be its neighbours. `columns` is the transpose of `rows`."""
        return functools.partial(overlaps, rows, columns)

    def train(self, data: Training) -> Iterator[Parameters]:
        assert self.neighbours
        cells, similarity = data.by_user, self.similarity or ("pearson" if data.units else "cosine")
        if data.units:
            user_bias, item_bias = fit_biases(data, 5.0)
            residuals = cells.values - user_bias[row_numbers(cells)] - item_bias[cells.columns]
            evidence = cells._replace(values=residuals.astype(np.float32))
            compared = cells._replace(values=data.units.to_stars(cells.values)) if similarity == "cosine" else evidence
        else:
            # A trace of popularity orders the items that no neighbour reaches.
            user_bias, item_bias = np.zeros(data.users), 1e-9 * lengths(data.by_item) / data.users
            evidence = compared = cells
        sides = [compared, transpose(compared, data.items)]
        rows, columns = reversed(sides) if self.between_items else sides
        graph = nearest(
            rows,
            self.comparison(rows, columns, data.seed),
            similarity,
            self.shrinkage or 0.0,
            self.neighbours,
            data.spread,
        )
        weights = graph.values**2 if data.units else graph.values
        graph = graph._replace(values=weights, weights=weights)
        left, right = (evidence, transpose(graph, data.items)) if self.between_items else (graph, evidence)
        yield as_parameters(user_bias, item_bias, left, right) | {"rated": np.array(data.units is not None)}

    def scores(self, parameters: Parameters, users: Ints) -> Floats:
        scores, sums = neighbour_sums(parameters, users)
        for row, own in zip(scores, sums, strict=True):
            row += own[:, 0] / (own[:, 1] + (self.damping or 0)) if parameters["rated"] else own[:, 0]
        return scores


def as_parameters(user_bias: Floats, item_bias: Floats, left: Sparse, right: Sparse) -> Parameters:
    """Of a model whose scores are two biases, and something of the product of two sparse matrices."""
    sides = {"left": left._asdict(), "right": right._asdict()}
    arrays = {f"{side}_{name}": array for side, own in sides.items() for name, array in own.items()}
    return {"user_bias": user_bias, "item_bias": item_bias} | arrays


def neighbour_sums(parameters: Parameters, users: Ints) -> tuple[Floats, Iterator[Floats]]:
    """The biases of those users with every item, and each user's `weighted_sums` in turn."""
    left, right = (part(parameters, side) for side in ("left", "right"))
    biases = np.add.outer(parameters["user_bias"][users], parameters["item_bias"]).astype(np.float32)

    def each() -> Iterator[Floats]:
        sums = np.zeros((biases.shape[1], 2), np.float32)
        for user in users.tolist():
            weighted_sums(left, right, user, sums)
            yield sums

    return biases, each()


def part(parameters: Parameters, side: str) -> Sparse:
    return Sparse(*(parameters[f"{side}_{name}"] for name in Sparse._fields))
