"""How much the blend counts beside `bayes-mf`, in a store that learns mostly from its own lists.

There the blend sees only what was shown, and what it learns of popularity works against exploring. So it takes over
only as far as it predicts clicks better than the taste alone does.
"""

from palate.kernels.arrays import Floats
from palate.kernels.jit import inline

# Running sums over showings.
SHOWINGS, TASTE, REWARD, TASTE_SQUARED, PRODUCT, REWARD_SQUARED, SQUARED_ERROR = range(7)
SUMS = 7
_MEMORY = 5000  # showings
_FIRST_SHOWINGS = 500  # with no gain, that the measure starts from
_LEAST_GAIN, _FULL_GAIN = 0.02, 0.08  # the shares of the taste's squared error that the blend must save


@inline
def note_showing(sums: Floats, taste: float, predicted: float, reward: float) -> None:
    terms = 1.0, taste, reward, taste * taste, taste * reward, reward * reward, (predicted - reward) ** 2
    for at in range(SUMS):
        sums[at] += terms[at] - sums[at] / _MEMORY


@inline
def proven_share(sums: Floats) -> float:
    """From 0 to 1. The taste is given the best straight line to the rewards."""
    n = max(sums[SHOWINGS], 1.0)
    covariance = max(sums[PRODUCT] - sums[TASTE] * sums[REWARD] / n, 0.0)
    explained = covariance**2 / (sums[TASTE_SQUARED] - sums[TASTE] ** 2 / n + 1e-6)
    error = sums[REWARD_SQUARED] - sums[REWARD] ** 2 / n - explained
    gain = (error - sums[SQUARED_ERROR]) / (error + 1) * n / (n + _FIRST_SHOWINGS)
    return min(max((gain - _LEAST_GAIN) / (_FULL_GAIN - _LEAST_GAIN), 0.0), 1.0)
