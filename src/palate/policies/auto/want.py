"""The chance that a user clicks an item here and now, if they look at it.

    logit = w · (the blend's logit, and the features that are learned from lists)

It is a logistic regression on clicks and skips, each weighed by the chance that it was looked at. Without feedback it
keeps its priors, which follow the blend, or the taste while the blend has learned little.

A store that lives on its lists alone must explore, and a regression rightly learns that optimism is not borne out. So
there the learned weights count only as far as they predict much better than the priors do, merely rescaled.
"""

from palate.kernels.arrays import Floats, Ints, boolean, int64
from palate.kernels.contract import CLICKED, HOME, PERSONAL, UNSEEN, Interaction
from palate.kernels.jit import inline, kernel, slicer
from palate.kernels.logistic import newton_step, sigmoid
from palate.policies.auto import constants as c
from palate.policies.auto.blend import forward
from palate.policies.auto.features import Table, blended_rows, describe, prepare
from palate.policies.auto.state import (
    INTERCEPT,
    LEARNED_ERROR,
    RESCALED_ERROR,
    SHOWINGS,
    VISITS,
    WANTED_ROWS,
    AutoState,
)
from palate.policies.auto.surprises import note_for_item, note_for_user
from palate.policies.auto.taste import listed_share, optimism_share
from palate.signals.base import IN_SESSION, Subject
from palate.signals.clock import is_stale
from palate.signals.shortlist import add, empty
from palate.signals.skips import list_number
from palate.signals.table import subject_of
from palate.signals.trust import COUNT, decayed

_LEAST_SLOPE = 0.2
# Of its prior that the blend's weight keeps. One hit that it ranks low would else turn its order around, and a larger
# share would hold that hit down.
_LEAST_SHARE = 0.02
_SHOWINGS_IN_A_ROW, _SHOWINGS_A_HALVING = 400.0, 2000.0  # that one user may teach; by anyone, over which those fade


@inline
def _leaning(state: AutoState, subject: Subject) -> float:
    """From 0 to 1: how far the early priors hold. A user with no events has no taste to lean on."""
    events, listed = subject.events + subject.viewed, listed_share(state.models.taste)
    leaning = listed + (1 - listed) * c.LEANING * events / (c.FEW_EVENTS + events)
    return leaning * c.FEW_VISITS / (c.FEW_VISITS + state.counts[VISITS])


@inline
def _learned_share(state: AutoState) -> float:
    saved = (state.counts[RESCALED_ERROR] - state.counts[LEARNED_ERROR]) / (
        state.counts[RESCALED_ERROR] + c.PRIOR_ERROR
    )
    proven = min(max((saved - c.LEAST_SAVING) / (c.FULL_SAVING - c.LEAST_SAVING), 0.0), 1.0)
    return 1 - optimism_share(state.models.taste) * (1 - proven)


@inline
def _prior(state: AutoState, at: int, leaning: float) -> float:
    return (1 - leaning) * state.priors[at, 0] + leaning * state.priors[at, 1]


@kernel
def find_logits(state: AutoState, subject: Subject, table: Table, count: int) -> None:
    """Of the first `count` items of a table, into the workspace."""
    work, leaning, share = state.work, _leaning(state, subject), _learned_share(state)
    forward(state.blend, state.blend.average, subject.case, table.X, blended_rows(table), count, work.blended)
    slope, offset = max(state.rescaled.weights[0], _LEAST_SLOPE), state.rescaled.weights[1]
    for at in range(len(work.weights)):
        work.weights[at] = (share + (1 - share) * slope) * _prior(state, at, leaning) + share * state.want.weights[at]
    work.weights[INTERCEPT] += (1 - share) * offset
    of_blend = max(work.weights[len(WANTED_ROWS)], _LEAST_SHARE * _prior(state, len(WANTED_ROWS), leaning))
    work.weights[len(WANTED_ROWS)] = of_blend
    for n in range(count):
        work.logits[n] = of_blend * work.blended[0, n]
    for at, row in enumerate(WANTED_ROWS):
        weight, values = work.weights[at], table.X[row]
        for n in range(count):
            work.logits[n] += weight * values[n]


@slicer
def unpacked(numbers: tuple[int, ...], offset: int, array: Ints) -> Ints:
    """An interaction's context or viewed items, as the start of an array."""
    count = 0
    for number in numbers:
        if number:
            array[count] = number - offset
            count += 1
    return array[:count]


@inline
def may_teach(tallies: Floats, user: int, steps: float, most: float, half_life: float) -> bool:
    """Whether a model that has taken that many `steps` may take one more for a user. If so, it is counted."""
    is_allowed = decayed(tallies[user], steps, half_life) < most
    tallies[user, COUNT] += is_allowed
    return bool(is_allowed)


@inline
def _describe_example(state: AutoState, subject: Subject) -> tuple[float, float]:
    """Of the one item in the workspace's table. Returns its logit by the priors, and with all that was learned."""
    work, table, leaning = state.work, state.work.table, _leaning(state, subject)
    forward(state.blend, state.blend.average, subject.case, table.X, blended_rows(table), int64(1), work.blended)
    for at, row in enumerate(WANTED_ROWS):
        work.example[at] = table.X[row, 0]
    work.example[len(WANTED_ROWS)] = work.blended[0, 0]
    prior_logit = learned = 0.0
    for at, value in enumerate(work.example):
        prior_logit += _prior(state, at, leaning) * value
        learned += state.want.weights[at] * value
    return prior_logit, prior_logit + learned


@inline
def _compare(state: AutoState, prior_logit: float, chance: float, clicked: float, looked: float) -> None:
    """Rescale the priors' logit to this example too, and note the squared errors of that and of the `chance`."""
    rescaled, example = state.rescaled, state.work.example[:2]
    example[0], example[1] = prior_logit, 1.0
    rescaled_chance = sigmoid(rescaled.weights[0] * prior_logit + rescaled.weights[1])
    newton_step(rescaled, example, rescaled_chance, clicked, looked)
    for column, predicted in enumerate((rescaled_chance, chance), RESCALED_ERROR):
        error = clicked * (1 - 2 * predicted) + looked * predicted**2
        state.counts[column] += error - looked * state.counts[column] / c.ERROR_MEMORY


@kernel
def learn_showing(state: AutoState, showing: Interaction) -> None:
    """Take in a click or a skip in `home`. If the item's own event came first, its features would give that away."""
    work, signals, user, item = state.work, state.signals, showing.user, showing.item
    viewed, context = unpacked(showing.viewed, 1, work.viewed), unpacked(showing.context, 0, work.context)
    number = list_number(signals.skips, showing)
    subject = subject_of(signals, user, viewed, context, showing.time, int64(HOME), number, boolean(True))
    is_latest = subject.case == IN_SESSION and subject.events and signals.recent.items[user, 0] == item
    if (is_latest and showing.earlier != UNSEEN) or is_stale(signals.clock, showing.time):
        return
    prepare(state, subject)
    state.models.taste.work.optimism[:] = 0
    empty(work.shortlist)
    add(work.shortlist, item)
    describe(state, subject, work.shortlist, work.table)
    prior_logit, logit = _describe_example(state, subject)
    chance, clicked, looked = sigmoid(logit), 1.0 * (showing.outcome == CLICKED), showing.looked
    note_for_user(state.models.surprises, user, item, number, clicked - looked * chance)
    trust = 0.0 if showing.kind & PERSONAL else showing.trust
    steps = state.counts[SHOWINGS]
    if not (trust and may_teach(state.showing_tallies, user, steps, _SHOWINGS_IN_A_ROW, _SHOWINGS_A_HALVING)):
        return
    state.counts[SHOWINGS] += 1
    note_for_item(state.models.surprises, item, trust * (clicked - looked * chance), chance, trust * looked)
    if not is_latest:
        newton_step(state.want, work.example, chance, trust * clicked, trust * looked)
        _compare(state, prior_logit, chance, trust * clicked, trust * looked)
