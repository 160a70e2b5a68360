"""`bayes-mf` as a model: what a store serves after importing the training events, with exploration off."""

import itertools
import time
from typing import Any, Self

import numpy as np
import polars as pl

from palate.data.matrix import number_pairs
from palate.data.read import read
from palate.data.tables import SIDES, Features
from palate.engine import operations
from palate.engine.engine import Engine
from palate.engine.state import State
from palate.kernels.contract import from_stars
from palate.kernels.sparse import lengths, sparse
from palate.models import Model
from palate.models.fitted import Fitted
from palate.models.training import Units
from palate.policies import BayesMF
from palate.settings import Span


class Served(Model):
    """It has no registered name of its own, for as a policy it is the real thing."""

    learns_from = "either"
    takes_tables = True

    policy: BayesMF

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
        return self.policy.objective == "rating"

    def __new__(cls, **given: Any) -> Self:
        return object.__new__(cls)

    def _stocked(self, events: pl.DataFrame, tables: tuple[Features, ...], seed: int) -> State:
        first, second = (table.kinds for table in tables)  # a store has one kind for a name, or infers each side's
        agreed = {name: kind for name, kind in (first | second).items() if first.get(name, kind) == kind}
        engine = Engine(policy=self.policy, seed=seed, kinds=agreed)
        for side, table in zip(SIDES, tables, strict=True):
            engine._ledger.commit(operations.put(side, table.rows))
        engine.import_events(events)
        return engine._ledger.replica.current()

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
        pairs, policy = number_pairs(events, [table.rows for table in tables])[0], state.learner.policy
        sides = (state.users, pairs.users), (state.items, pairs.items)
        rows = [np.append(index.rows(ids.to_list()), len(index)) for index, ids in sides]
        P, Q, _noise = policy.factors_of(state.learner.pinned, *rows)  # type: ignore[misc]
        seen, (low, high) = sparse(np.append(pairs.starts, pairs.starts[-1]), pairs.columns, pairs.values), state.scale
        units = Units(from_stars(state.scale, 3.0), (high - low) / 4, low, high) if self.predicts else None
        taught = lengths(seen) + [row in state.profiles.rows for row in rows[0]]
        popularity = np.bincount(pairs.columns, minlength=len(Q))
        return self._keep(
            Fitted(self, {"P": P, "Q": Q}, taught, popularity, units, seed, summary, pairs.users, pairs.items, seen)
        )
