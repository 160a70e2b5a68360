"""Clicks and skips: of each pair, and of each item."""

from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import CLICKED, OUTSIDE, SKIPPED, Observation, as_stars
from palate.kernels.jit import inline, kernel


class Tallies(NamedTuple):
    clicks: Floats
    skips: Floats


def new_tallies(size: int) -> Tallies:
    return Tallies(np.zeros(size, np.float32), np.zeros(size, np.float32))


@inline
def tally(tallies: Tallies, at: int, seen: Observation) -> None:
    """Count an observation, in place of the one that it corrects.

    An event outside a list counts as a click, or as a skip if it is a rating from the lower half of the scale.
    """
    skipped = seen.outcome == SKIPPED or (seen.outcome == OUTSIDE and as_stars(seen.scale, seen.rating) < 3)
    tallies.skips[at] += skipped - (seen.earlier == SKIPPED)
    tallies.clicks[at] += (not skipped) - (seen.earlier == CLICKED)


@kernel
def tally_item(state: Any, seen: Observation) -> None:
    """The `learn` kernel of any state with a field `items` of tallies."""
    tally(state.items, seen.item, seen)
