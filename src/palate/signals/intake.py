"""A store's one set of signals, through which every interaction reaches its policy.

The policy hears of an interaction just before the signals do, so no feature that it learns from has seen its own label.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Ints, boolean
from palate.kernels.contract import INTERACTION, PERSONAL, Handle, Interaction, call_learn, confirms_skip
from palate.kernels.growth import Growable
from palate.kernels.jit import address_of, address_of_state, kernel
from palate.signals import backlog
from palate.signals.backlog import Backlog, new_backlog
from palate.signals.skips import count_list
from palate.signals.table import Signals, new_signals, observe

STATE, LEARN, HEARS_CLICKS, HEARS_PERSONAL = range(4)


class Intake(NamedTuple):
    observed: Signals
    backlog: Backlog  # it has no room unless the policy blends the signals
    work: Ints  # the policy: where it is, and what it hears


def _new_intake(blended: bool, users: int, items: int, pairs: int) -> Intake:
    return Intake(
        new_signals(users, items, pairs, blended), new_backlog(backlog.EVENTS * blended), np.zeros(4, np.int64)
    )


@kernel
def _pass_on(intake: Intake, interaction: Interaction) -> None:
    signals, policy = intake.observed, intake.work
    count_list(signals.skips, interaction)
    is_heard = policy[HEARS_CLICKS] > 0 or not math.isnan(interaction.rating)
    is_heard &= policy[HEARS_PERSONAL] > 0 or not interaction.kind & PERSONAL
    is_heard &= signals.counts_all > 0 or not confirms_skip(interaction)
    if is_heard:
        call_learn(policy[LEARN], policy[STATE], interaction)
    observe(signals, interaction)


@kernel
def take_in(intake: Intake, interaction: Interaction) -> None:
    ring = intake.backlog
    if not (interaction.bulk and len(ring.integers)):
        _pass_on(intake, interaction)
        return
    at = ring.events[0] % backlog.EVENTS
    if ring.events[0] >= backlog.EVENTS:
        _pass_on(intake, backlog.read(ring, at, boolean(True)))
    backlog.write(ring, at, interaction)
    ring.events[0] += 1


@kernel
def replay(intake: Intake, places: Ints, bulk: bool) -> None:
    """Pass on some of the events that were held back."""
    for at in places:
        _pass_on(intake, backlog.read(intake.backlog, at, bulk))


class SignalSet(Growable[Intake]):
    """Unless its policy has them `blended`, it counts only those that placements read."""

    def __init__(self, capacity: Sequence[int], blended: bool, saved: dict[str, Array] | None = None) -> None:
        super().__init__(functools.partial(_new_intake, blended), capacity, saved)

    def in_front_of(self, policy: Handle, hears_personal: bool) -> Handle:
        """The handle that tells both."""
        self.state.work[:] = policy.listener, policy.learn, policy.hears_clicks, hears_personal
        learn = address_of(take_in, self.pinned, INTERACTION)
        return policy._replace(listener=address_of_state(self.pinned), learn=learn, hears_clicks=True)
