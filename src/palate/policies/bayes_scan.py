"""`bayes-mf`'s click objective on a large catalogue: the items that its `score` need look at."""

from typing import Any

import numpy as np

from palate.kernels.arrays import Ints
from palate.kernels.scan import Query, Wish, scan
from palate.kernels.trials import inflation_of, is_trial_due
from palate.policies.bayes_click import outlook


def shortlists(state: Any, items: int, wishes: list[Wish]) -> list[Ints | None]:
    """Each user's best, and when a trial is due, their best among the items that are owed one."""
    queries, owners, untried = [], [], state.trials.untried[:items]
    any_untried = untried.any()
    for n, wish in enumerate(wishes):
        activity, taste, hope = outlook(state, wish.user)
        if hope:  # the promise of traits is not in the bound
            continue
        queries.append(query := Query(wish, state.work.user[0].copy(), activity, taste, inflation_of(state.trials)))
        owners.append(n)
        if any_untried and is_trial_due(state.trials, wish.k):
            owed = wish._replace(
                k=wish.k + 1, allowed=untried if wish.allowed is None else untried & wish.allowed[:items]
            )
            queries.append(query._replace(wish=owed, inflation=0.0, ties=False))
            owners.append(n)
    found = dict[int, Ints | None]()
    for n, rows in zip(
        owners, scan(state.items.beliefs.mean, state.outline, items, queries) if queries else (), strict=True
    ):
        best = found.get(n, rows)
        found[n] = None if best is None or rows is None else np.union1d(best, rows)
    return [found.get(n) for n in range(len(wishes))]
