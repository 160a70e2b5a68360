"""What a browser's events teach, and about whom."""

import numpy as np
import pytest

import palate
from benchmarks import strangers
from palate.engine import recording
from palate.engine.browsers import Browser
from palate.engine.slates import Recommend
from palate.ranking.placements.settings import BUILT_IN
from palate.ranking.request_checks import check_request
from palate.service import allowances
from tests.engine.test_placements import aisles, stocked
from tests.support import discard_snapshot, learned

HEARD, UNHEARD = Browser(None, lambda visitor, events: True), Browser(None, lambda visitor, events: False)


def visitor(number):
    return f"visitor-{number:032x}"


def send(engine, browser, user, item, **details):
    return engine._transactions.commit(recording.record([recording.check_event(user, item, **details)], browser))


def ask(engine, browser, user, k=5, **request):
    return engine._transactions.commit(Recommend(user, check_request(k, **request), browser=browser))


def click(engine, browser, slate, items):
    engine._transactions.commit(recording.checked_feedback(slate.id, items, {}, None, browser))


def others_scores(engine):
    """Of every item, in every placement, for two users and a stranger."""
    for user in 1, 2, None:
        for placement in BUILT_IN:
            slate = engine.recommend(user, 40, placement=placement, candidates=range(40), context={"item": 12, "a": 1})
            yield from ((user, placement, *pair) for pair in sorted(zip(slate.items, slate.scores, strict=True)))


@pytest.mark.parametrize("policy", ["auto", "bayes-mf", "bayes-mf:objective=rating", "top-clicked"])
def test_what_is_personal_changes_no_score_of_anyone_else(policy, still_clock):
    engine, rng = stocked(policy=policy), np.random.default_rng(0)
    engine.record(3, 3)  # which brings the store's clock to now
    before = list(others_scores(engine))
    for number in range(150):
        user, kind = visitor(number % 40), str(rng.choice(["view", "click", "purchase", "dislike", "refund", "skip"]))
        send(engine, UNHEARD, user, int(rng.integers(42)), kind=kind, rating=[None, 1, 1e6][number % 3])
        slate = ask(
            engine,
            UNHEARD,
            user if number % 5 else None,
            placement=str(rng.choice(list(BUILT_IN)[:5])),
            context={"a": 1},
        )
        click(engine, UNHEARD, slate, [])
        click(engine, UNHEARD, slate, slate.items[-1:])
    after = list(others_scores(engine))
    assert [row[:3] for row in after] == [row[:3] for row in before]
    assert [row[3] for row in after] == pytest.approx([row[3] for row in before], abs=1e-4)
    assert engine.stats()["items"] == 40


def test_a_visitor_who_is_not_heard_still_gets_lists_of_their_own_and_keeps_them_on_signing_in(tmp_path):
    with stocked(tmp_path) as engine:
        for item in 21, 22, 23:
            send(engine, UNHEARD, visitor(1), item)
        slate = ask(engine, UNHEARD, visitor(1), 3)
        assert (slate.personalised, aisles(slate), {"21", "22", "23"} & set(slate.items)) == (True, {2}, set())
        fans = engine.item(21)["users"]
        engine.record("ada", 24)
        engine.merge(visitor(1), "ada")
        assert (aisles(engine.recommend("ada", 3)), engine.item(21)["users"]) == ({2}, fans)
        engine.record("ada", 21, kind="purchase")
        assert engine.item(21)["users"] == fans + 1
        expected = learned(engine)
    discard_snapshot(tmp_path)
    with palate.Engine(tmp_path) as engine:
        assert learned(engine) == expected


def test_an_id_that_only_browsers_have_named_is_never_listed_or_exported():
    engine = stocked()
    send(engine, HEARD, visitor(1), "VISIT evil.example")
    slate = ask(engine, HEARD, visitor(1), candidates=["OR THIS", 3])
    click(engine, HEARD, slate, slate.items)
    for placement in "home", "new", "trending":
        assert all(item.isdecimal() for item in engine.recommend(k=100, placement=placement).items)
    assert engine.events()["item"].str.contains(r"^\d+$").all()


def test_a_browsers_purchase_moves_no_stock_revenue_or_conversion_and_sets_no_time():
    engine = stocked()
    engine.put_items([{"item": 5, "stock": 3}])
    engine.start_experiment([{}, {"value": "price"}], metric="conversion")
    slate, newest = ask(engine, HEARD, visitor(1), candidates=[5]), engine.recommend(placement="new").items
    for count in 1e9, -1e6, 1e9:
        send(
            engine,
            HEARD,
            visitor(1),
            5,
            kind="purchase",
            count=count,
            value=1e6,
            slate=slate.id,
            id=f"order {count}",
            time=1,
        )
    send(engine, HEARD, visitor(1), newest[0], kind="view", time=1)

    def figures():
        conversions = sum(arm["value"] or 0 for arm in engine.experiment()["arms"])
        return engine.item(5)["attributes"]["stock"], engine.placements()[0]["totals"]["revenue"], conversions

    assert figures() == (3, 0, 0)
    assert engine.timeline(visitor(1))["time"].dt.year().min() > 2020
    engine.record(visitor(1), 5, kind="purchase", value=6, id=f"order {1e9}")  # the browser has not used up its id
    assert figures()[:2] == (2, 6)
    assert figures()[2] > 0


def test_visitors_who_are_not_heard_take_no_part_in_an_experiment():
    engine = stocked()
    engine.start_experiment([{}, {"value": "price"}])
    for number in range(30):
        slate = ask(engine, browser := HEARD if number < 4 else UNHEARD, visitor(number))
        click(engine, browser, slate, slate.items[:1])
    assert [sum(arm[name] for arm in engine.experiment()["arms"]) for name in ("users", "answered")] == [4, 4]


@pytest.mark.parametrize(("days", "credited"), [(0, "trending"), (6.9, "trending"), (7.1, None), (-1.5, None)])
def test_a_purchase_is_credited_to_the_list_of_its_items_last_click(days, credited, still_clock):
    engine = stocked(repeats="always")
    for placement in "new", "trending":
        slate = engine.recommend("cookie", placement=placement, candidates=[5, 6])
        engine.feedback(slate.id, [5])
    engine.merge("cookie", "ada")
    engine.expire(0)
    when = engine.timeline("ada")["time"][0].timestamp() + days * 86_400 + 0.001
    for item in 5, 6:
        engine.record("ada", item, kind="purchase", value=9, time=when)
    earned = {own["name"]: own["totals"]["revenue"] for own in engine.placements() if own["totals"]["revenue"]}
    assert earned == ({credited: 9} if credited else {})


def test_an_address_is_heard_for_a_few_visitors_and_events_a_day(monkeypatch):
    now = 0.0
    monkeypatch.setattr(allowances.time, "monotonic", lambda: now)
    allowance = allowances.Allowance()
    assert [allowance.is_heard(name, 1) for name in "abcab"] == [True, True, False, True, True]
    assert sum(allowance.is_heard("a", 1) for _ in range(500)) == 46
    now += 6 * 3600
    assert [allowance.is_heard(name, 1) for name in "cda"] == [True, False, True]


@pytest.fixture(scope="module")
def retail(real_data, tmp_path_factory):
    shop = strangers.Shop(tmp_path_factory.mktemp("retail"), "auto:sequence=false")
    return shop, shop.precisions_after(None)


@pytest.mark.parametrize("campaign", strangers.CAMPAIGNS)
def test_a_thousand_visitors_from_one_address_change_no_placement_by_two_percent(campaign, retail):
    shop, usual = retail
    assert shop.precisions_after(campaign) == pytest.approx(usual, rel=0.02)


def test_it_takes_a_crowd_of_browsers_to_move_a_placements_blend():
    def blend_after(visitors):
        for user in map(visitor, visitors):
            slate = ask(engine, HEARD, user, placement="trending")
            click(engine, HEARD, slate, slate.items[-1:])
        return next(own["blend"] for own in engine.placements() if own["name"] == "trending")

    engine = stocked()
    assert blend_after([]) == blend_after([*range(40)] * 2) != blend_after(range(40, 300))
