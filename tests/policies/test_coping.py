"""`bayes-mf` where tastes change, and where a user repeats themselves."""

import math

import numpy as np
import pytest

from benchmarks.worlds import RIGID, exposure, second_half
from palate.kernels.contract import CLICKED, OUTSIDE, SKIPPED
from palate.kernels.jit import pin
from palate.kernels.lanes import vectors
from palate.policies import BayesMF
from palate.policies.bayes_mf import change_detection
from tests.support import Driver, random_ratings


def test_the_chance_of_a_change_is_the_posterior_over_its_moment():
    watched, ratios = change_detection.new_change_detector(1, 6, 2, 0.01, 0.01), [0.5, 0.8, 3, 2, 4]
    for n, ratio in enumerate(ratios):
        assert change_detection.observe(pin(watched), watched.typical, 0, n, ratio) == 1
    changed = sum(0.99**at * 0.01 * math.prod(ratios[at:]) for at in range(5))
    assert watched.users[0, change_detection.CHANGED] == pytest.approx(changed / (changed + 0.99**5))
    assert change_detection.observe(pin(watched), watched.typical, 0, 5, 10.0) < 0.5
    assert (watched.stamps < watched.users[0, change_detection.SINCE]).tolist() == [True] * 2 + [False] * 4


def test_the_hazard_finds_the_rate_of_change():
    def hazard(rate):
        rng, watched = np.random.default_rng(0), change_detection.new_change_detector(2000, 1, 2, 1e-5, 0.1)
        pinned, found, changed = pin(watched), [], np.zeros(2000, bool)
        P = vectors(2000, 2)
        for user in np.tile(np.arange(2000), 25):
            changed[user] |= rng.random() < rate
            ratio = math.exp(2 * rng.normal(2 * changed[user]) - 2)
            changed[user] &= change_detection.observe(pinned, P, user, 0, ratio) == 1
            found.append(watched.totals[change_detection.HAZARD])
        return np.median(found[-10_000:])

    assert hazard(0) < 1e-3
    assert 0.01 < hazard(0.02) < 0.04


@pytest.mark.parametrize(("protocol", "length"), [("replay", {"noise": 0.5}), ("open", {"history": 0.3})])
def test_fading_pays_after_a_change_and_costs_little_without_one(protocol, length, real_data):
    data, options = real_data / "ml-100k/u.data", {"runs": 2, **length}
    policies = ["bayes-mf", RIGID, "repeat-best" if protocol == "replay" else "top-clicked"]
    fades, *others = second_half(data, policies, protocol, world={"drift": 0.5}, **options)[0]
    assert fades > max(others)
    fades, rigid = second_half(data, policies[:2], protocol, **options)[1]
    assert fades > 0.99 * rigid


def test_the_bound_halves_what_fake_profiles_gain(real_data):
    cases = ("bayes-mf", 0), ("bayes-mf:bound=inf", 1), ("bayes-mf", 1)
    honest, unbounded, bounded = (exposure(real_data / "ml-100k/u.data", *case, runs=2) for case in cases)
    assert bounded - honest < (unbounded - honest) / 2


@pytest.mark.parametrize("outcome", [CLICKED, OUTSIDE])
def test_repeats_past_the_bound_do_not_move_an_item_further(outcome):
    def popularity(times, bound):
        driver = Driver(BayesMF(factors=3, bound=bound, fading=False), users=13, objective="click")
        for user, item, stars in random_ratings(100):
            driver.learn(user, item, np.nan, outcome=SKIPPED if stars < 5 else CLICKED)
        before = driver.state.items.posterior.mean[0, 0]
        for _ in range(times):
            driver.learn(12, 0, np.nan, outcome=outcome)
        return driver.state.items.posterior.mean[0, 0] - before

    assert popularity(200, 2) < 1.2 * popularity(2, 2)
    assert popularity(200, math.inf) > 1.3 * popularity(2, 2) > 0
