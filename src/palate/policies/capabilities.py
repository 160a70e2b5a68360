"""What a running policy may do besides scoring and learning. Its `Learner` meets the protocols that it can."""

from typing import NamedTuple, Protocol, TypeGuard, TypeVar, runtime_checkable

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Interaction, Scale
from palate.kernels.links import Context, Descriptions, FeatureCapacity, Links
from palate.kernels.scan import TopK
from palate.models.recurrent.packing import Unpacked
from palate.signals.base import Why

Capability = TypeVar("Capability")


def has_capability(learner: object, capability: type[Capability]) -> TypeGuard[Capability]:
    """It asks of the class, whose answer Python keeps. `isinstance` lists a protocol's members on every call."""
    return issubclass(type(learner), capability)


@runtime_checkable
class HasEmbeddings(Protocol):
    def item_embeddings(self) -> tuple[Floats, int]:
        """A vector for each item, whose cosines say which are similar; and how many leading columns to leave out."""


class Factors(NamedTuple):
    """Vectors whose product is the score without exploration."""

    P: Floats
    Q: Floats
    noise: float  # the variance of one interaction about it


@runtime_checkable
class Factorizes(Protocol):
    def factors(self, users: Ints, items: Ints) -> Factors:
        """Those of some rows. One that was never observed is at its prior."""

    def fit_from(self, scale: Scale, items: Ints, Q: Floats) -> None:
        """As `fit`, given vectors for those items that were fitted elsewhere."""


@runtime_checkable
class UsesFeatures(Protocol):
    """Side 0 is the users, and side 1 the items."""

    def links(self, side: int) -> Links:
        """Which rows have which traits."""

    def describe(self, side: int, given: Descriptions, needed: FeatureCapacity, scale: Scale) -> None:
        """Take in the traits of some rows, in place of those that they had."""

    def knows_by_traits(self, user: int) -> bool:
        """Whether a user's traits make a difference to their list."""


@runtime_checkable
class UsesContext(Protocol):
    def learn_context(self, context: Context, known: FeatureCapacity, interaction: Interaction) -> None:
        """Called before `learn`, with the context of the interaction's slate."""

    def context_shifts(self, context: Context, scale: Scale, items: int) -> Floats:
        """What a context adds to the score of each of the first `items`."""


@runtime_checkable
class UsesNetwork(Protocol):
    """The network of `sequence`, which the store fits for it."""

    def uses_network(self) -> bool: ...

    def wants_network(self, events: int, anew: bool = False) -> bool:
        """Whether a store of that many events should fit one. `anew`, it could not keep the one that it has."""

    def install(self, events: int, network: Unpacked | None, rows: Ints, continues: bool) -> None:
        """Take the result of a fit, whose items are in those `rows`."""


class Search(NamedTuple):
    user: int
    k: int  # the length of the list
    top: TopK
    viewed: Ints  # the items that the request says are being viewed
    context: Ints
    seed: bytes  # of the list's draws
    time: int
    is_first: bool = True  # else an earlier search has found its trial, and what signals other than taste give


@runtime_checkable
class Retrieves(Protocol):
    def retrieve(self, searches: list[Search], items: int) -> list[Ints | None]:
        """Among the first `items`, the few that `score` could put at the top, or None if it must see them all."""

    def estimate_cosines(self, direction: Floats, items: int) -> tuple[Floats, float, Ints]:
        """Each item's unit embedding times a vector; the most by which that is off; and the items that it may miss."""


class Attribution(NamedTuple):
    """What some items' scores are made of, in the scores' units. Each array has a row for each item."""

    expected: Floats  # the score without exploration
    popular: Floats  # what comes of the prior, and so would come to anyone
    past_items: Ints  # that the user liked
    past: Floats  # what comes of each
    user_traits: list[dict[int, float]]
    item_traits: list[dict[int, float]]  # a second view of the same score, so these overlap with the rest


@runtime_checkable
class Explains(Protocol):
    def attribute(self, scale: Scale, user: int, items: Ints) -> Attribution: ...


class SignalPart(NamedTuple):
    """What an item's logit owes to one signal."""

    signal: str
    gain: float  # by how much it would be lower, were the signal to say nothing
    why: Why | None


@runtime_checkable
class BlendsSignals(Protocol):
    def signal_parts(
        self, user: int, viewed: Ints, context: Ints, time: int, placement: int, items: Ints
    ) -> list[list[SignalPart]]:
        """For each of the items. Optimism is the part of the signal "exploration"."""

    def influence(self) -> dict[str, float]:
        """Each signal's share in lifting the items that users lately chose. Empty before any did."""
