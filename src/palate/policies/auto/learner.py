"""`auto` at work. Attributes and embeddings are those of its `bayes-mf`."""

from typing import Any

import numpy as np

from palate.kernels.arrays import Ints, union
from palate.kernels.contract import Scale
from palate.kernels.rows import cells_of
from palate.kernels.scan import VectorQuery
from palate.policies.auto import ablation, parts
from palate.policies.auto.features import BY_TASTE, SIGNALS
from palate.policies.auto.networks import NetworkLearner
from palate.policies.auto.scoring import retrieve_by_signals
from palate.policies.auto.surprises import CLICKS, ERROR
from palate.policies.auto.trials import DRAWN_FROM, find_on_trial
from palate.policies.auto.visits import end_ablation
from palate.policies.bayes_mf import click
from palate.policies.capabilities import Search, SignalPart
from palate.signals import backlog
from palate.signals.age import USERS
from palate.signals.intake import replay
from palate.signals.shortlist import listed

_EVERYTHING = np.zeros(0, np.uint8)


class AutoLearner(NetworkLearner):
    """It meets every protocol of `capabilities` but `UsesContext`: a context is one of its signals."""

    @property
    def mf(self) -> Any:
        return self.pinned.mf

    def fit(self, scale: Scale, sweeps: int = click.IMPORT_SWEEPS) -> None:
        """The import's last events were held back. They follow half of the sweeps, as if they were live."""
        assert self.signal_set
        intake = self.signal_set.pinned
        earlier, later = backlog.held(intake.backlog)
        replay(intake, earlier, True)
        if len(later):
            click.fit(self.mf, scale, sweeps // 2)
            replay(intake, later, False)
            if self.state.ablation.sums[ablation.RUNNING]:
                end_ablation(self.pinned)
        backlog.clear(self.signal_set.state.backlog)
        click.fit(self.mf, scale, sweeps // (2 if len(later) else 1))

    def _fit_placed(self, scale: Scale) -> None:
        self.fit(scale, sweeps=2)

    def _on_trial(self, search: Search, allowed: Ints, items: int) -> Ints:
        """The items from which the list's trial is drawn."""
        rows, luck, seed = np.empty(items, np.uint32), np.empty(items), np.frombuffer(search.seed, np.uint64)[0]
        count = find_on_trial(self.pinned, seed, search.k, search.time, allowed, rows, luck)
        return rows[np.argpartition(-luck[:count], DRAWN_FROM)[:DRAWN_FROM]] if count > DRAWN_FROM else rows[:count]

    def _promising(self, allowed: Ints, items: int) -> Ints:
        """Those among which `trials.add_promising` chooses."""
        showings, users = self.state.models.surprises.by_item, self.state.signals.age.items[:, USERS]
        rows = np.flatnonzero(showings[:items, CLICKS]).astype(np.uint32)
        rows = rows[(showings[rows, ERROR] > 0) & (users[rows] < showings[rows, CLICKS] + 0.5)]
        rows = rows[allowed[rows] > 0] if len(allowed) else rows
        return rows[np.argsort(-showings[rows, ERROR], kind="stable")[:DRAWN_FROM]]

    def retrieve(self, searches: list[Search], items: int) -> list[Ints | None]:
        """The best by taste among the items that are new to the user, and those of the other signals."""
        state, queries, by_signals = self.pinned, dict[int, VectorQuery](), dict[int, Ints]()
        for n, search in enumerate(searches):
            top = search.top
            allowed = _EVERYTHING if top.allowed is None else top.allowed.view(np.uint8)
            retrieve_by_signals(
                state, search.user, search.viewed, search.context, allowed, top.barred.astype(np.uint32)
            )
            if search.is_first:
                by_signals[n] = np.concatenate(
                    [
                        listed(state.work.shortlist),
                        self._on_trial(search, allowed, items),
                        self._promising(allowed, items),
                    ]
                )
                chosen = cells_of(state.signals.pairs, search.user)[0]
                top = top._replace(k=max(top.k, BY_TASTE), barred=union(top.barred, chosen))
            of_popularity, of_factors, of_traits = state.models.taste.work.optimism.tolist()
            if not of_traits:  # that is not in the bounds
                queries[n] = VectorQuery(top, state.models.taste.work.user[0].copy(), (of_popularity, of_factors))
        found = self._scan(queries, items)
        return [
            best if (best := found.get(n)) is None or n not in by_signals else union(best, by_signals[n])
            for n in range(len(searches))
        ]

    def signal_parts(
        self, user: int, viewed: Ints, context: Ints, time: int, placement: int, items: Ints
    ) -> list[list[SignalPart]]:
        return parts.signal_parts(self.pinned, user, viewed, context, time, placement, items)

    def influence(self) -> dict[str, float]:
        """An optional signal is left out while it has no share, but for a sequence model that is in use."""
        gains = np.maximum(self.state.influence, 0)
        gains[-1] *= self.uses_network()
        shares = (gains / (gains.sum() or 1)).round(3).tolist()
        return {
            signal.name: share
            for signal, share in zip(SIGNALS, shares, strict=True)
            if share
            or (signal.name == "sequence" and self.uses_network())
            or (gains.any() and (signal.reason or signal.name == "taste") and not signal.is_optional)
        }
