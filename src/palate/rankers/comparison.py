"""`palate.rankers.compare`: rankers on held-out groups."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from palate.data.groups import Groups, read_groups
from palate.data.limits import MAX_K
from palate.data.split import held_whole
from palate.errors import DataError
from palate.metrics.intervals import mean_with_interval
from palate.metrics.tabular import Tabular
from palate.progress import progress_bar
from palate.rankers.base import Ranker, as_problem, as_ranker
from palate.rankers.problem import ndcg
from palate.settings import MAX_SEED, labelled, whole

HELD_OUT = 0.2


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """`table` has each ranker's NDCG, with its 95% interval over groups. `rankers` has each one, fitted."""

    rankers: dict[str, Ranker]


def _hold_out(groups: Groups, seed: int) -> tuple[Groups, Groups]:
    if groups.group.n_unique() < 2:
        raise DataError("There is one group, so none can be held out. Give a test file.")
    is_held = held_whole(groups.group, HELD_OUT, np.random.default_rng(seed))
    return groups.rows(~is_held), groups.rows(is_held)


def compare(
    rankers: Sequence[str | Ranker] | str | Ranker,
    train: Any,
    test: Any = None,
    *,
    k: int = 10,
    group: str | None = None,
    label: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Fit a copy of each ranker or SPEC to `train`, and measure NDCG@`k` on `test` or a fifth of the groups."""
    given = labelled(
        rankers, lambda each: (each if isinstance(each, str) else as_ranker(each).spec, as_ranker(each)), "ranker"
    )
    k, seed, train = whole("k", k, 1, MAX_K), whole("seed", seed, 0, MAX_SEED), read_groups(train, group, label)
    train, test = _hold_out(train, seed) if test is None else (train, read_groups(test, group, label))
    rows, fitted = [], {}
    with progress_bar("Fitting rankers", len(given), progress) as advance:
        for name, ranker in given.items():
            began = time.perf_counter()
            fitted[name] = dataclasses.replace(ranker).fit(train, seed=seed, threads=threads)
            seconds, (columns, learned, _) = time.perf_counter() - began, fitted[name]._fitted
            problem = as_problem(test, columns)
            figures = mean_with_interval(f"ndcg@{k}", ndcg(problem, learned.score(problem.X), k))
            rows.append({"ranker": name, **figures, "fit_seconds": seconds})
            advance(1)
    return Comparison(pl.DataFrame(rows).fill_nan(None), fitted)
