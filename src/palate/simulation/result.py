"""What a simulation measured."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from palate.kernels.arrays import Floats, Ints
from palate.metrics.definitions import gini
from palate.metrics.intervals import difference_frame, mean_with_interval
from palate.metrics.tabular import Tabular

HIGHER_IS_BETTER = {
    "regret": False,
    "mean_reward": True,
    "click_rate": True,
    "abandonment": False,
    "err@5": True,
    "ndcg@5": True,
}
_CUMULATIVE = ("seconds", "regret")  # the other figures are means over steps


class Run(NamedTuple):
    sums: dict[str, Floats]  # for `seconds` and each figure, its total over each stretch of steps
    outcome: dict[str, float]  # figures of the whole run
    shown: Ints  # by item


@dataclass(frozen=True, repr=False)
class Simulation(Tabular):
    """The result of `palate.simulate`. A figure's 95% interval over runs is in `<name>_low` and `<name>_high`.

    `table` has a row for each policy, and `runs` one for each policy and run. `curves` has a row for each policy
    and checkpoint, which for lists is a round: `regret` and `seconds` up to that `step`, and each other figure as a
    mean since the checkpoint before. `exposure` says how often each policy had each item `shown` in the mean run.
    `setup` says what was simulated. `differences` compares every two policies, run by run.
    """

    curves: pl.DataFrame
    runs: pl.DataFrame
    exposure: pl.DataFrame
    setup: dict[str, Any]

    @property
    def differences(self) -> pl.DataFrame:
        """A row for each `metric` and two policies: the `difference` of `policy` less `baseline`, with its interval."""
        runs, rows = self.runs.partition_by("policy", maintain_order=True), []
        for metric in filter(self.runs.columns.__contains__, HIGHER_IS_BETTER):
            for first, second in itertools.combinations(runs, 2):
                gaps = (second[metric].cast(float) - first[metric].cast(float)).to_numpy()
                names = {"metric": metric, "policy": second["policy"][0], "baseline": first["policy"][0]}
                rows.append(names | mean_with_interval("difference", gaps))
        return difference_frame(rows, "policy")


def _by_run_and_stretch(runs: list[Run], name: str, checkpoints: Ints) -> tuple[Floats, Floats]:
    sums = np.array([run.sums[name] for run in runs])
    if name in _CUMULATIVE:
        return sums.sum(1), sums.cumsum(1)
    steps = np.broadcast_to(np.diff(checkpoints, prepend=0), sums.shape)
    if name == "mean_reward":  # a visit with nothing to show has no rating
        steps = steps - np.array([run.sums.get("unserved", np.zeros(1)) for run in runs])
    with np.errstate(invalid="ignore"):
        return sums.sum(1) / steps.sum(1), sums / steps


def summarise(played: dict[str, list[Run]], checkpoints: Ints, items: pl.Series, setup: dict[str, Any]) -> Simulation:
    table, curves, runs, exposure = (list[pl.DataFrame]() for _ in range(4))
    for policy, each in played.items():
        row: dict[str, Any] = {"policy": policy, "steps": int(checkpoints[-1])}
        curve: dict[str, Any] = {"policy": policy, "step": checkpoints}
        if "rounds" in setup:
            curve["round"] = range(1, len(checkpoints) + 1)
        figures = {}
        for name in each[0].sums:
            figures[name], over_time = _by_run_and_stretch(each, name, checkpoints)
            curve |= mean_with_interval(name, over_time)
        figures["coverage"], figures["gini"] = np.transpose([[np.mean(run.shown > 0), gini(run.shown)] for run in each])
        figures |= {name: np.array([run.outcome[name] for run in each]) for name in each[0].outcome}
        for name, values in figures.items():
            row |= mean_with_interval(name, values)
        by_run = {"policy": policy, "run": range(1, len(each) + 1)} | figures
        shown = {"policy": policy, "item": items, "shown": np.mean([run.shown for run in each], axis=0)}
        for frames, columns in (table, [row]), (curves, curve), (runs, by_run), (exposure, shown):
            frames.append(pl.DataFrame(columns).drop("^seconds_.*$").fill_nan(None))
    return Simulation(pl.concat(table), pl.concat(curves), pl.concat(runs), pl.concat(exposure), setup)
