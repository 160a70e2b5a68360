"""The protocols that show one item a step: `replay` (thesis 3.5.1) and `no-replay` (thesis 5.2.1).

This loop knows no world's options, and so need not look at each candidate: the general one in `environment.py` does.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import (
    CLICKED,
    NO_POLICY,
    Handle,
    Scale,
    call_score,
    loop_for,
    new_interaction,
    new_query,
    tell,
)
from palate.kernels.draws import stream
from palate.kernels.jit import compile_for, inline, kernel, pin
from palate.kernels.lanes import LANES, prefetch
from palate.kernels.selection import choose, give_trial
from palate.policies.base import Player
from palate.simulation.arrivals import arrivals_until_empty
from palate.simulation.ground_truth import GroundTruth


class Pools(NamedTuple):
    """What each user can still be shown: the first `left` of their rated items."""

    starts: Ints
    left: Ints
    items: Ints
    ratings: Floats
    best: Floats  # of the ratings left
    used_up: bool  # whether showing an item takes it out of the pool
    shown: Ints  # by item
    scores: Floats
    bonuses: Floats
    trial: Ints
    chosen: Ints
    rng: Ints


@inline
def _fetch_pool(pools: Pools, user: int) -> None:
    """Apart from `play`, which runs as plain Python for a policy in Python, where there is no `prefetch`."""
    for at in range(0, min(pools.left[user], 8 * LANES), LANES):
        prefetch(pools.items, pools.starts[user] + at)


@kernel
def play(policy: Handle, due: Ints, pools: Pools, scale: Scale, users: Ints, noise: Floats, totals: Floats) -> int:
    """Serve the users in turn, until the policy's refit is `due`. Adds their regrets and true ratings to `totals`."""
    for step, user in enumerate(users):
        _fetch_pool(pools, users[min(step + 1, len(users) - 1)])
        start, n = pools.starts[user], pools.left[user]
        items, ratings = pools.items[start : start + n], pools.ratings[start : start + n]
        query = new_query(scale, user, 1, pools.rng, items, pools)
        epsilon = call_score(policy.score, policy.state, query)
        give_trial(query.scores, query.k, query.trial, query.bonuses)
        choose(query.scores, epsilon, pools.rng, pools.chosen)
        at = pools.chosen[0]
        item, rating = int64(items[at]), ratings[at]
        tell(policy, new_interaction(scale, user, item, CLICKED, rating + noise[step]))
        totals[0] += pools.best[user] - rating
        totals[1] += rating
        pools.shown[item] += 1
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


class SingleItemWorld:
    """One run of a protocol. Its arrivals and noise depend on the seed alone, whatever the policy does."""

    def __init__(self, ground_truth: GroundTruth, seed: int) -> None:
        truth, counts, replay = ground_truth.truth, ground_truth.lengths.copy(), ground_truth.rules.protocol == "replay"
        self.pairs, self.shown = min(ground_truth.rules.steps, len(truth.values)), np.zeros(len(truth.items), np.int64)
        self._scale, self._noise, self._users = ground_truth.scale, ground_truth.rules.noise, len(counts)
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
                shown=self.shown,
                scores=np.zeros(counts.max()),
                bonuses=np.zeros(counts.max()),
                trial=np.zeros(1, np.uint32),
                chosen=np.zeros(1, np.uint32),
                rng=stream(seed, "choices"),
            )
        )
        compile_for(play, NO_POLICY, counts, self._pools, self._scale, counts, np.zeros(0), np.zeros(0))

    def begin(self, player: Player) -> None:
        """These protocols have no history."""

    def advance(self, player: Player, steps: int) -> dict[str, float]:
        """Play the next steps, and return each figure's sum over them."""
        users: Ints
        if self._queue is None:
            users = self._arrival_rng.integers(self._users, size=steps)
        else:
            users, self._queue = self._queue[:steps], self._queue[steps:]
        noise = self._noise_rng.normal(0, self._noise, steps) if self._noise else np.zeros(steps)
        totals, done, loop = np.zeros(2), 0, loop_for(player.handle, play)
        while done < steps:
            done += loop(player.handle, player.due, self._pools, self._scale, users[done:], noise[done:], totals)
            player.refit_if_due()
        return {"regret": totals[0], "mean_reward": totals[1]}

    def outcome(self) -> dict[str, float]:
        return {}
