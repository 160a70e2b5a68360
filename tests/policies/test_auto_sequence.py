"""The sequence model inside a store."""

import threading

import numpy as np
import polars as pl
import pytest

import palate
from palate.engine import refitting
from palate.models.recurrent import schedule
from palate.models.recurrent.trainer import Trainer
from palate.policies.auto import sequence
from palate.ranking import retrieval
from palate.store.records import Network
from tests.servers import eventually
from tests.support import discard_snapshot, learned, log_of, second_order


def in_use(engine):
    return bool(engine._transactions.replica.current().state.learner.state.models.sequence.status[sequence.IN_USE])


@pytest.fixture
def store(tmp_path):
    with palate.Engine(tmp_path / "store") as engine:
        engine.import_events(second_order())
    return tmp_path / "store"


def hits(engine):
    """Of the 16 ways to begin, how many are followed by the right third item."""
    for n in range(16):
        engine.record(f"new-{n}", n // 4)
        engine.record(f"new-{n}", 4 + n % 4)
    return sum(engine.recommend(f"new-{n}", 1).items == [str(8 + (n // 4 + n) % 4)] for n in range(16))


def test_it_finds_what_transitions_cannot_and_says_so(store):
    without = palate.Engine(policy="auto:sequence=false")
    without.import_events(second_order())
    with palate.Engine(store) as engine:
        assert (hits(engine), hits(without) < 12) == (16, True)
        assert engine.recommend(k=1, context={"item": [1, 6]}, explain=True).reasons[0][0]["kind"] == "sequence"
        shares = engine.stats()["signals"]
        assert max(shares, key=shares.get) == "sequence"


@pytest.mark.slow
def test_it_is_left_out_where_it_adds_nothing():
    engine, rng = palate.Engine(), np.random.default_rng(0)
    engine.import_events(second_order().with_columns(item=rng.integers(0, 200, 21_000)))
    state = engine._transactions.replica.current().state.learner.state
    assert (len(state.models.sequence.Q), state.models.sequence.states.size, engine.refit()) == (1, 0, False)
    assert "sequence" not in engine.stats()["signals"]
    assert engine.stats()["no_sequence_model"] == "lists were no better with it"


def test_it_is_not_fitted_to_large_baskets_and_the_import_says_so(palate_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(refitting, "Trainer", None)
    order = np.arange(7000).repeat(12)
    lines = {"user": order % 500, "item": np.random.default_rng(0).integers(0, 900, len(order))}
    pl.DataFrame(lines | {"time": 1_700_000_000 + 600 * order}).write_csv(tmp_path / "orders.csv")
    assert "left out: events come 12 at a time" in palate_cli("import", "shop", "orders.csv").stdout


@pytest.mark.slow
def test_a_restart_and_a_replica_do_not_fit_again(store, monkeypatch):
    monkeypatch.setattr(refitting, "Trainer", None)
    with palate.Engine(store) as engine, palate.Engine(store) as replica:
        hits(engine)
        for n in range(200):  # the state grows
            engine.record("ada", f"late-{n}")
        assert (expected := learned(engine)) == learned(replica)
    discard_snapshot(store)
    with palate.Engine(store) as engine:
        assert (learned(engine), in_use(engine), engine.refit()) == (expected, True, False)


@pytest.mark.slow
def test_the_blend_learns_only_from_events_that_the_first_network_never_saw(monkeypatch):
    known, learn_from = [], Trainer.learn_from
    monkeypatch.setattr(Trainer, "learn_from", lambda own, sizes: known.append(sizes.sum()) or learn_from(own, sizes))
    (engine := palate.Engine()).import_events(second_order())
    steps = engine._transactions.replica.current().state.learner.state.visit_tallies[:2100, 0]
    assert known == [5250, 21_000]
    assert ((steps[:525] == 0).all(), (steps[525:] > 0).all()) == (True, True)


@pytest.mark.slow
def test_an_erasure_voids_the_fit_and_a_refit_restores_it(store):
    with palate.Engine(store) as engine:
        engine.erase(5)
        assert not in_use(engine)
        assert (engine.refit(), engine.refit(), in_use(engine)) == (True, False, True)


@pytest.mark.slow
def test_a_fit_is_dropped_if_a_user_is_erased_meanwhile(store, monkeypatch):
    with palate.Engine(store) as engine:
        engine.erase(5)
        fit = refitting.fit_networks
        monkeypatch.setattr(refitting, "fit_networks", lambda *given: (fit(*given), engine.erase(6))[0])
        assert (engine.refit(), in_use(engine)) == (False, False)


@pytest.mark.slow
def test_a_store_serves_while_it_fits_and_an_interrupted_import_leaves_nothing(store, monkeypatch):
    def interrupted(*_):
        (thread := threading.Thread(target=lambda: served.append(other.recommend(1).items))).start()
        thread.join(60)
        raise KeyboardInterrupt

    served = []
    monkeypatch.setattr(Trainer, "epoch", interrupted)
    with palate.Engine(store) as engine, palate.Engine(store) as other:
        before = learned(engine)
        with pytest.raises(KeyboardInterrupt):
            engine.import_events(second_order(2200).with_columns(pl.col("user") + 3000))
        assert (learned(engine), len(served[0])) == (before, 10)


@pytest.mark.slow
def test_a_fit_that_diverges_leaves_the_old_network(store, monkeypatch):
    monkeypatch.setattr(schedule, "LEARNING_RATE", 1e4)
    with palate.Engine(store) as engine:
        with pytest.warns(palate.PalateWarning, match="diverged"):
            engine.import_events(second_order(2200).with_columns(pl.col("user") + 3000))
        assert (hits(engine), engine.refit()) == (16, False)


@pytest.mark.slow
def test_a_server_fits_in_the_background_once_that_is_due(tmp_path, serve):
    with palate.Engine(tmp_path / "shop", policy="bayes-mf") as engine:
        engine.import_events(second_order())
        engine.configure(policy="auto")
    client = serve().client
    for _ in range(3000):
        assert len(client.recommend(1).items) == 10
        with log_of(tmp_path / "shop") as log:
            if sum(row.kind == "network" for row in log.rows(0, log.last())):
                break
        threading.Event().wait(0.1)
    eventually(lambda: "sequence" in client.stats().get("signals", ()), 60)


def searched(engine):
    state = engine._transactions.replica.current().state
    own = state.learner.state.models.sequence
    assert sorted(own.searched) == np.flatnonzero(own.is_searched).tolist()
    return {state.items.ids[row] for row in own.searched}


@pytest.mark.slow
def test_it_searches_the_most_frequent_items_and_those_chosen_since(monkeypatch):
    monkeypatch.setattr(sequence, "MOST_SEARCHED", 30)
    engine, log = palate.Engine(), second_order()
    engine.import_events(log)
    counts, first = dict(log["item"].cast(pl.String).value_counts().rows()), searched(engine)
    rarest = min(counts, key=counts.get)
    assert (len(first), min(map(counts.get, first))) == (30, sorted(counts.values())[-30])
    for item in "0", rarest, "1":  # the last closes the visit before it
        engine.record("new", item)
    assert rarest in searched(engine) - first


@pytest.mark.slow
@pytest.mark.parametrize("most_searched", [30, sequence.MOST_SEARCHED])
def test_retrieval_gives_the_list_of_all_scores(monkeypatch, most_searched):
    monkeypatch.setattr(sequence, "MOST_SEARCHED", most_searched)
    with palate.Engine() as engine:
        engine.import_events(second_order())
        engine.put_items([{"item": f"other-{n}"} for n in range(500)] + [{"item": n, "odd": n % 2} for n in range(40)])
        requests = [(None, {"context": {"item": [n % 4, 4 + n // 4]}}) for n in range(16)] + [(7, {}), (None, {})]
        requests += [(user, own | {"exclude": [8, 9]}) for user, own in requests]
        requests += [(user, own | {"where": {"odd": 1}}) for user, own in requests]
        requests = [(user, own | {"time": "2090-01-01"}) for user, own in requests]  # when no trial is drawn any more
        whole = [engine.recommend(user, 3, **request).items for user, request in requests]
        monkeypatch.setattr(retrieval, "LARGE", 1)
        assert [engine.recommend(user, 3, **request).items for user, request in requests] == whole


@pytest.mark.slow
def test_a_backtest_has_the_lists_of_a_store():
    log, engine, served = second_order(2700), palate.Engine(), []
    lists = palate.backtest(log, "auto", visits=50).lists
    engine.import_events(log[:21_600])
    for user, item, time in log[21_600:21_650].iter_rows():
        served += engine.recommend(user, time=time).items
        engine.record(user, item, time=time)
    assert (lists["item"].to_list(), in_use(engine)) == (served, True)


@pytest.mark.slow
def test_a_logged_network_of_the_wrong_shape_is_refused(store):
    with palate.Engine(store) as engine, engine._transactions.appending() as append:
        append(Network(1, pl.DataFrame({"item": [None, "1"], "vector": np.zeros((2, 16), np.uint16)})))
    discard_snapshot(store)
    with pytest.raises(palate.StoreError, match="damaged"):
        palate.Engine(store)
