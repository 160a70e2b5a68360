"""What the thesis's list policies share (sections 4.3 and 4.4.4): a factorization machine over clicks, skips and
ratings in stars, which makes one warm-started pass of ALS each time half the users have been served."""

import math
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse

from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.contract import Interaction, Query, Scale, as_stars, opens_slate
from palate.kernels.jit import kernel
from palate.kernels.lanes import LANES, load, store, vectors
from palate.kernels.least_squares import copy_row, dot
from palate.kernels.rows import Ratings, active_rows, new_ratings, pair_count, pair_of, rate, span
from palate.kernels.sparse import sparse
from palate.kernels.tallies import Tallies, new_tallies, tally
from palate.models.fm_solvers import SOLVERS, Machine, Problem
from palate.policies.base import Learner, Policy, Task
from palate.settings import choice, setting

IMPORT_PASSES = 10
SERVED, PASSES, SEED = range(3)


class ListMachineState(NamedTuple):
    ratings: Ratings  # in stars
    tallies: Tallies
    pairs: Ints  # each one's user and item
    intercept: Floats
    users: Floats  # a row is (bias, factors)
    items: Floats
    traces: Floats  # of an item as something that the user clicked or skipped; no rows unless the policy uses them
    counters: Ints
    due: Ints
    work: Floats
    share: float


class Evidence(NamedTuple):
    """For each pair."""

    stars: Floats
    rated: Floats  # 1 or 0
    click_rate: Floats  # (clicks + 0.5) / (clicks + skips + 1)


@kernel
def learn(state: ListMachineState, interaction: Interaction) -> None:
    pair = pair_of(state.ratings, interaction.user, interaction.item)
    state.pairs[pair, 0], state.pairs[pair, 1] = interaction.user, interaction.item
    tally(state.tallies, pair, interaction)
    if not math.isnan(interaction.rating):
        rate(state.ratings, pair, as_stars(interaction.scale, interaction.rating), not math.isnan(interaction.replaced))
    state.counters[SERVED] += opens_slate(interaction)
    state.due[0] = not interaction.bulk and state.counters[SERVED] >= state.share * active_rows(state.ratings.by_user)


@kernel
def score(state: ListMachineState, query: Query) -> float:
    """The machine's prediction, less the terms that no item changes."""
    user, rows, (clicks, skips) = state.work, state.ratings.by_user, (state.tallies.clicks, state.tallies.skips)
    copy_row(state.users, query.user, user, 0)
    if len(state.traces):
        start, stop = span(rows, query.user)
        shown = 0.0
        for pair in rows.pair[start:stop]:
            shown += clicks[pair] + skips[pair]
        for slot in range(start, stop):
            c = (clicks[rows.pair[slot]] - skips[rows.pair[slot]]) / shown  # equation 4.3
            for column in range(0, user.shape[1], LANES):
                store(user, 0, column, load(user, 0, column) + c * load(state.traces, rows.other[slot], column))
    level, user[0, 0] = state.intercept[0] + user[0, 0], 1
    for n, item in enumerate(query.candidates):
        query.scores[n] = level + dot(user, 0, state.items, item)
    return 0.0


class ListMachine(Policy):
    """`regularization` is a plain L2 penalty. `share` is the part of the users served between two passes.

    `level` is the global bias in stars, and so what an untried item scores; fitted, it sinks to that of
    the skipped items, and nothing new is tried. With `user_bias`, a skip by a user who skips everything looks like
    praise, so over a whole catalogue poor items never sink.
    """

    score = staticmethod(score)
    learn = staticmethod(learn)
    hears_clicks = True
    traced: ClassVar[bool] = False

    factors: int = setting(15, 1, 255)
    regularization: float = setting(5.0, 1e-2, search=(1, 50))
    level: float = setting(3.55, 0, 5, search=(1, 5))
    user_bias: bool = choice(False, True)
    share: float = setting(0.5, 1e-3, 1e3)

    def targets(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Each pair's weight, and its weight times its target."""
        raise NotImplementedError

    def start(self, task: Task) -> ListMachineState:
        k = self.factors + 1
        return ListMachineState(
            ratings=new_ratings(task.users, task.items, task.pairs),
            tallies=new_tallies(task.pairs),
            pairs=np.zeros((task.pairs, 2), np.int64),
            intercept=np.array([self.level]),
            users=vectors(task.users, k),
            items=vectors(task.items, k),
            traces=vectors(task.items * self.traced, k),
            counters=np.array([0, 0, task.seed]),
            due=np.zeros(1, np.int64),
            work=vectors(1, k),
            share=self.share,
        )

    def refit(self, state: ListMachineState, passes: int = 1) -> None:
        n, tables = pair_count(state.ratings.by_user), (state.users, state.items, state.traces)
        state.counters[SERVED], state.due[0] = 0, 0
        users, items = state.pairs[:n].T
        clicks, skips = state.tallies.clicks[:n], state.tallies.skips[:n]
        rated, rate = np.sign(state.ratings.times[:n], dtype=np.float32), (clicks + 0.5) / (clicks + skips + 1)
        weights, weighted_targets = self.targets(Evidence(state.ratings.mean[:n], rated, rate))
        if not (kept := weights > 0).any():
            return
        blocks = [
            scipy.sparse.eye_array(len(table), format="csr")[rows[kept]]
            for table, rows in ((state.users, users), (state.items, items))
        ]
        if self.traced:
            c = (clicks - skips) / np.bincount(users, clicks + skips)[users]
            blocks.append(
                scipy.sparse.csr_array((c, (users, items)), (len(state.users), len(state.items)))[users[kept]]
            )
        X, theta = scipy.sparse.hstack(blocks, "csr"), np.concatenate(tables)

        rng = np.random.default_rng(state.counters[PASSES:].tolist())
        new = (np.bincount(X.indices, minlength=len(theta)) > 0) & (np.abs(theta[:, 1:]).max(axis=1) < 1e-3)
        theta[new, 1 : self.factors + 1] = rng.normal(0, 0.1, (new.sum(), self.factors))  # from 0, ALS never moves
        groups = (np.arange(len(theta)) >= len(state.users)).astype(int)
        problem = Problem(
            sparse(X.indptr, X.indices, X.data),
            weighted_targets[kept] / weights[kept],
            weights[kept],
            groups,
            fits_intercept=False,
            unbiased=-self.user_bias,
        )
        for _ in SOLVERS["als"](
            problem, Machine(state.intercept, theta), self.factors + 1, self.regularization, 0, passes, rng
        ):
            state.counters[PASSES] += 1
        for table, rows in zip(tables, np.split(theta, np.cumsum([len(table) for table in tables[:2]])), strict=True):
            table[:] = rows

    def fit(self, state: ListMachineState, scale: Scale) -> None:
        self.refit(state, IMPORT_PASSES)

    def learner(self, task: Task, saved: dict[str, Array] | None = None) -> Learner:
        return ListMachineLearner(self, task, saved)


class ListMachineLearner(Learner):
    def item_embeddings(self) -> tuple[Floats, int]:
        return self.state.items, 1
