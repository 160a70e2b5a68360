"""Rankers together (Guillou 2016, equation 5.2). Each one's scores are first standardised, over the training rows."""

import dataclasses
from typing import Any

import numpy as np

from palate.errors import SettingError
from palate.kernels.arrays import Floats
from palate.models.blending import best_blend
from palate.rankers.base import Ranker, as_ranker
from palate.rankers.problem import Learned, Problem, held_out_scores, ndcg, shares_of, standardised
from palate.settings import member_specs, setting, text


class Mean(Ranker):
    """The mean of the `rankers`, which a SPEC spells as `forest(trees=50)+linear`.

    An `offset` goes to each regression among them.
    """

    name = "mean"
    regresses = False
    has_members = True

    rankers: Any = text("lambdamart+forest+linear")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.members) < 2:
            raise SettingError(f"{self.name} needs two rankers or more, as in {self.name}:rankers=forest+linear.")

    @property
    def members(self) -> list[Ranker]:
        members = map(as_ranker, member_specs(self.rankers))
        return [dataclasses.replace(m, offset=m.offset or self.offset) if m.regresses else m for m in members]

    @property
    def weights(self) -> dict[str, float]:
        """Of each member, once fitted."""
        return dict(self._fitted[1].weights or {})

    def _standardised(self, problem: Problem) -> list[Learned]:
        return [standardised(member.solve(problem), problem) for member in self.members]

    def choose(self, problem: Problem) -> Floats:
        return np.full(len(self.members), 1 / len(self.members))

    def learn(self, problem: Problem) -> Learned:
        weights, members = self.choose(problem), self._standardised(problem)
        return Learned(
            lambda X: weights @ np.array([member.score(X) for member in members]),
            weights @ np.array([shares_of(member.importance) for member in members]),
            dict(zip((member.spec for member in self.members), weights.tolist(), strict=True)),
        )


class Blend(Mean):
    """The convex blend with the best NDCG@10 in a cross-validation over `folds` of the training groups."""

    name = "blend"

    folds: int = setting(5, 2, 100)

    def choose(self, problem: Problem) -> Floats:
        if (scores := held_out_scores(self._standardised, problem, self.folds)) is None:
            return super().choose(problem)
        return best_blend(len(scores), lambda weights: -ndcg(problem, weights @ scores).mean())
