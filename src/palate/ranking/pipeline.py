"""A batch of requests on the one scoring path: retrieve, score, adjust and select.

Plain lists go all the way in one compiled call. Any other goes through the same kernels a stage at a time.
"""

import numpy as np

from palate.kernels.arrays import Ints
from palate.kernels.rows import cells_of
from palate.kernels.scan import GROUP
from palate.kernels.selection import give_trial
from palate.ranking import diversity, retrieval, variants
from palate.ranking.eligibility import pool_of
from palate.ranking.explain import reasons
from palate.ranking.job import Job, Scored
from palate.ranking.listing import Listing, ids_at, is_personalised, listing_of, with_pins
from palate.ranking.narrowing import narrow
from palate.ranking.placements.blend import LEARNED_PLACES
from palate.ranking.placements.scorer import log_chances
from palate.ranking.ranker import Ranker, Selected
from palate.ranking.terms import Term
from palate.ranking.values import by_value
from palate.ranking.view import StateView
from palate.ranking.wordings import reason

_ROWS_A_BATCH = 2**16
_DEEPER, _DEEPEST = 6, 4_000  # a list that may need more items retrieves that many times more, up to the second
_ADDING_UP = (
    "home",
    "together",
    "trending",
    "best-sellers",
)  # sources under which a product has all its variants' chances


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
                scored, varied = self._candidates(state, job)
                found.append(self._select(state, job, scored, explore, varied))
        if waiting:
            found += self._plain_lists(state, waiting, explore)
        return found

    def _plain_lists(self, state: StateView, jobs: list[tuple[Job, Ints | None]], explore: float) -> list[Listing]:
        self._ranker.rank(state, jobs, explore, selects=True)
        listings = []
        for q, (job, pool) in enumerate(jobs):
            selected = self._ranker.selected(q, job.k)
            ids, places = job.filter.named, selected.places
            if ids is None:
                ids, places = state.items.ids, places if pool is None else pool[places].tolist()
            listing = listing_of(state, job, [ids[place] for place in places], explore, selected)
            listings.append(with_pins(job, listing))
        return listings

    def _policy_scores(self, state: StateView, job: Job, pool: Ints | None) -> Scored:
        epsilon = self._ranker.rank(state, [(job, pool)], 0.0, selects=False)
        candidates, n = self._ranker.candidates, self._ranker.found(0)
        positions = candidates.positions[:n].copy()
        return Scored(candidates.items[:n], positions, candidates.scores[:n], epsilon, [])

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

    def _entries(self, state: StateView, job: Job, pool: Ints | None, spread: float | None = None) -> Scored:
        """What the list is chosen from: items, products, or the values of an attribute."""
        scored = self.score(state, job, pool, job.terms, spread, tries=not job.request.of)
        are_chances = bool(job.scorer or state.learner.policy.blends_signals)
        if name := job.request.of:
            chances = scored.scores if are_chances else log_chances(state, scored.scores)
            own = cells_of(state.signals.pairs, job.user)[0]
            values, best, scores = by_value(state.catalogue, name, scored.rows, chances, own)
            odds = scores + state.value_clicks.lifts(name, job.user, values)
            kept = [at for at, value in enumerate(values) if value not in (job.request.earlier or ())]
            chosen_from = scored.at(best[kept])
            return chosen_from._replace(scores=-np.logaddexp(0, -odds[kept]), values=[values[at] for at in kept])
        if job.filter.products is None or not len(scored.rows):
            return scored
        adds_up = are_chances and job.source in _ADDING_UP
        best, rows, scores = variants.one_each(job.filter, scored.rows, scored.scores, adds_up)
        if adds_up and not (job.scorer and job.scorer.factors):
            scores = np.log(-np.expm1(-np.exp(scores)))  # that of any of them, which stays below 1
        return scored.at(best)._replace(rows=rows, scores=scores)

    def _candidates(self, state: StateView, job: Job) -> tuple[Scored, diversity.Selection | None]:
        """Scores that surely hold the list, and for a varied list its selection."""
        is_varied, shifts, error, spread = job.request.is_varied, None, 0.0, None
        if first := job.retrieved:
            pool: Ints | None = first.rows
            depth = job.depth
            if job.terms and first.search:
                spread = diversity.spread_of(self._policy_scores(state, job, pool).scores, job.k)
                shifts, error = retrieval.shifts_of(state, job.terms, spread)
                pool = retrieval.widen(state, first, depth, shifts, error)
            while pool is not None:
                scored = self._entries(state, job, pool, spread)
                if len(scored.rows) >= job.k or not job.is_merged:
                    choice = diversity.Selection(state, job, scored) if is_varied else None
                    if choice is None or choice.holds_beyond(min(depth, len(scored.rows))):
                        return scored, choice
                depth *= _DEEPER
                is_within_reach = first.search and depth < min(_DEEPEST, first.eligible)
                pool = retrieval.widen(state, first, depth, shifts, error) if is_within_reach else None
            job.retrieved = None
        return self._entries(state, job, pool_of(state, job.filter)), None

    def _select(
        self, state: StateView, job: Job, scored: Scored, explore: float, varied: diversity.Selection | None
    ) -> Listing:
        if job.retrieved and job.is_merged:  # a random list would be drawn from the products or the values
            count = (
                len(state.catalogue.column(of).rows) if (of := job.request.of) else variants.count_products(job.filter)
            )
            job.retrieved = job.retrieved._replace(eligible=max(count, len(scored.rows)))
        if job.request.is_varied and len(scored.rows):
            drawn, propensities, is_random = (varied or diversity.Selection(state, job, scored)).draw(explore)
            selected = Selected(len(scored.rows), drawn, scored.scores[drawn].tolist(), propensities)
        else:
            selected, is_random = self._ranker.select(scored.scores, scored.epsilon, explore)
        chosen = np.array(selected.places, np.int64)
        listing = listing_of(state, job, ids_at(state, job, scored, chosen), explore, selected)
        if job.counts is not None:
            listing = listing._replace(counts=job.counts[scored.rows[chosen]].tolist())
        if job.scorer and job.scorer.learns and scored.blended and not job.request.of:
            listing = listing._replace(features=scored.blended.features[chosen[:LEARNED_PLACES]].round(2).tolist())
        if job.request.explain and (is_random or not listing.items):
            listing = listing._replace(reasons=[[reason("exploration", 0)] for _ in listing.items])
        elif job.request.explain:
            listing = listing._replace(reasons=reasons(state, job, scored, chosen))
        return with_pins(job, listing)
