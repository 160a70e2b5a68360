"""Limits on what one user, or a crowd of made-up ones, can teach about everyone."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import OUTSIDE, Interaction
from palate.kernels.jit import inline
from palate.policies.bayes_mf.click_model import USUAL_EXPOSURE, ClickState, exposure
from palate.signals.clock import DAY, HOUR
from palate.signals.trending import TODAY, Trending, decay

_FULL_VOTES = 100.0  # a user's events in about a day. All further ones together count as much again
_ESTABLISHED = 0.28  # the `exposure` of a user with about 20 items
_NEWCOMERS_VOTES, _NEWCOMERS_SHARE = 60.0, 0.25  # in about an hour: that many, or that share of about a day's events
_STEPS_IN_A_ROW = 40.0  # of the blend, that one user may cause
_STEPS_A_HALVING = 500.0  # by anyone, over which a user's steps are forgotten


class Activity(NamedTuple):
    """Decayed counts, each beside when it was last brought up to date."""

    events: Floats  # by user
    steps: Floats
    newcomers: Floats  # their events together


def new_activity(users: int) -> Activity:
    return Activity(np.zeros((users, 2)), np.zeros((users, 2)), np.zeros(2))


@inline
def _decayed(own: Floats, now: float, half_life: float) -> float:
    own[0], own[1] = own[0] * 0.5 ** (max(now - own[1], 0.0) / half_life), max(now, own[1])
    return float(own[0])


@inline
def _is_newcomer(mf: ClickState, user: int) -> bool:
    """One that no import brought, and that has little history."""
    is_late = mf.users.missed[user] or not mf.users.rows.length[user]
    return bool(is_late and exposure(mf, mf.users, user) < min(mf.outside[USUAL_EXPOSURE], _ESTABLISHED))


@inline
def crowd_vote(activity: Activity, mf: ClickState, trending: Trending, event: Interaction, seconds: float) -> float:
    """From 0 to 1. Anyone can make up ids, so newcomers share one allowance."""
    if event.outcome != OUTSIDE or event.bulk or not _is_newcomer(mf, event.user):
        return 1.0
    crowd, lately = activity.newcomers, trending.totals[TODAY] * decay(trending, TODAY, seconds)
    crowd[0] = _decayed(crowd, seconds, HOUR) + 1
    return min(1.0, max(_NEWCOMERS_VOTES, _NEWCOMERS_SHARE * lately) / crowd[0]) ** 4


@inline
def own_vote(activity: Activity, user: int, seconds: float) -> float:
    """From 0 to 1: how much a user's next event counts in trending and transitions."""
    own = activity.events[user]
    own[0] = _decayed(own, seconds, DAY) + 1
    return min(1.0, _FULL_VOTES / own[0]) ** 2


@inline
def may_teach(activity: Activity, user: int, steps: int) -> bool:
    """Whether the blend, which has taken that many `steps`, may take one more for a user. If so, it is counted."""
    own = activity.steps[user]
    allowed = _decayed(own, float(steps), _STEPS_A_HALVING) < _STEPS_IN_A_ROW
    own[0] += allowed
    return bool(allowed)
