"""DualMF (Guillou 2016, algorithm 11): one factorization fits both the ratings and the ratings that clicks imply.

implied rating = log₂(1 + 2⁵ (clicks + 0.5) / (clicks + skips + 1))
"""

import numpy as np

from palate.kernels.arrays import Floats
from palate.policies.list_machine import Evidence, ListMachine
from palate.settings import setting


class DualMF(ListMachine):
    """It takes users to click as ERR has them do. `explicit` is μ, the weight of a real rating."""

    name = "dual-mf"

    regularization: float = setting(7.0, 1e-2, search=(1, 50))
    level: float = setting(3.7, 0, 5, search=(1, 5))
    explicit: float = setting(2.0, 0, 1e3, search=(0.5, 20))

    def targets(self, evidence: Evidence) -> tuple[Floats, Floats]:
        explicit = self.explicit * evidence.rated
        return explicit + 1, explicit * evidence.stars + np.log2(1 + 32 * evidence.click_rate)
