"""Metrics for one list or one set of predictions. `palate.evaluate` averages the same definitions over users.

A `ranking` is a list of item ids, best first. `relevant` is a collection of ids, or a mapping from ids to grades,
of which those above 0 are relevant. `k` cuts the ranking, and defaults to its length.
"""

from palate.metrics.single import (
    abandonment,
    auc,
    average_precision,
    dcg,
    err,
    f1,
    hit_rate,
    kendall,
    mae,
    mse,
    ndcg,
    precision,
    recall,
    reciprocal_rank,
    rmse,
    roc_curve,
    spearman,
)

__all__ = [
    "abandonment",
    "auc",
    "average_precision",
    "dcg",
    "err",
    "f1",
    "hit_rate",
    "kendall",
    "mae",
    "mse",
    "ndcg",
    "precision",
    "recall",
    "reciprocal_rank",
    "rmse",
    "roc_curve",
    "spearman",
]
