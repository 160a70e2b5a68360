"""The contract that every policy meets, and a policy at work."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from palate.data.matrix import Matrix
from palate.kernels.arrays import Array, Ints
from palate.kernels.contract import INTERACTION, QUERY, Handle, Interaction, Scale
from palate.kernels.growth import Growable
from palate.kernels.jit import address_of, address_of_state, is_kernel, kernel
from palate.kernels.links import FeatureCapacity
from palate.settings import Settings
from palate.signals.intake import SignalSet
from palate.signals.table import Signals

OBJECTIVES = "click", "rating"
LONG_FIT = 2_000_000  # pairs from which a fit shows its progress


class Task(NamedTuple):
    """What a new state is made for. The sizes are capacities, and a store raises them as it grows."""

    users: int
    items: int
    pairs: int
    seed: int
    objective: str = "rating"
    truth: Matrix | None = None  # the hidden ratings, given only to a policy with hindsight
    features: tuple[FeatureCapacity, ...] = (FeatureCapacity(),) * 3  # of users, items and contexts
    network: tuple[int, ...] = (0, 0)  # its factors, and how many users' states are kept
    ids: tuple[Sequence[str], Sequence[str]] = ((), ())  # of a store's users and items, by row
    scale: Scale = Scale(1.0, 5.0)  # a store's at its start
    signal_set: SignalSet | None = None  # a store's, or a simulated policy's own

    def signals(self) -> Signals:
        """For the field `signals` of a state that reads them."""
        return (self.signal_set or SignalSet(self[:3], True)).state.observed

    def capacity(self) -> list[int]:
        return [*self[:3], *(size for own in self.features for size in own), *self.network]

    def with_capacity(self, users: int, items: int, pairs: int, *sizes: int) -> Self:
        features = tuple(FeatureCapacity(*sizes[at : at + 3]) for at in (0, 3, 6))
        return self._replace(users=users, items=items, pairs=pairs, features=features, network=sizes[9:])


@kernel
def ignore(state: Any, interaction: Interaction) -> None:
    pass


class Policy(Settings):
    """Frozen settings, a state, and two kernels that the simulator and the engine both call.

    `score` changes nothing in the state, and may be plain Python. `learn` depends on nothing but the state and the
    interaction. Neither may tell a row that was never observed from a spare one: an unknown id is a spare row.
    """

    score: ClassVar[Any]
    learn: ClassVar[Any] = staticmethod(ignore)
    hindsight: ClassVar[bool] = False  # it reads the hidden ratings, so it runs in simulations only
    hears_clicks: ClassVar[bool] = False  # it is also told of skips, and of clicks without a rating
    personal: ClassVar[bool] = True  # its lists depend on what the user did
    reads_signals: ClassVar[bool] = False  # its state has the field `signals`, which `learn` sees before they do
    # It weighs all the signals, so skips, the context and viewed items too. Its scores are logarithms of chances.
    blends_signals: ClassVar[bool] = False

    def aimed_at(self, objective: str) -> Self:
        """This policy as it runs for the most clicks, or for the highest ratings."""
        return self

    def start(self, task: Task) -> Any:
        """A state that has seen nothing: a NamedTuple of numbers and arrays that grow along their first axis."""
        raise NotImplementedError

    def fit(self, state: Any, scale: Scale) -> None:
        """Catch up with an import, whose interactions `learn` has only noted."""

    def refit(self, state: Any) -> None:
        """Periodic work in Python. It runs once `learn` sets the state's field `due`, which it must clear."""

    def learner(self, task: Task, saved: dict[str, Array] | None = None) -> "Learner":
        """A policy that has any of the `capabilities` gives a subclass."""
        return Learner(self, task, saved)


class Player:
    """Whatever a loop can drive."""

    handle: Handle
    hindsight = False  # it reads the hidden ratings
    due: Ints = np.zeros(1, np.int64)

    def fit(self, scale: Scale) -> None:
        """Called after an import."""

    def refit_if_due(self) -> None:
        """Called whenever a loop returns, as it does at once when `due` is set."""


class Learner(Growable[Any], Player):
    """A policy's state, and the handle by which compiled loops call its kernels on that state."""

    hears_personal = False  # it can learn about a user without learning about anyone else

    def __init__(self, policy: Policy, task: Task, saved: dict[str, Array] | None = None) -> None:
        self.policy = policy = policy.aimed_at(task.objective)
        self.hindsight = policy.hindsight
        if policy.reads_signals and not task.signal_set:
            task = task._replace(signal_set=SignalSet(task[:3], policy.blends_signals))
        self.signal_set = task.signal_set
        super().__init__(lambda *capacity: policy.start(task.with_capacity(*capacity)), task.capacity(), saved)

    def _allocate(self, capacity: Sequence[int], earlier: dict[str, Array] | None) -> None:
        """The signals grow with the state that reads them."""
        if self.signal_set:
            self.signal_set.resize(capacity[:3])
        super()._allocate(capacity, earlier)
        policy, address = self.policy, address_of_state(self.pinned)
        self.due = getattr(self.state, "due", self.due)
        learn = address_of(policy.learn, self.pinned, INTERACTION)
        self.learning = Handle(address, 0, address, learn, policy.hears_clicks)  # compiled, whatever `score` is
        if self.signal_set:
            self.learning = self.signal_set.in_front_of(self.learning, self.hears_personal)
        if is_kernel(policy.score):
            self.handle = self.learning._replace(score=address_of(policy.score, self.pinned, QUERY))
        else:
            self.handle = Handle(self.pinned, policy.score, self.pinned, policy.learn, policy.hears_clicks)

    def reserve_features(self, side: int, needed: FeatureCapacity) -> None:
        """Side 2 is the contexts."""
        self.reserve(*[0] * 3 * (side + 1), *needed)

    def fit(self, scale: Scale) -> None:
        self.policy.fit(self.pinned, scale)

    def refit_if_due(self) -> None:
        if self.due[0]:
            self.policy.refit(self.pinned)
