"""What passes between a policy's two kernels and whatever runs them."""

import math
from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import caller, inline, shared


class Scale(NamedTuple):
    """The ends of the rating scale, `low` < `high`."""

    low: float
    high: float


def scale_between(low: float, high: float) -> Scale:
    """The scale of ratings from `low` to `high`. Values that float32 can hardly tell apart become the middle of one."""
    margin = 0.0 if high - low > 1e-5 * max(abs(low), abs(high), 1e-4) else max(abs(low), 1.0) / 2
    return Scale(float(low - margin), float(high + margin))


@shared
def to_stars(scale: Scale, rating: Any) -> Any:
    """A rating on the scale of 1 to 5, for which the papers give their settings."""
    return 1 + (rating - scale.low) * (4 / (scale.high - scale.low))


@inline
def from_stars(scale: Scale, stars: float) -> float:
    return scale.low + (stars - 1) * ((scale.high - scale.low) / 4)


@shared
def as_stars(scale: Scale, rating: Any) -> Any:
    """For clicks: ratings that lie within (0, 5] are stars as they are, and any others are mapped."""
    return rating if scale.low > 0 and scale.high <= 5 else to_stars(scale, rating)


UNSEEN, SKIPPED, CLICKED, OUTSIDE = range(4)  # outcomes
HOME, ELSEWHERE, MAILING = range(3)  # placements. A mailing is a list for `home` that will be read in the coming days
# The bits of an event's kind. With none, it is a click.
KEEPS_ITEM = 1  # it does not use the item up
BUYS = 2
DISLIKES = 4
UNDOES = 8  # it takes back an event with the same other bits, and its weight is negative
UNDONE = 16  # it takes back the last of the user's interest in the item
MOVED = 32  # from a visitor to the user whom they turned out to be. It has already counted for everyone else
PERSONAL = 64  # it teaches about its own user, and must change nobody else's lists. It may also be set in a list
VIEWS = 128  # beside KEEPS_ITEM: it is a view, and not a cart or a wish
IMPORTED = 256  # it is part of an import, and is told again as if it were live

CONTEXT_TRAITS, VIEWED_ITEMS = 8, 4  # that an interaction carries
NO_CONTEXT, NO_VIEWED = (0,) * CONTEXT_TRAITS, (0,) * VIEWED_ITEMS
NO_CELL = -1


class Query(NamedTuple):
    """`score(state, query)` fills `scores`, and returns the chance that the list should be random instead."""

    scale: Scale
    user: int
    k: int  # the length of the list
    rng: Ints
    candidates: Ints
    scores: Floats  # one for each candidate
    bonuses: Floats  # scratch space, as long as `scores`
    time: int  # in microseconds; 0 in a world without a clock
    recent: Ints  # the items that the request says are being viewed
    context: Ints  # the traits of the rest of its context
    placement: int
    adjustments: Floats  # by item: the logarithms of boosts and values that will be added to the scores. Or empty
    trial: Ints  # [the place plus 1 of a candidate that the policy wants in the last place, whatever its score]
    narrowed_from: int  # how many items are eligible, if the policy has retrieved the candidates from those. Or 0


@shared
def new_query(
    scale: Scale, user: int, k: int, rng: Ints, candidates: Ints, work: Any,
    time: int = 0, recent: Ints | None = None, context: Ints | None = None, placement: int = HOME,
    adjustments: Floats | None = None, narrowed_from: int = 0,
) -> Query:  # fmt: skip
    """`work` has the arrays `scores` and `bonuses`, with room for the candidates, and `trial`."""
    n, none = len(candidates), candidates[:0]
    work.trial[0] = 0
    return Query(
        scale, int64(user), int64(k), rng, candidates, work.scores[:n], work.bonuses[:n],
        int64(time), none if recent is None else recent, none if context is None else context, int64(placement),
        work.scores[:0] if adjustments is None else adjustments, work.trial, int64(narrowed_from),
    )  # fmt: skip


class Interaction(NamedTuple):
    """What `learn(state, interaction)` is told."""

    scale: Scale
    user: int
    item: int
    outcome: int  # SKIPPED or CLICKED in a list, or OUTSIDE one
    earlier: int  # the outcome in the same slate that this one corrects; else UNSEEN
    position: int  # in its list, from 0
    placement: int
    kind: int  # of an event outside a list, in the bits above
    weight: float  # of such an event, by its kind and count
    duration: float  # in seconds; 0 if it is not known
    time: int  # in microseconds, and no later than its commit
    in_order: bool  # it came after the user's last event, though its time may not say so
    bulk: bool  # part of an import: only take note, for `Policy.fit` follows
    looked: float  # the chance that the user looked at it in its list; in a correction, what that has gained
    cell: int  # where its list's attention is counted, or NO_CELL
    trust: float  # from 0 to 1, by who sent its feedback: how far that may move what all lists share
    context: tuple[int, ...]  # hashes of its names and values, and then zeros
    viewed: tuple[int, ...]  # the last items that its list's request named, each plus 1, and then zeros
    rating: float  # NaN if there is none
    replaced: float  # the user's earlier opinion, which no longer holds; else NaN


@shared
def new_interaction(
    scale: Scale, user: int, item: int, outcome: int, rating: float = math.nan, replaced: float = math.nan,
    earlier: int = UNSEEN, position: int = 0, placement: int = HOME,
    kind: int = 0, weight: float = 1.0, duration: float = 0.0, time: int = 0, bulk: bool = False,
    in_order: bool = False, looked: float = 1.0, cell: int = NO_CELL, trust: float = 1.0,
    context: tuple[int, ...] = NO_CONTEXT, viewed: tuple[int, ...] = NO_VIEWED,
) -> Interaction:  # fmt: skip
    return Interaction(
        scale, int64(user), int64(item), int64(outcome), int64(earlier), int64(position), int64(placement),
        int64(kind), float(weight), float(duration), int64(time), bool(in_order), bool(bulk),
        float(looked), int64(cell), float(trust), context, viewed, np.float64(rating), np.float64(replaced),
    )  # fmt: skip


@inline
def with_rating(interaction: Interaction, rating: float, replaced: float) -> Interaction:
    return Interaction(*(interaction[:-2] + (rating, replaced)))  # noqa: RUF005, which numba cannot compile


@inline
def with_weight(interaction: Interaction, kind: int, weight: float) -> Interaction:
    return Interaction(*(interaction[:7] + (kind, weight) + interaction[9:]))  # noqa: RUF005


@inline
def opens_slate(interaction: Interaction) -> bool:
    return interaction.position == 0 and interaction.earlier == UNSEEN


@inline
def interest(interaction: Interaction) -> float:
    """From 0 to 1. It is 0 for a skip, a click that was already told, a dislike, and two stars or fewer."""
    if interaction.kind & DISLIKES or interaction.weight < 0:
        return 0.0
    if interaction.outcome == OUTSIDE or (interaction.outcome == CLICKED and interaction.earlier != CLICKED):
        stars = 4.0 if math.isnan(interaction.rating) else as_stars(interaction.scale, interaction.rating)
        return min(interaction.weight, 1.0) * min(max(stars / 2 - 1, 0.0), 1.0)
    return 0.0


@inline
def retracts(interaction: Interaction) -> bool:
    return interaction.kind & (DISLIKES | UNDONE) > 0


@inline
def confirms_skip(interaction: Interaction) -> bool:
    """Whether it says only that a skipped item was surely looked at, since a later report has a click below it."""
    return interaction.outcome == SKIPPED and interaction.earlier == SKIPPED


class Handle(NamedTuple):
    """A running policy: the addresses of its state and kernels. For plain Python, an object and functions."""

    state: Any
    score: Any
    listener: Any  # the state that `learn` takes: the policy's, or that of the signals, which tell the policy in turn
    learn: Any
    hears_clicks: bool


NO_POLICY = Handle(0, 0, 0, 0, False)  # it is told nothing


def loop_for(policy: Handle, loop: Any) -> Any:
    """A kernel that drives policies: as compiled, or for one that scores in Python, as the Python that it is."""
    return loop.py_func if callable(policy.score) else loop


_SCALE, _ROWS = Scale(1.0, 5.0), np.zeros(0, np.uint32)
_FLOATS = np.zeros(0)
QUERY = Query(_SCALE, 0, 1, np.zeros(1, np.uint64), _ROWS, _FLOATS, _FLOATS, 0, _ROWS, _ROWS, HOME, _FLOATS, _ROWS, 0)
INTERACTION = new_interaction(_SCALE, 0, 0, CLICKED)

call_score = caller(float, QUERY)
call_learn = caller(None, INTERACTION)


@shared
def tell(policy: Handle, interaction: Interaction) -> None:
    """Give a policy an interaction, unless it has no rating and the policy learns from nothing else."""
    if policy.learn and (policy.hears_clicks or not math.isnan(interaction.rating)):
        call_learn(policy.learn, policy.listener, interaction)
