"""The blend learns from an event before the signals do, so no feature has seen its own label.

A visit is a choice from the shortlist, under a softmax loss. An item that was seen in a list was clicked or not, under
a logistic loss: a list says nothing of the items that it lacked.
"""

import math
from typing import Any

from palate.kernels.arrays import Floats, boolean, int64
from palate.kernels.contract import CLICKED, HOME, MOVED, OUTSIDE, PERSONAL, UNSEEN, Interaction, Scale
from palate.kernels.jit import inline, kernel
from palate.kernels.least_squares import copy_row
from palate.kernels.rows import active_rows
from palate.policies.auto import ablation, backlog
from palate.policies.auto.blend import NEW, Blend, forward, step
from palate.policies.auto.features import case_of, describe, describe_few, expect
from palate.policies.auto.sequence import IN_USE, follow, has_query, step_items
from palate.policies.auto.shortlist import clear_user, shortlist, spread_user
from palate.policies.auto.state import CASE, LEARNED, LENGTH, SEQUENCE, SPANS, WHO, AutoState
from palate.policies.auto.trust import crowd_vote, may_teach, own_vote
from palate.policies.auto.weighting import note_showing
from palate.policies.bayes_mf import click
from palate.signals.clock import seconds_at
from palate.signals.recent import place_for
from palate.signals.signals import interest, observe, opens_visit, request_seconds, retracts

_TASTE_POOL = 4096  # items among which a visit's shortlist takes its best by taste. A softmax may be fitted on any part
_LIST_PACE = 0.1  # of a step on one item of a list, beside one on a visit
_LEAST_VOTE = 0.1  # of an event that teaches the blend
_ITEM_RATE = 0.3  # logits by which an error of 1 moves an item in the sequence model
_INFLUENCE_MEMORY, _STEPS_A_READING = 200, 8  # readings


@inline
def _may_teach(state: AutoState, user: int) -> bool:
    return may_teach(state.activity, user, state.blend.steps[0] + state.blend.steps[1])


@kernel
def _note_influence(state: AutoState, case: int, X: Floats, chosen: int) -> None:
    """How much less a chosen item would have scored, had each signal said of it what it says of the mean item."""
    work, signals = state.work, len(SPANS)
    for signal in range(signals + 1):
        copy_row(X, chosen, work.features, signal)
    for signal in range(signals):
        for f in range(*SPANS[signal]):
            work.features[signal, f] = X[:, f].mean()
    forward(state.blend, state.blend.average, case, work.features, work.hidden, work.scores[: signals + 1])
    for signal in range(signals):
        gain = work.scores[signals] - work.scores[signal]
        state.influence[signal] += (gain - state.influence[signal]) / _INFLUENCE_MEMORY


@kernel
def _descend(state: AutoState, blend: Blend) -> float:
    """Take a step on the open visit, and return its loss. The slopes of that in the scores stay in the workspace."""
    visit, work, length, case = state.visit, state.work, state.visit.counts[LENGTH], state.visit.counts[CASE]
    chosen, errors, highest, total, hits, loss = visit.chosen[:length], work.scores[:length], -math.inf, 0.0, 0.0, 0.0
    forward(blend, blend.weights, case, visit.features, work.hidden, errors)
    for own in errors:
        highest = max(highest, own)
    for n in range(length):
        hits, loss = hits + chosen[n], loss + chosen[n] * (highest - errors[n])
        errors[n] = math.exp(max(errors[n] - highest, -30.0))
        total += errors[n]
    for n in range(length):
        errors[n] = min(hits, 1.0) * (errors[n] / total - chosen[n] / hits)
    step(blend, case, visit.features, work.hidden, errors, 1.0)
    return loss / hits + math.log(total)


@kernel
def _end_ablation(state: AutoState) -> None:
    state.sequence.status[IN_USE] = ablation.conclude(state.ablation, state.blend)


@kernel
def close_visit(state: AutoState) -> None:
    visit, length, case = state.visit, state.visit.counts[LENGTH], state.visit.counts[CASE]
    if visit.chosen[:length].any():
        if state.blend.steps[min(case, 1)] % _STEPS_A_READING == 0:
            _note_influence(state, case, visit.features[:length], int64(visit.chosen[:length].argmax()))
        loss, sequence = _descend(state, state.blend), state.sequence
        visit.counts[LEARNED] += 1
        if sequence.status[IN_USE] and case != NEW:
            step_items(sequence, sequence.visit_query, visit.items[:length], state.work.scores, _ITEM_RATE)
            if state.ablation.sums[ablation.RUNNING]:
                visit.features[:length, SEQUENCE:] = 0
                if ablation.note_gain(state.ablation, _descend(state, state.ablation.blend) - loss):
                    _end_ablation(state)
    visit.chosen[:length], visit.counts[LENGTH] = 0, 0


@kernel
def _open_visit(state: AutoState, user: int, seconds: float) -> None:
    visit, work, known, none = state.visit, state.work, state.mf.items.rows, state.work.best[:0]
    first = state.blend.steps[1] * _TASTE_POOL % max(active_rows(known) - _TASTE_POOL + 1, 1)
    pool = known.active[first : min(first + _TASTE_POOL, active_rows(known))]
    tastes, reached = work.spare[: len(pool)], spread_user(state, user, none)
    expect(state, user, pool, tastes)
    length = shortlist(state, user, none, reached, pool, tastes, boolean(True))
    for n in range(length):
        visit.items[n] = work.shortlist[n]
    expect(state, user, visit.items[:length], work.scores[:length])
    describe(state, user, none, seconds, visit.items[:length], work.scores[:length], visit.features)
    clear_user(state, user, reached, length)
    copy_row(state.sequence.work.buffers.query, 0, state.sequence.visit_query, 0)
    visit.counts[WHO], visit.counts[CASE], visit.counts[LENGTH] = user, case_of(state, user, none, seconds), length


@kernel
def _learn_choice(state: AutoState, event: Interaction, seconds: float) -> None:
    """A late event teaches the blend nothing, if the signals already know what its user did after it."""
    visit, signals = state.visit, state.signals
    if place_for(signals.recent, event.user, seconds):
        return
    if opens_visit(signals, event, seconds):
        close_visit(state)
        if _may_teach(state, event.user):
            _open_visit(state, event.user, request_seconds(signals, event.time))
            visit.seconds[0] = seconds
    if visit.counts[WHO] == event.user and visit.seconds[0] == seconds:
        for n in range(visit.counts[LENGTH]):
            visit.chosen[n] = interest(event) if visit.items[n] == event.item else visit.chosen[n]


@kernel
def _learn_showing(state: AutoState, showing: Interaction) -> None:
    work, user, seconds = state.work, showing.user, request_seconds(state.signals, showing.time)
    item, none, error = work.shortlist[:1], work.best[:0], work.scores[:1]
    item[0], case = showing.item, case_of(state, user, none, seconds)
    expect(state, user, item, error)
    describe_few(state, user, none, seconds, item, error, work.features)
    taste = error[0]
    forward(state.blend, state.blend.weights, case, work.features, work.hidden, error)
    predicted = 1 / (1 + math.exp(-error[0]))
    reward = click.reward(showing.scale, showing.rating) if showing.outcome == CLICKED else 0.0
    note_showing(state.showings, taste, predicted, reward)
    error[0] = predicted - reward
    step(state.blend, case, work.features, work.hidden, error, _LIST_PACE)
    if has_query(state.sequence):
        step_items(state.sequence, state.sequence.work.buffers.query, item, error, _LIST_PACE * _ITEM_RATE)


@kernel
def _take_in(state: AutoState, interaction: Interaction) -> None:
    user, signals = interaction.user, state.signals
    is_shown_at_home = interaction.outcome != OUTSIDE and interaction.placement == HOME
    if (
        is_shown_at_home
        and interaction.earlier == UNSEEN
        and not interaction.kind & PERSONAL
        and _may_teach(state, user)
    ):
        _learn_showing(state, interaction)
    if interest(interaction) > 0 or retracts(interaction):
        seconds, vote = seconds_at(signals.clock, interaction.time), 0.0
        if not interaction.kind & (MOVED | PERSONAL):
            vote = crowd_vote(state.activity, state.mf, signals.trending, interaction, seconds)
        if interaction.outcome == OUTSIDE and not (interaction.bulk or retracts(interaction)) and vote > _LEAST_VOTE:
            _learn_choice(state, interaction, seconds)
        observe(signals, interaction, vote * own_vote(state.activity, user, seconds))
        follow(state.sequence, signals, user, interaction.item, interaction.bulk or retracts(interaction))
    click.learn(state.mf, interaction)


@kernel
def learn(state: AutoState, interaction: Interaction) -> None:
    if interaction.bulk:
        count = state.backlog.events
        row = state.backlog.rows[count[0] % backlog.EVENTS]
        if count[0] >= backlog.EVENTS:
            _take_in(state, backlog.read(row, True))
        backlog.write(row, interaction)
        count[0] += 1
    else:
        _take_in(state, interaction)


@kernel
def _replay(state: AutoState, rows: Floats, bulk: bool) -> None:
    for row in rows:
        event = backlog.read(row, bulk)
        click.pair_for(state.mf, event.user, event.item, True)  # as part of the import, it is not late for any history
        _take_in(state, event)


def fit(state: Any, scale: Scale, sweeps: int = click.IMPORT_SWEEPS) -> None:
    (earlier, later), mf = backlog.drain(state.backlog), state.part("mf")
    _replay(state, earlier, True)
    if len(later):
        click.fit(mf, scale, sweeps // 2)
        _replay(state, later, False)
        if state.ablation.sums[ablation.RUNNING]:
            _end_ablation(state)
    click.fit(mf, scale, sweeps // (2 if len(later) else 1))
