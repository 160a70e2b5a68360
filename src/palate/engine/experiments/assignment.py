"""An experiment's users: who is in which arm, what each did, and what that says of the arms."""

import bisect
import copy
import itertools
from dataclasses import dataclass, field
from string import ascii_uppercase as LETTERS
from typing import Any

import numpy as np

from palate.data.ids import Index
from palate.data.times import as_text
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import CLICKED
from palate.kernels.draws import stream
from palate.metrics import sequential
from palate.store.records import Allocation, Credit, Experiment, Exposure, Feedback

METRICS = ("click_rate", "conversion", "revenue")
ALPHA = 0.05
MIN_USERS = 100  # in each of two arms, before they are compared
EXPLORING = 0.2  # of a bandit's new users, who are split evenly
_REVIEW_LISTS, _REVIEW_GROWTH = 100, 1.05
ARM, CHANCE, LISTS, ANSWERED, WITH_CLICK, BOUGHT, JOINED, REVENUE = range(8)
_BY_PLACEMENT = "lists", "clicked", "purchases", "revenue"
_SECOND, _DAY = 10**6, 86_400 * 10**6


def end_of(time: int) -> int:
    """A bare date or a whole second stands for its end."""
    return time + next((span for span in (_DAY, _SECOND) if time % span == 0), 0)


@dataclass
class Progress:
    """How the experiment has gone, apart from its users. It is plain JSON."""

    shares: list[float]  # of new users
    heirs: list[int]  # the arm that serves each arm's users: itself, until a bandit drops it
    expected: list[float]  # each arm's number of users, by the shares that they met
    variances: list[float]  # of those numbers
    lists: int = 0
    review_at: int = _REVIEW_LISTS
    allocation_due: bool = False
    settled: list[list[Any]] = field(default_factory=list)  # two arms, their difference and its radius at a drop
    history: list[dict[str, Any]] = field(default_factory=list)
    placements: dict[str, list[dict[str, float]]] = field(default_factory=dict)  # totals, for each arm
    latest: int = 0  # the time of the last list
    drops: list[list[int]] = field(default_factory=list)  # an arm that was dropped, and `lists` and `latest` then


class Assignment:
    def __init__(self, plan: Experiment) -> None:
        n = len(plan.policies)
        self.plan, self.users = plan, Index()
        self.table: Floats = np.zeros((64, 8))
        self.progress = Progress(plan.shares.copy(), list(range(n)), [0.0] * n, [0.0] * n)

    def has(self, user: str) -> bool:
        return self.users.row(user) < len(self.users)

    def merge(self, visitor: str, user: str) -> None:
        """A user who has had no list yet takes the visitor's arm and figures. One who has keeps their own."""
        if self.has(visitor) and not self.has(user):
            self.users.rename(visitor, user)

    def _totals(self, placement: str, arm: int) -> dict[str, float]:
        if placement not in (totals := self.progress.placements):
            totals[placement] = [dict.fromkeys(_BY_PLACEMENT, 0) for _ in self.plan.policies]
        return totals[placement][arm]

    def own_arm(self, user: str) -> int:
        """The arm of a user's first list. Until then, a hash of the experiment's name and their id says."""
        if (row := self.users.row(user)) < len(self.users):
            return int(self.table[row, ARM])
        bounds = list(itertools.accumulate(self.progress.shares))
        return bisect.bisect(bounds, (int(stream(self.plan.name, user)[0]) >> 12) / 2**52 * bounds[-1])

    def _counted(self, user: str | None) -> Floats | None:
        """A member's row, unless their arm was dropped."""
        row = self.users.row(user)
        arm = int(self.table[row, ARM]) if row < len(self.users) else None
        return self.table[row] if arm is not None and self.progress.heirs[arm] == arm else None

    def note_list(self, exposure: Exposure, time: int = 0) -> None:
        progress, known = self.progress, len(self.users)
        if (row := self.users.add(exposure.user)) == known:
            if row == len(self.table):
                self.table = np.concatenate([self.table, np.zeros_like(self.table)])
            self.table[row, :LISTS] = exposure.arm, exposure.shares[exposure.arm]
            self.table[row, JOINED] = time
            for arm, share in enumerate(exposure.shares):
                progress.expected[arm] += share
                progress.variances[arm] += share * (1 - share)
        self.table[row, LISTS] += 1
        self._totals(exposure.placement, exposure.arm)["lists"] += 1
        self._count_list(time)

    def _count_list(self, time: int) -> None:
        progress = self.progress
        progress.lists, progress.latest = progress.lists + 1, time
        if progress.lists >= progress.review_at:
            progress.review_at = max(progress.lists + _REVIEW_LISTS, int(progress.lists * _REVIEW_GROWTH))
            self._review()

    def note_feedback(self, feedback: Feedback) -> None:
        if (own := self._counted(feedback.user)) is not None and own[ARM] == feedback.arm:
            own[ANSWERED] += feedback.earlier_outcomes is None
            is_first = CLICKED in feedback.outcomes and CLICKED not in (feedback.earlier_outcomes or ())
            own[WITH_CLICK] += is_first
            self._totals(feedback.placement, int(own[ARM]))["clicked"] += is_first

    def note_credit(self, credit: Credit) -> None:
        if credit.arm is not None and self.progress.heirs[credit.arm] == credit.arm:
            totals = self._totals(credit.placement, credit.arm)
            totals["purchases"] += credit.purchases
            totals["revenue"] += credit.value

    def note_purchase(self, user: str, time: int = 0, revenue: float = 0.0, is_refund: bool = False) -> None:
        """It counts if it is no earlier than the user's first list."""
        if (own := self._counted(user)) is not None and end_of(time) >= own[JOINED]:
            own[BOUGHT], own[REVENUE] = own[BOUGHT] or not is_refund, max(own[REVENUE] + revenue, 0.0)

    def takes(self, user: str, arm: int) -> bool:
        """Whether a list that an arm made a while ago can count now."""
        return self.progress.heirs[arm] == arm and (
            self.users.row(user) == len(self.users) or self.own_arm(user) == arm
        )

    def _by_arm(self, column: int | None = None) -> Ints:
        table = self.table[: len(self.users)]
        weights = None if column is None else table[:, column]
        return np.bincount(table[:, ARM].astype(int), weights, len(self.plan.policies)).astype(int)

    def _counts(self) -> tuple[Ints, Ints, Ints]:
        """Each arm's users, lists and answered lists."""
        return self._by_arm(), self._by_arm(LISTS), self._by_arm(ANSWERED)

    def _is_split_sound(self) -> bool:
        return sequential.split_is_sound(
            self._by_arm(), np.array(self.progress.expected), np.array(self.progress.variances)
        )

    def _means(self, metric: str | None = None) -> tuple[Floats, Floats, float]:
        """Each arm's mean over its users, that mean's variance, and the size of a difference worth finding."""
        table = self.table[: len(self.users)]
        column = {"conversion": BOUGHT, "revenue": REVENUE}.get(metric or self.plan.metric)
        values = table[:, column] if column else table[:, WITH_CLICK] / table[:, LISTS]
        unit = (
            (values.max(initial=0) or 1.0) if column == REVENUE else 1.0
        )  # any arm's next user may be the largest yet
        arms, values = table[:, ARM].astype(int), values / unit
        mean, variance = sequential.means(arms, table[:, CHANCE], values, len(self.plan.policies))
        return unit * mean, unit**2 * variance, unit * sequential.TYPICAL_LIFT * (values.sum() + 1) / (len(values) + 2)

    def _differences(self) -> tuple[Floats, Floats]:
        """Each arm less each other, and radii that hold for all pairs at once; NaN while users are too few."""
        (mean, variance, effect), enough = self._means(), self._by_arm() >= MIN_USERS
        radii = sequential.radius(variance[:, None] + variance, effect, 2 * ALPHA / (len(mean) * (len(mean) - 1)))
        differences, radii = mean[:, None] - mean, np.where(enough[:, None] & enough, radii, np.nan)
        for a, b, difference, radius in self.progress.settled:
            differences[a, b], differences[b, a], radii[[a, b], [b, a]] = difference, -difference, radius
        return differences, radii

    def _alive(self) -> list[int]:
        return [arm for arm, heir in enumerate(self.progress.heirs) if arm == heir]

    def _review(self) -> None:
        """Note where things stand, and whether a bandit has a decision to make."""
        progress, (differences, radii) = self.progress, self._differences()
        if np.isfinite(radii[1:, 0]).any() and len(self._alive()) > 1:
            versus = [
                self._interval("difference", *pair) for pair in zip(differences[1:, 0], radii[1:, 0], strict=True)
            ]
            progress.history.append({"lists": progress.lists, "users": len(self.users), "arms": versus})
        progress.allocation_due = self.plan.bandit and len(self._alive()) > 1 and bool(np.isfinite(radii).all())
        if progress.allocation_due and not self.plan.logs_allocations:
            self.allocate(self.decide())

    def decide(self) -> Allocation:
        """A bandit drops the arms that surely lose, and favours the likely best."""
        (differences, radii), (mean, variance, _), alive = self._differences(), self._means(), self._alive()
        leader, heirs, settled = max(alive, key=mean.__getitem__), self.progress.heirs, self.progress.settled.copy()
        for arm in [arm for arm in alive if differences[leader, arm] > radii[leader, arm]]:
            settled += [[arm, b, float(differences[arm, b]), float(radii[arm, b])] for b in alive]
            heirs, alive = [leader if heir == arm else heir for heir in heirs], [b for b in alive if b != arm]
        draws = np.random.default_rng(0).normal(mean[alive], np.sqrt(variance[alive]), (1000, len(alive)))
        best = np.bincount(draws.argmax(axis=1), minlength=len(alive)) / len(draws)  # Thompson sampling
        shares = np.zeros(len(mean))
        shares[alive] = EXPLORING / len(alive) + (1 - EXPLORING) * best
        return Allocation(shares.tolist(), heirs, settled)

    def allocate(self, allocation: Allocation) -> None:
        progress = self.progress
        dropped = [arm for arm in self._alive() if allocation.heirs[arm] != arm]
        progress.drops += [[arm, progress.lists, progress.latest] for arm in dropped]
        progress.shares, progress.heirs, progress.settled = allocation
        progress.allocation_due = False

    def _frozen(self, arm: int) -> dict[str, Any]:
        """An arm's difference from A stays as it was when either of them was dropped."""
        drops = [(lists, time) for own, lists, time in self.progress.drops if arm and own in (0, arm)]
        return {"frozen": {"lists": drops[0][0], "time": as_text(drops[0][1])}} if drops else {}

    def result(self) -> dict[str, Any]:
        progress, alive, (differences, radii) = self.progress, self._alive(), self._differences()
        (mean, variance, effect), (users, lists, answered) = self._means(), self._counts()
        own_radii = np.where(users >= MIN_USERS, sequential.radius(variance, effect, ALPHA), np.nan)
        sound = self._is_split_sound()
        winners = [a for a in alive if sound and all(differences[a, b] > radii[a, b] for b in alive if b != a)]
        arms = [
            {"arm": LETTERS[arm], "policy": policy, "share": progress.shares[arm], "dropped": arm not in alive}
            | {"users": int(users[arm]), "lists": int(lists[arm]), "answered": int(answered[arm])}
            | self._interval("value", mean[arm] if users[arm] else np.nan, own_radii[arm])
            | self._interval(
                "difference", differences[arm, 0] if arm and users[arm] * users[0] else np.nan, radii[arm, 0]
            )
            | {"placements": {name: own[arm].copy() for name, own in progress.placements.items()}}
            | self._frozen(arm)
            | ({"settings": copy.deepcopy(self.plan.settings[arm])} if self.plan.settings else {})
            for arm, policy in enumerate(self.plan.policies)
        ]
        winner = LETTERS[winners[0]] if winners else None
        return {"arms": arms, "split_ok": sound, "winner": winner, "history": progress.history.copy()}

    def _interval(self, name: str, value: float, radius: float) -> dict[str, float | None]:
        most = np.inf if self.plan.metric == "revenue" else 1
        ends = np.clip([value, value - radius, value + radius], 0 if name == "value" else -most, most).tolist()
        return {name + end: x if x == x else None for end, x in zip(("", "_low", "_high"), ends, strict=True)}
