"""Attributes, context, onboarding, reasons and rankers."""

import functools
from typing import Any

import numpy as np
import polars as pl

import palate
from benchmarks.common import data_path, dataset, film_tables, print_table
from palate.data.tables import Features
from palate.metrics.intervals import mean_with_interval


def interval(samples: Any, form: str = ".3f") -> str:
    mean, _, high = mean_with_interval("", np.array(samples)).values()
    return f"{mean:{form}} ± {high - mean:{form.lstrip('+')}}"


def shuffled(table: Features) -> Features:
    rows = list(table.rows.values())
    return Features(dict(zip(table.rows, np.random.default_rng(0).permutation(rows), strict=True)), table.kinds)


def tables() -> None:
    def row(name: str, rounds: int, runs: int, history: float = 0) -> list[object]:
        given = film_tables(name)
        run = functools.partial(
            palate.simulate, dataset(name), protocol="open", rounds=rounds, runs=runs, history=history
        )
        none, real, useless = (run(**own).runs for own in ({}, given, {k: shuffled(t) for k, t in given.items()}))
        cells = [f"{own['click_rate'].mean():.3f} ({own['err@5'].mean():.3f})" for own in (none, real)]
        gains = [interval(own["click_rate"] - none["click_rate"], "+.3f") for own in (real, useless)]
        return [f"{name}, {rounds} rounds" + f", history {history}" * bool(history), runs, *cells, *gains]

    cases = [("ML-1M", 5, 20), ("ML-1M", 30, 6), ("ML-1M", 30, 2, 0.05), ("ML-100K", 30, 10), ("ML-100K", 30, 10, 0.05)]
    headings = ["", "Runs", "No tables", "With tables", "Gain", "Gain if shuffled"]
    print_table("`open`: click rate (ERR@5)", headings, (row(*case) for case in cases))


def new_users() -> None:
    parts, models = [palate.split(dataset("ML-1M"), "users", test=0.1)], ["popularity", "demographic", "bayes-mf"]
    table = palate.evaluate(models, parts, "ndcg@10", relevant_from=4, users=film_tables("ML-1M")["users"]).table
    print_table(
        "A tenth of the users held out", ["Model", "NDCG@10"], ((m, f"{v:.4f}") for m, v in table[:, :2].rows())
    )


def context() -> None:
    def row(name: str, parts: Any, plain: str, rich: str) -> list[str]:
        result = palate.evaluate([plain, rich], parts, "rmse")
        gap, _, high = result.differences.row(0)[3:]
        return [name, f"`{rich}`", *(f"{rmse:.4f}" for rmse in result.table["rmse"]), f"{gap:+.4f} ± {high - gap:.4f}"]

    columns = ["Time", "Location", "Companion"]
    visits = palate.split(palate.read(data_path("depaulmovie/ratings.txt"), context=columns), "k-fold")
    latest = [palate.split(data_path("ml-1m/latest-ratings.dat.gz"))]
    rows = [
        row("DePaulMovie, 5 folds", visits, "fm:context=none", f"fm:context={'+'.join(columns)}"),
        row("The same", visits, "tensor:context=none", f"tensor:context={'+'.join(columns)}"),
        row("ML-1M's last 200,042 ratings", latest, "fm", "fm:drift=8"),
    ]
    print_table("RMSE with context and time", ["Data", "Model", "Without", "With", "Difference"], rows)


def viewed() -> None:
    """The next film that a user rates, given the last as the one being viewed."""
    events = palate.read(data_path("ml-100k/u.data")).sort("time", maintain_order=True)
    last = events.with_row_index().group_by("user", maintain_order=True).tail(2)
    engine = palate.Engine(policy="bayes-mf")
    engine.import_events(events.with_row_index().filter(~pl.col("index").is_in(last["index"].implode())).drop("index"))
    pairs = last.group_by("user", maintain_order=True).agg("item").rows()

    def hits(known: bool, told: bool) -> str:
        options = [{"context": {"item": seen}} if told else {"exclude": [seen]} for _, (seen, _) in pairs]
        lists = (
            engine.recommend(user if known else None, **own) for (user, _), own in zip(pairs, options, strict=True)
        )
        return f"{np.mean([then in slate.items for (_, (_, then)), slate in zip(pairs, lists, strict=True)]):.3f}"

    rows = [[name, hits(known, False), hits(known, True)] for name, known in (("A user", True), ("A visitor", False))]
    print_table("The next film is in the top 10, on ML-100K", ["For", "Without", "With the viewed item"], rows)


def onboarding() -> None:
    train, test = palate.split(dataset("Jester"), "users", test=0.1)
    rng, jokes = np.random.default_rng(0), train["item"].unique().sort().to_list()
    fixed = list(rng.choice(jokes, 30, replace=False))
    allowed = [joke for joke in jokes if joke not in fixed]
    best = (
        train.filter(pl.col("item").is_in(allowed))
        .group_by("item")
        .agg(pl.mean("rating"))
        .top_k(5, by="rating")["item"]
        .to_list()
    )
    methods = {
        "`onboard`": lambda engine: engine.onboard(k=5, exclude=fixed)["item"],
        "5 at random": lambda engine: rng.choice(allowed, 5, replace=False),
        "The 5 best rated": lambda engine: best,
        "None": lambda engine: [],
    }
    errors = {}
    for name, ask in methods.items():
        engine, errors[name] = palate.Engine(policy="bayes-mf:exploration=0", objective="rating"), []
        engine.import_events(train)
        for (user,), own in test.group_by("user", maintain_order=True):
            ratings = dict(own.select("item", "rating").rows())
            for joke in ask(engine):
                engine.record(user, joke, ratings[joke])
            slate = engine.recommend(user, 30, candidates=fixed)
            errors[name].append(palate.metrics.rmse([ratings[joke] for joke in slate.items], slate.scores))
    rows = [
        (name, f"{np.mean(own):.3f}", interval(np.subtract(own, errors["`onboard`"]), "+.3f"))
        for name, own in errors.items()
    ]
    print_table(
        "Jester: mean RMSE of a held-out user, on 30 other jokes", ["Questions", "RMSE", "Less `onboard`'s"], rows
    )


def reasons() -> None:
    """Each store is imported afresh, without one past item of each of 200 users."""
    liked, rng = dataset("ML-1M").filter(pl.col("rating") >= 4), np.random.default_rng(0)

    def store(without: list[tuple[str, str]]) -> palate.Engine:
        gone = pl.DataFrame(without, {"user": pl.String, "item": pl.String}, orient="row")
        engine = palate.Engine(policy="bayes-mf:exploration=0")
        engine.import_events(liked.join(gone, ["user", "item"], "anti", maintain_order="left"))
        return engine

    whole, users = store([]), rng.choice(liked["user"].unique().sort(), 200, replace=False).tolist()
    slates = {user: whole.recommend(user, 1, explain=True) for user in users}
    named = [(user, next(r["items"][0] for r in s.reasons[0] if r["kind"] == "history")) for user, s in slates.items()]
    other = [(user, rng.choice(liked.filter(user=user)["item"])) for user in users]
    falls = [
        np.array([s.scores[0] - engine.recommend(user, candidates=s.items).scores[0] for user, s in slates.items()])
        for engine in (store(named), store(other))
    ]
    row = [*map(interval, falls), f"{np.mean(falls[0] > falls[1]):.0%}"]
    print_table(
        "The fall in the first item's score", ["Without the named item", "A random one", "Users with more"], [row]
    )


def rankers() -> None:
    files, names = [data_path(f"ltr/rank.{part}") for part in ("train", "test")], list(palate.rankers.base.RANKERS)
    tables = [palate.rankers.compare(names, *files, seed=seed).table for seed in range(3)]
    rows = [[f"`{name}`", *(f"{table['ndcg@10'][at]:.3f}" for table in tables)] for at, name in enumerate(names)]
    print_table("NDCG@10 on LightGBM's example", ["Ranker", "Seed 0", "1", "2"], rows)


def reranking() -> None:
    train, test = (part.filter(pl.col("rating") >= 4).drop("rating") for part in palate.split(dataset("ML-100K")))
    (past, later), given = palate.split(train, seed=1), film_tables("ML-100K")
    liked = dict(test.group_by("user").agg("item").rows())

    def row(name: str) -> list[str]:
        early, model = (palate.models.base.MODELS[name]().fit(events) for events in (past, train))
        ranker = palate.rankers.LambdaMART().fit(palate.rankers.candidates(early, outcomes=later, **given))
        rows = palate.rankers.candidates(model, list(liked), **given)
        lists = (own.group_by("user").agg("item").rows() for own in (rows, ranker.rank(rows)))
        return [
            f"`{name}`",
            *(f"{np.mean([palate.metrics.ndcg(i, liked[u], k=10) for u, i in own]):.3f}" for own in lists),
        ]

    print_table(
        "NDCG@10 on ML-100K", ["50 candidates from", "As they are", "Reranked"], map(row, ("popularity", "ials"))
    )
