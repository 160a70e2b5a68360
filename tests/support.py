"""Helpers that several test files share."""

import contextlib
import math
from types import SimpleNamespace

import numpy as np
import polars as pl

from palate.kernels.contract import CLICKED, UNSEEN, Scale, new_interaction, new_query, tell
from palate.kernels.draws import stream
from palate.kernels.jit import kernel
from palate.kernels.selection import give_trial
from palate.policies.base import Task
from palate.store.places import open_log

STARS = Scale(1.0, 5.0)


@kernel
def _tell(handle, interaction):
    tell(handle, interaction)


class Driver:
    """Calls a policy's kernels by hand, on row numbers."""

    def __init__(self, policy, users=12, items=12, pairs=200, truth=None, scale=STARS, objective="rating"):
        self.learner = policy.learner(Task(users, items, pairs, 0, objective, truth))
        self.policy, self.state, self.scale = self.learner.policy, self.learner.state, scale

    def learn(self, user, item, rating, replaced=math.nan, bulk=False, outcome=CLICKED, earlier=UNSEEN):
        told = new_interaction(self.scale, user, item, outcome, rating, replaced, earlier, bulk=bulk)
        _tell(self.learner.learning, told)
        self.learner.refit_if_due()

    def score(self, user, items, seed=0, k=1):
        work = SimpleNamespace(scores=np.zeros(len(items)), bonuses=np.zeros(len(items)), trial=np.zeros(1, np.uint32))
        query = new_query(self.scale, user, k, stream(seed), np.array(items, np.uint32), work)
        self.epsilon = self.policy.score(self.learner.pinned, query)
        give_trial(query.scores, k, query.trial, query.bonuses)
        return query.scores


def random_ratings(n, users=12, items=12, seed=0):
    rng = np.random.default_rng(seed)
    return list(zip(rng.integers(users, size=n), rng.integers(items, size=n), rng.integers(1, 6, n), strict=True))


def dense(ratings, users=12, items=12):
    """The matrices of mean ratings (0 where there is none) and of counts."""
    total, count = np.zeros((2, users, items))
    for user, item, rating in ratings:
        total[user, item] += rating
        count[user, item] += 1
    return total / np.maximum(count, 1), count


def learned(engine):
    """An engine's ids and arrays, without the spare capacity at their ends, the times of day or offsets."""
    state = engine._transactions.replica.current().state
    arrays = {path: np.trim_zeros(array.ravel(), "b").tobytes() for path, array in state.arrays().items()}
    del arrays["history.rated_at"], arrays["history.clicked_in"]
    return {"users": state.users.ids.copy(), "items": state.items.ids.copy(), "scale": state.scale, **arrays}


def logged(engine, slate):
    """A slate's record, and its latest feedback."""
    entry, feedback = engine._transactions.log.slate(int(slate.id.partition("-")[0]))
    return entry.record, feedback


def log_of(store):
    return contextlib.closing(open_log(store, create=False))


def sql(store, statement):
    with log_of(store) as log:
        return log._all(statement)


def discard_snapshot(store):
    with log_of(store) as log:
        log.discard_snapshot()


def second_order(users=2100):
    """A log in which the next item, one of four, follows from the last two, and neither says anything of it alone."""
    path = np.random.default_rng(0).integers(0, 4, (users, 10))
    for step in range(2, 10):
        path[:, step] = (path[:, step - 1] + path[:, step - 2]) % 4
    seconds = 1_293_840_000 + np.arange(users)[:, None] * 700 + np.arange(10) * 60
    log = {"user": np.arange(users).repeat(10), "item": (path + 4 * np.arange(10)).ravel(), "time": seconds.ravel()}
    return pl.DataFrame(log).with_columns(pl.from_epoch("time"))


def walks(items=100, users=300):
    """A log from 2011, in which each user mostly goes on from an item to the one with the next number."""
    rng = np.random.default_rng(0)
    steps = np.where(rng.random((users, 10)) < 0.8, 1, rng.integers(2, items // 10, (users, 10)))
    path = (rng.integers(0, items, (users, 1)) + steps.cumsum(axis=1)) % items
    seconds = 1_293_840_000 + rng.permutation(users)[:, None] * 3001 + np.arange(10) * 600
    log = pl.DataFrame({"user": np.arange(users).repeat(10), "item": path.ravel(), "time": seconds.ravel()})
    return log.with_columns(pl.from_epoch("time")).sort("time")
