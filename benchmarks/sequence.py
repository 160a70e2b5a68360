"""`sequence` and `auto` beside the peers that read order, and what they cost."""

import functools
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
import polars as pl

import palate
from benchmarks.common import dataset, microseconds, print_table
from benchmarks.next_item import parts
from benchmarks.pictures import picture
from benchmarks.stream import events

ROOT = Path(__file__).parents[1]
POLICIES = "bayes-mf", "auto:sequence=false", "auto"
_SASREC_SECONDS = 600
_EVERY = 50  # of Ta-Feng's users. The peer takes about a second for each


def _peer(name: str, frames: list[pl.DataFrame], *more: object) -> list[list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{n}.csv") for n in range(len(frames))]
        for frame, file in zip(frames, files, strict=True):
            frame.write_csv(file)
        command = [ROOT / f"build/{name}/bin/python", ROOT / f"benchmarks/apart/{name}.py", *files, *map(str, more)]
        printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [list(map(float, line.split())) for line in printed.splitlines()]


def beside_sasrec() -> None:
    given = parts("ML-1M", input_only=True)

    def ours(epochs: int | None) -> list[float]:
        began = time.process_time()
        model = palate.models.Sequence(epochs=epochs).fit(given["train"], threads=1)
        seconds = time.process_time() - began
        return [seconds, palate.evaluate(model, given["test"], "ndcg@10", recent=given["recent"]).table["ndcg@10"][0]]

    palate.models.Sequence(epochs=2).fit(given["train"].head(50_000))  # so that compiling is not timed
    curves = {
        "Palate's sequence": [ours(epochs) for epochs in (1, 2, 3, 5, None)],
        "RecTools' SASRec": _peer("sasrec", [given[part] for part in ("train", "recent", "test")], _SASREC_SECONDS),
    }
    rows = (
        [
            name,
            next((f"{spent:.0f}" for spent, ndcg in own if ndcg >= 0.17), f"over {own[-1][0]:.0f}"),
            f"{own[-1][1]:.3f} after {own[-1][0]:.0f} s",
        ]
        for name, own in curves.items()
    )
    print_table("ML-1M's last item, on one thread", ["Model", "CPU seconds to NDCG@10 0.17", "At the end"], rows)
    figure = go.Figure(
        [
            go.Scatter(x=np.array(own)[:, 0], y=np.array(own)[:, 1], name=name, mode="lines+markers")
            for name, own in curves.items()
        ]
    )
    figure.update_layout(template="plotly_white", height=340, margin={"l": 10, "r": 10, "t": 10, "b": 10})
    figure.update_xaxes(title="CPU seconds of training", type="log").update_yaxes(title="NDCG@10")
    print()
    with picture("sequence.png", "NDCG@10 against CPU seconds on ML-1M", 820, 360) as page:
        page.set_content(figure.to_html(config={"staticPlot": True}))


def beside_tifu() -> None:
    given = parts("Ta-Feng")
    test = given["test"].filter(pl.col("user").cast(int) % _EVERY == 0)
    ((_, theirs),) = _peer("tifu", [given["train"], test])
    ours = palate.evaluate("auto", metrics="recall@10", **given | {"test": test}).table["recall@10"][0]
    rows = [("`auto`", f"{ours:.3f}"), ("Cornac's TIFU-KNN", f"{theirs:.3f}")]
    print_table(f"Ta-Feng's last basket, for {test['user'].n_unique()} users", ["Model", "Recall@10"], rows)


def costs() -> None:
    """The live steps take turns, so that the machine's moods fall on all alike."""

    def imported(policy: str, events: pl.DataFrame) -> tuple[palate.Engine, float]:
        engine, began = palate.Engine(policy=policy), time.perf_counter()
        engine.import_events(events)
        return engine, time.perf_counter() - began

    def step(engine: palate.Engine, first: int, n: int) -> None:
        slate = engine.recommend(first + n + 1, 5)
        engine.feedback(slate.id, clicked=slate.items[1:2])

    def megabytes(engine: palate.Engine) -> float:
        arrays = engine._transactions.replica.current().state.arrays().values()
        return sum(np.trim_zeros(own.ravel(), "b").nbytes for own in arrays) / 1e6

    small = [min(imported(policy, dataset("ML-100K"))[1] for _ in "12") for policy in POLICIES]
    orders = [imported(policy, events("Online Retail"))[1] for policy in POLICIES]
    in_order = parts("ML-1M")["train"]  # the ratings' file has no times, and so would get no sequence model
    engines, large = zip(*(imported(policy, in_order) for policy in POLICIES), strict=True)
    sizes = list(map(megabytes, engines))
    turns = [[microseconds(functools.partial(step, own, 600 * turn), 500) for own in engines] for turn in range(9)]
    figures = zip(POLICIES, small, orders, large, sizes, np.median(turns, axis=0), strict=True)
    rows = (
        [f"`{policy}`", *(f"{own:.1f}" for own in seconds), f"{size:.0f}", f"{step:.0f}"]
        for policy, *seconds, size, step in figures
    )
    print_table(
        "On two cores",
        [
            "Policy",
            "Import of ML-100K, s",
            "Of Online Retail, s",
            "Of ML-1M, s",
            "Its state, MB",
            "A list and a click there, µs",
        ],
        rows,
    )
