"""Each item's ratings, whoever gave them: what the bandits without users keep."""

import math
from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import Interaction
from palate.kernels.jit import inline, kernel


class ItemMeans(NamedTuple):
    total: Floats
    pulls: Floats
    steps: Floats  # [t], the pulls of all arms


def new_item_means(items: int) -> ItemMeans:
    return ItemMeans(np.zeros(items), np.zeros(items), np.zeros(1))


@kernel
def pull(state: Any, interaction: Interaction) -> None:
    """The `learn` kernel of any state with a field `arms`."""
    arms = state.arms
    arms.total[interaction.item] += interaction.rating
    if math.isnan(interaction.replaced):
        arms.pulls[interaction.item] += 1
        arms.steps[0] += 1
    else:
        arms.total[interaction.item] -= interaction.replaced


@inline
def damped_mean(arms: ItemMeans, item: int, prior: float) -> float:
    """An item's mean rating, counting one more rating of `prior`."""
    return (arms.total[item] + prior) / (arms.pulls[item] + 1)
