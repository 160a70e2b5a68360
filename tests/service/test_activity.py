"""What the dashboard counts."""

import json

import pytest


def figures(server):
    return json.loads(server.call("GET", "/v1/activity?window=30d").data)


@pytest.mark.slow
def test_only_what_was_liked_lately_is_chosen(shop, serve):
    server = serve()
    server.client.record("ada", "old", kind="purchase", time="2019-03-01")
    server.client.record("ada", "refunded", kind="refund")
    server.client.record("ada", "returned", kind="purchase", count=-1)
    server.client.record("ada", "hated", 1)
    server.client.feedback(server.client.recommend("bob", candidates=["hated"]).id, ratings={"hated": 1})
    server.client.record("ada", "loved", 5)
    assert [row["item"] for row in figures(server)["top"]] == ["loved"]


@pytest.mark.slow
def test_an_expiry_gives_the_same_figures_before_and_after_a_restart_and_says_so(shop, serve):
    server = serve()
    server.client.recommend("ada")
    assert (sum(figures(server)["lists"]), figures(server)["expired"]) == (1, False)
    server.client.expire(0)
    server.client.recommend("bob")
    before = figures(server)
    server.kill()
    after = figures(serve())
    assert (sum(before["lists"]), before["expired"]) == (sum(after["lists"]), after["expired"]) == (1, True)
