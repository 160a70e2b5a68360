"""Placements, merchandising, feeds and campaigns."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

import palate
from benchmarks import shop as benchmarks
from palate.kernels.scan import LARGE
from palate.ranking.placements.settings import BUILT_IN, MAX_BOOSTS, MAX_PINS, MAX_PLACEMENTS
from palate.ranking.request_checks import MAX_EARLIER, MAX_VIEWED
from tests.support import discard_snapshot, logged

DAY, START = 86_400, 1_700_000_000
ITEMS = [
    {"item": n, "title": f"Thing {n}", "brand": "acme" if n % 5 == 4 else "other", "price": 1 + n} for n in range(40)
]


def orders():
    """Each order is from one aisle of ten items, and lower numbers sell more."""
    rng, chances = np.random.default_rng(0), (own := 1 / np.arange(2, 12)) / own.sum()
    rows = [
        (user := order % 100, 10 * (user % 4) + n, START + order * 3600, order)
        for order in range(400)
        for n in rng.choice(10, 3, replace=False, p=chances)
    ]
    return pl.DataFrame(rows, ["user", "item", "time", "order"], orient="row")


def stocked(store=None, **settings):
    engine = palate.Engine(store, **{"repeats": "never"} | settings)
    engine.import_events(orders(), event_kind="purchase")
    engine.put_items(ITEMS)
    return engine


@pytest.fixture
def engine():
    return stocked()


def aisles(slate):
    return {int(item) // 10 for item in slate.items}


@pytest.mark.parametrize("policy", ["auto", "bayes-mf", "bayes-mf:objective=rating", "trending", "random"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_placement_gives_an_eligible_explained_slate_that_takes_feedback(policy, name):
    engine = stocked(policy=policy)
    engine.put_items([{"item": 10, "available": False}])
    for item in 10, 11, 20, 21:
        engine.record(1, item, kind="view", time=START)
    request = {"candidates": range(40), "exclude": [11], "where": {"price": {"lte": 30}}, "context": {"item": 12}}
    slate = engine.recommend(1, 2, placement=name, explain=True, **request)
    assert len(slate.items) == len(set(slate.items)) == len(slate.reasons) == 2
    assert {int(item) for item in slate.items} <= set(range(30)) - {10, 11, 12}
    engine.feedback(slate.id, slate.items[1:])
    totals = {own["name"]: own["totals"]["clicked"] for own in engine.placements()}
    assert totals == dict.fromkeys(BUILT_IN, 0) | {name: 1}


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_empty_store_gives_an_empty_list(name):
    assert palate.Engine().recommend("ada", placement=name, candidates=[], explain=True, diversity=0.5).items == []


@pytest.mark.parametrize("name", ["similar", "together"])
def test_a_product_page_shows_its_own_aisle_whoever_looks(engine, name):
    for user in None, 1:
        assert aisles(slate := engine.recommend(user, 5, placement=name, context={"item": 23}, explain=True)) == {2}
        assert slate.reasons[0][0]["items"] == ["23"]


def test_a_cart_may_hold_200_items(engine):
    cart = [20, 21, *(f"odd-{n}" for n in range(MAX_VIEWED - 2))]
    assert aisles(engine.recommend(k=5, placement="together", context={"item": cart})) == {2}
    with pytest.raises(palate.DataError, match="more than 200"):
        engine.recommend(placement="together", context={"item": [*cart, 22]})


def test_together_follows_orders_and_not_customers():
    engine = palate.Engine()
    for user in range(30):
        for item, order in ("torch", "a"), ("battery", "a"), ("bread", "b"), ("milk", "b"):
            engine.record(user, item, kind="purchase", order=f"{user}{order}")
    assert engine.recommend(k=1, placement="together", context={"item": "torch"}).items == ["battery"]


def test_trending_follows_the_latest_days_and_no_single_user(engine):
    for user in range(200, 215):
        engine.record(user, 39, time=START + 401 * 3600)
    for _ in range(100):
        engine.record("fan", 38, time=START + 401 * 3600)
    items = engine.recommend(k=10, placement="trending").items
    assert (items[0], "38" in items) == ("39", False)


def test_new_has_the_latest_arrivals_first(engine):
    for item in "abc":
        engine.put_items([{"item": item}])
    engine.put_items([{"item": "a", "price": 3}, {"item": 0, "price": 2}])
    assert engine.recommend(1, 3, placement="new").items == [*"cba"]


@pytest.mark.parametrize("users", [3, 3000])
def test_new_follows_each_items_first_event_in_an_import(users):
    rows = [(user, item, START + 3600 * item + user) for item in range(30) for user in range(users)]
    engine = palate.Engine(policy="auto:sequence=false")
    engine.import_events(pl.DataFrame(rows, ["user", "item", "time"], orient="row"))
    assert engine.recommend(k=30, placement="new").items == [str(item) for item in reversed(range(30))]


def test_buy_again_holds_only_what_was_bought_and_follows_each_rhythm():
    periods = {"milk": 7, "soap": 90, "salt": 90}
    rows = [
        (str(user), item, START + DAY * day)
        for user in range(20)
        for item, n in periods.items()
        for day in range(4 * user % n, 361, n)
    ]
    rows += [("ada", item, START + DAY * 353) for item in ("milk", "soap", "sofa")]
    rows += [("bob", "soap", START + DAY * 270), ("bob", "salt", START + DAY * 359)]
    rows += [("clock", "paper", START + DAY * day) for day in range(361)]
    engine = palate.Engine()
    engine.import_events(pl.DataFrame(rows, ["user", "item", "time"], orient="row"), event_kind="purchase")
    engine.record("ada", "paper", kind="view", time=START + DAY * 360)
    ada, bob, stranger = (
        engine.recommend(user, placement="buy-again", time=START + DAY * 360).items for user in ("ada", "bob", "cy")
    )
    assert (ada[0], sorted(ada), bob, stranger) == ("milk", ["milk", "soap", "sofa"], ["soap", "salt"], [])


def test_search_keeps_every_candidate_and_blends_their_order_with_taste(engine):
    results = [str(item) for item in (0, 20, 30, 1, 21, 31, 2, 22, 32, 10, 11, 12, 13, "unheard-of")]
    engine.record(1, 0, kind="dislike")
    assert engine.recommend("stranger", placement="search", candidates=results).items == results
    own = engine.recommend(1, placement="search", candidates=results).items
    assert sorted(own) == sorted(results)
    assert own.index("10") < results.index("10")
    with pytest.raises(palate.DataError, match="candidates"):
        engine.recommend(1, placement="search")


def test_a_placement_has_its_own_filter_repeats_and_caps_at_once(engine):
    state, bought = engine._transactions.replica.current().state, set(orders().filter(user=1)["item"].cast(str))
    engine.put_placement("sale", like="home", where={"price": {"lte": 20}}, repeats="always")
    assert engine._transactions.replica.current().state is state
    assert bought.isdisjoint(engine.recommend(1, 40).items)
    assert set(engine.recommend(1, 40, placement="sale").items) == set(map(str, range(20)))
    engine.put_placement("few", like="sale", cap={"brand": 2})
    assert len(engine.recommend(1, placement="few", where={"price": {"gt": 10}}).items) == 4
    assert (engine.delete_placement("few"), engine.delete_placement("few")) == (True, False)
    with pytest.raises(palate.SettingError, match="Unknown placement 'few'"):
        engine.recommend(placement="few")


def test_a_context_that_is_named_placement_is_only_a_context(engine):
    assert len(engine.recommend("stranger", context={"placement": "buy-again"}).items) == 10


def test_each_placement_learns_its_own_blend(engine):
    for name in "by-order", "by-taste":
        engine.put_placement(name, like="search")
    rng = np.random.default_rng(0)
    for visit in range(300):
        results, user = rng.permutation(40)[:8].astype(str).tolist(), visit % 100
        for name, wanted in (
            ("by-order", results[:1]),
            ("by-taste", [own for own in results if int(own) // 10 == user % 4][-1:]),
        ):
            engine.feedback(engine.recommend(user, placement=name, candidates=results).id, wanted)
    ratio = {
        own["name"]: own["blend"]["taste"] / own["blend"]["order"]
        for own in engine.placements()
        if own["source"] == "search"
    }
    assert 2.5 * ratio["by-order"] < ratio["search"] == 0.5 < ratio["by-taste"] / 1.5
    searches = [rng.permutation(40)[:8].astype(str).tolist() for _ in range(100)]
    firsts = [engine.recommend(n, placement="by-order", candidates=own).items[0] for n, own in enumerate(searches)]
    assert sum(first == own[0] for first, own in zip(firsts, searches, strict=True)) >= 90


@pytest.mark.parametrize("policy", ["auto", "bayes-mf", "trending"])
def test_a_boost_multiplies_a_chance(policy):
    engine = stocked(policy=policy)

    def scores(by):
        engine.put_placement("home", boosts=[{"where": {"brand": "acme"}, "by": by}])
        slate = engine.recommend("stranger", 40)
        return dict(zip(slate.items, slate.scores, strict=True))

    plain, same, double = engine.recommend("stranger", 40).items, scores(1), scores(2)
    assert [same[item] for item in plain] == sorted(same.values(), reverse=True)
    assert [double[str(n)] / same[str(n)] for n in range(40)] == pytest.approx([1, 1, 1, 1, 2] * 8)
    assert [int(item) % 5 for item in [*scores(1e6)][:8] + [*scores(0)][-8:]] == [4] * 16


def test_value_multiplies_by_an_attribute_and_follows_its_changes(engine):
    engine.put_placement("rich", value="price")
    engine.put_items([{"item": 39, "price": 1e7}, {"item": 0, "price": None}])
    slate = engine.recommend("stranger", 40, placement="rich", explain=True)
    assert (slate.items[0], slate.items[-1], slate.reasons[0][0]["kind"]) == ("39", "0", "value")
    engine.put_items([{"item": 39, "price": 0.001}])
    assert engine.recommend("stranger", 40, placement="rich").items[-2:] == ["39", "0"]


def test_a_high_price_does_not_lift_an_item_that_hardly_anyone_buys():
    rng, engine = np.random.default_rng(0), palate.Engine(policy="auto:sequence=false")
    rows = [(user, str(item)) for user in range(400) for item in rng.choice(40, 8, replace=False)] + [(0, "wardrobe")]
    log = pl.DataFrame(rows, ["user", "item"], orient="row").with_columns(time=START + 600 * pl.int_range(pl.len()))
    engine.import_events(log, event_kind="purchase")
    engine.put_items([{"item": item, "price": 2} for item in range(40)])
    engine.put_items([{"item": 7, "price": 200}, {"item": "wardrobe", "price": 200}])
    engine.put_placement("dear", value="price")
    items = engine.recommend(k=10, placement="dear").items
    assert (items[0], "wardrobe" in items) == ("7", False)


@pytest.mark.parametrize("policy", ["auto:sequence=false", "bayes-mf"])
def test_no_item_is_given_as_the_reason_for_itself(policy):
    engine = stocked(policy=policy, repeats="always")
    slates = [engine.recommend(user, 10, explain=True) for user in range(10)]
    named = [
        (item, reason["items"])
        for slate in slates
        for item, reasons in zip(slate.items, slate.reasons, strict=True)
        for reason in reasons
        if reason["kind"] == "history"
    ]
    assert named
    assert [item for item, others in named if item in others] == []


def test_boosts_and_pins_hold_between_their_dates(engine):
    dates = {"from": "2031-03-01", "until": "2031-03-07"}
    engine.put_placement("home", boosts=[{"where": {"item": 39}, "by": 1e6} | dates], pins={2: {"item": 38} | dates})
    for time, holds in (
        ("2031-02-28T23:59", False),
        ("2031-03-01", True),
        ("2031-03-07T23:59", True),
        ("2031-03-08", False),
    ):
        items = engine.recommend("stranger", 3, time=time).items
        assert ("39" in items, "38" in items, items[:2] == ["39", "38"]) == (holds,) * 3


def test_eligibility_wins_over_a_pin(engine):
    engine.put_placement("home", pins={1: 39, 3: "mistyped"})
    slate = engine.recommend("ada", 4, explain=True)
    assert (slate.items[0], slate.reasons[0][0]["kind"], len(set(slate.items) - {"mistyped"})) == ("39", "pin", 4)
    assert engine.recommend("ada", 1).items == ["39"]
    for request in {"exclude": [39]}, {"where": {"brand": "other"}}, {"candidates": [1, 2]}, {"context": {"item": 39}}:
        assert "39" not in engine.recommend("ada", 40, **request).items
    engine.record("ada", 39, kind="purchase")
    assert ("39" in engine.recommend("ada", 40).items, engine.recommend("bob").items[0]) == (False, "39")
    engine.put_items([{"item": 39, "stock": 0}])
    assert "39" not in engine.recommend("bob", 40).items


def test_a_pin_counts_toward_a_cap(engine):
    engine.put_placement("home", pins={1: 39}, cap={"brand": 1})
    assert len(engine.recommend("ada").items) == 2


@pytest.mark.slow
@pytest.mark.parametrize("like", ["home", "trending"])
def test_propensities_stay_true_under_boosts_and_pins(like):
    engine = stocked(explore=0.3)
    engine.put_placement(
        "own", like=like, where={"price": {"lte": 6}}, pins={2: 5}, boosts=[{"where": {"id": 4}, "by": 50}]
    )
    for _ in range(3000):
        engine.recommend("stranger", 3, placement="own")
    shown = engine.slates().group_by("position", "item").agg(pl.len() / 3000, pl.mean("propensity"))
    assert len(shown) == 11
    assert shown["len"].to_list() == pytest.approx(shown["propensity"].to_list(), abs=0.025)


def test_an_off_policy_estimate_can_take_one_placement():
    engine = stocked(policy="trending", explore=0.5)
    engine.put_placement("pinned", like="new", pins={1: 39}, repeats="always")
    for user in range(300):
        engine.feedback(engine.recommend(f"new-{user}", 2, placement="pinned").id, [39])
        engine.feedback(engine.recommend(f"new-{user}", 2).id)
    row = palate.off_policy(engine, "trending", placement="pinned", positions=1).table.row(0, named=True)
    assert (row["logged"], row["ips"]) == pytest.approx((1, 1))


def test_only_the_catalogue_is_listed_if_the_store_says_so(engine):
    engine.record("typist", "SKU-typo", kind="purchase")
    assert "SKU-typo" in engine.recommend("ada", 99).items
    engine.configure(catalogue_only=True)
    assert len(engine.recommend("ada", 99).items) == engine.stats()["available"] == 40
    assert engine.recommend("ada", candidates=["SKU-typo", "other", 3]).items == ["3"]
    engine.put_items([{"item": "SKU-typo"}])
    assert "SKU-typo" in engine.recommend("ada", 99).items


def test_a_feed_has_no_repeat_and_keeps_its_request(engine):
    engine.put_placement("feed", pins={1: 39, 9: "late"}, repeats="always")
    engine.put_items([{"item": "late", "price": 99, "available": False}])
    pages = [engine.recommend("ada", 7, placement="feed", where={"price": {"gt": 10}}, fields=["price"])]
    engine.put_items([{"item": "late", "available": True}])
    while pages[-1].items:
        engine.feedback(pages[-1].id, pages[-1].items[:1])
        pages.append(engine.recommend("ada", after=pages[-1].id))
    items = [item for page in pages for item in page.items]
    assert ([len(page.items) for page in pages], len(set(items))) == ([7, 7, 7, 7, 3, 0], 31)
    assert (items[0], items[8], pages[1].fields[1]) == ("39", "late", {"price": 99})
    with pytest.raises(palate.DataError, match="another user's"):
        engine.recommend("bob", after=pages[0].id)
    with pytest.raises(palate.UnknownSlateError):
        engine.recommend("ada", after="12-abc")


def test_a_slate_has_the_fields_that_were_asked_for(engine):
    slate = engine.recommend(where={"item": [3, 7]}, fields=["title"])
    items = slate.items
    assert (sorted(items), slate.fields) == (["3", "7"], [{"title": f"Thing {item}"} for item in items])
    with pytest.raises(palate.SettingError, match="Did you mean title"):
        engine.recommend(fields=["titel"])


@pytest.mark.parametrize("policy", ["auto", "trending"])
def test_an_audience_is_those_who_like_the_aisle_and_lack_the_item(policy):
    engine, buyers = stocked(policy=policy), set(orders().filter(item=29)["user"])
    users = [int(user) for user in engine.audience(29, 10)["user"]]
    assert ({user % 4 for user in users}, buyers & set(users)) == ({2}, set())
    assert len(engine.audience(29)) == 100 - len(buyers)
    with pytest.raises(palate.DataError, match="no item 'typo'"):
        engine.audience("typo")


def test_a_click_or_a_purchase_with_a_slate_is_credited_to_it(engine):
    slate, events = engine.recommend("ada", 4, placement="trending"), engine.stats()["events"]
    for _ in range(2):
        engine.record("ada", slate.items[1], slate=slate.id)
        engine.record("ada", slate.items[1], kind="transaction", value=12.5, slate=slate.id, id="line-1")
    engine.record("bob", slate.items[0], kind="purchase", value=3, slate=slate.id)
    engine.record("ada", "elsewhere", kind="purchase", value=3, slate=slate.id)
    assert engine.stats()["events"] == events + 4
    rows = engine.slates()["placement", "item", "seen", "click", "revenue"].rows()
    assert rows == [("trending", item, at < 2, at == 1, 12.5 * (at == 1)) for at, item in enumerate(slate.items)]
    with pytest.raises(palate.UnknownSlateError):
        engine.record("ada", 1, slate="9-none")
    engine.expire(0)
    engine.record("ada", slate.items[2], kind="purchase", value=1, slate=slate.id)
    assert engine.placements()[3]["totals"] == {"answered": 1, "clicked": 1, "purchases": 1, "revenue": 12.5}


@pytest.mark.slow
@pytest.mark.parametrize("keep_snapshot", [True, False])
def test_a_restart_and_a_replica_give_the_same_placements(place, keep_snapshot):
    def seen(engine):
        return engine.placements(), [
            engine.recommend(1, 5, placement=name, candidates=range(99)).scores for name in [*BUILT_IN, "own"]
        ]

    with stocked(store := place("shop"), catalogue_only=True) as engine, palate.Engine(store) as replica:
        engine.put_placement("own", like="trending", value="price", pins={2: 7})
        for user in range(20):
            engine.feedback((slate := engine.recommend(user, placement="own")).id, slate.items[3:4])
        engine.expire(0)
        settings, scores = seen(engine)
        assert replica.placements() == settings
    if not keep_snapshot:
        discard_snapshot(store)
    with palate.Engine(store) as engine:
        again = seen(engine)
    assert again[0] == settings
    np.testing.assert_allclose(np.concatenate(again[1]), np.concatenate(scores), atol=0.02)  # seconds have passed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"boosts": [{"where": {"brand": "acme"}, "by": 2}] * (MAX_BOOSTS + 1)}, "at most 50"),
        ({"pins": dict.fromkeys(range(1, MAX_PINS + 2), "a")}, "at most 50"),
        ({"boosts": [{"where": {"brnad": "acme"}, "by": 2}]}, "Did you mean brand"),
        ({"boosts": [{"by": 2}]}, "needs where and by"),
        ({"boosts": [{"where": {}, "by": -1}]}, "by must be"),
        ({"boosts": [{"where": {}, "by": 2, "from": "2030-02-01", "until": "2030-01-01"}]}, "start before"),
        ({"pins": {0: "a"}}, "position must be"),
        ({"value": "title"}, "No item has a number"),
        ({"like": "hom"}, "Did you mean home"),
    ],
)
def test_a_wrong_placement_is_refused_with_its_cause(engine, settings, message):
    with pytest.raises(palate.PalateError, match=message):
        engine.put_placement("own", **settings)
    assert len(engine.placements()) == len(BUILT_IN)


def test_placements_and_pages_have_limits():
    engine = palate.Engine()
    for n in range(MAX_PLACEMENTS):
        engine.put_placement(f"own-{n}")
    with pytest.raises(palate.SettingError, match="200 placements"):
        engine.put_placement("one-more")
    engine.put_items([{"item": n} for n in range(2 * MAX_EARLIER)])
    slate = engine.recommend(k=1000)
    for _ in range(2):
        slate = engine.recommend(after=slate.id)
    with pytest.raises(palate.DataError, match="ends after 2,000"):
        engine.recommend(after=slate.id)


@pytest.mark.parametrize("policy", ["auto", "bayes-mf"])
def test_a_large_catalogue_finds_what_is_boosted_or_dear_or_new(policy):
    engine = stocked(policy=policy)
    engine.put_items(pl.DataFrame({"item": range(100, 100 + LARGE), "price": 1, "brand": "bulk"}))
    engine.put_items([{"item": "gem", "price": 1e12}, {"item": "rare", "price": 1, "brand": "rare"}])
    engine.put_placement("boosted", boosts=[{"where": {"brand": "rare"}, "by": 1e6}])
    engine.put_placement("dear", value="price")
    firsts = {name: engine.recommend(1, 3, placement=name) for name in ("boosted", "dear", "new", "trending")}
    assert (firsts["boosted"].items[0], firsts["dear"].items[0], set(firsts["new"].items[:2])) == (
        "rare",
        "gem",
        {"gem", "rare"},
    )
    assert Counter(logged(engine, slate)[0].eligible for slate in firsts.values()) == {
        logged(engine, engine.recommend(1))[0].eligible: 4
    }
    assert aisles(engine.recommend(k=4, placement="together", context={"item": 23}, diversity=0.1)) == {2}


@pytest.mark.slow
def test_ranking_by_value_earns_more_than_ranking_by_clicks():
    gains = [
        benchmarks.earnings(seed, "price", 1500)[0] - benchmarks.earnings(seed, None, 1500)[0] for seed in range(10)
    ]
    assert np.mean(gains) > 2.27 * np.std(gains, ddof=1) / 10**0.5  # Student's t at 95%


@pytest.fixture(scope="module")
def retail(real_data):
    return benchmarks.Retail()


@pytest.mark.parametrize(("job", "ratio"), [("new_items", 1.3), ("together", 1.05)])
def test_the_placements_beat_their_baselines_on_online_retail(retail, job, ratio):
    own, baseline = getattr(retail, job)()
    assert own >= ratio * baseline


def test_two_viewed_items_put_no_item_in_most_lists(retail):
    _, _, commonest = retail.two_viewed()
    assert commonest <= 0.3


def test_a_mailing_follows_the_last_hours_burst_less_than_the_site_does(real_data):
    engine = (shop := benchmarks.Retail()).engine
    buyers = shop.past.group_by("item").agg(pl.col("user").n_unique()).sort("item")
    item, last = buyers.filter(pl.col("user") == 40)["item"][0], shop.past["time"].max()
    for user in shop.past["user"].unique().sort()[:15]:
        engine.record(user, item, kind="purchase", time=last)
    others = shop.past["user"].unique().sort()[15:515]
    on_site = sum(item in engine.recommend(user, time=last).items for user in others)
    assert (engine.recommend_all(10, users=others)["item"] == item).sum() < 0.8 * on_site


def test_a_shop_whose_customers_buy_again_is_told_by_its_log(real_data):
    engine = palate.Engine(policy="trending")
    engine.import_events(benchmarks.invoices())
    assert engine.stats()["repeats"] == "always"


def test_viewed_holds_what_was_viewed_and_not_bought_with_the_latest_first(engine):
    for item in 5, 6, 7, 8, 5:
        engine.record("ada", item, kind="view")
    engine.record("ada", 7, kind="purchase")
    assert engine.recommend("ada", placement="viewed").items == ["5", "8", "6"]
    assert engine.recommend("ada", placement="viewed", context={"item": 5}).items == ["8", "6"]
    assert engine.recommend("bob", placement="viewed").items == []


def test_an_item_that_is_pinned_to_a_later_page_waits_for_it(engine):
    best = engine.recommend("stranger", 1).items[0]
    engine.put_placement("feed", like="home", pins={6: best})
    first = engine.recommend("stranger", 4, placement="feed")
    assert (first.items + engine.recommend("stranger", after=first.id).items).index(best) == 5


@pytest.mark.parametrize("until", ["2090-12-29", "29/12/2090", "29.12.2090", "2090-12-30T00:00"])
def test_a_last_day_is_included_however_it_is_spelled(until):
    made = palate.Engine().put_placement("home", pins={1: {"item": "mug", "until": until}})
    assert made["pins"]["1"]["until"].startswith("2090-12-30T00:00")


@pytest.mark.parametrize("until", [2027, "2027", "2027-03", "20270301"])
def test_a_date_that_names_no_day_gets_a_question(until):
    with pytest.raises(palate.SettingError, match="Which day"):
        palate.Engine().put_placement("home", boosts=[{"where": {}, "by": 2, "until": until}])


def test_a_refund_is_taken_off_the_list_that_its_purchase_was_credited_to(tmp_path):
    def earned():
        totals, slates = engine.placements()[0]["totals"], engine.slates()
        assert (slates["purchases"].sum(), slates["revenue"].sum()) == (totals["purchases"], totals["revenue"])
        return totals["purchases"], totals["revenue"]

    with palate.Engine(tmp_path) as engine:
        engine.put_items([{"item": "mug"}])
        engine.record("guest", "mug", kind="purchase", count=3, value=30, slate=engine.recommend("guest").id)
        engine.merge("guest", "ada")
        engine.record("bob", "mug", kind="refund", value=10)
        engine.record("ada", "mug", kind="purchase", count=-1, value=-10)
        assert earned() == (1, 20)
    with palate.Engine(tmp_path) as engine:
        for _ in range(2):
            engine.record("ada", "mug", kind="refund")
            assert earned() == (0, 0)
