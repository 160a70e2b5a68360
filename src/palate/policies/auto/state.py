"""What `auto` has learned, and its scratch space."""

from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.lanes import vectors
from palate.policies.auto.ablation import Ablation, new_ablation
from palate.policies.auto.backlog import Backlog, new_backlog
from palate.policies.auto.blend import WIDTH, Blend, new_blend
from palate.policies.auto.sequence import SequenceState, new_sequence
from palate.policies.auto.trust import Activity, new_activity
from palate.policies.auto.weighting import SUMS
from palate.policies.base import Task
from palate.policies.bayes_mf.click_model import ClickState
from palate.signals.recent import RECENT
from palate.signals.signals import Signals, new_signals
from palate.signals.transitions import SLOTS
from palate.signals.trending import HALF_LIVES, LEADERS

# How many items each source gives to a shortlist, besides the leaders of trending.
BY_TASTE, BY_SEQUENCE, BY_TRANSITIONS, BY_REPEATS = 64, 64, 160, 96
LONGEST = BY_TASTE + BY_SEQUENCE + BY_TRANSITIONS + BY_REPEATS + RECENT + len(HALF_LIVES) * LEADERS

# Where each group of features starts. Those of the user are the same for every item.
TRENDING, AFTER, BESIDE, REPEATS, TASTE, SIMILAR, USER, SEQUENCE = 0, 5, 8, 11, 17, 19, 21, 26
SIGNALS = {
    "trending": (TRENDING, AFTER),
    "follows": (AFTER, REPEATS),
    "repeat": (REPEATS, TASTE),
    "taste": (TASTE, SIMILAR),
    "similar": (SIMILAR, USER),
    "sequence": (SEQUENCE, SEQUENCE + 2),
}
SPANS = tuple(SIGNALS.values())
_PRIOR = [0.05] * 5 + [0.3] * 6 + [1, 0.5, 1, 0, 0, 1] + [1.5, 4] + [0.2, 0.2] + [-6] + [0] * 4 + [2, 2, 0, 0]
WHO, CASE, LENGTH, LEARNED = range(4)


class Visit(NamedTuple):
    """The latest visit's shortlist, as it was before the visit. It is learned from once all its events are in."""

    counts: Ints  # [the user, their case, the length of the shortlist, how many visits have been learned]
    seconds: Floats  # [its time]
    items: Ints
    features: Floats
    chosen: Floats  # by place: the user's interest in that item


class Workspace(NamedTuple):
    """The arrays by item are zeros between calls."""

    shares: Floats  # by item: its sums of transitions, and last whether it is among those `reached`
    pair: Ints  # by item: the user's pair plus 1
    viewed: Floats  # by item: how often the request names it, plainly and decayed as by visits
    place: Ints  # by item: its place in the shortlist plus 1
    eligible: Ints  # by item
    taste: Floats  # by item, while it is eligible: its score under `bayes-mf`
    reached: Ints
    pool: Ints
    priorities: Floats
    spare: Floats
    best: Ints
    shortlist: Ints
    features: Floats
    hidden: Floats
    scores: Floats
    directions: Floats  # of the user's last item, and of their last few


class AutoState(NamedTuple):
    mf: ClickState
    signals: Signals
    blend: Blend
    sequence: SequenceState
    ablation: Ablation
    visit: Visit
    backlog: Backlog
    activity: Activity
    showings: Floats  # the sums of `weighting`
    influence: Floats  # by signal: the running mean of what it added to the chosen items' scores, over the others'
    work: Workspace


def new_state(task: Task, mf: Any) -> AutoState:
    def by_item(kind: type, *more: int) -> Any:
        return np.zeros((task.items, *more), kind)

    def rows(count: int) -> Any:
        return np.zeros(count, np.uint32)

    visit = Visit(np.zeros(4, np.int64), np.zeros(1), rows(LONGEST), vectors(LONGEST, WIDTH), np.zeros(LONGEST))
    work = Workspace(
        shares=by_item(np.float32, 8),
        pair=by_item(np.uint32),
        viewed=by_item(np.float32, 2),
        place=by_item(np.uint16),
        eligible=by_item(np.uint8),
        taste=by_item(np.float32),
        reached=rows(2 * RECENT * SLOTS),
        pool=by_item(np.uint32),
        priorities=by_item(np.float64),
        spare=by_item(np.float64),
        best=rows(max(BY_TASTE, BY_SEQUENCE)),
        shortlist=rows(LONGEST),
        features=vectors(LONGEST, WIDTH),
        hidden=vectors(LONGEST, WIDTH),
        scores=np.zeros(LONGEST),
        directions=vectors(2, mf.k),
    )
    return AutoState(
        mf=mf,
        signals=new_signals(*task[:3]),
        blend=new_blend(np.array(_PRIOR), SEQUENCE),
        sequence=new_sequence(task.items, *task.network),
        ablation=new_ablation(new_blend(np.array(_PRIOR), SEQUENCE)),
        visit=visit,
        backlog=new_backlog(),
        activity=new_activity(task.users),
        showings=np.zeros(SUMS),
        influence=np.zeros(len(SIGNALS)),
        work=work,
    )
