"""Spark with two workers, beside MLlib's ALS."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pyspark.ml.recommendation import ALS

import palate
from benchmarks.common import dataset, print_table
from benchmarks.generated import tailed

FACTORS, EPOCHS = 30, 10


def beside_mllib() -> None:
    """Both read Parquet with whole numbers for ids. MLlib gets the best of its ridges on ML-1M's test rows."""

    def rows(spark: palate.Spark, name: str, events: pl.DataFrame, ridges: list[float], folder: Path) -> list[Any]:
        events = events.select(pl.col("user", "item").cast(pl.Int32), pl.col("rating").cast(pl.Float32))
        held = np.random.default_rng(0).random(len(events)) < 0.1
        events.filter(~held).write_parquet(path := folder / f"{len(events)}.parquet", row_group_size=250_000)
        test, frame, results = events.filter(held), spark.session.read.parquet(str(path)), []
        for ridge in ridges:
            began = time.perf_counter()
            peer = ALS(rank=FACTORS, maxIter=EPOCHS, regParam=ridge, numUserBlocks=2, numItemBlocks=2).fit(frame)
            seconds, (P, Q) = time.perf_counter() - began, map(_factors, (peer.userFactors, peer.itemFactors))
            known = test.join(P, left_on="user", right_on="id").join(Q, left_on="item", right_on="id")
            predicted = (known["features"].to_numpy() * known["features_right"].to_numpy()).sum(axis=1).clip(1, 5)
            results.append((palate.metrics.rmse(known["rating"], predicted), seconds))
        theirs, began = (min(results)[0], min(seconds for _, seconds in results)), time.perf_counter()
        model = spark.fit(palate.models.ALS(factors=FACTORS, epochs=EPOCHS, regularization=0.04, ridge=6), frame)
        seconds = time.perf_counter() - began
        error = palate.metrics.rmse(known["rating"], model.predict(known["user"], known["item"]))
        return [
            name,
            f"{error:.4f}",
            f"{seconds:.1f}",
            f"{theirs[0]:.4f}",
            f"{theirs[1]:.1f}",
            f"{theirs[1] / seconds:.1f}",
        ]

    with (
        palate.Spark("local-cluster[2,1,4096]", {"spark.executor.memory": "4g"}) as spark,
        tempfile.TemporaryDirectory() as folder,
    ):
        rows(spark, "", dataset("ML-100K"), [0.1], Path(folder))  # both sides warm up
        cases = ("ML-1M", dataset("ML-1M"), [0.05, 0.08]), ("10M, synthetic", tailed(50_000, 18_000, 10**7), [0.05])
        headings = ["Data", "`als`: RMSE", "Seconds", "MLlib: RMSE", "Seconds", "Times faster"]
        print_table(
            f"{FACTORS} factors, {EPOCHS} epochs", headings, (rows(spark, *case, Path(folder)) for case in cases)
        )


def _factors(frame: Any) -> pl.DataFrame:
    return pl.DataFrame(frame.toArrow()).with_columns(pl.col("features").list.to_array(FACTORS))
