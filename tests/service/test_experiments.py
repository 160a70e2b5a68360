import json

import pytest

import palate
from tests.servers import eventually


def wait_until_running(client):
    eventually(lambda: client.experiment()["status"] == "running")


def visit(client, users):
    """Users click in arm B four times as often as in A. Returns each one's arm."""
    arms = {}
    for user in users:
        slate = client.recommend(user, 2)
        client.feedback(slate.id, slate.items[: user % 5 < (4 if slate.arm == "B" else 1)])
        arms[user] = slate.arm
    return arms


@pytest.mark.slow
def test_an_experiment_outlives_a_kill_and_its_winner_is_promoted(shop, serve, palate_cli):
    server = serve()
    started = server.client.start_experiment(["bayes-mf", "top-clicked"], name="cheap")
    assert [arm["share"] for arm in started["arms"]] == [0.5, 0.5]
    wait_until_running(server.client)
    with pytest.raises(palate.PalateError, match="too few users"):
        server.client.promote()
    arms, before = visit(server.client, range(300)), server.client.experiment()
    server.kill()

    client = serve().client
    assert client.experiment() == before == json.loads(palate_cli("experiment", "status", "shop", "--json").stdout)
    assert [arm["users"] for arm in before["arms"]] == [list(arms.values()).count(arm) for arm in "AB"]
    assert visit(client, range(20)).items() <= arms.items()
    assert (client.promote()["promoted"], client.recommend(1).arm) == ("B", None)
    assert client.stats()["policy"] == "top-clicked"
    assert [(own["name"], own["status"]) for own in client.experiments()] == [("cheap", "stopped")]


@pytest.mark.slow
def test_a_server_follows_the_command_line_and_names_bad_fields(shop, serve, palate_cli):
    server = serve()
    for body, field in ({"policies": ["random"]}, "policies"), ({"policies": ["random"] * 2, "shares": [1]}, "shares"):
        answer = server.call("POST", "/v1/experiment/start", body)
        assert (answer.status, answer.json()["field"]) == (422, field)
    assert palate_cli("experiment", "start", "shop", "--policy", "random", "--policy", "ucb1").returncode == 0
    wait_until_running(server.client)
    assert server.client.recommend("ada").arm in ("A", "B")
    assert server.client.stop_experiment()["status"] == "stopped"
    assert server.client.recommend("ada").arm is None
