"""Clicks and skips: of each pair, and of each item."""

from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import CLICKED, DISLIKES, MOVED, OUTSIDE, SKIPPED, UNDOES, Interaction, as_stars
from palate.kernels.jit import inline, kernel


class Tallies(NamedTuple):
    clicks: Floats
    skips: Floats


def new_tallies(size: int) -> Tallies:
    return Tallies(np.zeros(size, np.float32), np.zeros(size, np.float32))


@inline
def tally(tallies: Tallies, at: int, interaction: Interaction) -> None:
    """Count an observation, in place of the one that it corrects.

    An event outside a list counts as a click, or as a skip if it is a dislike or a rating below three stars.
    """
    if interaction.kind & UNDOES:
        tallies.clicks[at] = max(tallies.clicks[at] - 1, 0)
        return
    skipped = interaction.outcome == SKIPPED or (
        interaction.outcome == OUTSIDE
        and (interaction.kind & DISLIKES > 0 or as_stars(interaction.scale, interaction.rating) < 3)
    )
    tallies.skips[at] += skipped - (interaction.earlier == SKIPPED)
    tallies.clicks[at] += (not skipped) - (interaction.earlier == CLICKED)


@kernel
def tally_item(state: Any, interaction: Interaction) -> None:
    """The `learn` kernel of any state with a field `items` of tallies."""
    if not interaction.kind & MOVED:
        tally(state.items, interaction.item, interaction)
