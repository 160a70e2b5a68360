"""The protocols that show one item a step: `replay` (thesis 3.5.1) and `no-replay` (thesis 5.2.1)."""

import math
from typing import NamedTuple

import numpy as np

from palate.data.matrix import Matrix
from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import (
    CLICKED,
    UNSEEN,
    Handle,
    Observation,
    Request,
    Scale,
    call_score,
    loop_for,
    scale_between,
    tell,
)
from palate.kernels.draws import stream
from palate.kernels.jit import compile_for, kernel, pin
from palate.kernels.ranking import choose
from palate.policies.learner import Player


class Pools(NamedTuple):
    """What each user can still be shown: the first `left` of their rated items."""

    starts: Ints
    left: Ints
    items: Ints
    ratings: Floats
    best: Floats  # of the ratings left
    used_up: bool  # whether showing an item takes it out of the pool
    scores: Floats
    doubts: Floats
    chosen: Ints
    rng: Ints


@kernel
def play(policy: Handle, due: Ints, pools: Pools, scale: Scale, users: Ints, noise: Floats, totals: Floats) -> int:
    """Serve the users in turn, until the policy's refit is `due`. Adds their regrets and true ratings to `totals`."""
    for step, user in enumerate(users):
        start, n = pools.starts[user], pools.left[user]
        items, ratings = pools.items[start : start + n], pools.ratings[start : start + n]
        request = Request(user, items, pools.scores[:n], pools.rng, scale, 1, pools.doubts[:n])
        choose(request.scores, call_score(policy.score, policy.state, request), pools.rng, pools.chosen)
        at = pools.chosen[0]
        item, rating = int64(items[at]), ratings[at]
        tell(policy, Observation(user, item, rating + noise[step], math.nan, scale, False, CLICKED, UNSEEN, True, 1.0))
        totals[0] += pools.best[user] - rating
        totals[1] += rating
        if pools.used_up:
            items[at], ratings[at] = items[n - 1], ratings[n - 1]
            pools.left[user] = n - 1
            if rating == pools.best[user]:
                best = -math.inf
                for other in ratings[: n - 1]:
                    best = max(best, other)
                    if best == rating:
                        break
                pools.best[user] = best
        if due[0]:
            return step + 1
    return len(users)


def arrivals_until_empty(truth: Matrix, rng: np.random.Generator) -> Ints:
    """Users in proportion to their ratings, each until they have none left.

    That is the order of independent Poisson clocks, one a user, that tick at the rate of the user's number
    of ratings and stop after as many ticks.
    """
    counts = np.diff(truth.starts)
    users = np.repeat(np.arange(len(counts)), counts)
    waits = np.concatenate([[0], rng.exponential(size=len(users)).cumsum()])
    return users[np.argsort((waits[1:] - waits[truth.starts[users]]) / counts[users])]


class SingleItemWorld:
    """One run of a protocol. Its arrivals and noise depend on the seed alone, whatever the policy does."""

    totals, objective = ("regret", "mean_reward"), "rating"

    def __init__(self, truth: Matrix, replay: bool, steps: int, noise: float, seed: int) -> None:
        counts = np.diff(truth.starts)
        self.scale = scale_between(truth.values.min(), truth.values.max())
        self.pairs = min(steps, len(truth.values))
        self._noise, self._users = noise, len(counts)
        self._arrival_rng, self._noise_rng = np.random.default_rng(seed).spawn(2)
        self._queue = None if replay else arrivals_until_empty(truth, self._arrival_rng)
        self._pools = pin(
            Pools(
                starts=truth.starts,
                left=counts,
                items=truth.columns if replay else truth.columns.copy(),
                ratings=truth.values if replay else truth.values.copy(),
                best=np.maximum.reduceat(truth.values, truth.starts[:-1]),
                used_up=not replay,
                scores=np.zeros(counts.max()),
                doubts=np.zeros(counts.max()),
                chosen=np.zeros(1, np.uint32),
                rng=stream(seed, "choices"),
            )
        )
        compile_for(play, Handle(0, 0, 0, False), counts, self._pools, self.scale, counts, np.zeros(0), np.zeros(0))

    def begin(self, player: Player) -> None:
        """These protocols have no history."""

    def advance(self, player: Player, steps: int) -> Floats:
        """Play the next steps, and return the sum of each of `totals`."""
        users: Ints
        if self._queue is None:
            users = self._arrival_rng.integers(self._users, size=steps)
        else:
            users, self._queue = self._queue[:steps], self._queue[steps:]
        noise = self._noise_rng.normal(0, self._noise, steps) if self._noise else np.zeros(steps)
        totals, done, loop = np.zeros(2), 0, loop_for(player.handle, play)
        while done < steps:
            done += loop(player.handle, player.due, self._pools, self.scale, users[done:], noise[done:], totals)
            player.refit_if_due()
        return totals
