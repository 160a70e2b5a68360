"""The estimates, each a mean over lists, with their 95% intervals.

With w the policy's chance of a logged item at its position over the logged propensity, r the reward and q the model's:

    ips       Σ w r                                  Horvitz and Thompson 1952
    snips     Σ w r / the mean of w                  Swaminathan and Joachims 2015
    dm        the model's value of the policy's list
    dr        dm + Σ w (r − q)                       Dudík, Langford and Li 2011
    replay    the mean r of the rows that it kept    Li, Chu, Langford and Wang 2011
"""

import numpy as np

from palate.evaluation.off_policy.logged_lists import LoggedLists, TargetProbabilities, lists_of
from palate.evaluation.off_policy.rewards import FOLDS, Rewards
from palate.kernels.arrays import Array, Floats

Z = 1.96
FEWEST_REPLAYED = 10  # rows from which replay gives an estimate
Figures = dict[str, float]


def _interval(name: str, values: Array, step: float) -> Figures:
    """For a mean of rare rewards, each of which adds about `step` to one of the `values`.

    A log that happened to hold few of them also understates their variance. So the upper end is Wilson's, and only
    the lower one is the normal approximation's.
    """
    n, mean, lean = len(values), float(values.mean()), Z**2 * step / (2 * len(values))
    half = Z * np.sqrt(values.var() / max(n - 1, 1)) if lean == lean else np.nan
    return {name: mean, f"{name}_low": mean - half, f"{name}_high": mean + lean + np.hypot(half, lean)}


def _step(weights: Floats, rewards: Floats) -> float:
    """Without any weight there is nothing to go by, and so no interval."""
    return (weights @ weights / weights.sum()) * (np.abs(rewards).max() or 1) if weights.any() else np.nan


def _normalised(name: str, shown: LoggedLists, weights: Floats) -> Figures:
    weights = weights / weights.mean() if weights.any() else np.full(len(weights), np.nan)
    mean = np.mean(weights * shown.rewards)
    values = np.bincount(lists_of(shown), mean + weights * (shown.rewards - mean))  # by the delta method
    return _interval(name, values, _step(weights, shown.rewards))


def logged(shown: LoggedLists) -> Figures:
    return _normalised("logged", shown, np.ones(len(shown.rewards)))


def replay(shown: LoggedLists, kept: Floats) -> Figures:
    return _normalised("replay", shown, kept * float(kept.sum() >= FEWEST_REPLAYED)) | {"replayed": int(kept.sum())}


def weighted(shown: LoggedLists, model: Rewards, target: TargetProbabilities) -> Figures:
    lists, weights = lists_of(shown), target.chances / shown.propensities
    step, earned = _step(weights, shown.rewards), weights * shown.rewards
    by_fold = model.weights @ target.design / len(target.direct)
    # The jackknife over folds is for the model's sampling error. No interval can hold its bias.
    half = 2.78 * np.sqrt((FOLDS - 1) * by_fold.var() + target.direct.var() / len(target.direct))  # Student's, of 4
    direct = float(target.direct.mean())
    return (
        _interval("ips", np.bincount(lists, earned), step)
        | _normalised("snips", shown, weights)
        | {"dm": direct, "dm_low": direct - half, "dm_high": direct + half}
        | _interval("dr", target.direct + np.bincount(lists, earned - weights * model.predicted), step)
        | {"ess": _effective(weights), "effective_rewards": _effective(np.abs(earned))}
        | {"mean_weight": float(weights.mean()), "max_weight": float(weights.max())}
    )


def _effective(weights: Floats) -> float:
    """Kish's effective sample size: as many equal weights would give the same precision."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
