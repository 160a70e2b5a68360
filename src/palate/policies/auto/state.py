"""What `auto` has learned, and its scratch space."""

from typing import Any, NamedTuple

import numpy as np

from palate.data.limits import MAX_K
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import CONTEXT_TRAITS, VIEWED_ITEMS
from palate.kernels.lanes import vectors
from palate.kernels.logistic import Logistic, new_logistic
from palate.policies.auto import constants as c
from palate.policies.auto.ablation import Ablation, new_ablation
from palate.policies.auto.blend import Blend, new_blend
from palate.policies.auto.features import COLUMNS, FEATURES, LONGEST, MODELS, SIGNALS, Models, Table, new_table, row_of
from palate.policies.auto.sequence import new_sequence
from palate.policies.base import Task
from palate.policies.bayes_mf.click_model import ClickState
from palate.signals.recent import RECENT
from palate.signals.shortlist import Shortlist, new_shortlist
from palate.signals.table import Signals
from palate.signals.trust import new_tallies

WANTED_ROWS = np.flatnonzero([feature.from_lists for feature in FEATURES])  # `want` has a last weight for the blend
INTERCEPT = WANTED_ROWS.tolist().index(row_of("user", "intercept"))
# The visits outside lists and the showings that were learned from; and two recent sums of squared errors in the chance.
VISITS, SHOWINGS, RESCALED_ERROR, LEARNED_ERROR = range(4)
USER, CASE, LENGTH, EVENTS = range(4)
TASTE_POOL = 4096  # items among which a visit's shortlist takes its best by taste. A softmax may be fitted on any part
_BLEND_PRIOR = 0.7


class Visit(NamedTuple):
    """A shortlist as it was before a visit. It is learned from once all the visit's events are in."""

    about: Ints  # [its user, their case, the length of the shortlist, its events so far]
    seconds: Floats  # [its time]
    items: Ints
    table: Table
    chosen: Floats  # by place: the user's interest in that item
    query: Floats  # of the sequence model


class Workspace(NamedTuple):
    shortlist: Shortlist
    table: Table
    eligible: Ints  # by item: 1 while it is a candidate of the list being scored
    by_taste: Ints  # the places of the best candidates
    tastes: Floats  # of a visit's pool
    blended: Floats  # one row: the blend's logits
    errors: Floats  # one row: the slopes of a visit's loss in those
    logits: Floats  # of a click
    weights: Floats  # of `want`, with their priors
    example: Floats  # for `want`
    viewed: Ints
    context: Ints


class AutoState(NamedTuple):
    signals: Signals
    models: Any
    mf: ClickState
    blend: Blend
    ablation: Ablation
    visit: Visit
    strangers_visit: Visit  # the rest of a basket, for someone who has only viewed its first items
    want: Logistic  # its weights are what it has learned beyond the priors
    priors: Floats  # of `want`: once the blend has learned, and before
    rescaled: Logistic  # of the logit that those give
    counts: Floats
    visit_tallies: Floats  # by user: the steps of the blend that they lately caused,
    showing_tallies: Floats  # and those of `want`
    influence: Floats  # by signal: the running mean of what it added to the chosen items' scores, over the others'
    work: Workspace


def _new_blend() -> Blend:
    priors = np.array([0.0 if feature.from_lists else feature.prior for feature in FEATURES])
    is_optional = np.array([signal.is_optional for signal in SIGNALS for _ in signal.features], float)
    return new_blend(priors, is_optional, COLUMNS)


def _new_visit(factors: int) -> Visit:
    items, chosen = np.zeros(LONGEST, np.uint32), np.zeros(LONGEST)
    return Visit(np.zeros(4, np.int64), np.zeros(1), items, new_table(), chosen, vectors(1, factors))


def _new_want() -> tuple[Logistic, Floats]:
    features = [FEATURES[row] for row in WANTED_ROWS]
    priors = [(own.prior, own.prior if own.early_prior is None else own.early_prior) for own in features]
    variances = np.full(len(features) + 1, c.WEIGHT_VARIANCE)
    variances[INTERCEPT] = c.INTERCEPT_VARIANCE
    variances[-1] = c.BLEND_VARIANCE
    return new_logistic(np.zeros(len(variances)), variances), np.array([*priors, (_BLEND_PRIOR, 0.0)])


def _new_workspace(items: int) -> Workspace:
    return Workspace(
        shortlist=new_shortlist(items, LONGEST),
        table=new_table(),
        eligible=np.zeros(items, np.uint8),
        by_taste=np.zeros(MAX_K, np.uint32),
        tastes=np.zeros(TASTE_POOL),
        blended=vectors(1, COLUMNS),
        errors=vectors(1, COLUMNS),
        logits=np.zeros(LONGEST),
        weights=np.zeros(len(WANTED_ROWS) + 1),
        example=np.zeros(len(WANTED_ROWS) + 1),
        viewed=np.zeros(max(RECENT, VIEWED_ITEMS), np.uint32),
        context=np.zeros(CONTEXT_TRAITS, np.uint32),
    )


def new_state(task: Task, mf: ClickState) -> AutoState:
    signals = task.signals()
    sequence = new_sequence(signals, task.items, *task.network)
    want, priors = _new_want()
    return AutoState(
        signals=signals,
        models=Models(*(sequence if signal.name == "sequence" else signal.start(mf) for signal in MODELS)),
        mf=mf,
        blend=_new_blend(),
        ablation=new_ablation(_new_blend()),
        visit=_new_visit(sequence.Q.shape[1]),
        strangers_visit=_new_visit(sequence.Q.shape[1]),
        want=want,
        priors=priors,
        rescaled=new_logistic(np.array([1.0, 0.0]), np.array([c.WEIGHT_VARIANCE, c.INTERCEPT_VARIANCE])),
        counts=np.zeros(4),
        visit_tallies=new_tallies(task.users),
        showing_tallies=new_tallies(task.users),
        influence=np.zeros(len(SIGNALS)),
        work=_new_workspace(task.items),
    )
