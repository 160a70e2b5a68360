"""What other users went on to after the user's last items, and then what is trending."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, int64
from palate.kernels.contract import MOVED, Interaction, Query, interest
from palate.kernels.jit import inline, kernel
from palate.kernels.rows import pair_count
from palate.policies.base import Policy, Task
from palate.policies.buy_again import BeforeTrending, new_before_trending, score_before_trending
from palate.policies.trending import life_of
from palate.settings import choice
from palate.signals.clock import seconds_at
from palate.signals.recent import REACH, place_for, recent_items
from palate.signals.transitions import Transitions, link, new_transitions, row_of, share_unit
from palate.signals.trending import EVER, HALF_LIVES, NAMES

_LAST = 5


class FollowsState(NamedTuple):
    scoring: BeforeTrending
    after: Transitions  # by the order of arrival, within a visit too
    faded_at: Floats  # by item: when its row was last faded
    half_life: float


@inline
def _fade(state: FollowsState, item: int, seconds: float) -> None:
    lives = (seconds - state.faded_at[item]) / state.half_life
    if lives > 0.1:
        weights = row_of(state.after, item)[1]
        kept = 0.5 ** min(lives, 30.0)
        for slot in range(len(weights)):
            weights[slot] = max(kept * weights[slot], 1e-20)
        state.after.total[item] *= kept
        state.faded_at[item] = seconds


@kernel
def learn(state: FollowsState, event: Interaction) -> None:
    signals, weight = state.scoring.trending.signals, interest(event)
    if weight and not event.kind & MOVED:
        seconds = seconds_at(signals.clock, event.time)
        earlier = recent_items(signals.recent, event.user)[place_for(signals.recent, event.user, seconds) :]
        for distance, item in enumerate(earlier[:REACH], 1):
            _fade(state, item, seconds)
            link(state.after, int64(item), event.item, weight / distance, pair_count(signals.pairs))


@inline
def _latest(state: FollowsState, query: Query, age: int) -> int:
    """The items that a request names, of which the last is the newest, count as later than all the user's own."""
    viewed, recent = query.recent, state.scoring.trending.signals.recent
    return int64(viewed[len(viewed) - 1 - age] if age < len(viewed) else recent.items[query.user, age - len(viewed)])


@kernel
def score(state: FollowsState, query: Query) -> float:
    ages = min(_LAST, state.scoring.trending.signals.recent.events[query.user] + len(query.recent))
    for age in range(ages):
        item = _latest(state, query, age)
        others, weights = row_of(state.after, item)
        unit = share_unit(state.after, item) / (age + 1)
        for slot, other in enumerate(others):
            state.scoring.work[other] += unit * weights[slot]
    score_before_trending(state.scoring, query)
    for age in range(ages):
        for other in row_of(state.after, _latest(state, query, age))[0]:
            state.scoring.work[other] = 0
    return 0.0


class Follows(Policy):
    """A baseline. An item's score is its share of what came after each of the user's last five, over that one's age.

    Those counts, and the trend after them, fade at a `half_life`. Unless one is given only the trend does, as in
    `trending`, and a backtest takes whichever does best on the imported events.
    """

    name = "follows"
    score = staticmethod(score)
    learn = staticmethod(learn)
    hears_clicks = True
    reads_signals = True

    half_life: str | None = choice(None, *NAMES)

    def start(self, task: Task) -> FollowsState:
        half_life = HALF_LIVES[life_of(self.half_life) if self.half_life else EVER]
        scoring = new_before_trending(task, life_of(self.half_life))
        return FollowsState(scoring, new_transitions(task.items, task.pairs), np.zeros(task.items), half_life)
