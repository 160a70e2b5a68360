"""The contract that every policy meets."""

from typing import Any, ClassVar, NamedTuple, Self

from palate.data.matrix import Matrix
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contexts import Context, Contexts
from palate.kernels.contract import Observation, Scale
from palate.kernels.jit import kernel
from palate.kernels.links import Descriptions, Links, Room
from palate.kernels.scan import Wish
from palate.settings import Settings

OBJECTIVES = ("click", "rating")
LONG_FIT = 2_000_000  # pairs from which a fit shows its progress


class Task(NamedTuple):
    """What a new state is made for. The three sizes are capacities, and a store raises them as it grows."""

    users: int
    items: int
    pairs: int
    seed: int
    objective: str = "rating"
    truth: Matrix | None = None  # the hidden ratings, given only to a policy with hindsight
    described: tuple[Room, ...] = (Room(), Room(), Room())  # for the attributes of users, items and contexts


class Terms(NamedTuple):
    """What a score is made of, in its own units."""

    expected: float  # the score without exploration
    popular: float  # what comes of the prior, and so would come to anyone
    past: tuple[Ints, Floats]  # the items that the user liked, and what comes of each
    user_traits: dict[int, float]
    item_traits: dict[int, float]  # a second view of the same score, so these overlap with the rest


class Factors(NamedTuple):
    """Vectors whose product is the score without exploration."""

    P: Floats
    Q: Floats
    noise: float  # the variance of one observation about it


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

    def fit_from(self, state: Any, scale: Scale, items: Ints, Q: Floats) -> None:
        """The same, given vectors for those items that were fitted elsewhere."""
        self.fit(state, scale)

    def shortlists(self, state: Any, items: int, wishes: list[Wish]) -> list[Ints | None]:
        """For a large catalogue: the few items that `score` could put in each list, or None if it must see them all."""
        return [None] * len(wishes)

    def refit(self, state: Any) -> None:
        """Periodic work in Python. It runs once `learn` sets the state's field `due`, which it must clear."""

    def tastes(self, state: Any) -> tuple[Floats, int] | None:
        """A vector for each item, whose cosines say which are alike; and how many leading columns to leave out."""
        return None

    def factors_of(self, state: Any, users: Ints, items: Ints) -> Factors | None:
        """Those of some rows. One that was never observed is at its prior."""
        return None

    def terms(self, state: Any, scale: Scale, user: int, items: Ints) -> list[Terms] | None:
        return None

    def links(self, state: Any, side: int) -> Links | None:
        """The traits of the users (side 0) or the items (side 1). Only a policy that keeps them is told of any."""
        return None

    def describe(self, state: Any, side: int, given: Descriptions, scale: Scale) -> None:
        """Take in the traits of some rows, in place of those that they had."""

    def knows_by_traits(self, state: Any, user: int) -> bool:
        """Whether a user's traits make a difference to their list."""
        return False

    def contexts(self, state: Any) -> Contexts | None:
        """What was learned of contexts. Only for a policy that keeps this are the next two called."""
        return None

    def note_context(self, state: Any, context: Context, seen: Observation) -> None:
        """Called before `learn`, with the context of the observation's slate."""

    def context_shifts(self, state: Any, context: Context, scale: Scale, items: int) -> Floats:
        """What a context adds to the score of each of the first `items`."""
        raise NotImplementedError
