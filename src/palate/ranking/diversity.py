"""A diverse list: maximal marginal relevance (Carbonell and Goldstein 1998), and caps on attributes' values."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from palate.data.attributes import spellings
from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import kernel
from palate.ranking.job import RIVALS, Job, Scored
from palate.ranking.scoring import chance_of_random
from palate.ranking.similarity import along, by_counting, embeddings
from palate.ranking.view import StateView


def spread_of(scores: Floats, places: int) -> float:
    """How far apart the scores are that compete for a list. A similarity of 1 is weighed against this."""
    rivals = min(RIVALS * places, len(scores))
    return float(scores.max() - np.partition(scores, -rivals)[-rivals]) or 1.0


class Greedy(NamedTuple):
    places: list[int]  # among the candidates. It is short if the caps leave too few
    equals: list[Ints]  # the places that tied for each position, up to the first real tie
    lowest: float  # the value of its weakest choice


@kernel
def _take(X: Floats, mask: Floats, row: int, direction: Floats) -> bool:
    """Write down an item's unit embedding, and return whether it has one."""
    squares = 0.0
    for a in range(len(direction)):
        squares += mask[0, a] * np.float64(X[row, a]) ** 2
    for a in range(len(direction)):
        direction[a] = mask[0, a] * X[row, a] / math.sqrt(squares + 1e-300)
    return squares > 0


@kernel
def _best(X: Floats, mask: Floats, rows: Ints, table: Floats, diversity: float, chosen: Floats, equals: Ints) -> int:
    """Write down the places with the highest merit less `diversity` × their similarity to the nearest `chosen` item.

    That only falls as the list grows, so an item is compared with the newer choices only while it could still lead.
    """
    merit, nearest, compared, best, count = table[0], table[1], table[2], -math.inf, 0
    for n, row in enumerate(rows):
        value = merit[n] - diversity * nearest[n]
        while value >= best and compared[n] < len(chosen):
            nearest[n] = max(nearest[n], along(X, mask, row, chosen, int(compared[n])))
            value, compared[n] = merit[n] - diversity * nearest[n], compared[n] + 1
        if value >= best and value > -math.inf:
            count = count if value == best else 0
            best, equals[count], count = value, n, count + 1
    return count


def choose_greedily(
    state: StateView,
    rows: Ints,
    merit: Floats,
    k: int,
    diversity: float,
    cap: Mapping[str, int],
    break_tie: Callable[[Ints], int],
    pinned: Sequence[int] = (),
) -> Greedy:
    """`pinned` items count toward the caps."""
    (X, mask), table, equals = embeddings(state), np.zeros((3, len(rows))), np.empty(len(rows), np.int64)
    chosen, embedded, counts = np.zeros((k, X.shape[1]), np.float32), 0, Counter[tuple[str, str]]()
    places, ties, lowest, table[0] = list[int](), list[Ints](), math.inf, merit
    merit, nearest = table[0], table[1]

    def count_toward_caps(row: int) -> None:
        for name, most in cap.items():
            for text in set(spellings(state.catalogue.rows.get(row, {}).get(name))) - {""}:
                counts[name, text] += 1
                if counts[name, text] == most:
                    merit[state.catalogue.column(name).has(text, rows, len(state.items) + 1)] = -math.inf

    for row in pinned:
        count_toward_caps(row)
    while len(places) < k and (count := _best(X, mask, rows, table, diversity, chosen[:embedded], equals)):
        if not ties or (len(ties) == len(places) and len(ties[-1]) == 1):
            ties.append(equals[:count].copy())
        places.append(at := int(equals[0] if count == 1 else break_tie(equals[:count])))
        lowest, merit[at], row = min(lowest, merit[at] - diversity * nearest[at]), -math.inf, int(rows[at])
        if diversity and _take(X, mask, row, chosen[embedded]):
            embedded += 1
        elif diversity:
            np.maximum(nearest, by_counting(state, row)[rows], out=nearest)
        count_toward_caps(row)
    return Greedy(places, ties, lowest if len(places) == k else -math.inf)


class Selection:
    """The list that a job's `diversity` and `cap` make of its scores."""

    def __init__(self, state: StateView, job: Job, scored: Scored) -> None:
        self._state, self._job, self._scored, request = state, job, scored, job.request
        self._k, self._cap, self._diversity = job.k, request.cap or {}, request.diversity or 0.0
        self._merit = max(1 - self._diversity, 1e-6) * scored.scores / spread_of(scored.scores, self._k)
        self._greedy = self._choose(self._merit, self._diversity)

    def _choose(self, merit: Floats, diversity: float) -> Greedy:
        @functools.cache
        def draws() -> np.random.Generator:
            (rng := np.random.default_rng(self._job.rng())).random()  # the first says whether the list is random
            return rng

        state, rows = self._state, self._scored.rows
        pinned = [state.items.row(item) for item in (self._job.pins or {}).values()]
        return choose_greedily(
            state, rows, merit, self._k, diversity, self._cap, lambda own: draws().choice(own), pinned
        )

    def holds_beyond(self, depth: int) -> bool:
        """Whether no item could enter the list that scores below the best `depth` of these."""
        return bool(self._greedy.lowest > np.partition(self._merit, -depth)[-depth])

    def draw(self, explore: float) -> tuple[list[int], list[float], bool]:
        """Its places among the candidates, their propensities, and whether it is a random list.

        After a tie the greedy list could have gone other ways, and under a cap a random list is uniform only in its
        first place. There the propensity is NaN, as it is for drawn scores without random lists.
        """
        epsilon, retrieved, ties = self._scored.epsilon, self._job.retrieved, self._greedy.equals
        at_random, eligible = chance_of_random(epsilon, explore), retrieved.eligible if retrieved else len(self._merit)
        is_random, chances = self._job.is_random(at_random), []
        places = (self._choose(np.zeros(len(self._merit)), 0.0) if is_random else self._greedy).places
        for position, place in enumerate(places):
            by_merit = (place in ties[position]) / len(ties[position]) if position < len(ties) else math.nan
            by_chance = math.nan if self._cap and position else 1 / eligible
            chance = (at_random and at_random * by_chance) + (at_random < 1 and (1 - at_random) * by_merit)
            chances.append(math.nan if math.isnan(epsilon) and not explore else float(chance))
        return places, chances, is_random
