"""A batch of requests, through eligibility, retrieval, scoring, adjustment, selection, propensities and reasons.

Plain lists go through all of that in one compiled call. One with further terms, diversity, a cap or reasons goes
through the same kernels a stage at a time.
"""

from typing import Any

import numpy as np

from palate.data.limits import MAX_K
from palate.kernels.arrays import Ints
from palate.kernels.jit import direct, pin
from palate.kernels.scan import GROUP, LARGE
from palate.policies.capabilities import UsesFeatures, has_capability
from palate.ranking import diversity, retrieval
from palate.ranking.eligibility import NO_ROWS, eligible_rows, new_candidates, pool_of
from palate.ranking.explain import reasons
from palate.ranking.job import Job, Listing, Scored
from palate.ranking.placements.blend import LEARNED_PLACES
from palate.ranking.request import learned_context, viewed_rows
from palate.ranking.scoring import FOUND, IS_RANDOM, QUERY_ROW, WHOLE_CATALOGUE, new_batch, rank, select
from palate.ranking.terms import Term
from palate.ranking.view import StateView
from palate.slate import reason

_IN_STAGES = frozenset(("diversity", "cap", "explain"))
_ROWS_A_BATCH = 2**16
_DEEPER, _DEEPEST = 6, 4_000  # a diverse list that may need more items retrieves that many times more, up to the second
_BY_SOURCE = 500  # items of a large catalogue that a placement's source gives, besides those for each place
_rank = direct(rank)


class Pipeline:
    """It holds the scratch space for one state's lists."""

    def __init__(self) -> None:
        self._batch, self._candidates = pin(batch := new_batch()), pin(new_candidates(0))
        self._views = [own.reshape(-1).data for own in (batch.queries, batch.places, batch.scores, batch.propensities)]
        self._items = self._pool = 0  # that the candidates have room for

    def lists(self, state: StateView, jobs: list[Job], explore: float) -> list[Listing]:
        """`explore` is the share of lists that are wholly random."""
        if len(state.items) >= LARGE:
            _retrieve(state, [job for job in jobs if not job.is_random(explore)])
        found, waiting, size = list[Listing](), list[tuple[Job, Ints | None]](), 0
        for job in jobs:
            plain = not (job.terms or job.scorer) and _IN_STAGES.isdisjoint(job.request)
            if waiting and (not plain or len(waiting) == GROUP or size > _ROWS_A_BATCH):
                found += self._plain_lists(state, waiting, explore)
                waiting, size = [], 0
            if plain:
                waiting.append((job, pool := job.retrieved.rows if job.retrieved else pool_of(state, job.filter)))
                size += 0 if pool is None else len(pool)
            else:
                found.append(self._staged_list(state, job, explore))
        found += self._plain_lists(state, waiting, explore) if waiting else ()
        return [_with_pins(job, own) if job.pins else own for job, own in zip(jobs, found, strict=True)]

    def _rank(self, state: StateView, jobs: list[tuple[Job, Ints | None]], explore: float, selects: bool) -> float:
        parts, start, longest, items = list[Any](), 0, 0, len(state.items)
        for q, (job, pool) in enumerate(jobs):
            lengths, first = (WHOLE_CATALOGUE, 0, 0, 0), start
            if pool is not None or len(job.request) > 1 or job.pins:
                context = job.request.get("context")
                traits = state.contexts.context(learned_context(context), learn=False).traits if context else NO_ROWS
                own = (
                    NO_ROWS if pool is None else pool,
                    job.filter.excluded,
                    viewed_rows(state.items, job.request),
                    traits,
                )
                parts += own
                start, longest = start + sum(len(part) for part in own), max(longest, len(own[0]))
                lengths = (WHOLE_CATALOGUE if pool is None else len(pool), len(own[1]), len(own[2]), len(own[3]))
            asked = job.seed, job.policy_seed, job.user, job.request["k"], job.time, job.filter.repeats, first
            QUERY_ROW.pack_into(self._views[0], q * QUERY_ROW.size, *asked, *lengths)
        if items >= self._items or longest > self._pool:
            self._items, self._pool = max(self._items, items + items // 4 + 1), max(self._pool, longest)
            self._candidates = pin(new_candidates(self._items, self._pool))
        rows, policy = (
            np.concatenate(parts, dtype=np.uint32, casting="unsafe") if parts else NO_ROWS,
            state.learner.handle,
        )
        run = rank.py_func if callable(policy.score) else _rank  # type: ignore[attr-defined]
        return run(
            state.history,
            policy,
            state.scale,
            self._candidates,
            self._batch,
            rows,
            items,
            len(jobs),
            float(explore),
            selects,
        )

    def _selected(self, q: int, k: int) -> tuple[int, list[int], list[float], list[float]]:
        """The number of eligible items in a query's pool, and its list's places there, scores and propensities."""
        queries, places, scores, propensities = self._views
        n = queries[q * (QUERY_ROW.size // 8) + FOUND]
        own = slice(q * MAX_K, q * MAX_K + min(k, n))
        return n, places[own].tolist(), scores[own].tolist(), propensities[own].tolist()  # type: ignore[return-value]

    def _plain_lists(self, state: StateView, jobs: list[tuple[Job, Ints | None]], explore: float) -> list[Listing]:
        self._rank(state, jobs, explore, True)
        return [
            _listing(state, job, pool, explore, *self._selected(q, job.request["k"]))
            for q, (job, pool) in enumerate(jobs)
        ]

    def score(
        self,
        state: StateView,
        job: Job,
        pool: Ints | None,
        terms: list[Term],
        spread: float | None = None,
        blends: bool = True,
    ) -> Scored:
        """With every term, and the placement's blend. Relative terms are in units of `spread`, or of the pool's own."""
        epsilon, own = self._rank(state, [(job, pool)], 0.0, False), self._candidates
        n, added = self._views[0][FOUND], []
        rows, scores = own.items[:n], own.scores[:n]
        if n and any(term.relative for term in terms):
            spread = spread or diversity.spread_of(scores, job.request["k"])
        for term in terms if n else ():
            added.append((term, values := term.values(rows) * (spread if term.relative else 1.0)))  # type: ignore[operator]
            scores += values
        scored = Scored(rows, own.positions[:n], scores, epsilon, added)
        if n and job.scorer and blends:
            return scored._replace(blended=job.scorer.rescore(*scored[:3], _is_personalised(state, job.user)))
        return scored

    def _narrowed(
        self, state: StateView, job: Job, terms: list[Term]
    ) -> tuple[Ints | None, Scored, diversity.Selection | None]:
        """A pool that surely holds the list, its scores, and for a varied list its selection."""
        k, varied, shifts, error, spread = job.request["k"], job.is_varied, None, 0.0, None
        if first := job.retrieved:
            pool: Ints | None = first.rows
            depth = k * (diversity.RIVALS if varied else 1)
            if terms and first.search:
                spread = diversity.spread_of(self.score(state, job, pool, [], blends=False).scores, k)
                for term in terms:
                    (values, off), unit = term.for_all(len(state.items)), spread if term.relative else 1.0
                    values *= unit
                    shifts, error = values if shifts is None else shifts + values, error + unit * off
                pool = retrieval.widen(state, first, depth, shifts, error)
            while pool is not None:
                scored = self.score(state, job, pool, terms, spread)
                choice = diversity.Selection(state, job, scored) if varied else None
                if choice is None or choice.holds_beyond(depth):
                    return pool, scored, choice
                depth *= _DEEPER
                pool = (
                    retrieval.widen(state, first, depth, shifts, error)
                    if first.search and depth < min(_DEEPEST, first.eligible)
                    else None
                )
            job.retrieved = None
        scored = self.score(state, job, pool := pool_of(state, job.filter), terms)
        return pool, scored, diversity.Selection(state, job, scored) if varied and len(scored.rows) else None

    def _staged_list(self, state: StateView, job: Job, explore: float) -> Listing:
        pool, scored, varied = self._narrowed(state, job, job.terms)
        if varied:
            chosen, propensities, is_random = varied.draw(explore)
            selected = len(scored.rows), scored.positions[chosen].tolist(), scored.scores[chosen].tolist(), propensities
        else:
            select(self._candidates, self._batch, 0, scored.epsilon, float(explore))
            selected, is_random = self._selected(0, job.request["k"]), bool(self._views[0][IS_RANDOM])
        listing = _listing(state, job, pool, explore, *selected)
        learns, explains = bool(job.scorer and len(job.scorer.weights) > 1), job.request.get("explain")
        if not (learns or explains):
            return listing
        order = np.argsort(scored.positions, kind="stable")
        chosen = order[np.searchsorted(scored.positions, selected[1], sorter=order)]
        if learns and scored.blended:
            listing = listing._replace(features=scored.blended.features[chosen[:LEARNED_PLACES]].round(2).tolist())
        if explains and (is_random or not listing.items):
            return listing._replace(reasons=[[reason("exploration", 0)] for _ in listing.items])
        return listing._replace(reasons=reasons(state, job, scored, chosen)) if explains else listing


def _retrieve(state: StateView, jobs: list[Job]) -> None:
    """The policy finds the items of a list that is its own. Another source finds its own, without the policy."""

    def wanted(job: Job) -> retrieval.Wanted:
        k, viewed = job.request["k"], np.array(viewed_rows(state.items, job.request), np.uint32)
        tiers = job.scorer.factors.tiers if job.scorer and job.scorer.factors else ()
        depth = k * (diversity.RIVALS if job.is_varied or job.terms else 1)
        return retrieval.Wanted(job.user, k, depth, job.filter, viewed, tiers)

    by_policy = []
    for job in jobs:
        if not job.scorer or job.scorer.source == "home":
            by_policy.append(job)
        elif job.filter.named is None:
            rows, depth = eligible_rows(state, job.user, job.filter), _BY_SOURCE + diversity.RIVALS * job.request["k"]
            if len(rows) > depth:
                best = np.argpartition(job.scorer.without_taste(rows), -depth)[-depth:]
                job.retrieved = retrieval.Retrieved(None, len(rows), np.sort(rows[best]))
    if by_policy and retrieval.retrieves(state):
        for job, found in zip(by_policy, retrieval.retrieve(state, list(map(wanted, by_policy))), strict=True):
            job.retrieved = found


def _with_pins(job: Job, listing: Listing) -> Listing:
    """A pinned item is sure of its place, and has the score of the item that it pushed down."""
    pins = job.pins or {}
    columns = {
        name: column[: job.length - len(pins)]
        for name in ("items", "scores", "propensities", "reasons", "features")
        if (column := getattr(listing, name)) is not None
    }
    for place, item in pins.items():
        score = (columns["scores"][place:] or columns["scores"][-1:] or [0.0])[0]
        pinned = {"items": item, "scores": score, "propensities": 1.0, "reasons": [reason("pin", 0)], "features": None}
        for name, column in columns.items():
            column.insert(place, pinned[name])
    return listing._replace(eligible=listing.eligible + len(pins), **columns)


def _listing(
    state: StateView,
    job: Job,
    pool: Ints | None,
    explore: float,
    n: int,
    places: list[int],
    scores: list[float],
    chances: list[float],
) -> Listing:
    if (ids := job.filter.named) is None:
        ids, places = state.items.ids, places if pool is None else pool[places].tolist()
    if job.retrieved:  # a random list would have been drawn from all the eligible items
        if not job.is_varied:
            chances = [chance + explore * (1 / job.retrieved.eligible - 1 / n) for chance in chances]
        n = job.retrieved.eligible
    known = [chance if chance == chance else None for chance in chances]
    return Listing([ids[place] for place in places], scores, known, n, _is_personalised(state, job.user))


def _is_personalised(state: StateView, user: int) -> bool:
    learner = state.learner
    if learner.policy.personal and state.history.taught[user]:
        return True
    return user in state.profiles.rows and has_capability(learner, UsesFeatures) and learner.knows_by_traits(user)
