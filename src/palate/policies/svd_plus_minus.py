"""SVD+- (Guillou 2016, algorithm 10): clicks and skips are features of the user, in a machine fitted to ratings.

C_us = (clicks − skips of item s) / all the user's clicks and skips
"""

from palate.kernels.arrays import Floats
from palate.policies.list_machine import Evidence, ListMachine
from palate.settings import choice, setting


class SVDPlusMinus(ListMachine):
    """SVD++ with a sign for each item that the user was shown. It learns nothing without ratings."""

    name = "svd-plus-minus"
    traced = True

    level: float = setting(4.0, 0, 5, search=(1, 5))
    user_bias: bool = choice(True, False)

    def targets(self, evidence: Evidence) -> tuple[Floats, Floats]:
        return evidence.rated, evidence.rated * evidence.stars
