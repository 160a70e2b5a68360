"""What each interaction teaches: `want` of a showing, the blend of a choice, and `bayes-mf` of both.

`bayes-mf` hears of skips only where lists are as good as the only way to an item. Elsewhere most of what it knows has
no skips, so they would lower whatever it showed below whatever it did not. There a click is an event like any other.
"""

from palate.kernels.contract import (
    CLICKED,
    HOME,
    IMPORTED,
    MOVED,
    OUTSIDE,
    PERSONAL,
    SKIPPED,
    UNSEEN,
    Interaction,
    interest,
    new_interaction,
    retracts,
    with_weight,
)
from palate.kernels.jit import inline, kernel
from palate.policies.auto import constants as c
from palate.policies.auto.sequence import follow
from palate.policies.auto.state import AutoState
from palate.policies.auto.surprises import CLICKS, LOOKS
from palate.policies.auto.taste import count_choice, listed_share
from palate.policies.auto.visits import learn_choice
from palate.policies.auto.want import learn_showing
from palate.policies.bayes_mf import click
from palate.signals.clock import seconds_at
from palate.signals.recent import place_for


@inline
def _for_factorization(state: AutoState, told: Interaction) -> tuple[bool, Interaction]:
    """Whether `bayes-mf` hears of it, and as what. A skip in an import is another system's, and is always heard."""
    if told.outcome == OUTSIDE or told.bulk or told.kind & IMPORTED:
        return True, told
    if listed_share(state.models.taste) >= c.LISTS_ALONE:
        return True, with_weight(told, told.kind, told.looked)
    event = new_interaction(
        told.scale, told.user, told.item, OUTSIDE, told.rating, told.replaced,
        kind=told.kind, weight=1.0 * (told.earlier != CLICKED), time=told.time,
    )  # fmt: skip
    return told.outcome != SKIPPED, event


@kernel
def learn(state: AutoState, interaction: Interaction) -> None:
    user, item, signals = interaction.user, interaction.item, state.signals
    is_shared = not interaction.kind & (MOVED | PERSONAL)
    if interaction.kind & IMPORTED:
        click.pair_for(state.mf, user, item, True)  # as part of the import, it is not late for any history
    if interaction.outcome != OUTSIDE and interaction.earlier != CLICKED and not interaction.bulk:
        if interaction.placement == HOME:
            learn_showing(state, interaction)
        if is_shared and interaction.earlier == UNSEEN:
            state.models.surprises.by_item[item, LOOKS] += interaction.looked
        if is_shared and interaction.outcome == CLICKED:
            state.models.surprises.by_item[item, CLICKS] += 1
    if interest(interaction) and is_shared:
        count_choice(state.models.taste, interaction)
        if not interaction.bulk:
            learn_choice(state, interaction)
    if interest(interaction) or retracts(interaction):
        is_late = place_for(signals.recent, user, seconds_at(signals.clock, interaction.time)) > 0
        follow(state.models.sequence, user, item, interaction.bulk or is_late or retracts(interaction))
    is_heard, told = _for_factorization(state, interaction)
    if is_heard:
        click.learn(state.mf, told)
