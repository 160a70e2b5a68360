"""Any batch model as a policy: it is fitted again from time to time, and serves its best items in between."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from palate.errors import SettingError, brief
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Observation, Request, Scale
from palate.kernels.jit import kernel
from palate.kernels.rows import Ratings, new_ratings, pair_count, pair_of, rate
from palate.kernels.sparse import select, sparse
from palate.kernels.threads import Spread, workers
from palate.models import Model
from palate.models.base import MODELS
from palate.models.fitted import Trained
from palate.models.fitting import learn_from, tune
from palate.models.training import Training, standardised
from palate.policies.base import Policy, Task
from palate.settings import setting

STEPS, DUE, FITS = range(3)
TO_FIT, TO_TUNE = range(2)


@dataclass
class Cache:
    """The model of the ratings set aside. It follows from them alone, so it is fitted only when first needed."""

    model: Model
    seed: int
    fits: int = 0
    tuned: tuple[int, Model] | None = None  # with the number of pairs that it was tuned on
    trained: Trained | None = None


class RefitState(NamedTuple):
    ratings: Ratings
    pairs: Ints  # each one's user and item
    aside: Floats  # each pair's rating as of the last refit, and as of the last doubling of the pairs
    aside_pairs: Ints  # how many pairs each of the two holds
    counters: Ints
    period: int
    alpha: float
    work: Cache


@kernel
def set_aside(state: RefitState) -> None:
    counters, pairs = state.counters, pair_count(state.ratings.by_user)
    for use in range(2 if pairs >= 2 * state.aside_pairs[TO_TUNE] else 1):
        state.aside_pairs[use] = pairs
        for pair in range(pairs):
            state.aside[pair, use] = state.ratings.mean[pair]
    counters[FITS] += 1
    counters[DUE] = counters[STEPS] + (state.period or max(10, counters[STEPS] // 10))


@kernel
def learn(state: RefitState, seen: Observation) -> None:
    pair = pair_of(state.ratings, seen.user, seen.item)
    state.pairs[pair, 0], state.pairs[pair, 1] = seen.user, seen.item
    rate(state.ratings, pair, seen.rating, not math.isnan(seen.replaced))
    state.counters[STEPS] += 1
    if state.counters[STEPS] >= state.counters[DUE] and not seen.bulk:
        set_aside(state)


def training(state: RefitState, use: int, spread: Spread) -> Training:
    n, model = state.aside_pairs[use], state.work.model
    users, items = state.pairs[:n].T
    order = np.lexsort((items, users))
    ratings, starts = state.aside[order, use].astype(float), users[order].searchsorted(np.arange(users.max() + 3))
    cells, units = standardised(sparse(starts, items[order], ratings), ratings)
    if model.learns_from != "events":
        return Training(cells, int(items.max()) + 2, units, state.work.seed, spread)
    positives = select(cells._replace(values=cells.weights), cells.values >= min(0, cells.values.max()))
    return Training(positives, int(items.max()) + 2, None, state.work.seed, spread)


def refit(state: RefitState) -> None:
    cache = state.work
    with workers(1) as spread:
        if not cache.tuned or cache.tuned[0] != state.aside_pairs[TO_TUNE]:
            cache.tuned = state.aside_pairs[TO_TUNE], tune(cache.model, training(state, TO_TUNE, spread))
        cache.trained = learn_from(cache.tuned[1], training(state, TO_FIT, spread))
    cache.fits = state.counters[FITS]


def score(state: RefitState, request: Request) -> float:
    cache = state.work
    if cache.fits != state.counters[FITS]:
        refit(state)
    request.scores[:] = 0
    if cache.trained:
        items = np.minimum(request.candidates, len(cache.trained.popularity) - 1)
        users = np.full_like(items, min(request.user, len(cache.trained.taught) - 1))
        request.scores[:] = cache.trained.in_units(cache.trained.pair_scores(users, items))
    return min(1.0, state.alpha / (state.counters[STEPS] + 1))


class Refit(Policy):
    """A `model`, fitted every `period` ratings, or by default whenever they have grown by a tenth.

    Settings left to validation are chosen again each time the pairs double. A model of events is given the
    ratings from the mean up, as its positives.

    `alpha` makes a list random with probability min(1, α / t), as in SeALS. As a SPEC it is the model's own, with
    these two settings added: `als:factors=8,period=5000`.
    """

    name = "refit"
    score = staticmethod(score)
    learn = staticmethod(learn)

    model: Model
    period: int | None = setting(None, 1)
    alpha: float = setting(0.0)

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise SettingError(f"{brief(self.model)} is not a model. Give one such as palate.models.ALS().")
        super().__post_init__()

    @classmethod
    def of(cls, name: str, /, **given: Any) -> "Refit":
        own = {key: given.pop(key) for key in ("period", "alpha") if key in given}
        return cls(model=MODELS[name](**given), **own)

    @property
    def spec(self) -> str:
        changed = self.model.changes() + [change for change in self.changes() if not change.startswith("model=")]
        return f"{self.model.name}:{','.join(changed)}".removesuffix(":")

    def start(self, task: Task) -> RefitState:
        return RefitState(
            ratings=new_ratings(task.users, task.items, task.pairs),
            pairs=np.zeros((task.pairs, 2), np.uint32),
            aside=np.zeros((task.pairs, 2), np.float32),
            aside_pairs=np.zeros(2, np.int64),
            counters=np.array([0, self.period or 1, 0]),
            period=self.period or 0,
            alpha=self.alpha,
            work=Cache(self.model, task.seed),
        )

    def fit(self, state: RefitState, scale: Scale) -> None:
        if state.counters[STEPS]:
            set_aside(state)
