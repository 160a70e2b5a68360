"""How likely people are to look at a place in a list, apart from whether they want what is there.

    attention = the share of wanted items there that were taken from the list

An item was wanted if it was clicked. It was also wanted, and missed, if its list had no click and its user chose it
soon afterwards in another way. Where users find nothing by themselves there are no misses to count, so a small share
of all listed items is taken as wanted: a list that is hardly ever clicked is hardly ever read.

It is counted by placement and position, and apart for a list that shares its page or was redrawn.
"""

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.jit import inline, kernel

SHELVES = 256  # placements that are counted apart
POSITIONS = 15  # likewise. Lower ones count as the last of these
SHOWINGS, CLICKS, MISSES = range(3)
_CELLS = POSITIONS + 1  # of a row. The last is the sum of the others
_PRIORS = 0.7, 0.2  # the attention to a list on its own, and to one that shares its page
_PRIOR_WANTED = 4.0  # items that a prior counts for
_LEAST_WANTED = 0.04  # of the listed items
_PRIOR_CLICK_RATE = 0.3  # of a list that is looked at
_MEMORY = 5000  # showings


def new_attention() -> Floats:
    return np.zeros((2 * SHELVES * _CELLS, 3))


@inline
def cell_of(shelf: int, shares_page: bool, position: int) -> int:
    return (2 * (shelf % SHELVES) + shares_page) * _CELLS + min(position, POSITIONS - 1)


@inline
def _sum_cell(cell: int) -> int:
    return cell // _CELLS * _CELLS + POSITIONS


@kernel
def count(attention: Floats, cell: int, column: int, weight: float) -> None:
    for counts in attention[cell], attention[_sum_cell(cell)]:
        if column == SHOWINGS:
            for other in range(len(counts)):
                counts[other] *= 1 - weight / _MEMORY
        counts[column] = max(counts[column] + weight, 0.0)


@inline
def _estimate(counts: Floats, prior: float) -> float:
    wanted = max(counts[CLICKS] + counts[MISSES], _LEAST_WANTED * counts[SHOWINGS])
    return (counts[CLICKS] + _PRIOR_WANTED * prior) / (wanted + _PRIOR_WANTED)


@kernel
def attention_at(attention: Floats, cell: int) -> float:
    """The chance of a look, if nothing above was clicked. A position starts from its whole list's."""
    return _estimate(attention[cell], _estimate(attention[_sum_cell(cell)], _PRIORS[cell // _CELLS % 2]))


@kernel
def looked_without_click(attention: Floats, cell: int) -> float:
    """The same, once it is known that nothing there or below was clicked either."""
    look, clicks = attention_at(attention, cell), 0.0
    for lower in range(cell, _sum_cell(cell)):
        clicks += attention[lower, CLICKS]
    click = (clicks + _PRIOR_WANTED * look * _PRIOR_CLICK_RATE) / (attention[cell, SHOWINGS] + _PRIOR_WANTED)
    click = min(click, 0.95 * look)
    return (look - click) / (1 - click)
