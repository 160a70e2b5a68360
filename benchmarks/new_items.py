"""Films held out whole and ranked among themselves, beside LightFM and cmfrec.

The peers get the traits that Palate reads from the same table. Their settings are chosen on another split.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse
from cmfrec import CMF_implicit
from lightfm import LightFM

import palate
from benchmarks.common import dataset, film_tables, print_table
from palate.data.ids import rows_of
from palate.models.encoding import encode

SEEDS, TUNING_SEED = range(3), 99


def lightfm(liked: Any, known: Any, new: Any, factors: int, penalty: float, epochs: int) -> Any:
    known = scipy.sparse.hstack([known, scipy.sparse.eye(known.shape[0])], "csr", np.float32)
    model = LightFM(factors, loss="warp", item_alpha=penalty, random_state=0)
    model.fit(liked, item_features=known, epochs=epochs, num_threads=2)
    traits = slice(new.shape[1])
    return model.user_embeddings @ (new @ model.item_embeddings[traits]).T + new @ model.item_biases[traits]


def cmfrec(liked: Any, known: Any, new: Any, factors: int, penalty: float, weight: float) -> Any:
    model = CMF_implicit(factors, lambda_=penalty, w_item=weight, nthreads=2).fit(liked, I=known.toarray())
    return model.A_ @ np.array([model.item_factors_cold(I=row) for row in new.toarray()]).T


PEERS = {
    "LightFM, WARP": (lightfm, [(32, 64), (1e-5, 1e-4), (5, 15)]),
    "cmfrec, implicit": (cmfrec, [(32,), (10.0, 100.0), (1.0, 10.0, 100.0)]),
}


def judge(seed: int, scorer: Callable[..., Any], *settings: Any) -> float:
    parts, table = palate.split(dataset("ML-1M"), "items", test=0.1, seed=seed), film_tables("ML-1M")["items"]
    users, (old, new) = dataset("ML-1M")["user"].unique().sort(), (part["item"].unique().sort() for part in parts)
    train, test = (part.filter(pl.col("rating") >= 4) for part in parts)
    traits = scipy.sparse.csr_matrix(encode(table.of(pl.concat([old, new])), table.kinds).matrix)
    traits = traits[:, traits[: len(old)].getnnz(axis=0) > 0]
    cells = np.ones(len(train)), (rows_of(train["user"], users), rows_of(train["item"], old))
    liked = scipy.sparse.coo_matrix(cells, (len(users), len(old)))
    scores = scorer(liked, traits[: len(old)], traits[len(old) :], *settings)
    lists = dict(zip(users, np.argsort(-scores)[:, :10], strict=True))
    each = test.group_by("user").agg("item").rows()
    return float(np.mean([palate.metrics.ndcg(new[lists[user]].to_list(), own) for user, own in each]))


def row(name: str, values: list[float]) -> list[str]:
    return [name, f"{np.mean(values):.3f}"]


def ours(spec: str, seed: int) -> float:
    parts = [palate.split(dataset("ML-1M"), "items", test=0.1, seed=seed)]
    found = palate.evaluate(spec, parts, "ndcg@10", relevant_from=4, items=film_tables("ML-1M")["items"]).table
    return found["ndcg@10"][0]


def rows() -> Any:
    for spec in "bayes-mf", "content", "content:vectors=topics", "content:vectors=embeddings", "hybrid":
        yield row(f"`{spec}`", [ours(spec, seed) for seed in SEEDS])
    for name, (scorer, grid) in PEERS.items():
        best = max(itertools.product(*grid), key=lambda settings: judge(TUNING_SEED, scorer, *settings))
        yield row(name, [judge(seed, scorer, *best) for seed in SEEDS])
    chance = np.random.default_rng(0).random
    yield row("Random", [judge(seed, lambda liked, _, new: chance((liked.shape[0], new.shape[0]))) for seed in SEEDS])


def held_out() -> None:
    print_table("Among a tenth of ML-1M's films, over three splits", ["Model", "NDCG@10"], rows())
