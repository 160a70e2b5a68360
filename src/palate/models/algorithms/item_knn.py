"""Item neighbours (Sarwar, Karypis, Konstan and Riedl 2001): an item is judged by the user's own similar ones."""

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.sparse import as_scipy, row_numbers
from palate.models.neighbour_model import Neighbours, part
from palate.models.training import Parameters, Training


class ItemKNN(Neighbours):
    """Each item keeps its most similar items. See `Neighbours` for the settings."""

    name = "item-knn"
    between_items = True

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        if data.units:
            return {"neighbours": (300, 2), "shrinkage": (100, 3), "damping": (0.03, 3)}
        return {"neighbours": (40, 2), "shrinkage": (5, 4)}

    def item_similarities(self, parameters: Parameters, item: int) -> Floats | None:
        graph, likeness = part(parameters, "right"), np.zeros(len(parameters["item_bias"]))
        own = graph.columns == item  # the graph is stored transposed
        likeness[row_numbers(graph)[own]] = graph.values[own] ** (0.5 if parameters["rated"] else 1)
        return likeness

    def contributions(self, parameters: Parameters, user: int, item: int) -> tuple[Ints, Floats]:
        evidence = part(parameters, "left")
        cells = slice(*evidence.starts[user : user + 2])
        past, graph = evidence.columns[cells], as_scipy(part(parameters, "right"), len(parameters["item_bias"]))
        weights = graph[past][:, [item]].toarray()[:, 0]
        return past, evidence.values[cells] * weights / (weights.sum() + self.damping if parameters["rated"] else 1)
