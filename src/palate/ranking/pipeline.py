"""A batch of requests on the one scoring path: retrieve, score, adjust and select.

Plain lists go all the way in one compiled call. One with terms, a placement's scorer, diversity, a cap or reasons goes
through the same kernels a stage at a time.
"""

from palate.kernels.arrays import Ints
from palate.kernels.scan import GROUP
from palate.kernels.selection import give_trial
from palate.ranking import diversity, retrieval
from palate.ranking.eligibility import pool_of
from palate.ranking.explain import reasons
from palate.ranking.job import Job, Scored
from palate.ranking.listing import Listing, Selected, is_personalised, listing_of, with_pins
from palate.ranking.narrowing import narrow
from palate.ranking.placements.blend import LEARNED_PLACES
from palate.ranking.ranker import Ranker
from palate.ranking.terms import Term
from palate.ranking.view import StateView
from palate.ranking.wordings import reason

_ROWS_A_BATCH = 2**16
_DEEPER, _DEEPEST = 6, 4_000  # a diverse list that may need more items retrieves that many times more, up to the second


class Pipeline:
    def __init__(self) -> None:
        self._ranker = Ranker()

    def lists(self, state: StateView, jobs: list[Job], explore: float) -> list[Listing]:
        """`explore` is the share of lists that are wholly random."""
        narrow(state, jobs, explore)
        found, waiting, size = list[Listing](), list[tuple[Job, Ints | None]](), 0
        for job in jobs:
            is_plain = job.is_plain
            if waiting and (not is_plain or len(waiting) == GROUP or size > _ROWS_A_BATCH):
                found += self._plain_lists(state, waiting, explore)
                waiting, size = [], 0
            if is_plain:
                pool = job.retrieved.rows if job.retrieved else pool_of(state, job.filter)
                waiting.append((job, pool))
                size += 0 if pool is None else len(pool)
            else:
                found.append(self._staged_list(state, job, explore))
        if waiting:
            found += self._plain_lists(state, waiting, explore)
        return [with_pins(job, listing) if job.pins else listing for job, listing in zip(jobs, found, strict=True)]

    def _plain_lists(self, state: StateView, jobs: list[tuple[Job, Ints | None]], explore: float) -> list[Listing]:
        self._ranker.rank(state, jobs, explore, selects=True)
        return [
            listing_of(state, job, pool, explore, self._ranker.selected(q, job.k)) for q, (job, pool) in enumerate(jobs)
        ]

    def _policy_scores(self, state: StateView, job: Job, pool: Ints | None) -> Scored:
        epsilon = self._ranker.rank(state, [(job, pool)], 0.0, selects=False)
        candidates, n = self._ranker.candidates, self._ranker.found(0)
        return Scored(candidates.items[:n], candidates.positions[:n], candidates.scores[:n], epsilon, [])

    def score(
        self,
        state: StateView,
        job: Job,
        pool: Ints | None,
        terms: list[Term],
        spread: float | None = None,
        tries: bool = True,
    ) -> Scored:
        """With every term, the placement's blend and, if it `tries` one, the policy's trial.

        Relative terms are in units of `spread`, or of the pool's own.
        """
        scored = self._policy_scores(state, job, pool)
        rows, scores = scored.rows, scored.scores
        if not len(rows):
            return scored
        if any(term.relative for term in terms):
            spread = spread or diversity.spread_of(scores, job.k)
        for term in terms:
            values = term.values(rows) * (spread if spread and term.relative else 1.0)
            scored.added.append((term, values))
            scores += values
        if job.scorer:
            blended = job.scorer.rescore(rows, scored.positions, scores, is_personalised(state, job.user))
            scored = scored._replace(blended=blended, epsilon=scored.epsilon if "taste" in job.scorer.weights else 0.0)
        trial = self._ranker.candidates.trial
        if tries and trial[0] and (not job.scorer or job.scorer.allows_trial(rows[trial[0] - 1])):
            give_trial(scores, job.k, trial, self._ranker.candidates.bonuses)
        return scored

    def _narrowed(self, state: StateView, job: Job) -> tuple[Ints | None, Scored, diversity.Selection | None]:
        """A pool that surely holds the list, its scores, and for a varied list its selection."""
        is_varied, shifts, error, spread = job.request.is_varied, None, 0.0, None
        if first := job.retrieved:
            pool: Ints | None = first.rows
            depth = job.k * (diversity.RIVALS if is_varied else 1)
            if job.terms and first.search:
                spread = diversity.spread_of(self._policy_scores(state, job, pool).scores, job.k)
                shifts, error = retrieval.shifts_of(state, job.terms, spread)
                pool = retrieval.widen(state, first, depth, shifts, error)
            while pool is not None:
                scored = self.score(state, job, pool, job.terms, spread)
                choice = diversity.Selection(state, job, scored) if is_varied else None
                if choice is None or choice.holds_beyond(depth):
                    return pool, scored, choice
                depth *= _DEEPER
                is_within_reach = first.search and depth < min(_DEEPEST, first.eligible)
                pool = retrieval.widen(state, first, depth, shifts, error) if is_within_reach else None
            job.retrieved = None
        pool = pool_of(state, job.filter)
        scored = self.score(state, job, pool, job.terms)
        return pool, scored, diversity.Selection(state, job, scored) if is_varied and len(scored.rows) else None

    def _staged_list(self, state: StateView, job: Job, explore: float) -> Listing:
        pool, scored, varied = self._narrowed(state, job)
        if varied:
            drawn, propensities, is_random = varied.draw(explore)
            places, scores = scored.positions[drawn].tolist(), scored.scores[drawn].tolist()
            selected = Selected(len(scored.rows), places, scores, propensities)
        else:
            is_random = self._ranker.select(scored.epsilon, explore)
            selected = self._ranker.selected(0, job.k)
        listing = listing_of(state, job, pool, explore, selected)
        learns = job.scorer and job.scorer.learns
        if not (learns or job.request.explain):
            return listing
        order = scored.positions.argsort(kind="stable")
        chosen = order[scored.positions.searchsorted(selected.places, sorter=order)]
        if learns and scored.blended:
            listing = listing._replace(features=scored.blended.features[chosen[:LEARNED_PLACES]].round(2).tolist())
        if not job.request.explain:
            return listing
        if is_random or not listing.items:
            return listing._replace(reasons=[[reason("exploration", 0)] for _ in listing.items])
        return listing._replace(reasons=reasons(state, job, scored, chosen))
