"""What a simulation measured."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from palate.kernels.arrays import Floats, Ints
from palate.metrics.intervals import mean_with_interval
from palate.metrics.tabular import Tabular


class Trace(NamedTuple):
    """One run: the totals of each stretch of steps."""

    reward: Floats
    regret: Floats
    seconds: Floats


@dataclass(frozen=True, repr=False)
class Simulation(Tabular):
    """The result of `palate.simulate`. A figure's 95% interval over runs is in `<name>_low` and `<name>_high`.

    `table` has a row for each policy, and `runs` one for each policy and run. `curves` has a row for each policy
    and checkpoint: `regret` and `seconds` up to that `step`, and `mean_reward` since the checkpoint before.
    `setup` says what was simulated.
    """

    curves: pl.DataFrame
    runs: pl.DataFrame
    setup: dict[str, Any]


def summarise(traces: dict[str, list[Trace]], checkpoints: Ints, setup: dict[str, Any]) -> Simulation:
    steps, table, curves, runs = int(checkpoints[-1]), [], [], []
    for policy, each in traces.items():
        reward, regret, seconds = (np.array(part) for part in zip(*each, strict=True))
        totals = {"seconds": seconds.sum(1), "regret": regret.sum(1), "mean_reward": reward.sum(1) / steps}
        runs.append(pl.DataFrame({"policy": policy, "run": range(1, len(each) + 1), **totals}))
        table.append(
            {"policy": policy, "steps": steps, "seconds": totals["seconds"].mean()}
            | mean_with_interval("regret", totals["regret"])
            | mean_with_interval("mean_reward", totals["mean_reward"])
        )
        curve = (
            {"policy": policy, "step": checkpoints, "seconds": seconds.cumsum(1).mean(0)}
            | mean_with_interval("regret", regret.cumsum(1))
            | mean_with_interval("mean_reward", reward / np.diff(checkpoints, prepend=0))
        )
        curves.append(pl.DataFrame(curve))
    return Simulation(pl.DataFrame(table).fill_nan(None), pl.concat(curves).fill_nan(None), pl.concat(runs), setup)
