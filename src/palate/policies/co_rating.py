"""Co-Rating (Liu, Xiang, Zhao and Yang 2010), as the thesis runs it (section 4.4.3).

One factorization fits both the ratings and the click rates, each laid over the same range.
"""

from palate.kernels.arrays import Floats
from palate.policies.list_machine import Evidence, ListMachine
from palate.settings import setting


class CoRating(ListMachine):
    """It assumes no click model. `explicit` is the weight of a real rating."""

    name = "co-rating"

    level: float = setting(2.6, 0, 5, search=(1, 5))
    explicit: float = setting(5.0, 0, 1e3, search=(0.5, 20))

    def targets(self, evidence: Evidence) -> tuple[Floats, Floats]:
        explicit = self.explicit * evidence.rated
        return explicit + 1, explicit * evidence.stars + 1 + 4 * evidence.click_rate
