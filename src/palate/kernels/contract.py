"""What passes between a policy's two kernels and whatever runs them."""

from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import caller, inline


class Scale(NamedTuple):
    """The ends of the rating scale, `low` < `high`."""

    low: float
    high: float


def scale_between(low: float, high: float) -> Scale:
    """The scale of ratings from `low` to `high`. A single value becomes the middle of one."""
    margin = 0.0 if low < high else max(abs(low), 1.0) / 2
    return Scale(float(low - margin), float(high + margin))


@inline
def to_stars(scale: Scale, rating: float) -> float:
    """A rating on the scale of 1 to 5, for which the papers give their settings."""
    return 1 + (rating - scale.low) * (4 / (scale.high - scale.low))


@inline
def from_stars(scale: Scale, stars: float) -> float:
    return scale.low + (stars - 1) * ((scale.high - scale.low) / 4)


class Request(NamedTuple):
    """`score(state, request)` fills `scores`, and returns the chance that the list should be random instead."""

    user: int
    candidates: Ints
    scores: Floats  # one for each candidate, in the units of the ratings
    rng: Ints
    scale: Scale


class Observation(NamedTuple):
    """What `learn(state, observation)` is told."""

    user: int
    item: int
    rating: float
    replaced: float  # the user's earlier opinion, which no longer holds; else NaN
    scale: Scale
    bulk: bool  # part of an import: only take note, for `Policy.fit` follows


class Handle(NamedTuple):
    """A running policy: the addresses of its state and kernels. For plain Python, an object and functions."""

    state: Any
    score: Any
    learn: Any


def loop_for(policy: Handle, loop: Any) -> Any:
    """A kernel that drives policies: as compiled, or for one that scores in Python, as the Python that it is."""
    return loop.py_func if callable(policy.score) else loop


REQUEST = Request(0, np.zeros(0, np.uint32), np.zeros(0), np.zeros(1, np.uint64), Scale(1.0, 5.0))
OBSERVATION = Observation(0, 0, 0.0, 0.0, Scale(1.0, 5.0), False)

call_score = caller(float, REQUEST)
call_learn = caller(None, OBSERVATION)
