import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import psutil
import pytest

import palate
from benchmarks.generated import tailed
from palate.engine.changes.importing import log_events
from palate.engine.spool import Spool
from palate.models import ALS, IALS
from palate.store.records import Fit, Network
from tests.servers import eventually
from tests.support import learned, second_order, walks

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("java"), reason="install Java 17 to test Spark")]
EVENTS = tailed(users=800, items=1000, events=20_000)
EVENTS = pl.concat([EVENTS, EVENTS[:3000].with_columns(rating=6 - pl.col("rating"), time=pl.col("time") + 10**6)])
EVENTS = EVENTS.with_columns(pl.col("user", "item", "rating").cast(pl.Int64), count=pl.col("time") % 4)


@pytest.fixture(scope="module")
def spark():
    with palate.Spark("local-cluster[2,1,1024]", {"spark.driver.memory": "1g"}) as spark:
        yield spark


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    for n in range(2):
        EVENTS[n * 12_000 : (n + 1) * 12_000].write_parquet(folder / f"{n}.parquet")
    return folder


def assert_same(spread, local):
    assert spread.summary["spec"] == local.summary["spec"]
    for name in "PQ":
        np.testing.assert_allclose(spread._fitted.parameters[name], local._fitted.parameters[name], atol=1e-5)
    assert spread.recommend().drop("score").equals(local.recommend().drop("score"))


@pytest.mark.parametrize("model", [ALS, IALS])
def test_the_model_and_its_chosen_settings_are_the_single_machines(model, spark, path, tmp_path):
    settings = {"factors": 6, "epochs": 2} | ({"ridge": 3} if model is ALS else {"confidence": 3})
    spark.fit(model(**settings), path, seed=3).save(tmp_path / "model")
    assert_same(palate.models.load(tmp_path / "model"), model(**settings).fit(path, seed=3))


def test_a_killed_worker_changes_nothing(spark, path):
    def executors():
        own = [(process, process.as_dict(["cmdline"])["cmdline"]) for process in psutil.Process().children(True)]
        return [process for process, words in own if "CoarseGrainedExecutorBackend" in str(words)]

    settings, tracker = (
        {"factors": 6, "epochs": 8, "ridge": 3, "regularization": 0.1},
        spark.session.sparkContext.statusTracker(),
    )
    victim, jobs = eventually(executors)[0], len(tracker.getJobIdsForGroup())
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(spark.fit, ALS(**settings), spark.session.read.parquet(str(path)))
        eventually(lambda: len(tracker.getJobIdsForGroup()) > jobs + 9)
        victim.kill()
        assert not fitting.done()
    assert_same(fitting.result(), ALS(**settings).fit(path))


def test_a_store_is_the_single_machines(spark, path, tmp_path):
    palate.Engine(tmp_path / "shop", policy="bayes-mf").close()
    assert spark.import_events(tmp_path / "shop", path) == len(EVENTS)
    with palate.Engine(tmp_path / "shop") as spread, palate.Engine(policy="bayes-mf") as local:
        local.import_events(path)
        assert spread.events().equals(local.events())
        theirs, ours = (own._transactions.replica.current().state.learner.state for own in (spread, local))
        np.testing.assert_allclose(theirs.items.posterior.mean, ours.items.posterior.mean, atol=2e-3)
        assert spread.recommend(5).items == local.recommend(5).items
        for engine in spread, local:
            engine.erase(5)
        assert learned(spread) == learned(local)
    with pytest.raises(palate.SettingError, match="first import"):
        spark.import_events(tmp_path / "shop", path)


def test_a_store_gets_its_signals_too(spark, tmp_path):
    walks().write_parquet(tmp_path / "log.parquet")
    spark.import_events(tmp_path / "shop", tmp_path / "log.parquet")
    with palate.Engine(tmp_path / "shop") as spread, palate.Engine() as local:
        local.import_events(walks())
        counts = [own._transactions.replica.current().state.signals.follows.after.total for own in (spread, local)]
        np.testing.assert_allclose(*counts)
        assert spread.recommend(k=1, context={"item": 17}).items == ["18"]


def test_a_large_store_gets_its_sequence_model_and_times_may_be_in_nanoseconds(spark, tmp_path):
    log = second_order()
    log.with_columns(pl.col("time").dt.cast_time_unit("ns")).write_parquet(tmp_path / "log.parquet")
    spark.import_events(tmp_path / "shop", tmp_path / "log.parquet")
    with palate.Engine(tmp_path / "shop") as spread, palate.Engine() as local:
        local.import_events(log)
        assert spread.events().equals(local.events())
        assert spread.stats().keys() == local.stats().keys()
        fitted = [own._transactions.log.entries_of(Network)[-1].record.vectors for own in (spread, local)]
        assert fitted[0].equals(fitted[1])


def test_a_store_uses_the_workers_factors_only_under_their_settings(tmp_path):
    def vectors(engine):
        return engine._transactions.replica.current().state.learner.mf.items.posterior.mean.copy()

    with palate.Engine(tmp_path) as engine, palate.Engine() as local, Spool([palate.read(EVENTS)]) as spool:
        factors = pl.DataFrame({"item": spool.ids["item"], "vector": np.ones((len(spool.ids["item"]), 32), np.float32)})
        log_events(engine._transactions, spool, False, Fit(0, 0, factors, engine.configure()))
        local.import_events(EVENTS)
        assert np.abs(vectors(engine) - vectors(local)).max() > 0.1
        for own in engine, local:
            own.configure(weights={"rating": 2})
        assert learned(engine) == learned(local)


def test_all_users_are_scored_and_runs_are_spread(spark, path, films):
    model = IALS(factors=4, confidence=3, regularization=0.01).fit(path)
    lists = pl.DataFrame(spark.recommend(model, 3, exclude=[1, 2]).toArrow()).sort("user", "rank")
    assert lists.drop("score").equals(model.recommend(k=3, exclude=[1, 2]).drop("score"))
    there, here = (palate.simulate(films, ["ucb1", "random"], runs=2, cluster=own).runs for own in (spark, None))
    assert there.drop("seconds").equals(here.drop("seconds"))


def test_bad_input_is_named(spark, path, tmp_path):
    EVENTS.with_columns(rating=pl.lit("five")).write_parquet(tmp_path / "bad.parquet")
    cases = [(ALS(), tmp_path / "bad.parquet", "'five' is not a number"), (ALS(), tmp_path / "none", "as Parquet")]
    for model, data, message in [
        *cases,
        (ALS(), EVENTS, "frame of its own"),
        (palate.models.BPR(), path, "Spark fits"),
    ]:
        with pytest.raises(palate.PalateError, match=message):
            spark.fit(model, data)


def test_the_commands_start_a_local_spark(path, palate_cli):
    run = palate_cli("import", "shop", path, "--spark", "local", "--json")
    assert json.loads(run.stdout)["imported"] == len(EVENTS), run.stderr
