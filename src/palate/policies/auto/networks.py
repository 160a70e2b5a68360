"""Installing the sequence models that a store fits for `auto`."""

import numpy as np

from palate.kernels.arrays import Ints, learned_arrays
from palate.models.recurrent.network import LONGEST_READ
from palate.models.recurrent.packing import Unpacked
from palate.policies.auto import ablation, sequence
from palate.policies.auto.visits import close_visits
from palate.policies.bayes_mf.learner import ScanningLearner

FEWEST_EVENTS = 20_000  # from which a store fits a sequence model
_SPARE_SLOTS = 10_000
_READ_AT_ONCE = 1_000_000  # events of the latest users, whose states are made when a fit is installed


class NetworkLearner(ScanningLearner):
    """It meets `UsesNetwork`."""

    def uses_network(self) -> bool:
        return bool(self.state.models.sequence.status[sequence.IN_USE])

    def wants_network(self, events: int, anew: bool = False) -> bool:
        fitted = 0 if anew else self.state.models.sequence.status[sequence.EVENTS]
        return self.policy.sequence and events >= max(FEWEST_EVENTS, 2 * fitted)  # type: ignore[attr-defined]

    def _latest_users(self) -> Ints:
        recent = self.state.signals.recent
        users = np.flatnonzero(recent.events).astype(np.uint32)
        users = users[np.argsort(-recent.seconds[users, 0], kind="stable")][: sequence.MOST_SLOTS]
        return users[np.cumsum(np.minimum(recent.events[users], LONGEST_READ)) <= _READ_AT_ONCE][::-1].copy()

    def _resize_network(self, factors: int, slots: int) -> None:
        empty = sequence.new_sequence(self.state.signals, self.capacity[1], factors, slots)
        arrays = self.arrays() | {f"models.sequence.{path}": array for path, array in learned_arrays(empty).items()}
        arrays |= dict.fromkeys(("visit.query", "strangers_visit.query"), np.zeros(0, np.float32))
        self._allocate([*self.capacity[:-2], factors, slots], arrays)

    def _take_network(self, network: Unpacked, rows: Ints) -> None:
        users = int(self.state.mf.users.rows.used[1])
        self._resize_network(network.Q.shape[1], min(2 * users + _SPARE_SLOTS, sequence.MOST_SLOTS))
        model = self.pinned.models.sequence
        model.weights.flat[:] = network.weights
        model.centre[0] = network.centre
        model.Q[rows] = network.Q
        model.is_fitted[rows] = 1
        model.status[sequence.IN_USE] = 1
        frequent = np.sort(rows[: sequence.MOST_SEARCHED])  # so that a search reads memory in order
        sequence.start_serving(model, self._latest_users(), frequent)

    def install(self, events: int, network: Unpacked | None, rows: Ints, continues: bool) -> None:
        """A first network is then compared with none."""
        if network and self.policy.sequence:  # type: ignore[attr-defined]
            close_visits(self.pinned)
            was_in_use = self.uses_network()
            if continues and not was_in_use:
                self._resize_network(0, 0)
            else:
                self._take_network(network, rows)
                if not was_in_use:
                    ablation.begin(self.pinned.ablation, self.pinned.blend)
        self.state.models.sequence.status[sequence.EVENTS] = events
