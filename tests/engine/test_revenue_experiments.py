"""Experiments on revenue, and on a placement's settings."""

import numpy as np
import pytest

import palate
from palate.engine.experiments.assignment import Assignment
from palate.store.records import Experiment, Exposure
from tests.engine.test_placements import stocked


def test_an_arm_can_be_a_placements_settings_and_be_promoted(tmp_path):
    with stocked(tmp_path) as engine:
        engine.put_placement("sale", like="trending", where={"price": {"gt": 5}})
        engine.start_experiment([{}, {"pins": {1: 39}}], placement="sale", metric="revenue")
        assert engine.recommend("elsewhere").arm is None
        refunded = 0
        for user in range(1000, 1600):
            slate = engine.recommend(user, 3, placement="sale")
            assert (slate.items[0] == "39") == (slate.arm == "B")
            if user % 2:
                engine.record(user, slate.items[0], kind="order", value=40 if slate.arm == "B" else 10, slate=slate.id)
            if user % 4 == 1:
                engine.record(user, slate.items[0], kind="refund", value=5)
                refunded += 5 * (slate.arm == "B")
            if user % 2:
                engine.record(user, slate.items[0], kind="dislike")  # so that the pinned item never trends
        result = engine.experiment()
    with palate.Engine(tmp_path) as engine:
        assert engine.experiment() == result
        a, b = result["arms"]
        assert a["value_low"] < 3.75 < a["value_high"] < b["value_low"] < 18.75 < b["value_high"]
        assert (result["verdict"], b["placements"]["sale"]["lists"]) == ("B, pins 39 at 1, is the best.", b["users"])
        assert b["placements"]["sale"]["revenue"] == 40 * b["placements"]["sale"]["purchases"] - refunded > 0
        engine.promote()
        assert engine.recommend("anyone", placement="sale").items[0] == "39"
        assert engine.placements()[-1]["where"] == {"price": {"gt": 5}}


@pytest.mark.slow
@pytest.mark.parametrize(("buying", "tail"), [(0.03, 2.0), (0.3, 1.5), (0.02, 0.5)])
def test_equal_arms_seldom_get_a_winner_however_long_the_tail(buying, tail):
    winners = 0
    for seed in range(40):
        rng, assignment = (
            np.random.default_rng(seed),
            Assignment(Experiment("x", ["a", "b"], [0.5] * 2, "shared", False, "revenue")),
        )
        spent, arms = rng.lognormal(3, tail, 3000) * (rng.random(3000) < buying), rng.integers(2, size=3000)
        for user, (arm, value) in enumerate(zip(arms.tolist(), spent.tolist(), strict=True)):
            assignment.note_list(Exposure(str(user), arm, [0.5, 0.5]))
            if value:
                assignment.note_purchase(str(user), 1, value)
        looks = [review["arms"][0] for review in assignment.result()["history"]]
        assert len(looks) > 20
        winners += any(not look["difference_low"] <= 0 <= look["difference_high"] for look in looks)
    assert winners <= 2
