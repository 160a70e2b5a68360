"""A policy as a model: what a store serves after importing the training events, with exploration off."""

import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from palate.data.matrix import number_pairs
from palate.data.read import read
from palate.data.tables import SIDES, Features
from palate.engine.changes import feeds
from palate.engine.changes.importing import import_events
from palate.engine.checks import check_settings
from palate.engine.spool import Spool
from palate.engine.state.state import State
from palate.engine.transactions import Transactions
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import from_stars
from palate.kernels.draws import seed_of
from palate.kernels.sparse import lengths, sparse
from palate.models import Model
from palate.models.algorithm import pair_scores_by_user
from palate.models.fitted import Fitted
from palate.models.training import Units
from palate.policies import Auto, BayesMF, BuyAgain, Follows, Trending
from palate.policies.base import Policy
from palate.ranking.eligibility import NO_ROWS
from palate.ranking.job import new_job
from palate.ranking.request import VIEWED, Request
from palate.settings import Span
from palate.signals.history import ALWAYS


@dataclass(frozen=True, kw_only=True)
class Stocked(Fitted):
    """Its scores are those of a store's pipeline."""

    state: State
    user_ids: list[str | None]  # by row
    item_rows: Ints  # in the store
    lock: threading.Lock = field(default_factory=threading.Lock)  # a pipeline has one scratch space

    def scores(self, users: Ints, context: pl.DataFrame | None = None) -> Floats:
        return self.scores_after(users, [NO_ROWS] * len(users))

    def scores_after(self, users: Ints, recent: list[Ints]) -> Floats:
        scores, by_row = np.zeros((len(users), len(self.item_rows))), np.full(len(self.state.items) + 1, -np.inf)
        for own, user, items in zip(scores, users.tolist(), recent, strict=True):
            request = Request(k=10, context={VIEWED: self.items.gather(items).to_list()})
            job = new_job(self.state, self.user_ids[user], request, 0)
            job.seed = seed_of(self.seed, user)
            job.filter = job.filter._replace(excluded=NO_ROWS, rule=ALWAYS)
            with self.lock:
                scored = self.state.pipeline.score(self.state, job, None, job.terms, tries=False)
                by_row[scored.rows] = scored.scores
            own[:] = by_row[self.item_rows]
        return scores

    def pair_scores(self, users: Ints, items: Ints, context: pl.DataFrame | None = None) -> Floats:
        return pair_scores_by_user(self.scores, users, items)


class Served(Model):
    """It has no registered name of its own, for as a policy it is the real thing."""

    learns_from = "either"
    takes_tables = True

    policy: Policy

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.policy.name

    @property
    def spec(self) -> str:
        return self.policy.spec

    def spans(self) -> dict[str, Span]:
        return {name: span for name, span in self.policy.spans().items() if name != "exploration"}

    @property
    def predicts(self) -> bool:  # type: ignore[override]
        return isinstance(self.policy, BayesMF) and self.policy.objective == "rating"

    def __new__(cls, **given: Any) -> Self:
        return object.__new__(cls)

    def _stocked(self, events: pl.DataFrame, tables: tuple[Features, ...], seed: int) -> State:
        first, second = (table.kinds for table in tables)  # a store has one kind for a name, or infers each side's
        agreed = {name: kind for name, kind in (first | second).items() if first.get(name, kind) == kind}
        store = Transactions(None, check_settings(policy=self.policy, seed=seed, repeats="always", kinds=agreed))
        for side, table in zip(SIDES, tables, strict=True):
            store.commit(feeds.put(side, table.rows))
        with Spool([events]) as spool:
            import_events(store, spool, progress=True)
        return store.replica.current().state

    def fit(
        self, data: Any, *, items: Any = None, users: Any = None, kinds: Any = None, seed: int = 0, **_: Any
    ) -> Self:
        events = read(data)
        tables = self._tables(events, users, items, kinds)
        few = tuple(Features(dict(itertools.islice(table.rows.items(), 2)), table.kinds) for table in tables)
        self._stocked(events.head(2), few, seed)  # so that compiling is not timed
        began = time.perf_counter()
        state = self._stocked(events, tables, seed)
        summary = {"spec": self.spec, "fit_seconds": time.perf_counter() - began, "validation_seconds": 0.0}
        pairs = number_pairs(events, [table.rows for table in tables])[0]
        sides = (state.users, pairs.users), (state.items, pairs.items)
        rows = [np.append(index.rows(ids.to_list()), len(index)) for index, ids in sides]
        seen, (low, high) = sparse(np.append(pairs.starts, pairs.starts[-1]), pairs.columns, pairs.values), state.scale
        units = Units(from_stars(state.scale, 3.0), (high - low) / 4, low, high) if self.predicts else None
        taught = lengths(seen) + [row in state.profiles.rows for row in rows[0]]
        popularity = np.bincount(pairs.columns, minlength=len(rows[1]))
        known = taught, popularity, units, seed, summary, pairs.users, pairs.items, seen
        if not isinstance(self.policy, BayesMF):
            return self._keep(Stocked(self, {}, *known, state=state, user_ids=[*pairs.users, None], item_rows=rows[1]))
        P, Q, _noise = state.learner.factors(*rows)  # type: ignore[attr-defined]
        return self._keep(Fitted(self, {"P": P, "Q": Q}, *known))


def _serving(policy: type[Policy]) -> Callable[..., Served]:
    return lambda **settings: Served(policy=policy(**settings))


SERVED = {policy.name: _serving(policy) for policy in (BayesMF, Auto, Trending, Follows, BuyAgain)}
