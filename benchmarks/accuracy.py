"""The batch models with their defaults."""

import warnings
from typing import Any

import palate
from benchmarks.common import data_path, dataset, print_table

RATING = "bias als bpmf sgd svdpp fm tensor learned-knn item-knn user-knn pmf nmf svd".split()  # noqa: SIM905
RANKING = "popularity bayes-mf ials rank-als ease bpr tfmap item-knn user-knn svd nmf xclimf".split()  # noqa: SIM905


def table(title: str, names: list[str], metric: str, cases: dict[str, tuple[Any, float | None]]) -> None:
    splits = {label: ([palate.split(events)], threshold) for label, (events, threshold) in cases.items()}

    def row(name: str) -> list[str]:
        results = [
            palate.evaluate(name, split, metric, relevant_from=threshold).table.row(0, named=True)
            for split, threshold in splits.values()
        ]
        seconds = f"{results[0]['fit_seconds']:.1f} + {results[0]['validation_seconds']:.1f}"
        return [f"`{name}`", *(f"{result[metric]:.4f}" for result in results), seconds]

    print_table(title, ["Model", *cases, "ML-1M seconds: fit + validation"], map(row, names))


def ratings() -> None:
    table("RMSE", RATING, "rmse", {name: (dataset(name), None) for name in ("ML-1M", "ML-100K", "Jester")})


def rankings() -> None:
    with warnings.catch_warnings(action="ignore", category=palate.PalateWarning):  # invoices without a customer
        retail = palate.read(data_path("online-retail/online_retail.csv.gz"), skip_bad_rows=True)
    cases: dict[str, tuple[Any, float | None]] = {
        "ML-1M": (dataset("ML-1M"), 4),
        "ML-100K": (dataset("ML-100K"), 4),
        "Jester": (dataset("Jester"), 5),
        "Last.fm": (palate.read(data_path("lastfm/user_artists.dat")), None),
        "Online Retail": (retail, None),
    }
    table("NDCG@10", RANKING, "ndcg@10", cases)


def coat() -> None:
    train, test = data_path("coat/self-selected.csv"), data_path("coat/random.csv")
    names = ["bias", "als", "sgd", "fm", "fm:solver=als"]
    plain, weighted = (palate.evaluate(names, test, "rmse", train=train, weighted=w).table for w in (False, True))
    rows = [
        (f"`{name}`", f"{a:.3f}", f"{b:.3f}") for name, a, b in zip(names, plain["rmse"], weighted["rmse"], strict=True)
    ]
    print_table("RMSE on Coat's randomly shown items", ["Model", "Unweighted", "Weighted by 1 / propensity"], rows)


def click_logs() -> None:
    train, test = (data_path(f"yandex-clicks/{part}.jsonl.gz") for part in ("train", "test"))
    found = palate.click_models(train, test).table
    rows = ((f"`{model}`", f"{value:.3f}") for model, value in found.select("model", "log_likelihood").rows())
    print_table("Click models on the Yandex sample", ["Model", "Log-likelihood a result"], rows)
