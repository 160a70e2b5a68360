"""Any batch model as a policy: it is fitted again from time to time, and serves its best items in between."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from palate.errors import SettingError, brief
from palate.extras import require
from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.contract import Interaction, Query, Scale
from palate.kernels.jit import kernel
from palate.kernels.links import Descriptions, FeatureCapacity, Links, new_links, relink
from palate.kernels.rows import Ratings, new_ratings, pair_count, pair_of, rate
from palate.kernels.sparse import sparse
from palate.kernels.threads import Spread, workers
from palate.models import Model
from palate.models.base import MODELS
from palate.models.encoding import Encoded
from palate.models.fitted import Trained
from palate.models.fitting import learn_from, tune
from palate.models.training import Training, standardised
from palate.policies.base import Learner, Policy, Task
from palate.settings import Span, setting

STEPS, DUE, FITS, DESCRIBED = range(4)
TO_FIT, TO_TUNE = range(2)
_BATCH_ONLY = "user_columns=", "item_columns=", "context=", "drift=", "vectors=embeddings"


@dataclass
class Cache:
    """The model of the ratings set aside. It follows from them alone, so it is fitted only when first needed."""

    model: Model
    seed: int
    fits: int = 0
    tuned: tuple[tuple[int, int], Model] | None = None  # with the pairs and the descriptions that it was tuned on
    trained: Trained | None = None


class RefitState(NamedTuple):
    ratings: Ratings
    pairs: Ints  # each one's user and item
    aside: Floats  # each pair's rating as of the last refit, and as of the last doubling of the pairs
    aside_pairs: Ints  # how many pairs each of the two holds
    counters: Ints
    users: Links
    items: Links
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
def learn(state: RefitState, interaction: Interaction) -> None:
    pair = pair_of(state.ratings, interaction.user, interaction.item)
    state.pairs[pair, 0], state.pairs[pair, 1] = interaction.user, interaction.item
    rate(state.ratings, pair, interaction.rating, not math.isnan(interaction.replaced))
    state.counters[STEPS] += 1
    if state.counters[STEPS] >= state.counters[DUE] and not interaction.bulk:
        set_aside(state)


def _features(links: Links, rows: int) -> Encoded | None:
    """A policy is told numbers for attributes and traits, and so these are their names."""
    traits, by_row = links.by_trait.used[1], links.by_row
    described = by_row.active[: by_row.used[1]]
    if not traits:
        return None
    slots = np.concatenate([np.arange(by_row.length[row]) + by_row.start[row] for row in described])
    cells = links.strength[by_row.pair[slots]], (np.repeat(described, by_row.length[described]), by_row.other[slots])
    matrix = scipy.sparse.csr_array(cells, shape=(rows, traits))
    matrix.eliminate_zeros()
    return Encoded(matrix, [(str(links.attribute[trait]), str(trait)) for trait in range(traits)])


def training(state: RefitState, use: int, spread: Spread) -> Training:
    n, model = state.aside_pairs[use], state.work.model
    users, items = state.pairs[:n].T
    order, links = np.lexsort((items, users)), (state.users, state.items)
    sizes = [
        2 + int(own.by_row.active.max(initial=rows.max())) for own, rows in zip(links, (users, items), strict=True)
    ]
    ratings, starts = state.aside[order, use].astype(float), users[order].searchsorted(np.arange(sizes[0] + 1))
    cells, units = standardised(sparse(starts, items[order], ratings), ratings)
    data = Training(
        cells, sizes[1], units, state.work.seed, spread, tuple(map(_features, links, sizes)), order=order.argsort()
    )
    return data.positives() if model.learns_from == "events" else data


def refit(state: RefitState) -> None:
    cache = state.work
    with workers(1) as spread:
        basis = state.aside_pairs[TO_TUNE], state.counters[DESCRIBED]
        if not cache.tuned or cache.tuned[0] != basis:
            cache.tuned = basis, tune(cache.model, training(state, TO_TUNE, spread))
        cache.trained = learn_from(cache.tuned[1], training(state, TO_FIT, spread))
    cache.fits = state.counters[FITS]


def score(state: RefitState, query: Query) -> float:
    cache = state.work
    if cache.fits != state.counters[FITS]:
        refit(state)
    query.scores[:] = 0
    if cache.trained:
        items = np.minimum(query.candidates, len(cache.trained.popularity) - 1)
        users = np.full_like(items, min(query.user, len(cache.trained.taught) - 1))
        query.scores[:] = cache.trained.in_units(cache.trained.pair_scores(users, items))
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
    alpha: float = setting(0.0, search=(1, 30_000))

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise SettingError(f"{brief(self.model)} is not a model. Give one such as palate.models.ALS().")
        for part in self.model.parts():
            if part.name == "content":  # a store must find out before it logs this policy
                require("sklearn", part.name)
            if named := [change for change in part.changes() if change.startswith(_BATCH_ONLY)]:
                raise SettingError(f"{part.name}:{named[0]} is for batch models. As a policy it takes every attribute.")
        super().__post_init__()

    @classmethod
    def of(cls, name: str, /, **given: Any) -> "Refit":
        own = {key: given.pop(key) for key in ("period", "alpha") if key in given}
        return cls(model=MODELS[name](**given), **own)

    def spans(self) -> dict[str, Span]:
        return self.model.spans() | super().spans()

    @property
    def spec(self) -> str:
        changed = self.model.changes() + [change for change in self.changes() if not change.startswith("model=")]
        return f"{self.model.name}:{','.join(changed)}".removesuffix(":")

    def start(self, task: Task) -> RefitState:
        capacities = task.features if self.model.takes_tables else (FeatureCapacity(), FeatureCapacity())
        return RefitState(
            ratings=new_ratings(task.users, task.items, task.pairs),
            pairs=np.zeros((task.pairs, 2), np.uint32),
            aside=np.zeros((task.pairs, 2), np.float32),
            aside_pairs=np.zeros(2, np.int64),
            counters=np.array([0, self.period or 1, 0, 0]),
            users=new_links(task.users, capacities[0]),
            items=new_links(task.items, capacities[1]),
            period=self.period or 0,
            alpha=self.alpha,
            work=Cache(self.model, task.seed),
        )

    def fit(self, state: RefitState, scale: Scale) -> None:
        if state.counters[STEPS]:
            set_aside(state)

    def learner(self, task: Task, saved: dict[str, Array] | None = None) -> Learner:
        return (FeatureLearner if self.model.takes_tables else Learner)(self, task, saved)


class FeatureLearner(Learner):
    """It meets `UsesFeatures`."""

    def links(self, side: int) -> Links:
        return self.state.items if side else self.state.users

    def describe(self, side: int, given: Descriptions, needed: FeatureCapacity, scale: Scale) -> None:
        self.reserve_features(side, needed)
        for n in range(len(given.rows)):
            relink(self.links(side), given, n)
        self.state.counters[DESCRIBED] += 1
        self.state.counters[FITS] += self.state.counters[FITS] > 0

    def knows_by_traits(self, user: int) -> bool:
        return False
