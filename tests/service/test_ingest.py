"""Live events in other systems' words."""

import json

import pytest

import palate

PAGE = {"context": {"page": {"title": "Kites"}, "traits": {"email": "ada@shop.example"}}}
ORDER = {
    "order_id": "o-1",
    "products": [{"product_id": "kite", "sku": "K", "price": 20, "quantity": 2}, {"product_id": "reel"}],
}
BATCH = [
    {
        "type": "track",
        "event": "Product Viewed",
        "anonymousId": "cookie",
        "properties": {"product_id": "kite", "sku": "K"},
    },
    {"type": "page", "anonymousId": "cookie", "properties": {"title": "Home"}},
    {
        "type": "identify",
        "anonymousId": "cookie",
        "userId": "ada",
        "traits": {"plan": "gold", "address": {"city": "Lille"}},
    },
    {"type": "track", "event": "Order Completed", "userId": "ada", "properties": ORDER},
    {"type": "track", "event": "Signed Up", "userId": "ada", "properties": {"plan": "gold"}},
    {"type": "track", "event": "Product Reported", "userId": "ada", "properties": {"product_id": "kite"}},
]
MESSAGES = [
    own | PAGE | {"messageId": f"m-{n}", "timestamp": f"2024-05-01T10:0{n}:00.000Z"} for n, own in enumerate(BATCH)
]


@pytest.fixture
def server(serve):
    return serve()


@pytest.mark.filterwarnings("ignore::palate.errors.PalateWarning")
def test_segments_messages_give_what_their_import_gives_and_count_once(server, tmp_path):
    server.client.put_items([{"item": "kite", "stock": 5}])
    answer = server.client.ingest(MESSAGES)
    assert answer == {"ok": True, "recorded": 4, "identified": 1, "left_out": 2, "rejected": []} | {
        "unknown_kinds": {"product reported": 1}
    }
    assert [server.call("POST", "/v1/ingest", message).json()["recorded"] for message in MESSAGES] == [0] * 6
    ada = server.client.user("cookie")
    assert (ada["ids"], ada["attributes"]) == (["ada", "cookie"], {"plan": "gold", "address.city": "Lille"})
    assert server.client.item("kite")["attributes"]["stock"] == 3
    (tmp_path / "tracks.jsonl").write_text("\n".join(map(json.dumps, MESSAGES)))
    (imported := palate.Engine()).import_events(tmp_path / "tracks.jsonl")
    imported.merge("cookie", "ada")
    with palate.Engine(tmp_path / "shop") as engine:
        assert engine.events().drop("id").equals(imported.events().drop("id"))
        assert engine.import_events(tmp_path / "tracks.jsonl") == 0
    assert 'palate_unknown_kind_events{kind="product reported"} 1.0' in server.call("GET", "/metrics").data.decode()


def test_one_bad_record_harms_no_other_and_is_named(server):
    server.client.configure(scale=[1, 5])
    good = {"user_id": "ada", "sku": "kite", "event": "purchase"}
    faults = [{"time": "yesterday"}, {"user_id": None}, {"rating": 9}, {"quantity": "many"}, {"time": "03/04/2024"}]
    lines = [json.dumps(good | fault | {"event_id": f"e-{n}"}) for n, fault in enumerate([*faults, {}])]
    answer = server.call("POST", "/v1/ingest", "\n".join([*lines, "{not json", '{"type": "identify"}'])).json()
    assert [(own["record"], own["id"]) for own in answer["rejected"]] == [
        *((n, f"e-{n}") for n in range(5)),
        (6, None),
        (7, None),
    ]
    assert ("yesterday" in answer["rejected"][0]["error"], answer["recorded"]) == (True, 1)
    assert [
        server.call("POST", "/v1/ingest", body).status for body in ("nonsense", "7", "[" * 10**5, [{}] * 10_001)
    ] == [422] * 4


def test_the_query_names_a_field_and_an_unknown_kind_is_in_the_answer(server):
    assert server.call("POST", "/v1/ingest?item=properties.sku", MESSAGES[0]).json()["recorded"] == 1
    assert server.client.item("K")["known"]
    answer = server.call("POST", "/v1/events", {"events": [{"user": "ada", "item": "K", "kind": "unsubscribe"}]})
    assert answer.json() == {"ok": True, "recorded": 1, "unknown_kinds": {"unsubscribe": 1}}
