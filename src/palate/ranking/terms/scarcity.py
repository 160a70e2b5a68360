"""The prices of scarce items."""

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.ranking.request import Request
from palate.ranking.terms.base import Term
from palate.ranking.view import StateView


def term(state: StateView, request: Request, time: int) -> Term | None:
    if not state.scarcity.days or not len((found := state.scarcity.prices(time))[0]):
        return None
    priced, prices = found

    def values(rows: Ints) -> Floats:
        at = np.searchsorted(priced, rows).clip(max=len(priced) - 1)
        return -prices[at] * (priced[at] == rows)

    return Term("scarce", values, relative=True)
