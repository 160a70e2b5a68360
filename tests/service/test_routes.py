import datetime
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import palate
from tests.servers import Server, eventually
from tests.support import learned


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    server = Server(["serve", folder / "shop", "--create"], folder).wait()
    server.client.put_items([{"item": item, "price": n} for n, item in enumerate("abcdef")])
    yield server
    server.kill()


def test_http_and_the_engine_give_the_same_lists_and_state(shop, serve, tmp_path):
    with palate.Engine(shop, policy="bayes-mf") as engine:  # whose scores do not depend on the time of day
        engine.backup(tmp_path / "copy")
    (tmp_path / "twin").mkdir()
    (tmp_path / "copy").rename(tmp_path / "twin/log.sqlite")
    lists = []
    with palate.Engine(tmp_path / "twin") as twin:
        for caller in serve().client, twin:
            caller.record(7, "mug", np.float32(4), time=datetime.date(2024, 5, 1))
            first = caller.recommend("7", 4, where={"genre": {"ne": "crime"}}, exclude={"mug"})
            caller.feedback(first.id, first.items[2:3], {first.items[0]: 5})
            lists.append((first[1:], caller.recommend(7)[1:], caller.similar(first.items[0]).rows(), caller.stats()))
        assert lists[0] == lists[1]
        with palate.Engine(shop) as served:
            assert learned(served)["users"] == learned(twin)["users"]
            assert served.user(7) == twin.user(7)


def test_repeats_count_once(server):
    before, events = server.client.stats()["events"], [{"id": 1, "user": "u", "item": "a"}] * 2
    assert [server.call("POST", "/v1/events", {"events": events}).json()["recorded"] for _ in "12"] == [1, 0]
    slate = server.client.recommend("u")
    for _ in "12":
        server.client.feedback(slate.id, slate.items[:1])
    assert server.client.stats()["events"] == before + 2


@pytest.mark.parametrize(
    ("route", "body", "status", "field"),
    [
        ("recommend", {"k": 0}, 422, "k"),
        ("recommend", {"k": 1001}, 422, "k"),
        ("recommend", {"k": True}, 422, "k"),
        ("recommend", {"user": "x" * 257}, 422, "user"),
        ("recommend", {"user": 1.5}, 422, "user"),
        ("recommend", {"usr": "x" * 9000}, 422, "usr"),
        ("recommend", {"exclude": ["a", None]}, 422, "exclude.1"),
        ("recommend", {"where": {"prize": 1}}, 422, "where.prize"),
        ("recommend", {"where": {"price": {"below": 1}}}, 422, "where"),
        ("recommend", '{"where": {"price": NaN}}', 422, "where"),
        ("recommend", '{"user": "\\ud800"}', 422, "body"),
        ("recommend", b"\xff\xfe", 422, "body"),
        pytest.param("recommend", "[" * 100_000, 422, "body", id="nesting"),
        pytest.param("recommend", " " * (2**22 + 1), 413, "body", id="size"),
        pytest.param("recommend", iter([b" " * 2**20] * 5), 413, "body", id="chunks"),
        ("feedback", {}, 422, "slate"),
        ("feedback", {"slate": "1-00"}, 404, "slate"),
        ("feedback", '{"slate": "1-00", "ratings": {"a": Infinity}}', 422, "ratings.a"),
        ("events", {"events": [{"user": "v", "item": "a"}, {"user": "v"}]}, 422, "events.1.item"),
        ("events", {"events": [{"user": "v", "item": "a", "rating": 1e308}]}, 422, "events.0.rating"),
        ("events", {"events": [{"user": "v", "item": "a", "time": "soon"}]}, 422, "events.0.time"),
        ("events", {"events": [{"user": "v", "item": "a"}] * 10_001}, 422, "events"),
        ("nothing", {}, 404, None),
    ],
)
def test_bad_input_gets_a_short_answer_that_names_the_field(server, route, body, status, field):
    before, answer = server.client.stats(), server.call("POST", f"/v1/{route}", body)
    assert (answer.status, answer.json()["field"]) == (status, field)
    assert 10 < len(answer.json()["error"]) < 300
    assert server.client.stats() == before


def test_the_client_raises_what_the_engine_would(server):
    slate = server.client.recommend(k=1)
    with pytest.raises(palate.DataError, match="not in this slate"):
        server.client.feedback(slate.id, ["z"])
    with pytest.raises(palate.DataError, match="JSON"):
        server.client.record("u", "a", float("nan"))
    assert server.client.expire(0) > 0
    with pytest.raises(palate.ExpiredSlateError):
        server.client.feedback(slate.id)


@pytest.mark.slow
def test_a_server_sees_commands_on_its_store(shop, serve, palate_cli, tmp_path):
    client = serve().client
    (tmp_path / "more.csv").write_text("user,item\nzoe,mug\n")
    (tmp_path / "items.csv").write_text("sku,colour\nmug,blue\n")
    assert palate_cli("import", "shop", "more.csv", "--items", "items.csv").returncode == 0
    assert client.recommend(where={"colour": "blue"}).items == ["mug"]
    assert client.user("zoe")["events"] == 1
    assert palate_cli("erase", "shop", "--user", "zoe").returncode == 0
    assert not client.user("zoe")["known"]
    events = client.stats()["events"]
    client.configure(policy="top-clicked")
    eventually(lambda: client.stats()["policy"] == "top-clicked")
    assert client.stats()["events"] == events


@pytest.mark.slow
def test_a_backup_and_an_export_over_http_make_new_stores(shop, serve, palate_cli, tmp_path):
    server = serve()
    for name, path in ("all", "backup"), ("e.csv", "export"), ("i.jsonl", "export?table=items&format=jsonl"):
        (tmp_path / name).write_bytes(server.call("GET", f"/v1/{path}").data)
    for arguments in ["a", "all"], ["b", "e.csv", "--items", "i.jsonl"]:
        stats = json.loads(palate_cli("import", *arguments, "--json").stdout)
        counts = {name: value for name, value in server.client.stats().items() if name != "signals"}
        assert {name: stats[name] for name in counts} == counts


def test_the_dashboard_counts_what_happened(serve):
    server = serve("--access-log")
    server.client.put_items([{"item": item} for item in "abcd"])
    slates = [server.client.recommend(f"secret-{n}", candidates="a b".split()) for n in range(4)]  # noqa: SIM905
    server.client.feedback(slates[0].id)
    server.client.feedback(slates[0].id, slates[0].items[1:])
    server.client.feedback(slates[0].id, slates[0].items)
    server.client.feedback(slates[1].id, slates[1].items[1:])
    server.client.feedback(slates[2].id)
    for window in "15m", "24h", "30d":
        seen = server.call("GET", f"/v1/activity?window={window}").json()
        assert [sum(seen[name]) for name in ("lists", "answered", "clicked")] == [4, 3, 2]
        assert seen["positions"] == [{"shown": 4, "clicks": 1}, {"shown": 4, "clicks": 2}]
        assert seen["coverage"] == 0.5
    metrics = server.call("GET", "/metrics").data.decode()
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
    }
    assert (samples["palate_events",], samples["palate_request_seconds_count", "/v1/feedback", "200"]) == (3, 5)
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert sum(line.get("route") == "/v1/recommend" for line in lines) == 4
    assert "secret" not in metrics + server.log.read_text()
    server.client.erase("secret-0")
    assert sum(server.call("GET", "/v1/activity").json()["clicked"]) == 1


@pytest.mark.slow
def test_the_service_matches_its_openapi_description(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", checks]
    options = ["--seed", "1", "--max-examples", "25", "--phases", "examples,coverage,fuzzing"]
    run = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-5000:]


@pytest.mark.slow
def test_users_reasons_variety_and_onboarding_over_http(shop, serve):
    client = serve().client
    assert client.put_users([{"user": "ada", "age": 36, "tags": ["a", "b"]}]) == 1
    assert client.user("ada")["attributes"] == {"age": 36, "tags": ["a", "b"]}
    client.configure(kinds={"age": "category"})
    assert dict(client.features()[["attribute", "kind"]].rows()) == {
        "age": "category",
        "tags": "list",
        "genre": "category",
    }
    asked = client.onboard("ada", 3, where={"genre": "crime"})["item"]
    client.record("ada", asked[0], 5)
    slate = client.recommend(
        "ada", 9, cap={"genre": 1}, diversity=0.2, explain=True, context={"item": asked[1], "hour": 9}
    )
    assert len(slate.items) == len(slate.reasons) == 6
    assert [asked[0]] in [reason.get("items") for reasons in slate.reasons for reason in reasons]
    with pytest.raises(palate.DataError, match="cap on 'genre' must be a whole number"):
        client.recommend(cap={"genre": 0})
