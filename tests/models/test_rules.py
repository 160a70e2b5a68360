import itertools

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import palate


def events(baskets):
    return pl.DataFrame(
        [(n, item) for n, basket in enumerate(baskets) for item in basket], ["user", "item"], orient="row"
    )


@given(st.lists(st.text("abcde", min_size=1, max_size=6), min_size=1, max_size=90), st.sampled_from([0, 0.1, 0.25]))
def test_sets_and_rules_agree_with_counting_everything(baskets, least):
    def support(items):
        return sum(set(items) <= set(basket) for basket in baskets) / len(baskets)

    sets = {
        s: support(s) for n in range(1, 6) for s in itertools.combinations("abcde", n) if support(s) >= max(least, 1e-9)
    }
    assert {tuple(items): share for items, share in palate.itemsets(events(baskets), least).rows()} == pytest.approx(
        sets
    )
    confidences = {
        (rest, then): sets[s] / sets[rest] for s in sets for then in s if (rest := tuple(i for i in s if i != then))
    }
    lifts = {rule: confidence / sets[rule[1],] for rule, confidence in confidences.items() if confidence >= 0.501}
    assert {
        (tuple(row[0]), row[1]): row[4] for row in palate.rules(events(baskets), least, 0.501).rows()
    } == pytest.approx(lifts)


def test_an_exploding_search_suggests_a_cure_that_works():
    same = events([range(60)] * 10)
    with pytest.raises(palate.SettingError, match=r"--min-support .* --max-size"):
        palate.rules(same, 0.1)
    assert len(palate.itemsets(same, 0.1, max_size=2)) == 60 + 60 * 59 // 2


def test_groceries(real_data):
    baskets = palate.read(real_data / "groceries/groceries.csv", baskets=True)
    rules = palate.rules(baskets, 0.006, 0.25)
    assert (len(palate.itemsets(baskets, 0.01)), len(rules)) == (333, 463)
    assert rules.select("if", "then", pl.col("lift").round(3)).row(0) == (["herbs"], "root vegetables", 3.956)
