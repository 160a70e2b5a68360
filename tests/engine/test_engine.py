import collections
import datetime
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import palate
from palate.kernels.contract import CLICKED, SKIPPED, UNSEEN
from palate.store import in_memory
from tests.support import learned, logged


@pytest.fixture(params=["memory", "folder"])
def make(request, tmp_path):
    engines = []

    def make(items="abcdefgh", **settings):
        """An engine that ranks `items` in the order given."""
        store = tmp_path / str(len(engines)) if request.param == "folder" else None
        engines.append(palate.Engine(store, **{"policy": "epsilon-greedy:epsilon=0"} | settings))
        for place, item in enumerate(items):
            engines[-1].record("founder", item, 5 - place / 2)
        return engines[-1]

    yield make
    for engine in engines:
        engine.close()


def test_an_integer_id_is_its_decimal_spelling(make, tmp_path):
    (tmp_path / "r.csv").write_text("user,item,rating\n7,1,5\n8,1,4\n8,007,2\n8,7,3\n8,1e3,1\n")
    engine = make("")
    engine.import_events(tmp_path / "r.csv")
    assert [engine.recommend(user).items for user in (7, "7", np.int64(7))] == [["7", "007", "1e3"]] * 3


def test_row_numbers_never_show(make):
    engine = make("", policy="bayes-mf", repeats="always")
    rows = [(user, item, 5 if user == item else 1) for user in (2, 0, 1) for item in (1, 2, 0)]
    engine.import_events(pl.DataFrame(rows, ["user", "item", "rating"], orient="row"))
    assert [engine.recommend(user, 1).items for user in (0, 1, 2)] == [["0"], ["1"], ["2"]]


def test_asking_about_unknown_ids_learns_nothing(make):
    engine = make(policy="bayes-mf")
    before = learned(engine)
    slate = engine.recommend("stranger", 500, candidates=["a", *range(400)], exclude=["never-seen", 3])
    assert len(set(slate.items)) == 400
    assert not slate.personalised
    assert engine.recommend("founder").personalised
    assert len(engine.recommend().items) == 8
    assert learned(engine) == before


def test_a_short_pool_gives_a_short_list_and_filters_combine(make):
    engine = make()
    engine.record("ada", "a", kind="purchase")
    assert engine.recommend("ada", 10, candidates=[*"abcc"]).items == ["b", "c"]
    assert engine.recommend("ada", 10, candidates=[*"abcd"], exclude=["c"]).items == ["b", "d"]
    assert engine.recommend("ada", 2, exclude=["b"]).items == ["c", "d"]
    assert engine.recommend("ada", candidates=[]).items == []


def test_exploration_goes_through_the_filters(make):
    engine = make("abcde", policy="epsilon-greedy:epsilon=1")
    for item in "abde":
        engine.record("ada", item)
    assert {tuple(engine.recommend("ada", 3).items) for _ in range(50)} == {("c",)}


@pytest.mark.parametrize(
    ("reports", "outcomes"),
    [
        ([{"clicked": ["c"]}], [SKIPPED, SKIPPED, CLICKED, UNSEEN]),
        ([{"ratings": {"b": 4}}], [SKIPPED, CLICKED, UNSEEN, UNSEEN]),
        ([{}], [SKIPPED] * 4),
        ([{"seen": 2}], [SKIPPED, SKIPPED, UNSEEN, UNSEEN]),
        ([{"seen": 3}, {"clicked": ["a"]}], [CLICKED, SKIPPED, SKIPPED, UNSEEN]),
        ([{"clicked": ["a"]}, {}, {"clicked": ["c"]}], [CLICKED, SKIPPED, CLICKED, UNSEEN]),
    ],
)
def test_feedback_marks_clicks_skips_and_unseen_items(make, reports, outcomes):
    engine = make()
    slate = engine.recommend("ada", 4)
    for report in reports:
        engine.feedback(slate.id, **report)
    assert logged(engine, slate)[1].outcomes == outcomes


def test_repeated_feedback_and_event_ids_count_once(make):
    engine = make()
    slate = engine.recommend("ada", 3)
    engine.feedback(slate.id, clicked=["b"])
    for _ in range(2):
        engine.feedback(slate.id, clicked=["b"], ratings={"b": 4})
        engine.record("bob", "a", 2, id=17)
        engine.import_events(pl.DataFrame({"user": "bob", "item": [*"add"], "event_id": ["17", "18", "18"]}))
    assert engine.stats()["events"] == len(engine.events()) == 8 + 3
    assert engine.stats()["users"] == 3
    assert engine.recommend("cy", candidates=["b"]).scores == [(4.5 + 4) / 2]


def test_a_skipped_item_rests_unless_the_list_would_run_short(make):
    engine = make(rest=2)

    def skip(k):
        slate = engine.recommend("ada", k)
        engine.feedback(slate.id)
        return "".join(slate.items)

    engine.recommend("ada", 2)  # unanswered, so it counts for nothing
    assert [skip(2) for _ in range(4)] == ["ab", "cd", "ef", "ab"]
    assert skip(6) == "cdefgh"


@pytest.mark.parametrize(("repeats", "shown"), [("never", "abcd"), ("rest", "abca"), ("always", "aaaa")])
def test_when_a_clicked_item_comes_back(make, repeats, shown):
    engine = make(repeats=repeats, rest=2)
    for item in shown:
        slate = engine.recommend("ada", 1)
        assert slate.items == [item]
        engine.feedback(slate.id, clicked=slate.items)


def test_the_latest_rating_is_the_opinion_and_all_are_kept(make):
    engine = make("")
    engine.record("ada", "a", 1, time="2024-01-01")
    engine.record("ada", "a", -2, time=datetime.datetime(2024, 3, 1))
    engine.record("ada", "a", 0, time=1706745600)  # February
    assert engine.recommend("bob").scores == [-2]
    assert engine.events()["time"].dt.month().to_list() == [1, 3, 2]
    assert engine.stats()["scale"] == [-2, 1]


@pytest.mark.parametrize("rating", [float("nan"), float("inf"), 1e308, 10**400, "5", True, 6])
def test_a_bad_rating_is_refused_and_leaves_the_model_untouched(make, rating):
    engine = make(policy="bayes-mf", scale=(1, 5))
    slate, before = engine.recommend("ada", 2), learned(engine)
    with pytest.raises(palate.DataError, match="rating"):
        engine.record("new", "new", rating)
    with pytest.raises(palate.DataError, match="rating"):
        engine.feedback(slate.id, ratings=dict(zip(slate.items, [3, rating], strict=True)))
    if isinstance(rating, float) or rating == 6:
        with pytest.raises(palate.DataError, match="rating"):
            engine.import_events(pl.DataFrame({"user": [1, 2], "item": "a", "rating": [3.0, float(rating)]}))
    assert learned(engine) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda engine: engine.recommend("ada", 0),
        lambda engine: engine.recommend("ada", 10**6),
        lambda engine: engine.recommend(1.5),
        lambda engine: engine.recommend("ada", candidates="abc"),
        lambda engine: engine.recommend("ada", exclude=[None]),
        lambda engine: engine.record("", "a"),
        lambda engine: engine.record("\ud800", "a"),
        lambda engine: engine.record("x" * 257, "a"),
        lambda engine: engine.record("ada", "a", time="soon"),
        lambda engine: engine.record("ada", "a", kind="Rating"),
        lambda engine: engine.feedback(engine.recommend("ada").id, ratings=[5]),
        lambda engine: palate.Engine(policy="oracle"),
        lambda engine: palate.Engine(scale=(5, 1)),
        lambda engine: palate.Engine(repeats="sometimes"),
        lambda engine: engine.close() or engine.recommend("ada"),
    ],
)
def test_bad_arguments_raise_a_palate_error(make, call):
    with pytest.raises(palate.PalateError):
        call(make())


def test_orphan_feedback_is_refused(make):
    engine = make()
    slate = engine.recommend("ada", 2)
    for unknown in "nonsense", "1-abc", "9" * 40, make().recommend("ada").id:
        with pytest.raises(palate.UnknownSlateError, match="never showed"):
            engine.feedback(unknown, clicked=["a"])
    with pytest.raises(palate.UnknownSlateError, match="has no slate"):
        engine.feedback(None, clicked=["a"])
    with pytest.raises(palate.DataError, match="'h' was not in this slate"):
        engine.feedback(slate.id, clicked=["a", "h"])
    assert engine.stats()["events"] == 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("exclude", "expected"), [([], {"a": 0.8, "b": 0.1, "c": 0.1}), (["a"], {"b": 0.85, "c": 0.15})]
)
def test_logged_propensities_match_the_frequencies(exclude, expected):
    engine = palate.Engine(policy="epsilon-greedy:epsilon=0.3")
    for item, rating in zip("abc", (5, 2, 1), strict=True):
        engine.record("founder", item, rating)
    shown = [logged(engine, engine.recommend("ada", 1, exclude=exclude))[0] for _ in range(10_000)]
    assert {slate.items[0]: slate.propensities[0] for slate in shown} == pytest.approx(expected)
    counts = collections.Counter(slate.items[0] for slate in shown)
    assert {item: count / 10_000 for item, count in counts.items()} == pytest.approx(expected, abs=0.012)
    assert (shown[0].eligible, shown[0].request) == (len(expected), {"k": 1, "exclude": exclude})


def test_an_unknown_propensity_is_logged_as_unknown(make):
    engine = make(policy="thompson")
    assert logged(engine, engine.recommend("ada", 2))[0].propensities == [None, None]


@pytest.mark.slow
def test_memory_levels_off_without_feedback(monkeypatch):
    monkeypatch.setattr(in_memory, "SLATES_KEPT", 500)
    engine = palate.Engine()
    engine.record("founder", "a", 5)
    first, sizes = engine.recommend("first"), []
    tracemalloc.start()
    for batch in range(4):
        for user in range(2500):
            engine.recommend(f"{batch}-{user}")
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[3] < 1.1 * sizes[1]
    with pytest.raises(palate.ExpiredSlateError):
        engine.feedback(first.id)


def test_threads_share_an_engine(make):
    engine = make(policy="bayes-mf")

    def visit(user):
        slate = engine.recommend(user, 2)
        engine.feedback(slate.id, ratings={slate.items[0]: 4})
        engine.record(user, f"new-{user}", 2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(visit, range(100)))
    assert engine.stats() | {"scale": None} == {
        "events": 208,
        "users": 101,
        "items": 108,
        "available": 108,
        "policy": "bayes-mf",
        "repeats": "never",
        "scale": None,
    }


def test_a_visitor_without_an_id_teaches_but_is_not_remembered(make):
    engine = make()
    engine.feedback(engine.recommend(k=1).id, ratings={"a": 4.5})
    slate = engine.recommend(k=1)
    assert (slate.items, slate.scores) == (["a"], [4.75])
