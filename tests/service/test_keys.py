"""Who may do what, on one server that has every kind of key."""

import http.client
import json
import socket
import time

import jwt
import pytest
from bs4 import BeautifulSoup

import palate
from tests.engine.test_browsers import visitor
from tests.engine.test_placements import stocked
from tests.release.surface import described_app
from tests.servers import Server, shell

SECRET, OLD_SECRET = "a secret that is thirty-two bytes long", "the secret that it is taking over from"
KEYS = {"none": "", "wrong": "admin-keyé", "site": "site-key", "server": "server-key", "admin": "admin-key"}
ANYONE, SITE, USER, SERVER, ADMIN = "anyone", "site", "site, with the user's token", "server", "admin"
ADA = {"user": "ada"}
# By route: the least that may call it, and a body. `SLATE` stands for one of Ada's.
TABLE = {
    "GET /healthz": (ANYONE, None),
    "GET /healthz/lists": (ANYONE, None),
    "GET /docs": (ANYONE, None),
    "GET /openapi.json": (ANYONE, None),
    "GET /palate.js": (ANYONE, None),
    "GET /palate.mjs": (ANYONE, None),
    "GET /palate.d.ts": (ANYONE, None),
    "GET /static/plotly.js": (ANYONE, None),
    "POST /v1/similar": (SITE, {"item": 1}),
    "POST /v1/recommend": (USER, ADA | {"placement": "buy-again"}),
    "POST /v1/page": (USER, ADA | {"shelves": [{}, {"placement": "buy-again"}]}),
    "POST /v1/onboard": (USER, ADA),
    "POST /v1/feedback": (USER, {"slate": "SLATE"}),
    "POST /v1/events": (USER, {"events": [{"user": visitor(1), "item": 1}, ADA | {"item": 1, "kind": "dislike"}]}),
    "POST /v1/merge": (USER, ADA | {"visitor": visitor(2)}),
    "PUT /v1/items": (SERVER, {"items": []}),
    "PUT /v1/users": (SERVER, {"users": []}),
    "POST /v1/ingest": (SERVER, {"batch": []}),
    "GET /v1/features": (SERVER, None),
    "GET /v1/stats": (SERVER, None),
    "GET /v1/user?user=ada": (SERVER, None),
    "GET /v1/item?item=1": (SERVER, None),
    "POST /v1/recommend_all": (SERVER, {"users": ["ada"]}),
    "PUT /v1/ontology": (ADMIN, {"terms": []}),
    "POST /v1/audience": (SERVER, {"item": 1}),
    "GET /v1/user/export?user=ada": (ADMIN, None),
    "GET /v1/settings": (ADMIN, None),
    "PUT /v1/settings": (ADMIN, {}),
    "POST /v1/erase": (ADMIN, {"user": "nobody"}),
    "POST /v1/ignore": (ADMIN, {"users": ["nobody"]}),
    "GET /v1/history": (ADMIN, None),
    "POST /v1/undo": (ADMIN, {"change": "CHANGE"}),
    "POST /v1/expire": (ADMIN, {"days": 9}),
    "GET /v1/backup": (ADMIN, None),
    "GET /v1/export": (ADMIN, None),
    "PUT /v1/placement": (ADMIN, {"name": "table"}),
    "GET /v1/placements": (ADMIN, None),
    "POST /v1/placement/delete": (ADMIN, {"name": "table"}),
    "POST /v1/experiment/start": (ADMIN, {"policies": [{}, {"value": "price"}], "name": "table", "placement": "new"}),
    "GET /v1/experiment": (ADMIN, None),
    "GET /v1/experiments": (ADMIN, None),
    "POST /v1/experiment/stop": (ADMIN, {"name": "table"}),
    "POST /v1/experiment/promote": (ADMIN, {"name": "table", "arm": "A"}),
    "GET /v1/user/events?user=ada": (ADMIN, None),
    "GET /v1/items/find?words=a": (ADMIN, None),
    "GET /v1/attributes": (ADMIN, None),
    "GET /v1/items/count?where={}": (ADMIN, None),
    "GET /history": (ADMIN, None),
    "GET /v1/activity": (ADMIN, None),
    "POST /v1/placement/preview": (ADMIN, {"name": "home"}),
    "GET /metrics": (ADMIN, None),
    "GET /": (ADMIN, None),
    "GET /placements": (ADMIN, None),
    "GET /experiments": (ADMIN, None),
    "GET /lookups": (ADMIN, None),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keyed")
    stocked(folder / "shop", public=["brand"]).close()
    variables = {f"PALATE_{role.upper()}_KEY": f"old-{KEYS[role]}, {KEYS[role]}" for role in ("site", "server")}
    variables |= {"PALATE_ADMIN_KEY": "admin-key", "PALATE_TOKEN_SECRET": f"{SECRET},{OLD_SECRET}"}
    server = Server(["serve", folder / "shop", "--proxy", "127.0.0.1", "--proxy", "10.0.0.0/8"], folder, **variables)
    yield server.wait()
    server.kill()


def post(server, route, body, key="site-key", **headers):
    return server.call("POST", f"/v1/{route}", body, Authorization=f"Bearer {key}", **headers)


def expected(least, key, token):
    if least == ANYONE or key == "admin":
        return 200
    if key in ("none", "wrong"):
        return 401
    if key == "server":
        return 403 if least == ADMIN else 200
    return {SITE: 200, USER: {None: 401, "bob": 403, "ada": 200}[token]}.get(least, 403)


def test_the_table_has_every_route():
    routes = [route for route in described_app().routes if hasattr(route, "methods")]
    served = {f"{method} {route.path}" for route in routes for method in route.methods - {"HEAD"}}
    assert {route.partition("?")[0] for route in TABLE} == served


def test_every_route_with_every_key_and_token(server):
    slate = server.client.recommend("ada").id
    for route, (least, body) in TABLE.items():
        sent = None if body is None else json.dumps(body).replace("SLATE", slate)
        for name, key in KEYS.items():
            for token in None, "bob", "ada":
                if route == "POST /v1/undo":
                    server.client.put_placement("undone")
                    sent = json.dumps({"change": server.client.history(1)["change"][0]})
                headers = {"Palate_Token": palate.user_token(token, SECRET)} if token else {}
                answer = server.call(*route.split(), sent, Authorization=f"Bearer {key}", **headers)
                assert answer.status == expected(least, name, token), (route, name, token, answer.data[:300])
    assert "-key" not in server.log.read_text()


def test_an_older_key_and_secret_work_beside_the_new_ones(server):
    assert post(server, "recommend", ADA, "old-server-key").status == 200
    assert (
        post(server, "recommend", ADA, "old-site-key", Palate_Token=palate.user_token("ada", OLD_SECRET)).status == 200
    )


def test_only_the_site_key_may_be_in_a_url_and_a_closing_page_puts_its_token_in_the_body(server):
    body = {"slate": server.client.recommend("ada").id}
    statuses = [server.call("POST", f"/v1/feedback?key={key}", body).status for key in KEYS.values() if key.isascii()]
    assert statuses == [401, 401, 403, 403]
    assert (
        server.call("POST", "/v1/feedback?key=site-key", body | {"token": palate.user_token("ada", SECRET)}).status
        == 200
    )
    assert server.call("POST", "/v1/recommend?key=site-key", {}).status == 401


def test_a_merged_visitor_and_a_later_page_need_the_token_too(server):
    ada, bob = (palate.user_token(user, SECRET) for user in ("ada", "bob"))
    assert post(server, "recommend", {"user": visitor(3)}).status == 200
    assert post(server, "merge", ADA | {"visitor": visitor(3)}, Palate_Token=ada).status == 200
    assert post(server, "recommend", {"user": visitor(3)}).status == 401
    assert post(server, "recommend", {"user": visitor(3)}, Palate_Token=ada).status == 200
    assert post(server, "merge", {"visitor": visitor(3), "user": "bob"}, Palate_Token=bob).status == 422
    assert post(server, "merge", ADA | {"visitor": "1"}, Palate_Token=ada).status == 403
    assert post(server, "merge", {"visitor": visitor(4), "user": visitor(5)}).status == 401
    after = {"after": server.client.recommend("ada").id}
    assert [post(server, "recommend", after | who).status for who in ({}, {"user": visitor(4)}, ADA)] == [422, 422, 401]


@pytest.mark.parametrize(
    ("claims", "fault"),
    [
        ({"sub": 7, "exp": 600, "aud": "shop"}, None),
        ({"sub": "7", "exp": -30}, None),
        ({"sub": "7", "exp": 600, "iat": 30, "nbf": 30}, None),
        ({"sub": "7", "exp": -90}, "has expired"),
        ({"sub": "7", "exp": 600, "iat": 300}, "not valid yet"),
        ({"sub": "7", "exp": 999 * time.time()}, "not milliseconds"),
        ({"sub": "7"}, "needs the claims"),
        ({"sub": [7], "exp": 600}, "as its sub"),
        ({"sub": "7", "exp": 600, "secret": "x" * 32}, "wrong signature"),
        ({"sub": "7", "exp": 600, "secret": None}, "not signed by HS256"),
        ({}, "no JSON Web Token"),
    ],
)
def test_a_token_is_taken_as_libraries_make_it_or_its_fault_is_named(server, claims, fault):
    claims = {name: time.time() + own if name in ("exp", "iat", "nbf") else own for name, own in claims.items()}
    secret = claims.pop("secret", SECRET)
    token = jwt.encode(claims, secret, "HS256" if secret else "none") if claims else "nonsense"
    answer = post(server, "recommend", {"user": 7}, Palate_Token=token)
    assert answer.status == (401 if fault else 200)
    assert not fault or fault in answer.json()["error"]


@pytest.mark.parametrize("public", [["brand"], []])
def test_the_site_key_learns_no_private_attribute_score_or_arm(server, public):
    server.client.configure(public=public)
    server.client.put_placement("dear", value="price", boosts=[{"where": {"price": {"gt": 30}}, "by": 2}])
    server.client.start_experiment([{}, {"diversity": 0.1}], placement="dear")
    asked = {"user": 1, "k": 30, "placement": "dear", "explain": True, "fields": ["title", "brand", "price", "unheard"]}
    whole = post(server, "recommend", asked | {"fields": ["title"]}, "server-key").data.decode()
    answers = [post(server, "recommend", asked, Palate_Token=palate.user_token(1, SECRET))]
    answers += [post(server, "similar", {"item": 1}), post(server, "onboard", {})]
    server.client.stop_experiment()
    assert [[*entry["fields"]] for entry in answers[0].json()["items"]] == [public] * 30
    for secret in "price", "Thing", '"score"', '"weight"', '"arm"':
        assert (secret in whole, [secret in answer.data.decode() for answer in answers]) == (True, [False] * 3)
    for route, more in {"recommend": {}, "similar": {"item": 1}, "onboard": {}}.items():
        for name in "price", "unheard":
            refused = post(server, route, more | {"where": {name: {"lt": 5}}})
            assert (refused.status, refused.json()["field"]) == (403, f"where.{name}")
        assert post(server, route, more | {"where": {"brand": "acme", "item": [3]}}).status == (200 if public else 403)
        assert post(server, route, more | {"where": {"price": {"lt": 5}}}, "server-key").status == 200
    assert post(server, "recommend", {"cap": {"price": 1}}).json()["field"] == "cap.price"
    assert "dear" not in post(server, "recommend", {"placement": "deer"}).json()["error"]
    server.client.put_placement("cheap", where={"price": {"lt": 5}})
    assert len(palate.Client(server.url, "site-key").recommend(placement="cheap").items) == 4


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("recommend", {"k": 101}, 422),
        ("recommend", {"exclude": list(range(501))}, 422),
        ("recommend", {"exclude": [f"{n:0250}" for n in range(200)]}, 413),
        ("onboard", {"k": 21}, 422),
        ("events", {"events": [{"user": visitor(6), "item": 39, "kind": "view"}] * 101}, 422),
    ],
)
def test_the_site_key_has_smaller_limits(server, route, body, status):
    assert [post(server, route, body, key).status for key in ("site-key", "server-key")] == [status, 200]


@pytest.mark.parametrize(
    ("item", "forwarded", "agent", "heard"),
    [
        (31, "192.0.2.1", "Mozilla/5.0", 2),
        (32, "192.0.2.{n}, 198.51.100.7, 10.0.0.{n}", "Mozilla/5.0", 2),
        (33, "2001:db8::{n}", "Mozilla/5.0", 2),
        (34, "203.0.113.{n}:443", "okhttp/4.12.0", 30),
        (35, "198.18.0.{n}", "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", 0),
    ],
)
def test_strangers_are_bounded_by_where_they_come_from(server, item, forwarded, agent, heard):
    """The addresses are only text in a header."""
    before = server.client.item(item)["users"]
    for n in range(30):
        events = {"events": [{"user": visitor(100 * item + n), "item": item}]}
        assert post(server, "events", events, X_Forwarded_For=forwarded.format(n=n), User_Agent=agent).status == 200
    assert server.client.item(item)["users"] == before + heard
    held = json.dumps(server.client.export_user(visitor(100 * item))) + server.log.read_text()
    assert forwarded.format(n=0).split(",")[0] not in held


@pytest.mark.slow
def test_a_header_from_a_proxy_that_was_not_named_is_not_believed(serve, tmp_path):
    stocked(tmp_path / "shop").close()
    server = serve(PALATE_SITE_KEY="site-key", PALATE_ADMIN_KEY="admin-key")
    before = server.client.item(31)["users"]
    for n in range(30):
        post(server, "events", {"events": [{"user": visitor(n), "item": 31}]}, X_Forwarded_For=f"192.0.2.{n}")
    assert (server.client.item(31)["users"], server.log.read_text().count("--proxy")) == (before + 2, 1)
    assert post(server, "recommend", {"user": 1}).status == 401  # though it has no secret for tokens
    assert post(server, "recommend", {"where": {"brand": "acme"}}).status == 403  # though nothing was marked public


@pytest.mark.parametrize(
    "framing", ["Content-Length: 20\r\n\r\n{}", "Transfer-Encoding: chunked\r\n\r\n14\r\n{}\r\n0\r\n\r\n"]
)
def test_a_request_that_offers_an_upgrade_keeps_its_body(server, framing):
    """These are the headers of Java's HttpClient."""
    head = "POST /v1/recommend HTTP/1.1\r\nConnection: Upgrade, HTTP2-Settings\r\nHost: localhost\r\nUpgrade: h2c\r\n"
    head += "HTTP2-Settings: AAEAAEAAAAIAAAAB\r\nAuthorization: Bearer server-key\r\n"
    request = (head + framing.format('{"user": 1, "k": 2} ')).encode()
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), 30) as line:
        for cut in len(request), len(request) - 12, 40:
            line.sendall(request[:cut])
            time.sleep(0.05)
            line.sendall(request[cut:])
            (response := http.client.HTTPResponse(line)).begin()
            answer = json.loads(response.read())
            assert (len(answer["items"]), answer["personalised"]) == (2, True)
    assert post(server, "recommend", b"", "server-key").status == 422


def test_every_example_of_the_api_page_runs_as_written_and_touches_nothing_real(server, tmp_path):
    def real():
        client = server.client
        return client.stats(), client.configure(), client.placements(), client.experiments(), len(client.slates())

    server.client.start_experiment([{}, {"diversity": 0.1}], name="real")
    before = real()
    routes = BeautifulSoup(server.call("GET", "/docs").data, "html.parser").select(".route")
    assert len(routes) == sum(map(len, described_app().openapi()["paths"].values()))
    for route in routes:
        printed = shell(route.select_one(".command").text, tmp_path)
        if sample := route.select_one(".answer"):
            assert within(json.loads(sample.text), json.loads(printed)), route["id"]
    assert real() == before
    assert (len(palate.read(tmp_path / "events.csv")) > 3, (tmp_path / "store.palate").exists()) == (True, True)
    assert server.call("POST", "/sandbox/v1/recommend", {}, Authorization="Bearer site-key").status == 403
    server.client.stop_experiment("real")
    server.client.start_experiment([{}, {"diversity": 0.2}])
    with pytest.raises(palate.ConflictError, match="came after it"):
        server.client.stop_experiment("real")
    server.client.stop_experiment()


def within(sample, answer):
    """Whether a sample has no field that a real answer lacks."""
    if isinstance(sample, list):
        return all(within(own, answer[0]) for own in sample if answer)
    return not isinstance(sample, dict) or all(
        name in answer and within(own, answer[name]) for name, own in sample.items()
    )
