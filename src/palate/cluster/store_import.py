"""The import fit of `bayes-mf`, with all its sweeps but the last on the workers.

Each worker turns its users' events into pairs as a store would. The store gets the items' vectors in its `Fit` record.
"""

from contextlib import ExitStack
from typing import Any

import numpy as np
import polars as pl

from palate.cluster.events import Events
from palate.cluster.shards import Shard, Shards, kept
from palate.data.ids import rows_of
from palate.data.parsing import default_kind
from palate.engine.changes.importing import log_events
from palate.engine.spool import Spool
from palate.engine.state import learning
from palate.engine.state.state import State
from palate.engine.transactions import Transactions
from palate.errors import SettingError
from palate.kernels.arrays import Floats
from palate.policies.auto import Auto
from palate.policies.bayes_mf import BayesMF, distributed
from palate.progress import steps
from palate.store.records import EVENT_KEYS, Block, Entry, Fit
from palate.store.settings import LearningSettings


def _pairs(events: pl.DataFrame, settings: LearningSettings, ids: tuple[pl.Series, ...]) -> tuple[Shard, Floats]:
    """A block's pairs, and its part of the totals."""
    events = events.filter(pl.col("id").is_null() | EVENT_KEYS.is_first_distinct())
    events = events.with_columns(
        pl.col("kind").fill_null(default_kind()), pl.col("time").fill_null(pl.datetime(9999, 1, 1, time_zone="UTC"))
    )
    state = State(settings)
    learning.apply(state, Entry(1, 0, Block(True, events.sort("time", maintain_order=True))))
    users, items = (
        rows_of(pl.Series(own.ids), known) for own, known in zip((state.users, state.items), ids, strict=True)
    )
    cells, totals = distributed.pairs_of(state.learner, order := np.argsort(users), items)
    return Shard(users[order], cells), totals


def _solve(shard: Shard, given: tuple[Any, ...]) -> distributed.Solved:
    return distributed.solve(*shard, *given)


def _item_vectors(events: Events, spool: Spool, policy: BayesMF, settings: LearningSettings, progress: bool) -> Floats:
    sizes, scaled = (
        [len(ids) for ids in spool.ids.values()],
        settings._replace(policy=policy.spec, scale=settings.scale or spool.scale.ends or None),
    )
    solved = distributed.first_items(policy, settings.seed, sizes[1])
    with ExitStack() as stack:
        blocks = events.by_user()
        ids = blocks.context.broadcast(tuple(spool.ids.values()))
        blocks = kept(blocks.map(lambda own: _pairs(own, scaled, ids.value)), stack)
        totals, shards = blocks.values().sum(), Shards(blocks.keys(), sizes[0], sizes[1], stack)
        distributed.finish_totals(totals, *sizes)
        for half in steps("Fitting", 2 * distributed.SHARED_SWEEPS, progress):
            side = half % 2
            parts = shards.each(side, _solve, (policy, settings.seed, side, sizes[side], solved, totals))
            solved = distributed.joined(parts, sizes[side])
    return solved.mean


def import_events(transactions: Transactions, events: Events, progress: bool) -> int:
    with transactions.view() as replayed:
        settings, policy, stored = replayed.state.settings, replayed.state.learner.policy, replayed.state.events
    policy = policy.factorization if isinstance(policy, Auto) else policy
    if stored or not isinstance(policy, BayesMF) or policy.objective != "click":
        raise SettingError(
            "Spark fits a store's first import, for auto or bayes-mf with the click objective. Import without it."
        )
    with Spool(events) as spool:
        vectors = pl.DataFrame(
            {"item": spool.ids["item"], "vector": _item_vectors(events, spool, policy, settings, progress)}
        )
        return log_events(transactions, spool, progress, Fit(0, settings.seed, vectors, settings._asdict())).new
