"""Boosts and `value`, which multiply an item's chance of being chosen."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from palate.data.catalogue import Catalogue
from palate.data.where import Referents
from palate.errors import DataError
from palate.kernels.arrays import Array, Floats

_BURIED = 30.0  # logits, which put an item below all others
_QUANTILES = 0.5, 0.9, 0.99  # where tiers start, if the totals have many levels


class Factors(NamedTuple):
    """By item. Each is the logarithm of what multiplies a chance."""

    boost: Floats
    value: Floats  # over the lowest in the catalogue
    total: Floats
    tiers: list[Array]  # ever fewer of the items with the highest totals. The best of each may enter a list


def _log_values(catalogue: Catalogue, size: int, name: str) -> Floats:
    """An item without a positive value comes last."""
    (column := catalogue.column(name, "value")).reach(size)
    values = column.numbers[:size]
    if not (has_one := np.isfinite(values) & (values > 0)).any():
        return np.zeros(size)
    return np.log(values / values[has_one].min(), where=has_one, out=np.full(size, -_BURIED))


def factors_of(
    catalogue: Catalogue, size: int, boosts: list[dict[str, Any]], value: str | None, now: int, referents: Referents
) -> Factors:
    """A rule that the catalogue cannot test, as before its items are put, changes nothing."""
    boost = np.zeros(size)
    for rule in boosts:
        with contextlib.suppress(DataError):
            boost[catalogue.matching(size, rule["where"], now, referents)] += (
                np.log(rule["by"]) if rule["by"] else -_BURIED
            )
    values = _log_values(catalogue, size, value) if value and value in catalogue.names else np.zeros(size)
    levels = np.unique(total := boost + values)
    if len(levels) > len(_QUANTILES) + 1:
        above = np.searchsorted(levels, np.quantile(total, _QUANTILES), "right").clip(None, len(levels) - 1)
        least_boosted = total[boost > 0].min(initial=levels[-1])
        levels = np.unique([levels[0], *levels[above], least_boosted])
    return Factors(boost, values, total, [total >= level for level in levels[1:]])
