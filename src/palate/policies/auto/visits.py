"""The blend learns from each visit, as a choice from the shortlist that the user would have had before it.

The loss is a softmax's. A small penalty holds the softmax's sum near the visit's size, so a logit means the same
whatever else is eligible. The rest of a basket is also learned as a stranger's who has viewed its first items: a log
of orders has no such visitors, and a site has many.
"""

import math

from palate.kernels.arrays import Ints, boolean, int64
from palate.kernels.contract import HOME, OUTSIDE, Interaction, interest
from palate.kernels.jit import inline, kernel
from palate.kernels.least_squares import copy_row, dots
from palate.kernels.rows import active_rows
from palate.policies.auto import ablation
from palate.policies.auto import constants as c
from palate.policies.auto.blend import Blend, forward, network_of, step
from palate.policies.auto.features import ROWS, blended_rows, describe, mark_chosen, prepare, retrieve, rows_of_signal
from palate.policies.auto.scoring import add_by_taste
from palate.policies.auto.sequence import IN_USE, step_items
from palate.policies.auto.state import CASE, EVENTS, LENGTH, TASTE_POOL, USER, VISITS, AutoState, Visit
from palate.policies.auto.want import may_teach, unpacked
from palate.signals.base import NEW, NOBODY, Subject
from palate.signals.clock import is_stale, seconds_at
from palate.signals.recent import opens_visit, place_for
from palate.signals.repeats import has_repeats
from palate.signals.shortlist import BARRED, empty, listed
from palate.signals.table import subject_of

_VISITS_IN_A_ROW, _VISITS_A_HALVING = 40.0, 500.0  # that one user may teach; by anyone, over which those fade
_INFLUENCE_MEMORY, _STEPS_A_READING = 200, 8  # readings
_TASTE = list(ROWS).index("taste")  # the number of that signal,
_OF_ORDER = tuple(map(list(ROWS).index, ("follows", "similar", "sequence")))  # and of those that read the last items
_SEQUENCE = ROWS["sequence"].start  # its rows are the last


@kernel
def _note_influence(state: AutoState, visit: Visit) -> None:
    """How much less a chosen item would have scored, had each signal said of it what it says of the mean item."""
    X, altered, signals = visit.table.X, state.work.table.X, len(state.influence)
    count, logits = visit.about[LENGTH], state.work.blended
    chosen = visit.chosen[:count].argmax()
    for signal in range(signals):
        for row in range(*rows_of_signal(signal)):
            altered[row, : signals + 1] = X[row, chosen]
            altered[row, signal] = X[row, :count].mean()
    forward(
        state.blend, state.blend.average, visit.about[CASE], altered, blended_rows(visit.table), signals + 1, logits
    )
    for signal in range(signals):
        gain = logits[0, signals] - logits[0, signal]
        state.influence[signal] += (gain - state.influence[signal]) / _INFLUENCE_MEMORY
    total = taste = max(state.influence[_TASTE], 0.0)
    for signal in _OF_ORDER:
        total += max(state.influence[signal], 0.0)
    state.models.similar.lack_of_order[0] = (taste / total) ** 2 if total else 0.0


@kernel
def _descend(state: AutoState, blend: Blend, visit: Visit, rows: Ints) -> float:
    """Take a step on a visit, and return its loss. The slopes of that in the logits stay in the workspace."""
    count, case = visit.about[LENGTH], visit.about[CASE]
    forward(blend, blend.weights, case, visit.table.X, rows, count, state.work.blended)
    logits, errors, chosen = state.work.blended[0, :count], state.work.errors[0, :count], visit.chosen[:count]
    highest = -math.inf
    hits = loss = total = 0.0
    for n in range(count):
        highest = max(highest, logits[n])
        hits += chosen[n]
    for n in range(count):
        loss += chosen[n] * (highest - logits[n])
        errors[n] = math.exp(max(logits[n] - highest, -30.0))
        total += errors[n]
    excess = highest + math.log(total) - math.log(max(hits, 1.0))
    pull = 1 + min(max(c.SUM_PENALTY * excess, -0.5), 0.5)
    for n in range(count):
        errors[n] = min(hits, 1.0) * (pull * errors[n] / total - chosen[n] / hits)
    step(blend, case, visit.table.X, rows, count, state.work.errors)
    return loss / hits + math.log(total)


@kernel
def end_ablation(state: AutoState) -> None:
    state.models.sequence.status[IN_USE] = ablation.conclude(state.ablation, state.blend)


@kernel
def _close(state: AutoState, visit: Visit) -> None:
    count, case, sequence = visit.about[LENGTH], visit.about[CASE], state.models.sequence
    if visit.chosen[:count].any():
        rows, is_real = blended_rows(visit.table), visit.about[USER] != NOBODY
        if is_real and state.blend.steps[network_of(case)] % _STEPS_A_READING == 0:
            _note_influence(state, visit)
        loss = _descend(state, state.blend, visit, rows)
        if sequence.status[IN_USE] and case != NEW:
            if is_real:
                step_items(sequence, visit.query, visit.items[:count], state.work.errors[0], c.ITEM_RATE)
            if state.ablation.sums[ablation.RUNNING]:
                others = len(rows)
                while others and rows[others - 1] >= _SEQUENCE:
                    others -= 1
                gain = _descend(state, state.ablation.blend, visit, rows[:others]) - loss
                if is_real and ablation.note_gain(state.ablation, gain):
                    end_ablation(state)
    visit.chosen[:count] = 0
    visit.about[LENGTH] = visit.about[EVENTS] = 0


@kernel
def close_visits(state: AutoState) -> None:
    _close(state, state.visit)
    _close(state, state.strangers_visit)


@kernel
def _open(state: AutoState, visit: Visit, subject: Subject) -> None:
    """A log without repeats would teach that nobody comes back to anything, so there the user's items are left out."""
    work, known, everything = state.work, state.mf.items.rows, state.work.eligible[:0]
    shortlist = work.shortlist
    barred = subject.recent if subject.user == NOBODY else subject.items
    if subject.user != NOBODY and has_repeats(state.signals.repeat):
        barred = barred[:0]
    first = state.blend.steps[1] * TASTE_POOL % max(active_rows(known) - TASTE_POOL + 1, 1)
    pool = known.active[first : min(first + TASTE_POOL, active_rows(known))]
    prepare(state, subject)
    empty(shortlist)
    for item in barred:
        shortlist.marks[item] = BARRED
    mark_chosen(shortlist, subject, True)
    dots(state.models.taste.work.user, 0, state.mf.items.posterior.mean, pool, work.tastes)
    add_by_taste(state, pool, work.tastes[: len(pool)])
    retrieve(state, subject, shortlist, everything)
    mark_chosen(shortlist, subject, False)
    for item in barred:
        shortlist.marks[item] = 0
    describe(state, subject, shortlist, visit.table)
    for n, item in enumerate(listed(shortlist)):
        visit.items[n] = item
    copy_row(state.models.sequence.work.buffers.query, 0, visit.query, 0)
    visit.about[USER], visit.about[CASE], visit.about[LENGTH] = subject.user, subject.case, shortlist.length[0]


@inline
def _note_choice(visit: Visit, event: Interaction) -> None:
    for n in range(visit.about[LENGTH]):
        visit.chosen[n] = interest(event) if visit.items[n] == event.item else visit.chosen[n]


@kernel
def learn_choice(state: AutoState, event: Interaction) -> None:
    """A late event teaches the blend nothing, for the signals already know what came after it."""
    visit, signals, work, user = state.visit, state.signals, state.work, event.user
    seconds = seconds_at(signals.clock, event.time)
    if place_for(signals.recent, user, seconds) or is_stale(signals.clock, event.time):
        return
    context, home, number = unpacked(event.context, 0, work.context), int64(HOME), int64(0)
    steps = state.blend.steps[0] + state.blend.steps[1]
    if opens_visit(signals.recent, event, seconds):
        close_visits(state)
        is_sampled = (user + signals.recent.events[user]) % c.CLICKS_A_STEP == 0
        is_learned = event.outcome == OUTSIDE or steps < c.EVERY_CLICK or is_sampled
        if is_learned and may_teach(state.visit_tallies, user, float(steps), _VISITS_IN_A_ROW, _VISITS_A_HALVING):
            viewed = unpacked(event.viewed, 1, work.viewed)
            _open(state, visit, subject_of(signals, user, viewed, context, event.time, home, number, boolean(False)))
            visit.seconds[0] = seconds
            state.counts[VISITS] += event.outcome == OUTSIDE
    if not (visit.about[LENGTH] and visit.about[USER] == user and visit.seconds[0] == seconds):
        return
    earlier = visit.about[EVENTS]
    if earlier == 1 + int(state.counts[VISITS]) % c.MOST_VIEWED:
        for at in range(earlier):
            work.viewed[at] = signals.recent.items[user, earlier - 1 - at]
        nobody, viewed = int64(NOBODY), work.viewed[:earlier]
        stranger = subject_of(signals, nobody, viewed, context, event.time, home, number, boolean(False))
        _open(state, state.strangers_visit, stranger)
    visit.about[EVENTS] += 1
    _note_choice(visit, event)
    _note_choice(state.strangers_visit, event)
