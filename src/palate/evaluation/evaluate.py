"""`palate.evaluate`: models on held-out events."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from palate.data.limits import MAX_RATING
from palate.data.matrix import has_ratings, require_ratings
from palate.data.read import chosen, read
from palate.data.split import allows_repeats, split
from palate.data.table import warn
from palate.data.tables import Features, read_tables
from palate.errors import DataError, SettingError, brief
from palate.evaluation.measure import Ranking, Shares, in_training, rating_shares
from palate.evaluation.metric_names import ERRORS, Metric, parse_metric
from palate.evaluation.result import Evaluation, summarise
from palate.evaluation.served import SERVED
from palate.kernels.threads import workers
from palate.models import Model
from palate.models.base import MODELS, context_of
from palate.models.fitted import Fitted
from palate.settings import labelled, number, parse_spec

_SESSION = "session "  # starts the id of a test session, whose number may also be that of a user in training


def evaluate(
    models: Sequence[str | Model] | str | Model,
    test: Any,
    metrics: Sequence[str] | str | None = None,
    *,
    train: Any = None,
    items: Any = None,
    users: Any = None,
    kinds: Mapping[str, str] | None = None,
    relevant_from: float | None = None,
    weighted: bool = False,
    repeats: str = "never",
    recent: Any = None,
    sessions: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
) -> Evaluation:
    """Measure fitted models on `test`, or with `train` fit a copy of each model or SPEC first.

    `test` may also be a list of `(train, test)` pairs, such as a k-fold split gives; their users are pooled.
    Ranking metrics rank every item that a user has no training event with. For them, `relevant_from` keeps only
    the ratings of that much or more, in both parts, as positives of equal gain. With `weighted`, fits and errors
    weigh each rating by 1 over its `propensity`, in whichever part has that column.

    `items` and `users` are tables of attributes for the fits, and `kinds` overrides the kind of some. If no test item
    has a training event, the test items are ranked among themselves.

    With `repeats="always"`, a user's own items are ranked too. `recent` are events between the training and the test:
    a model is told them when it ranks, and does not learn from them. With `sessions`, each user of `test` is a
    stranger, whose last event is to be found from their earlier ones.
    """
    contestants = labelled(models, as_model, "model")
    if relevant_from is not None:
        relevant_from = number("relevant_from", relevant_from, -MAX_RATING, MAX_RATING)
    pairs = test if isinstance(test, list) and test and train is None else [(train, test)]
    context = context_of(contestants.values())
    parts = [
        (past if past is None else read(past, context=context), chosen(read(now, context=context)))
        for past, now in pairs
    ]
    if sessions and (recent is not None or len(parts) > 1):
        raise SettingError("Sessions take one test set, and hold their own recent events.")
    if sessions:
        recent, targets = split(parts[0][1].with_columns(user=_SESSION + pl.col("user")), "last-item")
        parts = [(parts[0][0], targets)]
    elif recent is not None:
        recent = read(recent)
    if metrics is None:
        metrics = ["rmse", "ndcg@10"] if has_ratings(parts[0][1]) else ["ndcg@10", "recall@10"]
    wanted = [parse_metric(label) for label in dict.fromkeys([metrics] if isinstance(metrics, str) else metrics)]
    if not wanted:
        raise SettingError("Give at least one metric.")
    if weighted and not any(part is not None and "propensity" in part for part in parts[0]):
        raise DataError("Weighting needs a `propensity` column. Name it with --propensity-column (propensity=).")

    tables = read_tables(users, items, kinds)
    trial = Trial(wanted, tables, relevant_from, weighted, seed, threads, progress, recent, allows_repeats(repeats))
    facts, shares = {}, {}
    for label, model in contestants.items():
        folds = [trial.run(model, *part) for part in parts]
        facts[label] = _pooled([fold[0] for fold in folds])
        shares[label] = {name: pl.concat(fold[1][name] for fold in folds) for name in folds[0][1]}
        if missing := [metric.label for metric in wanted if metric.label not in shares[label]]:
            warn(f"{label} ranks items and predicts no ratings, so it has no {' or '.join(missing)}.")
    setup = {
        "test_rows": sum(len(part[1]) for part in parts),
        "folds": len(parts),
        "split": None,  # its name, where the caller knows it
        "seed": seed,
        "held_out_items": any(m.ranks for m in wanted) and _held_out_items(model, *parts[0]) is not None,
        "metrics": [m.label for m in wanted],
    }
    return summarise(
        facts, shares, wanted, setup | {"relevant_from": relevant_from, "weighted": weighted, "repeats": repeats}
    )


@dataclasses.dataclass
class Trial:
    """How each model is fitted and measured."""

    metrics: list[Metric]
    tables: tuple[Features, Features]
    relevant_from: float | None
    weighted: bool
    seed: int
    threads: int | None
    progress: bool
    recent: pl.DataFrame | None
    repeats: bool

    def run(
        self, model: Model, train: pl.DataFrame | None, test: pl.DataFrame
    ) -> tuple[dict[str, Any], dict[str, Shares]]:
        by_rating = [metric for metric in self.metrics if not metric.ranks]
        by_rank = [metric for metric in self.metrics if metric.ranks]
        fits, shares = list[tuple[Fitted, pl.DataFrame]](), dict[str, Shares]()
        if by_rating:
            require_ratings(test, by_rating[0].label)
            useless = model.learns_from == "events" or not model.predicts
            if not (useless and by_rank and all(metric.name in ERRORS for metric in by_rating)):
                fits.append((self._fit(model, train), test))
                shares |= rating_shares(*fits[0], by_rating, self.weighted and "propensity" in test)
        if by_rank:
            among = _held_out_items(model, train, test)
            if self.relevant_from is not None:
                # A model that can do without ratings gets bare positives; the others need their values.
                train = None if train is None else self._positives(train, keep=model.learns_from == "ratings")
                test = self._positives(test, keep=False)
            if not fits or (self.relevant_from is not None and train is not None):
                fits.append((self._fit(model, train), test))
            with workers(self.threads) as spread:
                shares |= Ranking(fits[-1][0], test, among, self.recent, self.repeats).shares(by_rank, spread)
        return _facts(fits), shares

    def _positives(self, events: pl.DataFrame, keep: bool) -> pl.DataFrame:
        require_ratings(events, "--relevant-from")
        positives = events.filter(pl.col("rating") >= self.relevant_from)
        if positives.is_empty():
            raise DataError(f"One part has no rating of {self.relevant_from:g} or more. Lower --relevant-from.")
        return positives.drop(["kind"] if keep else ["kind", "rating"], strict=False)

    def _fit(self, model: Model, train: pl.DataFrame | None) -> Fitted:
        if train is None:
            return model._fitted
        weighted = self.weighted and "propensity" in train
        if weighted and not (model.takes_weights and has_ratings(train)):
            warn(f"{model.name} takes no weights, so it was fitted without them.")
            weighted = False
        options: dict[str, Any] = {"weighted": weighted, "seed": self.seed, "threads": self.threads}
        if model.takes_tables:
            options |= {"users": self.tables[0], "items": self.tables[1]}
        return dataclasses.replace(model).fit(train, progress=self.progress, **options)._fitted


def _met(fitted: Fitted, side: str) -> pl.Series:
    """The users or the items that had an event."""
    if side == "user":
        return fitted.users.filter(np.diff(fitted.seen.starts)[:-1] > 0)
    return fitted.items.filter(np.bincount(fitted.seen.columns, minlength=len(fitted.items)) > 0)


def _held_out_items(model: Model, train: pl.DataFrame | None, test: pl.DataFrame) -> pl.Series | None:
    """The test's items, if training has none of them."""
    items, met = test["item"].unique().sort(), _met(model._fitted, "item") if train is None else train["item"]
    return None if items.is_in(met.implode()).any() else items


def _facts(fits: list[tuple[Fitted, pl.DataFrame]]) -> dict[str, Any]:
    fitted, test = fits[0]
    warm = test["user"].is_in(_met(fitted, "user").implode()) & test["item"].is_in(_met(fitted, "item").implode())
    return {
        **{name: sum(fit.summary[name] for fit, _ in fits) for name in ("fit_seconds", "validation_seconds")},
        "cold_rows": int((~warm).sum()),
        "repeated_rows": int(in_training(fitted, test).sum()),
        "settings": "; ".join(dict.fromkeys(fit.summary["spec"] for fit, _ in fits)),
    }


def _pooled(folds: list[dict[str, Any]]) -> dict[str, Any]:
    """Seconds a fold, rows in all, and the settings chosen most often."""
    pooled = {name: sum(fold[name] for fold in folds) for name in folds[0] if name != "settings"}
    pooled |= {name: total / len(folds) for name, total in pooled.items() if name.endswith("seconds")}
    return pooled | {"settings": collections.Counter(fold["settings"] for fold in folds).most_common(1)[0][0]}


def as_model(given: Any) -> tuple[str, Model]:
    if isinstance(given, str):
        return given, parse_spec(given, "model", MODELS | SERVED)
    if not isinstance(given, Model):
        raise SettingError(
            f"{brief(given)} is not a model. Give a name such as 'als', or one such as palate.models.ALS()."
        )
    return given.spec, given
