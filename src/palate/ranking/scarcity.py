"""A price on each scarce item, which keeps its last units for the users who have no good substitute (thesis 5.1.4).

Stock is to last until a horizon. An item's `excess` is how far its sales have run ahead of that pace, and

    price = STEP × excess / √(stock left + excess),  in spreads of the scores that compete for a list

comes off its score. A user who likes another item almost as well then gets that one. This is dual descent on the stock
constraints (Balseiro, Lu and Mirrokni 2020). With plenty in stock, sales never run ahead, and the price stays at 0.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import shared

STEP = 1.0
DAY = 86_400e6  # in microseconds


@shared
def excess_after(excess: Any, left: Any, share: Any) -> Any:
    """What remains of an excess once that `share` of the time to the horizon has passed."""
    return np.maximum(excess - left * share, 0.0)


@shared
def price(excess: Any, left: Any) -> Any:
    return STEP * excess / np.sqrt(np.maximum(left + excess, 1.0))


class Scarcity:
    """A store's recent sales. Its horizon is always `days` ahead."""

    def __init__(self, saved: list[Any] | None = None) -> None:
        days, sales = saved or (0.0, ())
        self.days: float = days
        self._sales: dict[int, tuple[float, float, int]] = {row: tuple(own) for row, own in sales}  # excess, left, time

    def as_json(self) -> list[Any]:
        return [self.days, list(self._sales.items())]

    def _at(self, sales: Any, time: int) -> Any:
        excess, left, then = sales
        return excess_after(excess, left, np.maximum(time - then, 0) / (self.days * DAY))

    def sell(self, row: int, quantity: float, left: float | None, time: int) -> None:
        if self.days and left is not None:
            excess = float(self._at(self._sales.get(row, (0.0, 0.0, time)), time))
            self._sales[row] = max(excess + quantity, 0.0), max(left, 0.0), time

    def recount(self, stocks: Iterable[tuple[int, float | None]]) -> None:
        """Take in some rows' new stock. Units that were added pay off as much of the excess."""
        for row, stock in stocks:
            if (sales := self._sales.pop(row, None)) and stock is not None:
                self._sales[row] = max(sales[0] - max(stock - sales[1], 0), 0.0), max(stock, 0.0), sales[2]

    def prices(self, time: int) -> tuple[Ints, Floats]:
        """The rows that have a price, in order, and their prices."""
        if not (self.days and self._sales):
            return np.zeros(0, np.int64), np.zeros(0)
        rows, sales = np.fromiter(self._sales, np.int64), np.array(list(self._sales.values())).T
        prices = price(self._at(sales, time), sales[1])
        order = np.flatnonzero(prices)[np.argsort(rows[prices > 0])]
        return rows[order], prices[order]
