"""What passes between a policy's two kernels and whatever runs them."""

import math
from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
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


UNSEEN, SKIPPED, CLICKED, OUTSIDE = range(4)


class Request(NamedTuple):
    """`score(state, request)` fills `scores`, and returns the chance that the list should be random instead."""

    user: int
    candidates: Ints
    scores: Floats  # one for each candidate
    rng: Ints
    scale: Scale
    k: int  # the length of the list
    doubts: Floats  # scratch space, as long as `scores`


class Observation(NamedTuple):
    """What `learn(state, observation)` is told."""

    user: int
    item: int
    rating: float  # NaN if there is none
    replaced: float  # the user's earlier opinion, which no longer holds; else NaN
    scale: Scale
    bulk: bool  # part of an import: only take note, for `Policy.fit` follows
    outcome: int  # SKIPPED or CLICKED in a list, or OUTSIDE one
    earlier: int  # the outcome in the same slate that this one corrects; else UNSEEN
    opens: bool  # the first observation of its slate, or one outside any
    weight: float  # of an event outside a list, by its kind and count


class Handle(NamedTuple):
    """A running policy: the addresses of its state and kernels. For plain Python, an object and functions."""

    state: Any
    score: Any
    learn: Any
    hears_clicks: bool


def loop_for(policy: Handle, loop: Any) -> Any:
    """A kernel that drives policies: as compiled, or for one that scores in Python, as the Python that it is."""
    return loop.py_func if callable(policy.score) else loop


REQUEST = Request(0, np.zeros(0, np.uint32), np.zeros(0), np.zeros(1, np.uint64), Scale(1.0, 5.0), 1, np.zeros(0))
OBSERVATION = Observation(0, 0, 0.0, 0.0, Scale(1.0, 5.0), False, CLICKED, UNSEEN, True, 1.0)

call_score = caller(float, REQUEST)
call_learn = caller(None, OBSERVATION)


@shared
def tell(policy: Handle, seen: Observation) -> None:
    """Give a policy an observation, unless it has no rating and the policy learns from nothing else."""
    if policy.hears_clicks or not math.isnan(seen.rating):
        call_learn(policy.learn, policy.state, seen)
