"""No accepted input harms a store, and one caller does one caller's worth of harm."""

import functools
import itertools

import numpy as np
import polars as pl
import pytest

import palate
from benchmarks.robustness import CROWDS, FLOODS, precision_after
from palate.data.scale import RatingScale
from palate.engine.replica import replay
from palate.engine.state import showings
from palate.policies import feature_vocabulary
from palate.ranking import onboarding
from palate.ranking.pipeline import Pipeline
from palate.store.records import Event
from palate.store.settings import StoreSettings
from tests.support import discard_snapshot, learned

HUGE = "pts:particles=1000,factors=256"


def log(store, record):
    """Write a record past the engine's checks, as an earlier release could."""
    with palate.Engine(store) as engine, engine._transactions.appending() as append:
        append(record)


@pytest.mark.parametrize("objective", ["click", "rating"])
def test_first_attributes_that_say_nothing(objective, films, tmp_path):
    with palate.Engine(tmp_path, objective=objective) as engine:
        engine.import_events(films)
        engine.put_items([{"item": films["item"][-1], "brand": ""}])
        engine.put_users([{"user": films["user"][-1], "tags": []}])
        engine.put_items([{"item": films["item"][-1], "brand": "acme"}])
        expected = learned(engine)
    discard_snapshot(tmp_path)
    with palate.Engine(tmp_path) as engine:
        assert learned(engine) == expected


def test_what_would_not_fit_is_refused_before_it_is_logged(shop, monkeypatch):
    monkeypatch.setenv("PALATE_MEMORY_GB", "0.2")
    with palate.Engine(shop) as engine:
        before = learned(engine), engine.configure()
        for change in (
            lambda: engine.configure(policy=HUGE),
            lambda: engine.start_experiment(["random", HUGE]),
            lambda: palate.Engine(shop, policy=HUGE),
        ):
            with pytest.raises(palate.SettingError, match="would take about"):
                change()
        assert (learned(engine), engine.configure(), engine.experiments()) == (*before, [])
    with palate.Engine(policy=HUGE) as small, pytest.raises(palate.SettingError, match="Adding 500 items would take"):
        small.put_items([{"item": n} for n in range(500)])


def test_a_store_whose_logged_policy_does_not_fit_still_serves(shop, monkeypatch):
    log(shop, StoreSettings(policy=HUGE))
    monkeypatch.setenv("PALATE_MEMORY_GB", "0.2")
    with pytest.warns(palate.PalateWarning, match="auto serves in its place"), palate.Engine(shop) as engine:
        assert (engine.stats()["policy"], len(engine.recommend("viewer-1").items)) == ("auto", 10)


def test_a_change_that_fails_while_it_is_learned_leaves_the_working_state(shop, monkeypatch):
    def fail(_):
        raise MemoryError

    with palate.Engine(shop) as engine:
        working = engine._transactions.replica.current()
        monkeypatch.setattr(replay, "try_out", fail)
        with pytest.raises(MemoryError):
            engine.configure(policy="ucb1")
        assert (engine._transactions.replica.current(), engine.configure()["policy"]) == (working, "auto")


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59-12:00", "0001-01-01T00:00:00+01:00"])
def test_a_time_that_no_export_could_hold_is_refused(time):
    with pytest.raises(palate.DataError, match="years 1 to 9999"):
        palate.Engine().record("ada", "mug", time=time)
    with pytest.raises(palate.DataError, match="not a time"):
        palate.read(pl.DataFrame({"user": 1, "item": 1, "time": pl.Series([2**58], dtype=pl.Datetime("us"))}))


def test_such_a_time_in_an_old_store_is_exported_as_the_last_moment(palate_cli, tmp_path):
    log(tmp_path / "old", Event("ada", "mug", "click", None, None, 253_402_343_999_000_000, None))
    palate_cli("export", "old", "--out", "events.csv")
    assert palate.read(tmp_path / "events.csv")["time"].dt.to_string("%F %T").to_list() == ["9999-12-31 23:59:59"]


usual_precision = functools.cache(functools.partial(precision_after, None))
SIGNALS = "auto:sequence=false"  # which spares a fit for each flood
CASES = itertools.product(("bayes-mf", SIGNALS), FLOODS)


@pytest.mark.parametrize(("policy", "flood"), [case for case in CASES if case[0] != SIGNALS or case[1] not in CROWDS])
def test_ten_thousand_events_cost_other_users_at_most_two_percent(policy, flood, real_data):
    assert precision_after(flood, policy) >= 0.98 * usual_precision(policy)


STARS = dict(zip(range(1, 6), [60, 110, 270, 340, 220], strict=True))


@pytest.mark.parametrize(
    ("counts", "ends"),
    [
        (STARS | {45: 1}, [1, 5]),
        (STARS | {0: 1, 6: 1}, [1, 5]),
        (STARS | {-1e8: 150, 45: 150}, [1, 5]),
        (STARS | {0.5: 1}, [0.5, 5]),
        (STARS | {0: 30}, [0, 5]),
        ({5: 900, 4: 60, 1: 30}, [1, 5]),
        ({1: 950, 0: 50, 45: 1}, [0, 1]),
        ({4: 1, 5: 2, 3: 1, 45: 1}, [3, 5]),
        ({3: 7}, [3, 3]),
    ],
)
def test_the_scale_leaves_out_stray_ratings_and_keeps_rare_real_ones(counts, ends):
    (scale := RatingScale()).add_all(pl.Series(np.repeat(list(counts), list(counts.values())), dtype=pl.Float64))
    assert scale.ends == ends


def test_a_continuous_scale_keeps_its_exact_ends_in_bounded_memory():
    scale, ratings = RatingScale(), np.random.default_rng(0).uniform(-10, 10, 30_000)
    for rating in 1e6, *ratings.tolist():
        scale.add(rating)
    assert scale.ends == [ratings.min(), ratings.max()]
    assert len(scale.as_json()[1]) < 5000


@pytest.mark.parametrize("policy", ["bayes-mf", "epsilon-greedy:epsilon=0"])
def test_an_outlier_counts_as_the_end_of_the_scale_and_is_reported(policy, films, still_clock):
    stray, tame = palate.Engine(policy=policy), palate.Engine(policy=policy)
    with pytest.warns(palate.PalateWarning, match="1 of the ratings lie far outside 1 to 5"):
        stray.import_events(pl.concat([films, films[-1].with_columns(user=pl.lit("x"), rating=45.0)]))
    tame.import_events(pl.concat([films, films[-1].with_columns(user=pl.lit("x"), rating=5.0)]))
    stray.record("y", films["item"][0], -1e8)
    tame.record("y", films["item"][0], 1)
    assert (learned(stray), stray.stats()) == (learned(tame), tame.stats() | {"outliers": 2})
    assert stray.events()["rating"].tail(2).to_list() == [45, -1e8]


def test_an_outlier_that_came_first_is_found_later():
    engine = palate.Engine(policy="epsilon-greedy:epsilon=0")
    for user, rating in enumerate([45, 5, 4, 3, 2, 1]):
        engine.record(user, "stray" if rating == 45 else "other", rating)
    assert (engine.stats()["scale"], engine.stats()["outliers"], engine.recommend("new").scores) == ([1, 5], 1, [5, 3])


def test_made_up_contexts_are_bounded_and_leave_room_for_real_ones(films):
    engine = palate.Engine(policy="bayes-mf")
    engine.import_events(films)
    for n in range(40):
        context = {f"{n}-{at}": "|".join("abcdefgh") + "x" * 9000 for at in range(32)}
        engine.feedback(engine.recommend(k=1000, context=context).id)
    for n in range(500):
        engine.feedback(engine.recommend(k=1, context={"device": "phone", "0-0": f"session {n}"}).id)
    learned_state = engine._transactions.replica.current().state
    assert ("device", "phone") in learned_state.contexts.traits
    assert len(learned_state.contexts.traits) <= 8 * feature_vocabulary.FREE_NAMES + feature_vocabulary.FREE_VALUES
    assert sum(array.nbytes for path, array in learned_state.arrays().items() if "contexts" in path) < 5e6


def test_visitors_take_turns_in_a_fixed_number_of_rows(monkeypatch):
    monkeypatch.setattr(showings, "VISITOR_ROWS", 7)
    engine = palate.Engine()
    engine.put_items([{"item": item} for item in "abc"])
    for _ in range(200):
        engine.feedback(engine.recommend(k=3).id, ["b"])
    assert engine._transactions.replica.current().state.sizes()[0] == 7
    assert (engine.recommend(k=3).items[0], engine.stats()["events"], len(engine.events())) == ("b", 200, 200)


def test_slow_work_leaves_the_lock_free(shop, monkeypatch):
    with palate.Engine(shop) as engine:
        held, design, listing = [], onboarding.design, Pipeline.lists
        monkeypatch.setattr(
            onboarding, "design", lambda *given: held.append(engine._transactions._lock.locked()) or design(*given)
        )
        monkeypatch.setattr(
            Pipeline,
            "lists",
            lambda *given: held.append(engine._transactions.log._db.in_transaction) or listing(*given),
        )
        engine.onboard()
        engine.recommend("ada")
        engine.recommend("bob")
    assert held == [False, False, False]
