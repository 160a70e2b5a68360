"""Handing a batch of jobs to the compiled part of the pipeline, and reading its results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from palate.data.limits import MAX_K
from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import direct, pin
from palate.ranking.eligibility import NO_ROWS, new_candidates
from palate.ranking.job import Job
from palate.ranking.scoring import FOUND, IS_RANDOM, QUERY_ROW, WHOLE_CATALOGUE, K, new_batch, rank, select
from palate.ranking.view import StateView

_NO_ADJUSTMENTS = np.zeros(0)
_WORDS_A_QUERY = QUERY_ROW.size // 8
_rank = direct(rank)


class Selected(NamedTuple):
    eligible: int
    places: list[int]  # among those that it was chosen from
    scores: list[float]
    propensities: list[float]


class Ranker:
    """It holds the scratch space for one state's lists."""

    def __init__(self) -> None:
        self._batch, self.candidates = pin(new_batch()), pin(new_candidates(0))
        batch = self._batch
        self._queries, self._places, self._scores, self._propensities = (
            array.reshape(-1).data for array in (batch.queries, batch.places, batch.scores, batch.propensities)
        )
        self._items = self._pool = 0  # that the candidates have room for

    def _make_room(self, items: int, pool: int) -> None:
        if items >= self._items or pool > self._pool:
            self._items = max(self._items, items + items // 4 + 1)
            self._pool = max(self._pool, pool)
            self.candidates = pin(new_candidates(self._items, self._pool))

    def rank(self, state: StateView, jobs: Sequence[tuple[Job, Ints | None]], explore: float, selects: bool) -> float:
        """Score each job's pool, and choose its list if it `selects`. Returns the last rate of exploring."""
        parts: list[Ints | list[int]] = []
        start = longest = 0
        for q, (job, pool) in enumerate(jobs):
            rows = NO_ROWS if pool is None else pool, job.filter.excluded, job.viewed, job.context
            lengths = WHOLE_CATALOGUE if pool is None else len(pool), len(rows[1]), len(rows[2]), len(rows[3])
            asked = job.seed, job.policy_seed, job.user, job.k, job.time, job.filter.rule, job.placement
            narrowed_from = job.retrieved.eligible if job.retrieved and job.retrieved.search else 0
            QUERY_ROW.pack_into(self._queries, q * QUERY_ROW.size, *asked, narrowed_from, start, *lengths)
            if size := len(rows[0]) + sum(lengths[1:]):
                parts += rows
                start += size
                longest = max(longest, len(rows[0]))
        self._make_room(items := len(state.items), longest)
        joined = np.concatenate(parts, dtype=np.uint32, casting="unsafe") if parts else NO_ROWS
        scorer, policy = jobs[0][0].scorer, state.learner.handle
        adjustments = scorer.factors.total if scorer and scorer.factors else _NO_ADJUSTMENTS
        run = rank.py_func if callable(policy.score) else _rank  # type: ignore[attr-defined]
        scratch = self.candidates, self._batch
        return run(
            state.history, policy, state.scale, *scratch, joined, adjustments, items, len(jobs), float(explore), selects
        )

    def found(self, q: int) -> int:
        """The number of eligible items in a query's pool."""
        return self._queries[q * _WORDS_A_QUERY + FOUND]

    def select(self, scores: Floats, epsilon: float, explore: float) -> tuple[Selected, bool]:
        """The first query's list, from these scores in place of its own; and whether it is a random one."""
        self._make_room(0, n := len(scores))
        self.candidates.scores[:n], self.candidates.positions[:n] = scores, np.arange(n)
        self._queries[FOUND] = n
        select(self.candidates, self._batch, 0, epsilon, float(explore))
        return self.selected(0, self._queries[K]), bool(self._queries[IS_RANDOM])

    def selected(self, q: int, k: int) -> Selected:
        eligible = self.found(q)
        places = slice(q * MAX_K, q * MAX_K + min(k, eligible))
        scores, propensities = self._scores[places].tolist(), self._propensities[places].tolist()
        return Selected(eligible, self._places[places].tolist(), scores, propensities)  # type: ignore[arg-type]
