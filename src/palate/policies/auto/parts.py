"""What some items' logits owe to each signal, for their reasons."""

import numpy as np

from palate.kernels.arrays import Floats, Ints, boolean
from palate.kernels.jit import kernel
from palate.policies.auto.features import FEATURES, MODELS, ROWS, SIGNALS, describe, prepare
from palate.policies.auto.scoring import subject_for
from palate.policies.auto.state import AutoState
from palate.policies.auto.want import find_logits
from palate.policies.capabilities import SignalPart
from palate.signals.shortlist import add, empty

_STARTS = np.array([[rows.start, rows.stop] for rows in ROWS.values()])


@kernel
def _find_gains(
    state: AutoState, user: int, viewed: Ints, context: Ints, time: int, placement: int, items: Ints,
    features: Floats, gains: Floats,
) -> None:  # fmt: skip
    """How much lower each logit would be without each signal's features, and last without optimism."""
    work, count = state.work, len(items)
    subject = subject_for(state, user, viewed, context, time, placement, boolean(False))
    prepare(state, subject)
    empty(work.shortlist)
    for item in items:
        add(work.shortlist, item)
    describe(state, subject, work.shortlist, work.table)
    find_logits(state, subject, work.table, count)
    for n in range(count):
        gains[:, n] = work.logits[n]
        for row in range(len(features)):
            features[row, n] = work.table.X[row, n]
    for signal in range(len(_STARTS)):
        work.table.X[_STARTS[signal, 0] : _STARTS[signal, 1], :count] = 0
        find_logits(state, subject, work.table, count)
        for n in range(count):
            gains[signal, n] -= work.logits[n]
            for row in range(_STARTS[signal, 0], _STARTS[signal, 1]):
                work.table.X[row, n] = features[row, n]
    state.models.taste.work.optimism[:] = 0
    describe(state, subject, work.shortlist, work.table)
    find_logits(state, subject, work.table, count)
    for n in range(count):
        gains[len(_STARTS), n] -= work.logits[n]


def signal_parts(
    state: AutoState, user: int, viewed: Ints, context: Ints, time: int, placement: int, items: Ints
) -> list[list[SignalPart]]:
    distinct, places = np.unique(items, return_inverse=True)
    features, gains = np.zeros((len(FEATURES), len(distinct))), np.zeros((len(SIGNALS) + 1, len(distinct)))
    _find_gains(state, user, viewed, context, time, placement, distinct, features, gains)
    subject = subject_for(state, user, viewed, context, time, placement, False)
    found = []
    for n, item in enumerate(distinct.tolist()):
        parts = [SignalPart("exploration", float(gains[-1, n]), None)]
        values = features[:, n].tolist()
        for signal, gain in zip(SIGNALS, gains[:-1, n].tolist(), strict=True):
            why = None
            if signal.reason and gain > 0:
                named = {FEATURES[row].name: values[row] for row in ROWS[signal.name]}
                owner = state.models if signal in MODELS else state.signals
                why = signal.reason(getattr(owner, signal.name), subject, item, named)
            parts.append(SignalPart(signal.name, gain, why))
        found.append(parts)
    return [found[place] for place in places]
