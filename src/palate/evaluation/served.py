"""`bayes-mf` as a model: what a store serves after importing the training events, with exploration off."""

import time
from typing import Any, Self

import numpy as np

from palate.data.matrix import number_pairs
from palate.data.read import read
from palate.engine.engine import Engine
from palate.kernels.contract import from_stars
from palate.kernels.sparse import lengths, sparse
from palate.models import Model
from palate.models.fitted import Fitted
from palate.models.training import Units
from palate.policies import BayesMF


class Served(Model):
    """It has no registered name of its own, for as a policy it is the real thing."""

    learns_from = "either"

    policy: BayesMF

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.policy.name

    @property
    def spec(self) -> str:
        return self.policy.spec

    @property
    def predicts(self) -> bool:  # type: ignore[override]
        return self.policy.objective == "rating"

    def __new__(cls, **given: Any) -> Self:
        return object.__new__(cls)

    def fit(self, data: Any, *, seed: int = 0, **_: Any) -> Self:
        events = read(data)
        Engine(policy=self.policy).import_events(events.head(2))  # so that compiling is not timed
        engine, began = Engine(policy=self.policy, seed=seed), time.perf_counter()
        engine.import_events(events)
        summary = {"spec": self.spec, "fit_seconds": time.perf_counter() - began, "validation_seconds": 0.0}
        state, (pairs, _pair) = engine._ledger.replica.current(), number_pairs(events)
        rows = (
            [*index.rows(ids.to_list()), len(index)]
            for index, ids in ((state.users, pairs.users), (state.items, pairs.items))
        )
        P, Q = (X[own] for X, own in zip(state.learner.policy.factors_of(state.learner.state), rows, strict=True))  # type: ignore[attr-defined]
        seen, (low, high) = sparse(np.append(pairs.starts, pairs.starts[-1]), pairs.columns, pairs.values), state.scale
        units = Units(from_stars(state.scale, 3.0), (high - low) / 4, low, high) if self.predicts else None
        popularity = np.bincount(pairs.columns, minlength=len(Q))
        return self._keep(
            Fitted(
                self, {"P": P, "Q": Q}, lengths(seen), popularity, units, seed, summary, pairs.users, pairs.items, seen
            )
        )
