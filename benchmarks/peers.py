"""Batch models beside their peers on ML-1M, one thread each.

Each side is timed from its own prepared matrix to a fitted model. Palate's validation is not in these times.
"""

import contextlib
import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import cmfrec
import implicit
import irspack
import myfm
import numpy as np
import polars as pl
import scipy.sparse
import surprise
import threadpoolctl

import palate
from benchmarks.common import dataset, print_table
from palate.data.ids import rows_of

HEADINGS = ["Model", "Result", "Seconds", "Peer", "Its result", "Its seconds", "Times faster"]
Result = tuple[float, float]  # the metric, and the seconds to fit


@functools.cache
def parts() -> tuple[pl.DataFrame, pl.DataFrame]:
    """The split, with row numbers `u` and `i` for the peers."""
    events = dataset("ML-1M")
    rows = {name[0]: rows_of(events[name], events[name].unique().sort()).astype(np.int32) for name in ("user", "item")}
    held = np.random.default_rng(0).random(len(events)) < 0.2
    return events.with_columns(**rows).filter(~held), events.with_columns(**rows).filter(held)


def matrix(events: pl.DataFrame, values: Any) -> scipy.sparse.csr_matrix:
    shape = tuple(dataset("ML-1M")[name].n_unique() for name in ("user", "item"))
    return scipy.sparse.csr_matrix((values, (events["u"], events["i"])), shape=shape)


def timed(fit: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return fit(), time.perf_counter() - began


def compare(spec: str, metric: str, peer: str, run: Callable[[], Result]) -> list[str]:
    threshold = None if metric == "rmse" else 4
    ours = palate.evaluate(spec, [parts()], metric, relevant_from=threshold, threads=1).table.row(0, named=True)
    with threadpoolctl.threadpool_limits(1), contextlib.redirect_stdout(sys.stderr):
        value, seconds = run()
    figures = f"{value:.4f}", f"{seconds:.2f}", f"{seconds / ours['fit_seconds']:.1f}"
    return [f"`{spec}`", f"{ours[metric]:.4f}", f"{ours['fit_seconds']:.2f}", peer, *figures]


def rmse(predicted: Any) -> float:
    return palate.metrics.rmse(parts()[1]["rating"], np.clip(predicted, 1, 5))


def with_surprise(model: Any) -> Result:
    train, test = (part.select("u", "i", "rating") for part in parts())
    rows = surprise.Dataset.load_from_df(train.to_pandas(), surprise.Reader()).build_full_trainset()
    _, seconds = timed(lambda: model.fit(rows))
    return rmse([model.predict(user, item).est for user, item, _ in test.iter_rows()]), seconds


def with_cmfrec() -> Result:
    train, test = parts()
    ratings = matrix(train, train["rating"]).tocoo()
    model = cmfrec.CMF(k=30, niter=10, lambda_=0.08, scale_lam=True, nthreads=1, precompute_for_predictions=False)
    _, seconds = timed(lambda: model.fit(ratings))
    return rmse(np.nan_to_num(model.predict(test["u"].to_numpy(), test["i"].to_numpy()), nan=3.6)), seconds


def with_myfm() -> Result:
    users, items = matrix(parts()[0], parts()[0]["rating"]).shape
    X, Z = (
        scipy.sparse.hstack(
            [scipy.sparse.eye(users).tocsr()[part["u"]], scipy.sparse.eye(items).tocsr()[part["i"]]]
        ).tocsr()
        for part in parts()
    )
    model, y = myfm.MyFMRegressor(rank=15, random_seed=0), parts()[0]["rating"].to_numpy()
    _, seconds = timed(lambda: model.fit(X, y, n_iter=100, n_kept_samples=95, group_shapes=[users, items]))
    return rmse(model.predict(Z)), seconds


def ratings() -> None:
    def neighbours(users: bool) -> Any:
        return surprise.KNNBaseline(sim_options={"name": "pearson_baseline", "user_based": users}, verbose=False)

    counterparts = [
        ("sgd", "Surprise SVD, tuned", surprise.SVD(n_epochs=50, lr_all=0.005, reg_all=0.05, random_state=0)),
        ("svdpp", "Surprise SVD++, defaults", surprise.SVDpp(random_state=0, cache_ratings=True)),
        ("nmf", "Surprise NMF, defaults", surprise.NMF(random_state=0)),
        ("item-knn", "Surprise item KNNBaseline, untuned", neighbours(False)),
        ("user-knn", "Surprise user KNNBaseline, untuned", neighbours(True)),
    ]
    cases = [
        ("als", "cmfrec, 30 factors, 10 epochs", with_cmfrec),
        ("bpmf", "myfm, rank 15, 100 epochs", with_myfm),
        *((spec, peer, functools.partial(with_surprise, model)) for spec, peer, model in counterparts),
    ]
    print_table("RMSE beside peers", HEADINGS, (compare(spec, "rmse", *peer) for spec, *peer in cases))


def ranked(fit: Callable[[Any], Any], scores: Callable[[Any], Any]) -> Result:
    train, test = (part.filter(pl.col("rating") >= 4) for part in parts())
    positives = matrix(train, np.ones(len(train), np.float32))
    model, seconds = timed(lambda: fit(positives))
    lists = np.argsort(-np.where(positives.toarray() > 0, -np.inf, scores(model)))[:, :10]
    return np.mean(
        [palate.metrics.ndcg(lists[user], items) for user, items in test.group_by("u").agg("i").rows()]
    ), seconds


def with_implicit(kind: Any, **settings: Any) -> Result:
    def fit(positives: Any) -> Any:
        model = kind(num_threads=1, random_state=0, **settings)
        model.fit(positives, show_progress=False)
        return model

    return ranked(fit, lambda model: model.user_factors @ model.item_factors.T)


def with_irspack(kind: Any, **settings: Any) -> Result:
    return ranked(
        lambda positives: kind(positives, **settings).learn(), lambda model: model.get_score(np.arange(model.n_users))
    )


def rankings() -> None:
    als = {"factors": 64, "iterations": 10, "regularization": 40, "alpha": 2}
    ials = {"n_components": 64, "train_epochs": 10, "alpha0": 0.3, "reg": 0.01, "n_threads": 1}
    bpr = {"factors": 64}
    cases = [
        (
            "ials",
            "implicit ALS, 64 factors, 10 epochs",
            lambda: with_implicit(implicit.als.AlternatingLeastSquares, **als),
        ),
        ("ials", "irspack iALS, 64 factors, 10 epochs", lambda: with_irspack(irspack.IALSRecommender, **ials)),
        ("ease", "irspack EASE, λ 500", lambda: with_irspack(irspack.DenseSLIMRecommender, reg=500)),
        (
            "bpr",
            "implicit BPR, 64 factors, untuned",
            lambda: with_implicit(implicit.bpr.BayesianPersonalizedRanking, **bpr),
        ),
    ]
    print_table("NDCG@10 beside peers", HEADINGS, (compare(spec, "ndcg@10", *peer) for spec, *peer in cases))
