"""The import fit of `bayes-mf`, with all its sweeps but the last on the workers.

Each worker turns its users' events into pairs as a store would, and solves its rows with the store's own kernel. The
store gets the items' vectors in its `Fit` record, and makes the last sweep when it is opened.
"""

from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from palate.cluster.events import Events
from palate.cluster.shards import Shard, Shards, kept
from palate.data.ids import rows_of
from palate.data.read import default_kind
from palate.engine.importing import log_events
from palate.engine.ledger import Ledger
from palate.engine.spool import Spool
from palate.engine.state import State
from palate.errors import SettingError
from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import pin
from palate.kernels.rows import Rows
from palate.kernels.sparse import lengths, sparse
from palate.policies import BayesMF, bayes_click
from palate.policies.base import Task
from palate.policies.bayes_click import AMOUNT, DENSITY, LIKING, PAIRS, SEEDS
from palate.progress import steps
from palate.store.records import Block, Entry, Fit, StoreSettings


class Solved(NamedTuple):
    """What one side needs of the other."""

    mean: Floats
    gram: Floats
    shares: Floats


def _pairs(events: pl.DataFrame, settings: StoreSettings, ids: tuple[pl.Series, ...]) -> tuple[Shard, Floats]:
    """A block's pairs, with their amounts as values and their likings as weights; and its part of the totals."""
    events = events.filter(pl.col("id").is_null() | pl.col("id").is_first_distinct())
    events = events.with_columns(
        pl.col("kind").fill_null(default_kind()), pl.col("time").fill_null(pl.datetime(9999, 1, 1, time_zone="UTC"))
    )
    state = State(settings)
    state.apply(Entry(1, 0, Block(True, events.sort("time", maintain_order=True))))
    own, n = state.learner.state, len(state.users)
    users, items = (
        rows_of(pl.Series(index.ids), known) for index, known in zip((state.users, state.items), ids, strict=True)
    )
    order = np.argsort(users)
    sizes, rows = own.users.rows.length[:n][order].astype(np.int64), own.users.rows
    slots = np.repeat(rows.start[order] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
    pairs = own.pairs[rows.pair[slots]]
    cells = sparse(np.append(0, sizes.cumsum()), items[rows.other[slots]], pairs[:, AMOUNT], pairs[:, LIKING])
    return Shard(users[order], cells), own.outside


def _solve(shard: Shard, given: tuple[Any, ...]) -> Solved:
    """In a state that has this block's rows on one side, and the whole of the other side without its cells."""
    policy, seed, of_items, total, other, outside = given
    (numbers, cells), sizes = shard, (len(other.mean), len(shard.rows))
    state = policy.start(Task(sizes[1 - of_items], sizes[of_items], 0, seed, "click"))
    own, theirs = (state.items, state.users) if of_items else (state.users, state.items)
    n, pairs = len(cells.values), np.zeros((len(cells.values), state.pairs.shape[1]), np.float32)
    pairs[:, AMOUNT], pairs[:, LIKING], state.outside[:] = cells.values, cells.weights, outside
    theirs.beliefs.mean[:], theirs.gram[:], theirs.shares[:] = other
    theirs.rows.used[1] = len(other.mean)
    own.history[:], own.seed[:] = (
        np.add.reduceat(cells.values > 0, cells.starts[:-1], dtype=int),
        numbers % SEEDS * of_items,
    )
    places = np.arange(max(n, len(numbers)), dtype=np.uint32)
    used: Ints = np.array([n, total, n])
    rows = Rows(
        cells.starts,
        lengths(cells).astype(np.uint32),
        cells.columns,
        places,
        places[: len(numbers)],
        used,
        own.rows.vacant,
    )
    state = state._replace(pairs=pairs, **{"items" if of_items else "users": own._replace(rows=rows)})
    bayes_click.sweep(pin(state), of_items, False)
    return Solved(own.beliefs.mean, own.gram, own.shares)


def _item_vectors(events: Events, spool: Spool, policy: BayesMF, settings: StoreSettings, progress: bool) -> Floats:
    sizes = [len(ids) for ids in spool.ids.values()]
    scaled = settings._replace(scale=settings.scale or spool.scale.ends or None)
    start = policy.start(Task(1, 1, 0, settings.seed, "click")).items
    solved = Solved(start.seeds[np.arange(sizes[1]) % SEEDS], start.gram, start.shares)
    with ExitStack() as stack:
        blocks = events.by_user()
        ids = blocks.context.broadcast(tuple(spool.ids.values()))
        blocks = kept(blocks.map(lambda own: _pairs(own, scaled, ids.value)), stack)
        outside, shards = blocks.values().sum(), Shards(blocks.keys(), sizes[0], sizes[1], stack)
        bayes_click.find_typical(outside)
        outside[DENSITY] = outside[PAIRS] / (sizes[0] * sizes[1])
        for half in steps("Fitting", 2 * (bayes_click.IMPORT_SWEEPS - 1), progress):
            side = half % 2
            parts = shards.each(side, _solve, (policy, settings.seed, side, sizes[side], solved, outside))
            mean = np.zeros((sizes[side], solved.mean.shape[1]), np.float32)
            for rows, part in parts:
                mean[rows] = part.mean
            _, grams, shares = zip(*(part for _, part in parts), strict=True)
            solved = Solved(mean, np.sum(grams, axis=0), np.sum(shares, axis=0))
    return solved.mean


def import_events(ledger: Ledger, events: Events, progress: bool) -> int:
    with ledger.view() as state:
        settings, policy, stored = state.settings, state.learner.policy, state.events
    if stored or not isinstance(policy, BayesMF) or policy.objective != "click":
        raise SettingError(
            "Spark fits a store's first import, for bayes-mf with the click objective. Import without it."
        )
    with Spool(events) as spool:
        vectors = pl.DataFrame(
            {"item": spool.ids["item"], "vector": _item_vectors(events, spool, policy, settings, progress)}
        )
        return log_events(ledger, spool, progress, Fit(0, settings.seed, vectors, settings._asdict()))
