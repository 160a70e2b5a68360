"""The last item, session and basket of each user, from the events before it."""

import functools
from typing import Any

import polars as pl

import palate
from benchmarks.common import data_path, print_table

METRICS = {
    "ML-1M": ["ndcg@10"],
    "Beauty": ["ndcg@10"],
    "Diginetica": ["hit-rate@20", "mrr@20"],
    "Ta-Feng": ["recall@10"],
}
_SEQUENCES = {"ML-1M": "sequences/ml-1m.csv.gz", "Beauty": "sequences/beauty.csv.gz"}


@functools.cache
def parts(name: str, input_only: bool = False) -> dict[str, Any]:
    """The arguments of `evaluate`. With `input_only`, each user's last item but one is not trained on."""
    if name == "Diginetica":
        train, test = (palate.read(data_path(f"diginetica/{part}.csv.gz")) for part in ("train", "test"))
        every_tenth = test.filter(pl.col("user").rle_id() % 10 == 0)
        return {"train": train, "test": every_tenth, "sessions": True, "repeats": "always"}
    if name == "Ta-Feng":
        train, test = palate.split(palate.read(data_path("ta-feng/baskets.csv.gz"), time="basket"), "last-basket")
        return {"train": train, "test": test, "repeats": "always"}
    train, test = palate.split(palate.read(data_path(_SEQUENCES[name])), "last-item")
    train, recent = palate.split(train, "last-item") if input_only else (train, None)
    return {"train": train, "test": test, "recent": recent}


def figures(name: str, model: str, input_only: bool = False, tags: bool = False) -> tuple[float, ...]:
    items = data_path("sequences/beauty-items.csv.gz") if tags else None
    table = palate.evaluate(model, metrics=METRICS[name], items=items, progress=False, **parts(name, input_only)).table
    return table.select(METRICS[name]).row(0)


def protocols() -> None:
    def cell(name: str, model: str) -> str:
        return ", ".join(f"{own:.3f}" for own in figures(name, model))

    rows = ([f"`{model}`", *(cell(name, model) for name in METRICS)] for model in ("auto:sequence=false", "auto"))
    headings = (f"{name}: {', '.join(metrics)}" for name, metrics in METRICS.items())
    print_table("A store that has imported all that came before", ["Policy", *headings], rows)


def input_only() -> None:
    rows = (
        [
            f"`{model}`",
            *(f"{figures(name, model, True)[0]:.3f}" for name in _SEQUENCES),
            f"{figures('Beauty', model, True, tags=True)[0]:.3f}",
        ]
        for model in ("sequence", "auto")
    )
    print_table(
        "NDCG@10, with the last item but one as input only", ["Model", *_SEQUENCES, "Beauty, with its tags"], rows
    )
