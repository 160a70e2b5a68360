"""A list with variety: maximal marginal relevance (Carbonell and Goldstein 1998), and a cap on each value."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from palate.data.attributes import spellings
from palate.engine.likeness import likeness
from palate.engine.state import State
from palate.kernels.arrays import Floats, Ints

_RIVALS = 10  # for each place: the range of that many best scores is what a likeness of 1 is weighed against


def spread_of(scores: Floats, places: int) -> float:
    """How far apart the items are that compete for a list."""
    rivals = min(_RIVALS * places, len(scores))
    return float(scores.max() - np.partition(scores, -rivals)[-rivals]) or 1.0


def vary(
    state: State, rows: Ints, scores: Floats, k: int, diversity: float, cap: Mapping[str, int], rng: np.random.Generator
) -> tuple[list[int], bool]:
    """Places in `rows`, and whether chance decided any of them. The list is short if the caps leave too few."""
    merit = max(1 - diversity, 1e-6) * scores / spread_of(scores, k)
    nearest, counts = np.zeros(len(rows)), Counter[tuple[str, str]]()
    chosen, tied = list[int](), False
    while len(chosen) < k and (best := (value := merit - diversity * nearest).max()) > -np.inf:
        equals = np.flatnonzero(value == best)
        at = int(rng.choice(equals))
        chosen.append(at)
        tied |= len(equals) > 1
        merit[at], row = -np.inf, int(rows[at])
        if diversity:
            np.maximum(nearest, likeness(state, row)[rows], out=nearest)
        for name, most in cap.items():
            for text in set(spellings(state.catalogue.rows.get(row, {}).get(name))) - {""}:
                counts[name, text] += 1
                if counts[name, text] == most:
                    merit[state.catalogue.column(name).test("eq", text, len(state.items) + 1)[rows]] = -np.inf
    return chosen, tied
