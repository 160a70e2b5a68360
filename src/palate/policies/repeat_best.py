"""A lookup table, which shows how far memory alone goes where an item may be shown again.

It repeats an item that the user rated at the top of the scale, else tries the untried item with the best
mean (damped by one rating of 3.5 stars), else repeats the best known one.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arms import Arms, damped_mean, new_arms, pull
from palate.kernels.arrays import Ints
from palate.kernels.contract import Observation, Request, from_stars
from palate.kernels.jit import kernel
from palate.kernels.rows import Ratings, mark, new_ratings, pair_of, rate, unmark
from palate.policies.base import Policy, Task
from palate.settings import setting


class RepeatBestState(NamedTuple):
    arms: Arms
    ratings: Ratings
    enough: float
    work: Ints


@kernel
def score(state: RepeatBestState, request: Request) -> float:
    prior, enough = from_stars(request.scale, 3.5), from_stars(request.scale, state.enough)
    tier = 100 * (request.scale.high - request.scale.low)  # wider than noise can carry a mean
    mark(state.ratings.by_user, request.user, state.work)
    for n, item in enumerate(request.candidates):
        if state.work[item]:
            known = state.ratings.mean[state.work[item] - 1]
            request.scores[n] = known + (tier if known >= enough else -tier)
        else:
            request.scores[n] = damped_mean(state.arms, item, prior)
    unmark(state.ratings.by_user, request.user, state.work)
    return 0.0


@kernel
def learn(state: RepeatBestState, seen: Observation) -> None:
    pair = pair_of(state.ratings, seen.user, seen.item)
    rate(state.ratings, pair, seen.rating, not math.isnan(seen.replaced))
    pull(state, seen)


class RepeatBest(Policy):
    """The baseline for `replay`. An item is repeated once its mean rating is `enough` stars or more."""

    name = "repeat-best"
    score = staticmethod(score)
    learn = staticmethod(learn)

    enough: float = setting(4.5, 1, 5, search=(3, 5))

    def start(self, task: Task) -> RepeatBestState:
        ratings = new_ratings(task.users, task.items, task.pairs)
        return RepeatBestState(new_arms(task.items), ratings, self.enough, np.zeros(task.items, np.uint32))
