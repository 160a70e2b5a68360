"""A caller's own policy, in plain Python, behind the handle that the loops call."""

import copy
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from palate.errors import DataError, brief
from palate.kernels.contract import SKIPPED, Handle, Interaction, Query
from palate.policies.base import Player
from palate.simulation.ground_truth import GroundTruth


@runtime_checkable
class CustomPolicy(Protocol):
    """What `palate.simulate` asks of a policy written in plain Python. Each run gets its own deep copy.

    An optional method `start(scale, seed)` is called before a run, with the lowest and highest rating, and an optional
    `skip(user, item)` for each item of a list that the user passed over.
    """

    def recommend(self, user: str, candidates: list[str], k: int) -> Sequence[str]:
        """`k` of the candidates, best first."""

    def learn(self, user: str, item: str, rating: float) -> None:
        """Take in one rating."""


class CustomPlayer(Player):
    """Turns rows into the caller's ids and back."""

    def __init__(self, policy: CustomPolicy, ground_truth: GroundTruth, seed: int) -> None:
        self.policy = copy.deepcopy(policy)
        self.users = [*ground_truth.truth.users, *(f"fake profile {n + 1}" for n in range(ground_truth.fakes))]
        self.items = np.array(ground_truth.truth.items.to_list(), object)
        self.handle = Handle(self, CustomPlayer.score, CustomPlayer.learn, hasattr(policy, "skip"))
        if hasattr(self.policy, "start"):
            self.policy.start(tuple(ground_truth.scale), seed)

    def score(self, query: Query) -> float:
        # The order of a pool is the world's affair, and could tell a policy what was shown.
        order = np.argsort(query.candidates)
        candidates = self.items[query.candidates[order]].tolist()
        k = min(query.k, len(candidates))
        answer = self.policy.recommend(self.users[query.user], candidates.copy(), k)
        try:
            places = [candidates.index(str(choice)) for choice in (() if isinstance(answer, str) else answer)]
        except (TypeError, ValueError):
            places = []
        if not len(places) == len(set(places)) == k:
            raise DataError(
                f"{type(self.policy).__name__}.recommend returned {brief(answer)}. "
                f"Return a list of k={k} distinct candidates."
            )
        query.scores[:] = 0
        query.scores[order[places]] = np.arange(k, 0, -1)
        return 0.0

    def learn(self, interaction: Interaction) -> None:
        user, item = self.users[interaction.user], self.items[interaction.item]
        if interaction.outcome == SKIPPED:
            self.policy.skip(user, item)  # type: ignore[attr-defined]
        else:
            self.policy.learn(user, item, float(interaction.rating))
