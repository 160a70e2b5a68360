"""`palate.Spark`: the same models, stores and simulations, from a cluster."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any, Self, TypeVar

import polars as pl

from palate.cluster import models, store_import
from palate.cluster.events import Events
from palate.data.limits import MAX_K
from palate.engine.transactions import Transactions
from palate.errors import DataError, SettingError, brief
from palate.extras import require
from palate.files import PathLike
from palate.models.base import Model
from palate.settings import MAX_SEED, whole

M = TypeVar("M", bound=Model)
_USERS_A_TASK = 20_000
_LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.ui.enabled": "false"}
_DEFAULTS = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR", "spark.driver.memory": "4g"}
_NANOSECONDS = "spark.sql.legacy.parquet.nanosAsLong"  # Spark has no such times, but can read them as numbers


class Spark:
    """A connection to Spark: to a `master` URL, with any further `config`; or through a session of your own.

    The default master is this machine, on loopback. The workers of any other need the same Palate installed.
    Events are a Spark frame, or the path of Parquet files; `options` choose their columns, as in `palate.read`.
    """

    def __init__(self, master: Any = "local[*]", config: dict[str, Any] | None = None) -> None:
        sql, *_ = (require(name, "palate.Spark") for name in ("pyspark.sql", "pyarrow", "pandas"))
        self._is_mine = isinstance(master, str) and sql.SparkSession.getActiveSession() is None
        if not isinstance(master, str):
            self.session = master
            return
        if local := master.startswith("local"):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        builder = sql.SparkSession.builder.appName("palate").master("local[*]" if master == "local" else master)
        try:
            self.session = builder.config(map=_DEFAULTS | (_LOOPBACK if local else {}) | (config or {})).getOrCreate()
        except Exception as error:
            cause = str(getattr(error, "java_exception", error)).splitlines()[0]
            raise SettingError(f"Cannot start Spark at {brief(master)}: {cause} It needs Java 17 or newer.") from error

    def _events(self, data: Any, options: dict[str, Any]) -> "closing[Events]":
        if isinstance(data, str | os.PathLike):
            self.session.conf.set(_NANOSECONDS, "true")
            try:
                data = self.session.read.parquet(os.path.expanduser(data))
            except Exception as error:
                raise DataError(
                    f"Spark cannot read {data} as Parquet. Give Parquet files, or a Spark frame."
                ) from error
        if not hasattr(data, "mapInArrow"):
            raise DataError(
                f"Give Spark a frame of its own, or the path of Parquet files, not a {type(data).__name__}."
            )
        return closing(Events(data, options))

    def fit(self, model: M, data: Any, *, seen: bool = True, seed: int = 0, progress: bool = True, **options: Any) -> M:
        """As `model.fit(data)`, for `als` and `ials`. The events stay on the workers.

        The model is an ordinary one, which keeps a number for each pair so as not to recommend what a user has seen.
        Without `seen` it does not, and nothing on the driver grows with the events.
        """
        if not (isinstance(model, Model) and hasattr(model, "half")):
            raise SettingError(f"Spark fits palate.models.ALS() and IALS(), not {brief(model)}.")
        with self._events(data, options) as events:
            return model._keep(models.fit(model, events, whole("seed", seed, 0, MAX_SEED), seen, progress))

    def import_events(self, store: PathLike, data: Any, *, progress: bool = True, **options: Any) -> int:
        """As `Engine.import_events`, into a store without events, with the factorization fitted by the workers.

        The events pass through the driver's temporary folder into the log, a partition at a time.
        """
        with self._events(data, options) as events:
            transactions = Transactions(store, {})
            with closing(transactions.log):
                return store_import.import_events(transactions, events, progress)

    def recommend(self, model: Model, k: int = 10, **options: Any) -> Any:
        """Every user's list from a fitted model, as `model.recommend` gives them, in a Spark frame."""
        k, users = whole("k", k, 1, MAX_K), len(model._fitted.users)
        model.recommend([], k, **options)  # a bad option is refused here, and not on a worker
        sent, tasks = self.session.sparkContext.broadcast(model), max(users // _USERS_A_TASK + 1, self._cores)

        def lists(batches: Iterable[Any]) -> Iterator[Any]:
            oldest = pl.CompatLevel.oldest()
            for batch in batches:
                own = sent.value._fitted.users.gather(batch["id"].to_numpy())
                yield from (
                    sent.value.recommend(own, k, **options | {"threads": 1}).to_arrow(compat_level=oldest).to_batches()
                )

        columns = "user string, rank long, item string, score double, personalised boolean"
        return self.session.range(0, users, 1, tasks).mapInArrow(lists, columns)

    @property
    def _cores(self) -> int:
        return self.session.sparkContext.defaultParallelism

    def map(self, function: Callable[[Any, Any], Any], shared: Any, jobs: list[Any]) -> list[Any]:
        """`function(shared, job)` for each job, in order. `palate.simulate(cluster=...)` spreads its runs with it."""
        context = self.session.sparkContext
        sent = context.broadcast(shared)
        try:
            return context.parallelize(jobs, len(jobs)).map(lambda job: function(sent.value, job)).collect()
        finally:
            sent.destroy()

    def close(self) -> None:
        """Stop the session, if it was started here."""
        if self._is_mine:
            self.session.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
