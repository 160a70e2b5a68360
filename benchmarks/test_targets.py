"""`make targets`: research targets, each of which runs a whole benchmark.

A missed one is an expected failure. Once it is met it fails here, until its mark is removed.
"""

import itertools

import pytest

import palate
from benchmarks import next_item, robustness, search, shop, site, stream
from benchmarks.common import data_path, dataset

pytestmark = pytest.mark.filterwarnings("ignore::palate.errors.PalateWarning")


def missed(reason):
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


@missed("its click rate is .547")
def test_auto_meets_its_target_in_open():
    table = palate.simulate(dataset("ML-1M"), "auto", protocol="open", runs=2).table
    assert table["click_rate"][0] >= 0.56
    assert table["err@5"][0] >= 0.385


@missed("after half of the history it earns .506 against .510")
def test_learning_improves_on_a_large_import():
    options = {"protocol": "open", "history": 0.5, "runs": 1}
    learning = palate.simulate(dataset("ML-1M"), "bayes-mf", **options).table
    frozen = palate.simulate(dataset("ML-1M"), "bayes-mf", freeze=True, **options).table
    assert learning["click_rate"][0] > frozen["click_rate"][0]


@missed("it has .514, and .530 where one list in five is read")
@pytest.mark.parametrize(("attention", "target"), [(1, 0.515), (0.2, 0.54)])
def test_auto_meets_its_target_on_a_site(attention, target):
    assert site.replayed("ML-100K", attention=attention).table[site.FIGURE][0] >= target


@pytest.mark.parametrize("attention", [0.2, 0.05])
def test_feedback_costs_nothing_where_few_lists_are_read(attention):
    assert site.gain(site.replayed("ML-100K", attention=attention, without_feedback=True))["difference_high"] >= 0


def test_a_default_store_passes_the_best_published_figure_on_beauty():
    assert next_item.figures("Beauty", "auto", input_only=True, tags=True)[0] >= 0.063


@missed("it has .141, against .148 without the model")
def test_the_sequence_model_costs_nothing_on_baskets():
    assert next_item.figures("Ta-Feng", "auto") >= next_item.figures("Ta-Feng", "auto:sequence=false")


@missed("it differs where a visit has several items: .125")
def test_follows_agrees_with_an_independent_version_on_baskets():
    assert stream.ndcg("Online Retail", "follows") == pytest.approx(0.145, abs=0.003)


@missed("it is 23% above: a regression on counts and ages did no better on earlier months")
def test_buy_again_beats_its_baseline_by_a_quarter():
    found, baseline = shop.Retail().buy_again()
    assert found >= 1.25 * baseline


@missed(".079 against .092: a stranger's list is slow to follow the rush before Christmas")
def test_new_customers_do_as_well_as_with_recent_best_sellers():
    found, baseline = shop.Retail().new_customers()
    assert found >= baseline


@missed("it has .216 against .228, just under 95%")
def test_two_viewed_items_lead_to_what_goes_with_them():
    home, together, _ = shop.Retail().two_viewed()
    assert home >= 0.95 * together


@missed("half of them hold one of a range that came out two weeks before, and has sold daily since")
def test_no_item_with_few_buyers_is_in_many_lists_of_a_mailing():
    assert shop.Retail().mailing()[0] < 0.15


@missed("three are shared, where `bayes-mf` has two: the third is tenth, by a near tie")
def test_a_few_artists_played_often_decide_a_new_listeners_list():
    engine = palate.Engine()
    engine.import_events(data_path("lastfm/user_artists.dat"))
    for artist in 610, 613, 1772:  # Miles Davis, John Coltrane and Norah Jones
        engine.record("ada", artist, kind="play", count=12)
    assert len(set(engine.recommend("ada").items) & set(engine.recommend().items)) <= 2


@missed("a rule that is told the next month's sales is only 8% above the baseline, on the earlier cut")
def test_search_beats_bm25_by_a_fifth():
    searches = search.Searches()
    assert searches.ours(searches.asked) >= 1.2 * searches.baseline()


@missed("a back end is trusted, so its campaign counts as a real crowd")
@pytest.mark.parametrize(
    ("policy", "flood"),
    [
        *itertools.product(("bayes-mf", "auto:sequence=false"), robustness.CAMPAIGNS),
        *itertools.product(["auto:sequence=false"], robustness.CROWDS),
    ],
)
def test_a_back_ends_flood_costs_other_users_at_most_two_percent(policy, flood):
    assert robustness.precision_after(flood, policy) >= 0.98 * robustness.precision_after(None, policy)


def test_one_user_who_chooses_every_item_costs_others_at_most_two_percent():
    flood = "One user, every item, counts of 1e12"
    assert robustness.precision_after(flood, "auto") >= 0.98 * robustness.precision_after(None, "auto")
