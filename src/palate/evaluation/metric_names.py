"""Metrics by name: `rmse`, `ndcg@10`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from palate.data.limits import MAX_K
from palate.data.matrix import has_ratings
from palate.errors import SettingError, unknown
from palate.kernels.arrays import Floats
from palate.metrics import definitions
from palate.metrics.definitions import Graded

ERRORS = {"rmse": definitions.squared_errors, "mse": definitions.squared_errors, "mae": definitions.absolute_errors}
ORDERS = {"kendall": definitions.kendall, "spearman": definitions.spearman}
LISTS: dict[str, Callable[[Graded], Floats]] = {
    "precision": definitions.precision,
    "recall": definitions.recall,
    "f1": definitions.f1,
    "hit-rate": definitions.hit_rate,
    "map": definitions.average_precision,
    "mrr": definitions.reciprocal_rank,
    "dcg": definitions.dcg,
    "ndcg": definitions.ndcg,
    "dcg-exp": functools.partial(definitions.dcg, exponential=True),
    "ndcg-exp": functools.partial(definitions.ndcg, exponential=True),
}
CASCADES = {"err": definitions.err, "abandonment": definitions.abandonment}
CUT = (*LISTS, *CASCADES, "coverage", "novelty", "diversity", "serendipity")
LOWER_IS_BETTER = (*ERRORS, "abandonment")


class Metric(NamedTuple):
    label: str
    name: str
    k: int  # 0 for a metric without a cut

    @property
    def ranks(self) -> bool:
        """Whether it ranks the catalogue, rather than scoring the test pairs."""
        return self.name not in ERRORS and self.name not in ORDERS


def default_metrics(events: pl.DataFrame, ranks: bool = False) -> list[str]:
    return ["rmse", "mae"] if has_ratings(events) and not ranks else ["ndcg@10", "recall@10"]


def parse_metric(label: str) -> Metric:
    name, at, k = str(label).strip().lower().replace("_", "-").partition("@")
    if name not in (*ERRORS, *ORDERS, "auc", *CUT):
        raise unknown("metric", label, [*ERRORS, *ORDERS, "auc", *(f"{name}@10" for name in CUT)])
    if name not in CUT and at:
        raise SettingError(f"{name} takes no list length. Write it without @.")
    if name in CUT and not (k.isdecimal() and len(k) < 9 and 1 <= int(k) <= MAX_K):
        raise SettingError(f"{name} needs a list length from 1 to {MAX_K:,}, as in {name}@10.")
    return Metric(label, name, int(k or 0))
