"""What a signal is: one file that counts something of the events, and turns it into features of an item.

Its file ends with a `Signal`, and `table.py` lists it. Offsets, the blend's width and the reasons follow from that.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Interaction

NOBODY = -1  # as a subject's user: a stranger, of whom only the viewed items are known
NEW, IN_SESSION, RETURNING = range(3)  # the cases of a user


class Feature(NamedTuple):
    """A number for each item, which is 0 where its signal has nothing to say."""

    name: str
    prior: float  # its weight before anything is learned
    scale: float | None = None  # with one, a value v counts as log(1 + scale × v) / 2
    from_lists: bool = False  # its weight is learned from clicks and skips, and not from what users chose
    early_prior: float | None = None  # of such a feature, while the blend has learned little


class Subject(NamedTuple):
    """Whom and when a list is for."""

    user: int
    case: int
    seconds: float  # on the store's clock
    trend_seconds: float  # as of which trends are read
    away: float  # seconds since the user's last event, or 0 if that is not known
    recent: Ints  # the viewed items and then the user's own, the newest first
    viewed: int  # how many of those are viewed
    events: int  # of the user, without the viewed items
    visits: int
    list_number: int  # among the lists that the user has answered, that of this one
    items: Ints  # all that the user has chosen
    pairs: Ints  # beside each, the number of its pair
    context: Ints  # a hash of each name and value
    is_few: bool  # only a few items will be described, and none retrieved


class Observation(NamedTuple):
    """An interaction, and what was known of its user before it."""

    interaction: Interaction
    seconds: float
    trend_seconds: float
    interest: float  # from 0 to 1
    retracts: bool  # it is a dislike, or takes back the last of the user's interest in the item
    vote: float  # how much it counts for other users
    pair: int  # −1 if the user has never chosen the item
    pair_uses: float
    pair_seconds: float  # of the last of those
    pairs: int  # in the store
    opens_visit: bool
    visit: int  # the number of its visit
    events: int
    recent: Ints
    recent_seconds: Floats
    later: int  # how many of the recent events came after it


class Why(NamedTuple):
    """A reason: its kind, and the rows of the items that it names."""

    kind: str
    items: tuple[int, ...] = ()


class Signal(NamedTuple):
    """Each function takes the signal's own state first. All but `start` and `reason` are kernels."""

    name: str
    features: tuple[Feature, ...]
    start: Callable[..., Any]  # (users, items, pairs) gives its state, whose arrays grow along their first axis
    describe: Any  # (state, subject, shortlist, X) sets X[feature, place] where that is not 0
    observe: Any = None  # (state, observation)
    prepare: Any = None  # (state, subject) fills its scratch space, before `retrieve` and `describe`
    retrieve: Any = None  # (state, subject, shortlist, allowed) adds its best items
    retrieved: int = 0  # at most that many
    reason: Callable[[Any, Subject, int, Mapping[str, float]], Why | None] | None = None  # given an item's features
    wordings: Mapping[str, str] = {}  # of each kind of reason. {} stands for the items that it names
    is_optional: bool = False  # many logs give it nothing to say
    for_placements: bool = False  # a store counts it under any policy
