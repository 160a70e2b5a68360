"""`auto` at work. Attributes, contexts and embeddings are those of its `bayes-mf`."""

from typing import Any

import numpy as np

from palate.kernels.arrays import Floats, Ints, learned_arrays, union
from palate.kernels.contract import Scale
from palate.kernels.lanes import vectors
from palate.kernels.rows import cells_of, find
from palate.models.recurrent.network import LONGEST_READ
from palate.models.recurrent.packing import Unpacked
from palate.policies.auto import ablation, learning, sequence
from palate.policies.auto.blend import WIDTH, forward
from palate.policies.auto.features import case_of, describe_few, expect
from palate.policies.auto.scoring import LOGITS, combine, shares_of
from palate.policies.auto.shortlist import search_by_order, weights_at
from palate.policies.auto.state import BY_TASTE, SEQUENCE, SIGNALS, SPANS
from palate.policies.bayes_mf.learner import ClickLearner
from palate.policies.capabilities import Search, SignalParts
from palate.signals.recent import RECENT, recent_items
from palate.signals.repeats import COUNT
from palate.signals.signals import request_seconds
from palate.signals.transitions import share_of
from palate.signals.trending import are_rising

FEWEST_EVENTS = 20_000  # from which a store fits a sequence model
_SPARE_SLOTS = 10_000
_READ_AT_ONCE = 1_000_000  # events of the latest users, whose states are made when a fit is installed
_USUAL_LOGIT = -6.0
_ENOUGH_ORDER = 0.3  # the influence of recent items from which the blend alone says what a viewed item changes


class AutoLearner(ClickLearner):
    """It meets every protocol of `capabilities`."""

    @property
    def mf(self) -> Any:
        return self.pinned.part("mf")

    def _fit_placed(self, scale: Scale) -> None:
        learning.fit(self.pinned, scale, sweeps=2)

    def wants_network(self, events: int) -> bool:
        fitted = self.state.sequence.status[sequence.EVENTS]
        return self.policy.sequence and events >= max(FEWEST_EVENTS, 2 * fitted)  # type: ignore[attr-defined]

    def _latest_users(self) -> Ints:
        recent = self.state.signals.recent
        users = np.flatnonzero(recent.events).astype(np.uint32)
        users = users[np.argsort(-recent.seconds[users, 0], kind="stable")][: sequence.MOST_SLOTS]
        return users[np.cumsum(np.minimum(recent.events[users], LONGEST_READ)) <= _READ_AT_ONCE][::-1].copy()

    def _resize_network(self, factors: int, slots: int) -> None:
        empty = learned_arrays(sequence.new_sequence(self.capacity[1], factors, slots))
        arrays = self.arrays() | {f"sequence.{path}": array for path, array in empty.items()}
        self._allocate([*self.capacity[:-2], factors, slots], arrays)

    def install(self, events: int, network: Unpacked | None, rows: Ints, continues: bool) -> None:
        """A first network is then compared with none."""
        if network and self.policy.sequence:  # type: ignore[attr-defined]
            learning.close_visit(self.pinned)
            was_in_use = self.state.sequence.status[sequence.IN_USE]
            if continues and not was_in_use:
                self._resize_network(0, 0)
            else:
                self._resize_network(
                    network.Q.shape[1], min(2 * int(self.mf.users.rows.used[1]) + _SPARE_SLOTS, sequence.MOST_SLOTS)
                )
                own = self.pinned.part("sequence")
                own.weights.flat[:], own.centre[0], own.Q[rows], own.is_fitted[rows] = (
                    network.weights,
                    network.centre,
                    network.Q,
                    1,
                )
                own.status[sequence.IN_USE] = 1
                frequent = np.sort(rows[: sequence.MOST_SEARCHED])  # so that a search reads memory in order
                sequence.prepare(own, self.pinned.part("signals"), self._latest_users(), frequent)
                if not was_in_use:
                    ablation.begin(self.pinned.part("ablation"), self.pinned.part("blend"))
                    self.state.blend.features[0] = SEQUENCE + sequence.FEATURES
        self.state.sequence.status[sequence.EVENTS] = events

    def _by_signals(self, search: Search) -> Ints:
        """The items that a signal other than taste may put in the shortlist."""
        state, (user, _, top, viewed, _) = self.pinned, search
        allowed = np.zeros(0, np.uint8) if top.allowed is None else top.allowed.view(np.uint8)
        length = search_by_order(state, user, viewed, allowed, top.barred.astype(np.uint32))
        own, leaders = cells_of(state.signals.repeats.by_user, user)[0], state.signals.trending.leaders
        rows = np.concatenate((state.work.shortlist[:length], own, leaders[leaders > 0] - 1))
        return rows if top.allowed is None else rows[top.allowed[rows]]

    def retrieve(self, searches: list[Search], items: int) -> list[Ints | None]:
        """The best by taste among the items that are new to the user, and those of the other signals."""

        def by_taste(search: Search) -> Search:
            top, own = search.top, cells_of(self.pinned.signals.repeats.by_user, search.user)[0]
            return search._replace(top=top._replace(k=max(top.k, BY_TASTE), barred=union(top.barred, own)))

        new = [search if search.only_taste else by_taste(search) for search in searches]
        return [
            best if best is None or search.only_taste else union(best, self._by_signals(search))
            for best, search in zip(super().retrieve(new, items), searches, strict=True)
        ]

    def heeds(self, item: int) -> float:
        signals, shares = self.state.signals, self.influence()
        if not (shares and (signals.after.length[item] or signals.beside.length[item])):
            return 0.0
        return min(shares_of(self.pinned, 1)[1] * (shares["follows"] + shares.get("sequence", 0)) / _ENOUGH_ORDER, 1.0)

    def calibrated(self, user: int, scores: Floats) -> tuple[Floats, bool]:
        share = shares_of(self.pinned, self.state.signals.recent.events[user])[1]
        return (LOGITS * scores, True) if share >= 0.5 else (scores - share * _USUAL_LOGIT / LOGITS, False)

    def signal_parts(self, user: int, viewed: Ints, time: int, items: Ints) -> SignalParts:
        state, n, signals = self.pinned, len(items), self.pinned.part("signals")
        seconds, tastes, X = request_seconds(signals, time), np.zeros(n), vectors(len(SPANS) + 1, n, WIDTH)
        expect(state, user, items, tastes)
        distinct, first, places = np.unique(items, return_index=True, return_inverse=True)
        describe_few(state, user, viewed, seconds, distinct, tastes[first], X[-1])
        X[:] = X[-1, places]
        for signal, (first_feature, last) in enumerate(SPANS):
            X[signal, :, first_feature:last] = 0
        scores, case = np.zeros((len(X), n)), case_of(state, user, viewed, seconds)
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
        shares = [[[share_of(own, earlier, item) for earlier in recent] for own in tables] for item in items.tolist()]
        by_age = [sum(weights_at(age)) for age in range(len(recent))]
        parts = dict(
            zip(
                SIGNALS,
                (scores[-1] - scores[:-1]) * (unit := shares_of(state, signals.recent.events[user])[1] / LOGITS),
                strict=True,
            )
        )
        parts["taste"] -= unit * scores[-1]
        combine(state, user, items, tastes, expected := scores[-1])
        parts["taste"] += expected
        rising = are_rising(state.signals.trending, items)
        repeats, transitions = signals.part("repeats"), np.array(shares) * by_age
        pairs = np.array([find(repeats.part("by_user"), user, item) for item in items.tolist()], int)
        uses = np.where(pairs < 0, 0, repeats.counts[pairs, COUNT])
        return SignalParts(expected, parts, np.array(recent, np.uint32), transitions, rising, uses)

    def influence(self) -> dict[str, float]:
        gains = np.maximum(self.state.influence, 0)
        gains = gains if self.state.sequence.status[sequence.IN_USE] else gains[:-1]
        return dict(zip(SIGNALS, (gains / gains.sum()).round(3).tolist(), strict=False)) if gains.any() else {}
