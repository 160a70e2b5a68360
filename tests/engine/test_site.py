"""Lists on a site as it really runs: few are read, pages have several, and people also find items by themselves."""

import numpy as np
import polars as pl
import pytest

import palate
from palate.data.synthetic import cinema
from palate.signals.attention import attention_at, cell_of
from tests.support import learned, walks

DAY, START = 86_400, 1_700_000_000


def attention(engine, shelf=0):
    return attention_at(engine._transactions.replica.current().state.signals.skips.attention, cell_of(shelf, False, 0))


def browse(engine, read, users=600, placement="home", first=0):
    """Each user wants one item. If they do not click it in the list, they find it by themselves."""
    rng = np.random.default_rng(0)
    for user in range(first, first + users):
        time, wanted = START + 100 * user, str(min(rng.geometric(0.4), 20))
        slate = engine.recommend(user, 3, time=time, placement=placement)
        clicked = [wanted] * (rng.random() < read and wanted in slate.items)
        engine.feedback(slate.id, clicked, time=time)
        if not clicked:
            engine.record(user, wanted, time=time + 5)


def test_attention_is_learned_for_each_placement():
    engine = palate.Engine()
    engine.put_items([{"item": n} for n in range(1, 21)])
    browse(engine, 0.9)
    browse(engine, 0.2, placement="trending", first=600)
    assert (attention(engine, 0), attention(engine, 1)) == pytest.approx((0.9, 0.2), abs=0.07)


@pytest.mark.parametrize("policy", ["auto", "trending"])
def test_a_skip_rests_an_item_as_far_as_lists_are_read(policy):
    def is_shown_again(read):
        engine = palate.Engine(policy=policy)
        engine.put_items([{"item": n} for n in range(1, 21)])
        browse(engine, read, 1500)
        engine.feedback((first := engine.recommend("ada", 1)).id)
        return engine.recommend("ada", 1).items == first.items

    assert (is_shown_again(1.0), is_shown_again(0.03)) == (False, True)


def test_a_given_rest_holds_however_few_lists_are_read():
    engine = palate.Engine(rest=3)
    engine.put_items([{"item": n} for n in range(1, 21)])
    browse(engine, 0.03)
    shown = []
    for _ in range(4):
        engine.feedback((slate := engine.recommend("ada", 2)).id)
        shown += slate.items
    assert len(set(shown)) == 8


def test_a_click_after_a_report_of_what_was_seen_makes_the_skips_above_it_sure(still_clock):
    def skips(reports):
        engine = palate.Engine()
        engine.import_events(walks())
        slate = engine.recommend("ada", 3)
        for report in reports(slate.items):
            engine.feedback(slate.id, **report)
        return engine._transactions.replica.current().state.signals.skips.sums[:2, :4]

    at_once, in_two = skips(lambda items: [{"clicked": items[2:]}]), skips(lambda items: [{}, {"clicked": items[2:]}])
    np.testing.assert_allclose([at_once, in_two], 1, atol=1e-5)


WORLD = cinema()


@pytest.mark.parametrize("genre", sorted(set(WORLD.genres.values())))
def test_unclicked_shelves_of_a_genre_do_not_undo_the_clicks_on_it(genre):
    engine = palate.Engine()
    engine.import_events(WORLD.ratings)
    engine.put_items([{"item": film, "genre": kind} for film, kind in WORLD.genres.items()])
    for _ in range(5):
        picks = engine.recommend("ada", 6, where={"genre": genre})
        engine.feedback(picks.id)
        engine.feedback(picks.id, picks.items[2:3])
        page = [
            engine.recommend("ada", 6, placement=name, context={"item": picks.items[2]})
            for name in ("similar", "together")
        ]
        for slate in page:
            engine.feedback(slate.id)
    assert sum(WORLD.genres[film] == genre for film in engine.recommend("ada", 6).items) >= 5


def test_new_items_get_their_trials_without_feedback_and_for_a_month():
    engine = palate.Engine()
    engine.import_events(walks())
    engine.put_items([{"item": f"new-{n}"} for n in range(5)])
    shown = [item for user in range(300) for item in engine.recommend(user, 5).items if "new" in item]
    assert (len(shown), len(set(shown))) == (pytest.approx(300 * 5 / 25, abs=20), 5)
    assert not [item for user in range(50) for item in engine.recommend(user, time="2100-01-01").items if "new" in item]


@pytest.mark.parametrize("k", [5, 10, 30])
def test_a_lone_new_item_is_in_one_list_in_ten(k):
    engine = palate.Engine()
    engine.import_events(walks())
    engine.put_items([{"item": "new"}])
    assert sum("new" in engine.recommend(user % 300, k).items for user in range(1000)) == pytest.approx(100, abs=30)


def test_scores_are_chances_and_a_large_boost_always_tells():
    engine = palate.Engine(repeats="always")
    engine.import_events(
        pl.DataFrame(
            {"user": np.arange(3000) % 30, "item": np.arange(3000) % 30, "time": START + np.arange(3000) * 600}
        )
    )
    slate = engine.recommend(3, 30)
    assert (slate.items[0], 0 < min(slate.scores) < 0.01, 0.3 < max(slate.scores) < 1) == ("3", True, True)
    engine.put_placement("home", boosts=[{"where": {"item": slate.items[-1]}, "by": 1000}])
    boosted = engine.recommend(3, 1)
    assert (boosted.items, boosted.scores) == (slate.items[-1:], pytest.approx([1000 * slate.scores[-1]], rel=1e-3))


def test_feedback_cannot_turn_the_blends_order_around():
    """Clicks on one hit that the blend ranks low pull its weight down, as is done here by hand."""
    engine, log = palate.Engine(policy="auto:sequence=false"), articles()
    engine.import_events(log)
    now = log["time"].max()
    usual = engine.recommend(k=10, time=now).items
    with engine._transactions.view() as replayed:
        replayed.state.learner.state.want.weights[-1] = -2
    assert set(engine.recommend(k=3, time=now).items) <= set(usual)


def articles():
    """A hundred views a day, mostly of the last few days' three articles each."""
    rng, days = np.random.default_rng(0), np.arange(6000) / 100
    item = (3 * days).astype(int) - np.minimum(rng.geometric(0.25, 6000) - 1, (3 * days).astype(int))
    return pl.DataFrame(
        {"user": rng.integers(900, size=6000), "item": item, "time": (START + DAY * days).astype(int), "kind": "view"}
    )


def test_one_user_who_views_ten_old_articles_puts_them_in_no_list():
    engine, old, now = palate.Engine(), [str(n) for n in range(10, 20)], START + 60 * DAY + 3 * 3600
    engine.import_events(articles())
    for n, item in enumerate(old * 3):
        engine.record("crawler", item, kind="view", time=now + n)
    for placement in "home", "trending":
        shown = [
            item for user in range(100) for item in engine.recommend(user, time=now + 60, placement=placement).items
        ]
        assert set(shown).isdisjoint(old)


def test_an_ignored_user_teaches_nothing_also_in_retrospect(tmp_path, palate_cli, still_clock):
    crawl = pl.DataFrame({"user": "crawler", "item": range(50), "time": walks()["time"].max()})
    (without := palate.Engine()).import_events(walks())
    with palate.Engine(tmp_path / "shop") as engine:
        engine.import_events(pl.concat([walks(), crawl], how="vertical_relaxed"))
    assert "ignores 1 of" in palate_cli("ignore", "shop", "--user", "crawler").stdout
    with palate.Engine(tmp_path / "shop") as engine:
        engine.record("crawler", 3)
        engine.feedback((slate := engine.recommend("crawler")).id, slate.items)
        assert learned(engine) == learned(without)
        assert len(engine.timeline("crawler")) == 61
        assert (engine.ignore("crawler", False), engine.stats()["events"]) == (0, 3061)


def test_a_viewed_product_is_out_of_home_for_the_session_and_a_read_article_for_good():
    def is_listed(engine, minutes):
        return "170" in engine.recommend("ada", 999, time=now + 60 * minutes).items

    news, shop, now = palate.Engine(), palate.Engine(), START + 60 * DAY
    shop.put_items([{"item": 170, "price": 5}])
    for engine in news, shop:
        engine.import_events(articles())
        engine.record("ada", 170, kind="view", time=now)
        engine.record("ada", 171, kind="view", time=now + 60 * 25)
    assert [is_listed(shop, minutes) for minutes in (26, 50, 60)] == [False, False, True]
    assert not is_listed(news, 10_000)


def test_a_view_of_under_three_seconds_is_no_interest_recorded_or_imported(tmp_path):
    (tmp_path / "views.csv").write_text("user,item,event,duration,device\nada,a,view,2,phone\nada,b,view,40,phone\n")
    imported, recorded = palate.Engine(), palate.Engine()
    imported.import_events(tmp_path / "views.csv", context="device")
    for item, duration in ("a", 2), ("b", 40):
        recorded.record("ada", item, kind="view", duration=duration, context={"device": "phone"})
    for engine in imported, recorded:
        assert [engine.item(item)["users"] for item in "ab"] == [0, 1]
        assert engine.events()["duration", "context:device"].rows() == [(2, "phone"), (40, "phone")]
    (again := palate.Engine()).import_events(recorded.events())
    assert again.events().equals(recorded.events())


@pytest.mark.parametrize("gap", [False, True])
def test_items_without_an_event_for_two_years_fade(gap):
    rng = np.random.default_rng(0)
    days = np.append(rng.uniform(0, 30, 3000), rng.uniform(760 if gap else 30, 790, 1500))
    items = [f"{'old' if day < 30 else 'new'}-{n}" for day, n in zip(days, rng.integers(20, size=4500), strict=True)]
    engine = palate.Engine(repeats="never")
    engine.import_events(
        pl.DataFrame({"user": rng.integers(1500, size=4500), "item": items, "time": (START + DAY * days).astype(int)})
    )
    assert {item[:3] for user in [*range(50), None] for item in engine.recommend(user).items} == {"new"}


def test_feedback_counts_at_its_own_time():
    engine = palate.Engine()
    engine.put_items([{"item": "mug"}])
    engine.feedback(engine.recommend("ada").id, ["mug"], time="2020-05-01")
    assert [frame["time"][0].year for frame in (engine.events(), engine.timeline("ada"))] == [2020, 2020]


def test_each_new_signal_gives_a_true_reason():
    rng, engine = np.random.default_rng(0), palate.Engine()
    engine.put_items([{"item": n, "brand": f"brand-{n // 3}"} for n in range(600)])
    first, device = rng.integers(600, size=1500), rng.integers(2, size=1500)
    items = np.column_stack([first, first // 3 * 3 + (first + 1) % 3, 600 + device]).ravel()
    log = {"user": np.arange(1500).repeat(3), "item": items, "time": START + 60 * np.arange(4500)}
    engine.import_events(pl.DataFrame(log | {"context:device": device.repeat(3)}))
    engine.put_items([{"item": item, "brand": "newcomer"} for item in ("left", "right")])
    engine.record("bob", "right", time=START + 60 * 4500)
    engine.record("ada", "left", time=START + 60 * 4500)
    engine.record("cy", 5, kind="add_to_cart", time=START + 60 * 4400)

    def reasons(user, item, **request):
        slate = engine.recommend(user, candidates=[item], explain=True, time=START + 60 * 4501, **request)
        return [reason["text"] for reason in slate.reasons[0]]

    assert "Has much in common with left" in reasons("ada", "right")
    assert "You saved this for later" in reasons("cy", 5)
    in_context = [
        "Chosen more often in this context" in reasons("ada", item, context={"device": 1}) for item in (600, 601)
    ]
    assert in_context == [False, True]
    assert "New" not in reasons("ada", 600)
