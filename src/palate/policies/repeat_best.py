"""A lookup table, which shows how far memory alone goes where an item may be shown again.

It repeats an item that the user rated at the top of the scale, else tries the untried item with the best
mean (damped by one rating of 3.5 stars), else repeats the best known one.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Ints
from palate.kernels.contract import Interaction, Query, from_stars
from palate.kernels.item_means import ItemMeans, damped_mean, new_item_means, pull
from palate.kernels.jit import kernel
from palate.kernels.rows import Ratings, mark, new_ratings, pair_of, rate, unmark
from palate.policies.base import Policy, Task
from palate.settings import setting


class RepeatBestState(NamedTuple):
    arms: ItemMeans
    ratings: Ratings
    enough: float
    work: Ints


@kernel
def score(state: RepeatBestState, query: Query) -> float:
    prior, enough = from_stars(query.scale, 3.5), from_stars(query.scale, state.enough)
    tier = 100 * (query.scale.high - query.scale.low)  # wider than noise can carry a mean
    mark(state.ratings.by_user, query.user, state.work)
    for n, item in enumerate(query.candidates):
        if state.work[item]:
            known = state.ratings.mean[state.work[item] - 1]
            query.scores[n] = known + (tier if known >= enough else -tier)
        else:
            query.scores[n] = damped_mean(state.arms, item, prior)
    unmark(state.ratings.by_user, query.user, state.work)
    return 0.0


@kernel
def learn(state: RepeatBestState, interaction: Interaction) -> None:
    pair = pair_of(state.ratings, interaction.user, interaction.item)
    rate(state.ratings, pair, interaction.rating, not math.isnan(interaction.replaced))
    pull(state, interaction)


class RepeatBest(Policy):
    """The baseline for `replay`. An item is repeated once its mean rating is `enough` stars or more."""

    name = "repeat-best"
    score = staticmethod(score)
    learn = staticmethod(learn)

    enough: float = setting(4.5, 1, 5, search=(3, 5))

    def start(self, task: Task) -> RepeatBestState:
        ratings = new_ratings(task.users, task.items, task.pairs)
        return RepeatBestState(new_item_means(task.items), ratings, self.enough, np.zeros(task.items, np.uint32))
