"""An interleaved experiment's users. Each list is a duel of two arms, won by the one whose items get more clicks.

Every user judges both arms, so how much users differ drops out. A user's duels count together, since they are alike.
With a bandit, the leader meets each of the others in turn, and an arm that is surely beaten leaves: the Interleaved
Filter of Yue, Broder, Kleinberg and Joachims (2012), for the duelling bandit of the thesis's 4.2.1.
"""

import itertools
from typing import Any

import numpy as np

from palate.engine.experiments.assignment import ALPHA, MIN_USERS, Assignment
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import CLICKED
from palate.metrics import sequential
from palate.store.records import Allocation, Experiment, Exposure, Feedback

LISTS, ANSWERED, LEAD, DECIDED = range(4)  # of a user and a pair of arms. The lead is the first arm's


def _outcome(teams: list[int | None], outcomes: list[int] | None, first: int) -> int:
    """1 if the `first` arm won, −1 if the other did, and else 0."""
    clicked = [
        team for team, outcome in zip(teams, outcomes or (), strict=False) if outcome == CLICKED and team is not None
    ]
    return int(np.sign(2 * clicked.count(first) - len(clicked)))


class Duels(Assignment):
    def __init__(self, plan: Experiment) -> None:
        super().__init__(plan)
        self._pairs = list(itertools.combinations(range(len(plan.policies)), 2))
        self.table = np.zeros((64, len(self._pairs), 4))

    def draw_pair(self, rng: np.random.Generator) -> list[int]:
        """In order. Once a bandit has dropped all arms but one, only that."""
        shares = np.array(self.progress.shares)
        if len(alive := self._alive()) <= 2:
            return alive
        first = int(shares.argmax() if self.plan.bandit else rng.choice(len(shares), p=shares))
        shares[first] = 0
        return sorted([first, int(rng.choice(len(shares), p=shares / shares.sum()))])

    def _cell(self, user: str, pair: list[int]) -> Floats:
        if (row := self.users.add(user)) == len(self.table):
            self.table = np.concatenate([self.table, np.zeros_like(self.table)])
        return self.table[row, self._pairs.index((pair[0], pair[1]))]

    def note_list(self, exposure: Exposure, time: int = 0) -> None:
        if exposure.pair:
            self._cell(exposure.user, exposure.pair)[LISTS] += 1
            for arm in exposure.pair:
                self._totals(exposure.placement, arm)["lists"] += 1
            self._count_list(time)

    def note_feedback(self, feedback: Feedback) -> None:
        if feedback.user and feedback.pair and feedback.teams:
            cell, first = self._cell(feedback.user, feedback.pair), feedback.pair[0]
            now, before = (
                _outcome(feedback.teams, told, first) for told in (feedback.outcomes, feedback.earlier_outcomes)
            )
            cell[ANSWERED] += feedback.earlier_outcomes is None
            cell[LEAD] += now - before
            cell[DECIDED] += abs(now) - abs(before)
            for outcome, change in (now, 1), (before, -1):
                if outcome:
                    self._totals(feedback.placement, feedback.pair[outcome < 0])["clicked"] += change

    def note_purchase(self, user: str, time: int = 0, revenue: float = 0.0, is_refund: bool = False) -> None:
        """A purchase is no arm's."""

    def _of_arm(self, arm: int) -> tuple[Floats, Floats]:
        """By user: an arm's lead over all its rivals, and its duels that were decided."""
        table = self.table[: len(self.users)]
        signs = np.array([(first == arm) - (second == arm) for first, second in self._pairs])
        return table[:, :, LEAD] @ signs, table[:, :, DECIDED] @ np.abs(signs)

    def _counts(self) -> tuple[Ints, Ints, Ints]:
        table = self.table[: len(self.users)]
        marks = np.array([[arm in pair for arm in range(len(self.plan.policies))] for pair in self._pairs], float)
        lists, answered = table[:, :, LISTS] @ marks, table[:, :, ANSWERED] @ marks
        return (
            np.count_nonzero(lists + answered, axis=0),
            lists.sum(axis=0).astype(int),
            answered.sum(axis=0).astype(int),
        )

    def _is_split_sound(self) -> bool:
        return True

    def _means(self, metric: str | None = None) -> tuple[Floats, Floats, float]:
        """Each arm's share of wins."""
        leads, variances = np.array([sequential.lead(*self._of_arm(arm)) for arm in range(len(self.plan.policies))]).T
        return (1 + leads) / 2, variances / 4, sequential.TYPICAL_LIFT / 2

    def _differences(self) -> tuple[Floats, Floats]:
        """Of two arms' duels, the first's share of wins less the second's."""
        arms, table = len(self.plan.policies), self.table[: len(self.users)]
        differences, variances = np.zeros((arms, arms)), np.ones((arms, arms))
        for at, (first, second) in enumerate(self._pairs):
            lead, variance = sequential.lead(table[:, at, LEAD], table[:, at, DECIDED])
            differences[first, second], differences[second, first] = lead, -lead
            variances[first, second] = variances[second, first] = variance
        radii = sequential.radius(variances, sequential.TYPICAL_LIFT, ALPHA / len(self._pairs))
        return differences, radii if len(self.users) >= MIN_USERS else np.full_like(radii, np.nan)

    def decide(self) -> Allocation:
        (differences, radii), alive, heirs = self._differences(), self._alive(), self.progress.heirs
        leader = max(alive, key=lambda arm: differences[arm, [other for other in alive if other != arm]].min())
        beaten = [arm for arm in alive if arm != leader and (differences[alive, arm] > radii[alive, arm]).any()]
        others = [arm for arm in alive if arm != leader and arm not in beaten]
        shares = np.zeros(len(heirs))
        shares[others] = 0.5 / (len(others) + 1)
        shares[leader] = 1 - shares.sum()
        settled: list[list[Any]] = []  # a dropped arm has no more duels, so its figures stand by themselves
        return Allocation(shares.tolist(), [leader if heir in beaten else heir for heir in heirs], settled)
