"""`bayes-mf`, the default policy: Bayesian matrix factorization that learns from each event, and explores where it is
unsure. Its two objectives share their solver and row storage, and each has a file."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contexts import Context, Contexts
from palate.kernels.contract import Observation, Scale
from palate.kernels.links import Descriptions, Links, traits_of
from palate.kernels.placing import PLACES
from palate.kernels.scan import Wish
from palate.policies import bayes_click, bayes_context, bayes_rating, bayes_scan, bayes_terms
from palate.policies.base import OBJECTIVES, Factors, Policy, Task, Terms
from palate.settings import choice, setting

_UNRATED_WORTH = bayes_click.worth.py_func(Scale(1, 5), math.nan)  # type: ignore[attr-defined]


class BayesMF(Policy):
    """It needs no setting for any data set or rating scale. Those left as None follow the objective.

    `objective` is that of the store or the protocol unless given. `regularization` is the factors' prior precision.
    `exploration` is the optimism about an item, in deviations, and `explore_at` is where in a list it acts.
    `revisits` is how many older events on each side a new one pays for relearning.
    With `fading`, a user's old evidence fades as their tastes seem to have changed. `bound` is the most events
    that one user counts for on an item, however many they send.
    """

    name = "bayes-mf"
    hears_clicks = True

    objective: str | None = choice(None, *OBJECTIVES)
    factors: int | None = setting(None, 1, 254, search=(4, 62))
    regularization: float | None = setting(None, 0.01, 1e6, search=(1, 100))
    exploration: float | None = setting(None, 0, 100, search=(0.2, 3))
    explore_at: str | None = choice(None, *PLACES)
    revisits: int | None = setting(None, 0, 10_000)
    fading: bool = choice(True, False)
    bound: float = setting(2.0, 1, math.inf)

    @property
    def _model(self) -> Any:
        return bayes_rating if self.objective == "rating" else bayes_click

    @property
    def score(self) -> Any:
        return self._model.score

    @property
    def learn(self) -> Any:
        return self._model.learn

    def aimed_at(self, objective: str) -> Self:
        aimed = dataclasses.replace(self, objective=self.objective or objective)
        open_settings = {key: value for key, value in aimed._model.DEFAULTS.items() if getattr(self, key) is None}
        return dataclasses.replace(aimed, **open_settings)

    def start(self, task: Task) -> Any:
        return self._model.start(task, self)

    def fit(self, state: Any, scale: Scale) -> None:
        self._model.fit(state, scale)

    def fit_from(self, state: Any, scale: Scale, items: Ints, Q: Floats) -> None:
        if self.objective != "click" or Q.shape[1] != state.items.beliefs.mean.shape[1]:
            self.fit(state, scale)
        else:
            bayes_click.place_items(state, items, Q)
            bayes_click.fit(state, scale, sweeps=1)

    def shortlists(self, state: Any, items: int, wishes: list[Wish]) -> list[Ints | None]:
        if self.objective != "click" or self.explore_at == "bottom":
            return [None] * len(wishes)
        return bayes_scan.shortlists(state, items, wishes)

    def tastes(self, state: Any) -> tuple[Floats, int]:
        return state.items.beliefs.mean, self._model.BIASES

    def factors_of(self, state: Any, users: Ints, items: Ints) -> Factors:
        P, Q = self._model.vectors_of(state, state.users, users), self._model.vectors_of(state, state.items, items)
        return Factors(P, Q, self._model.noise(state))

    def terms(self, state: Any, scale: Scale, user: int, items: Ints) -> list[Terms]:
        return bayes_terms.terms(self._model, state, scale, user, items)

    def links(self, state: Any, side: int) -> Links:
        return (state.items if side else state.users).beliefs.priors.links

    def describe(self, state: Any, side: int, given: Descriptions, scale: Scale) -> None:
        self._model.describe(state, scale, side, given)

    def knows_by_traits(self, state: Any, user: int) -> bool:
        priors = state.users.beliefs.priors
        return bool(priors.effect[traits_of(priors.links, user)[0]].any())

    def contexts(self, state: Any) -> Contexts:
        return state.contexts

    def note_context(self, state: Any, context: Context, seen: Observation) -> None:
        if self.objective == "rating":
            bayes_context.learn_from_rating(state, context, seen)
        else:
            bayes_context.learn_from_click(state, context, seen, _UNRATED_WORTH)

    def context_shifts(self, state: Any, context: Context, scale: Scale, items: int) -> Floats:
        shifts = np.zeros(items)
        bayes_context.shift(state, context, shifts)
        return self._model.units(scale)[1] * shifts
