"""Whether a new sequence model adds anything. For a while, a copy of the blend learns the same visits without it."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.jit import inline, kernel
from palate.policies.auto.blend import Blend, copy_blend

_VISITS = 5000
_LEAST_GAIN = 0.02  # in the logarithm of a chosen item's chance
RUNNING, VISITS, GAIN = range(3)


class Ablation(NamedTuple):
    blend: Blend
    sums: Floats  # [whether it is running, its visits, their gains]. A gain weighs by its number, as both still learn


def new_ablation(blend: Blend) -> Ablation:
    return Ablation(blend, np.zeros(3))


@kernel
def begin(ablation: Ablation, blend: Blend) -> None:
    copy_blend(blend, ablation.blend)
    ablation.sums[RUNNING], ablation.sums[VISITS], ablation.sums[GAIN] = 1, 0, 0


@inline
def note_gain(ablation: Ablation, gain: float) -> bool:
    """Returns whether it has seen enough."""
    ablation.sums[VISITS] += 1
    ablation.sums[GAIN] += ablation.sums[VISITS] * gain
    return bool(ablation.sums[VISITS] >= _VISITS)


@kernel
def conclude(ablation: Ablation, blend: Blend) -> bool:
    """Whether the model is of use. If not, the copy takes the blend's place."""
    sums = ablation.sums
    sums[RUNNING], helps = 0, sums[GAIN] > _LEAST_GAIN * sums[VISITS] * (sums[VISITS] + 1) / 2
    if not helps:
        copy_blend(ablation.blend, blend)
    return bool(helps)
