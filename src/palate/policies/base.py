"""The contract that every policy meets."""

from typing import Any, ClassVar, NamedTuple, Self

from palate.data.matrix import Matrix
from palate.kernels.arrays import Floats
from palate.kernels.contract import Observation, Scale
from palate.kernels.jit import kernel
from palate.settings import Settings

OBJECTIVES = ("click", "rating")


class Task(NamedTuple):
    """What a new state is made for. The three sizes are capacities, and a store raises them as it grows."""

    users: int
    items: int
    pairs: int
    seed: int
    objective: str = "rating"
    truth: Matrix | None = None  # the hidden ratings, given only to a policy with hindsight


@kernel
def ignore(state: Any, seen: Observation) -> None:
    pass


class Policy(Settings):
    """Frozen settings, a state, and two kernels that the simulator and the engine both call.

    `score` changes nothing in the state, and may be plain Python. `learn` depends on nothing but the state and the
    observation. Neither may tell a row that was never observed from a spare one: an unknown id is a spare row.
    """

    score: ClassVar[Any]
    learn: ClassVar[Any] = staticmethod(ignore)
    hindsight: ClassVar[bool] = False  # it reads the hidden ratings, so it runs in simulations only
    hears_clicks: ClassVar[bool] = False  # it is also told of skips, and of clicks without a rating
    personal: ClassVar[bool] = True  # its lists depend on what the user did

    def aimed_at(self, objective: str) -> Self:
        """This policy as it runs for the most clicks, or for the highest ratings."""
        return self

    def start(self, task: Task) -> Any:
        """A state that has seen nothing: a NamedTuple of numbers and arrays that grow along their first axis."""
        raise NotImplementedError

    def fit(self, state: Any, scale: Scale) -> None:
        """Catch up with an import, whose observations `learn` has only noted."""

    def refit(self, state: Any) -> None:
        """Periodic work in Python. It runs once `learn` sets the state's field `due`, which it must clear."""

    def tastes(self, state: Any) -> Floats | None:
        """A vector for each item, whose cosines say which are alike."""
        return None
