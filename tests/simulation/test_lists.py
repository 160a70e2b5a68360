import collections

import numpy as np
import pytest

import palate
from palate import metrics
from palate.simulation.list_world import CLICK_MODELS


class Listener:
    """Shows its first candidates, and keeps all that it is told."""

    def __init__(self):
        self.slates, self.history = [], []

    def __deepcopy__(self, memo):
        return self

    def recommend(self, user, candidates, k):
        self.slates.append((user, candidates, []))
        return candidates[:k]

    def learn(self, user, item, rating):
        (self.slates[-1][2] if self.slates else self.history).append((user, item, rating))

    def skip(self, user, item):
        self.slates[-1][2].append((user, item, None))


@pytest.fixture(scope="module")
def truth(films):
    ratings = collections.defaultdict(dict)
    for user, item, rating in films.iter_rows():
        ratings[user][item] = rating
    return ratings


@pytest.mark.slow
@pytest.mark.parametrize(("protocol", "click_model"), [("open", "err"), *(("lists", name) for name in CLICK_MODELS)])
def test_the_loop_agrees_with_a_plain_one(protocol, click_model, films, truth):
    listener, chance = Listener(), (0, *CLICK_MODELS[click_model])
    result = palate.simulate(films, listener, protocol=protocol, click_model=click_model, rounds=30, runs=1)
    catalogue, gone, rows, surprise = set(films["item"]), collections.defaultdict(set), [], []
    for user, candidates, heard in listener.slates:
        own, shown = truth[user], candidates[:5]
        assert set(candidates) == (catalogue - gone[user] if protocol == "open" else own.keys())
        assert [item for _, item, _ in heard] == shown[: len(heard)]
        assert [rating for *_, rating in heard] in ([None] * 5, [*[None] * (len(heard) - 1), own.get(heard[-1][1])])
        gone[user] |= {item for _, item, _ in heard}
        surprise += [(rating is not None) - chance[int(own.get(item, 0))] for _, item, rating in heard]
        abandoned = np.prod([1 - chance[int(own.get(item, 0))] for item in shown])
        rows.append([1 - abandoned, abandoned, metrics.err(shown, own), metrics.ndcg(shown, own, gain="exponential")])
    assert sorted(slate[0] for slate in listener.slates[150:300]) == sorted(truth)
    assert np.mean(surprise) == pytest.approx(0, abs=0.015)
    by_round = result.curves.select("click_rate", "abandonment", "err@5", "ndcg@5").to_numpy()
    np.testing.assert_allclose(by_round, np.reshape(rows, (30, 150, 4)).mean(axis=1))


def test_history_is_a_share_of_each_users_positives_and_a_frozen_policy_hears_no_more(films, truth):
    listener = Listener()
    palate.simulate(films, listener, protocol="open", history=0.5, freeze=True, rounds=1, runs=1)
    for user, candidates, heard in listener.slates:
        imported = {item for who, item, rating in listener.history if who == user and rating >= 4}
        assert len(imported) == round(sum(rating >= 4 for rating in truth[user].values()) / 2)
        assert not imported & set(candidates)
        assert heard == []


def test_a_catalogue_that_runs_out_gives_short_lists(films):
    result = palate.simulate(
        films.head(7), ["bayes-mf", "dual-mf", "oracle", Listener()], protocol="open", rounds=9, runs=1
    )
    assert result.curves.filter(round=9)["click_rate"].to_list() == [0] * 4


@pytest.mark.parametrize(
    "options", [{"protocol": "open", "steps": 5}, {"rounds": 5}, {"protocol": "lists", "click_model": "x"}]
)
def test_options_of_another_protocol_are_refused(options, films):
    with pytest.raises(palate.SettingError):
        palate.simulate(films, **options)
