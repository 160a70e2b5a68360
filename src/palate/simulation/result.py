"""What a simulation measured."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from palate.kernels.arrays import Floats, Ints
from palate.metrics.intervals import mean_with_interval
from palate.metrics.tabular import Tabular

Trace = dict[str, Floats]
"""One run: for `seconds` and each figure, its total over each stretch of steps."""

_CUMULATIVE = ("seconds", "regret")  # the other figures are means over steps


@dataclass(frozen=True, repr=False)
class Simulation(Tabular):
    """The result of `palate.simulate`. A figure's 95% interval over runs is in `<name>_low` and `<name>_high`.

    `table` has a row for each policy, and `runs` one for each policy and run. `curves` has a row for each policy
    and checkpoint, which for lists is a round: `regret` and `seconds` up to that `step`, and each other figure as a
    mean since the checkpoint before.
    `setup` says what was simulated.
    """

    curves: pl.DataFrame
    runs: pl.DataFrame
    setup: dict[str, Any]


def summarise(traces: dict[str, list[Trace]], checkpoints: Ints, setup: dict[str, Any]) -> Simulation:
    steps, (table, curves, runs) = int(checkpoints[-1]), (list[pl.DataFrame]() for _ in range(3))
    for policy, each in traces.items():
        row: dict[str, Any] = {"policy": policy, "steps": steps}
        curve: dict[str, Any] = {"policy": policy, "step": checkpoints}
        by_run: dict[str, Any] = {"policy": policy, "run": range(1, len(each) + 1)}
        if "rounds" in setup:
            curve["round"] = range(1, len(checkpoints) + 1)
        for name in each[0]:
            sums, cumulative = np.array([trace[name] for trace in each]), name in _CUMULATIVE
            by_run[name] = sums.sum(1) / (1 if cumulative else steps)
            row |= mean_with_interval(name, by_run[name])
            curve |= mean_with_interval(name, sums.cumsum(1) if cumulative else sums / np.diff(checkpoints, prepend=0))
        for frames, columns in (table, [row]), (curves, curve), (runs, by_run):
            frames.append(pl.DataFrame(columns).drop("^seconds_.*$"))
    return Simulation(pl.concat(table).fill_nan(None), pl.concat(curves).fill_nan(None), pl.concat(runs), setup)
