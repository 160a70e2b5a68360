"""`palate.off_policy`: several policies, on one log."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from palate.data.impressions import read_impressions
from palate.data.limits import MAX_K
from palate.data.table import warn
from palate.data.times import check_time
from palate.engine.checks import check_settings
from palate.engine.engine import Engine, reader_of
from palate.errors import SettingError, unknown
from palate.evaluation.off_policy import estimators
from palate.evaluation.off_policy.logs import FileLog, Logged, StoreLog
from palate.metrics.tabular import Tabular
from palate.policies.base import Policy
from palate.policies.registry import as_policy
from palate.progress import progress_bar
from palate.settings import MAX_SEED, labelled, whole
from palate.store.log import Log
from palate.store.places import is_url, open_log

REWARDS = ("click", "rating")
FEW_ROWS, FEW_REWARDS, UNBALANCED = 100, 10, 0.25  # where overlap counts as poor


@dataclass(frozen=True, repr=False)
class Estimates(Tabular):
    """The result of `palate.off_policy`. `table` has a row for each policy, and `setup` says what the log held.

    `ips`, `snips`, `dm`, `dr` and `replay` estimate the policy's reward for a list, and `logged` is what the log itself
    earned. Each has a 95% interval in `<name>_low` and `<name>_high`. `ess` is the effective sample size, in rows.
    """

    setup: dict[str, Any]


def off_policy(
    log: Any,
    policies: Sequence[str | Policy] | str | Policy,
    *,
    freeze: bool = False,
    positions: int | None = None,
    since: Any = None,
    reward: str = "click",
    placement: str | None = None,
    seed: int = 0,
    progress: bool = True,
    **reading: Any,
) -> Estimates:
    """Estimate what each policy would have earned in place of the one that wrote `log`.

    `log` is a store, an `Engine`, or a file or table of impressions; `reading` chooses a file's columns.
    At each list a policy has learned from all the log before it, or with `freeze` from what came before the first.
    It is assumed that an item's reward depends on its position, and not on the rest of its list.

    Only the first `positions` of each list count, and only lists from the time `since`. A store's `reward` is each
    "click", or each "rating". With a `placement`, only its lists count.
    """
    targets, seed = labelled(policies, _as_target, "policy"), whole("seed", seed, 0, MAX_SEED)
    depth = MAX_K + 1 if positions is None else whole("positions", positions, 1, MAX_K)
    if reward not in REWARDS:
        raise unknown("reward", reward, REWARDS)
    start, rows = None if since is None else check_time(since), []
    with _store(log) as store, progress_bar("Estimating", len(targets), progress) as advance:
        if store and reading:
            raise SettingError(f"A store has no columns to choose, so leave out {next(iter(reading))}.")
        if store:
            logged: Logged = StoreLog(store, start, depth, reward, seed, placement)
        elif placement:
            raise SettingError("Only a store's lists have placements. Filter the file instead.")
        elif reward != "click":
            raise SettingError("A file's reward is a column. Name it with --click-column (click= in Python).")
        else:
            logged = FileLog(_since(read_impressions(log, **reading), start), depth, seed)
        for label, policy in targets.items():
            rows.append({"policy": label} | _figures(logged, policy, bool(freeze)))
            advance(1)
    for row in rows:
        row["poor_overlap"] = _warn_of_overlap(row)
    sizes = {"lists": len(logged.shown.features), "rows": len(logged.shown.items), "items": len(logged.items)}
    setup = sizes | {"unit": logged.unit, "reward": reward, "freeze": bool(freeze), "positions": positions}
    return Estimates(pl.DataFrame(rows).fill_nan(None), setup)


def _as_target(given: Any) -> tuple[str, Policy]:
    policy = as_policy(given)
    check_settings(policy=policy)
    return given if isinstance(given, str) else policy.spec, policy


@contextlib.contextmanager
def _store(source: Any) -> Iterator[Log | None]:
    if isinstance(source, Engine):
        with reader_of(source) as log:
            yield log
    elif is_url(source) or (isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir()):
        with contextlib.closing(open_log(source, create=False)) as log:
            yield log
    else:
        yield None


def _since(rows: pl.DataFrame, start: int | None) -> pl.DataFrame:
    if start is None:
        return rows
    if "time" not in rows or (rows := rows.filter(pl.col("time").to_physical() >= start)).is_empty():
        raise SettingError("No row of the log has a time from --since on. Give an earlier one, or none.")
    return rows


def _figures(logged: Logged, policy: Policy, frozen: bool) -> dict[str, Any]:
    """Replay keeps a row with a chance in proportion to its weight, so those kept are as the policy would have met."""
    shown, luck = logged.shown, np.random.default_rng([logged.seed, 1]).random(len(logged.shown.items))
    bars = luck * shown.propensities / shown.propensities.min()
    target = logged.walk(policy, None, frozen)
    kept = (target if frozen else logged.walk(policy, bars)).chances > bars
    return estimators.weighted(shown, logged.model, target) | estimators.replay(shown, kept) | estimators.logged(shown)


def _warn_of_overlap(row: dict[str, Any]) -> bool:
    signs = [
        f"its effective sample size is {row['ess']:,.0f} rows" * (row["ess"] < FEW_ROWS),
        f"its estimate rests on about {row['effective_rewards']:.0f} rewards"
        * (row["effective_rewards"] < FEW_REWARDS),
        f"its weights average {row['mean_weight']:.2f} where they should average 1"
        * (abs(row["mean_weight"] - 1) > UNBALANCED),
    ]
    if any(signs):
        warn(
            f"Poor overlap: the log seldom shows what {row['policy']} would: {', and '.join(filter(None, signs))}. "
            "The estimates are unclipped, and they and their intervals may be far off. Log more lists, or more random "
            "ones: a store's `explore` sets their share."
        )
    return any(signs)
