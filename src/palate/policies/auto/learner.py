"""`auto` at work. Attributes, contexts and embeddings are those of its `bayes-mf`."""

from typing import Any

import numpy as np

from palate.kernels.arrays import Floats, Ints, union
from palate.kernels.contract import Scale
from palate.kernels.lanes import vectors
from palate.kernels.links import Context
from palate.kernels.rows import cells_of
from palate.policies.auto.blend import WIDTH, forward
from palate.policies.auto.features import case_of, describe_few, expect
from palate.policies.auto.shortlist import clear_user, spread_user, weights_at
from palate.policies.auto.state import BOUNDS, BY_TASTE, SIGNALS
from palate.policies.bayes_mf.learner import ClickLearner
from palate.policies.capabilities import Search, SignalParts
from palate.signals.recent import RECENT, recent_items
from palate.signals.signals import request_seconds
from palate.signals.transitions import share_of

_LOGITS_A_CLICK = 4.0  # the slope of a logit in a chance near a half. A context's effect is learned as a chance


class AutoLearner(ClickLearner):
    """It meets every protocol of `capabilities`."""

    @property
    def mf(self) -> Any:
        return self.pinned.part("mf")

    def fit_from(self, scale: Scale, items: Ints, Q: Floats) -> None:
        self.fit(scale)

    def context_shifts(self, context: Context, scale: Scale, items: int) -> Floats:
        return _LOGITS_A_CLICK * super().context_shifts(context, scale, items)

    def retrieve(self, searches: list[Search], items: int) -> list[Ints | None]:
        """The best by taste, and all that any signal names."""
        state, by_taste, named = self.pinned, list[Search](), list[Ints]()
        leaders = state.signals.trending.leaders[state.signals.trending.leaders > 0] - 1
        for user, length, top, viewed in searches:
            reached, own = spread_user(state, user, viewed), cells_of(state.signals.repeats.by_user, user)[0]
            rows = np.concatenate((state.work.reached[:reached], own, leaders))
            clear_user(state, user, reached, 0)
            named.append(rows if top.allowed is None else rows[top.allowed[rows]])
            shifts = None if top.shifts is None else top.shifts / np.float32(_LOGITS_A_CLICK)
            others = top._replace(k=max(top.k, BY_TASTE), barred=union(top.barred, own), shifts=shifts)
            by_taste.append(Search(user, length, others, viewed))
        found = zip(super().retrieve(by_taste, items), named, strict=True)
        return [None if best is None else union(best, rows) for best, rows in found]

    def follows_from(self, item: int) -> bool:
        return bool(self.state.signals.after.length[item] or self.state.signals.beside.length[item])

    def signal_parts(self, user: int, viewed: Ints, time: int, items: Ints) -> SignalParts:
        state, n, signals = self.pinned, len(items), self.pinned.part("signals")
        seconds, tastes, X = request_seconds(signals, time), np.zeros(n), vectors(len(BOUNDS), n, WIDTH)
        expect(state, user, items, tastes)
        distinct, first, places = np.unique(items, return_index=True, return_inverse=True)
        describe_few(state, user, viewed, seconds, distinct, tastes[first], X[-1])
        X[:] = X[-1, places]
        for signal in range(len(SIGNALS)):
            X[signal, :, BOUNDS[signal] : BOUNDS[signal + 1]] = 0
        scores, case = np.zeros((len(BOUNDS), n)), case_of(state, user, viewed, seconds)
        forward(
            state.part("blend"),
            state.blend.average,
            case,
            X.reshape(-1, WIDTH),
            vectors(scores.size, WIDTH),
            scores.ravel(),
        )
        recent = [*viewed[::-1].tolist(), *recent_items(signals.part("recent"), user).tolist()][:RECENT]
        tables = signals.part("after"), signals.part("beside")
        shares = [
            [sum(share_of(own, earlier, item) for own in tables) for earlier in recent] for item in items.tolist()
        ]
        by_age = [sum(weights_at(age)) for age in range(len(recent))]
        parts = dict(zip(SIGNALS, scores[-1] - scores[:-1], strict=True))
        return SignalParts(scores[-1], parts, np.array(recent, np.uint32), np.array(shares) * by_age)

    def influence(self) -> dict[str, float]:
        gains = np.maximum(self.state.influence, 0)
        return dict(zip(SIGNALS, (gains / gains.sum()).round(3).tolist(), strict=True)) if gains.any() else {}
