import base64

import pytest

from palate.errors import SettingError
from palate.service.access import Access
from palate.service.pages import CONSOLE
from palate.service.server import listen

SITE_ROUTES = {"/v1/recommend", "/v1/feedback", "/v1/events", "/v1/merge", "/v1/similar", "/v1/onboard"}


def test_each_key_opens_only_its_routes(serve):
    server = serve(PALATE_SITE_KEY="site-key", PALATE_ADMIN_KEY="admin-key")
    paths = server.call("GET", "/openapi.json").json()["paths"]
    routes = [(method.upper(), path) for path in paths for method in paths[path] if path != "/healthz"]
    for method, path in [*routes, *(("GET", page) for page in (*CONSOLE, "/metrics"))]:
        none, wrong, site, admin = (
            server.call(method, path, Authorization=f"Bearer {key}").status
            for key in ("", "admin-keyé", "site-key", "admin-key")
        )
        assert (none, wrong, site) == (401, 401, admin if path in SITE_ROUTES else 403), path
        assert admin in (200, 422)
    in_query = "feedback?key=site-key", "feedback?key=wrong", "feedback?key=admin-key", "recommend?key=site-key"
    assert [server.call("POST", f"/v1/{route}").status for route in in_query] == [422, 401, 403, 401]
    basic = "Basic " + base64.b64encode(b"anyone:admin-key").decode()
    assert server.call("GET", "/", Authorization=basic).status == 200
    assert server.call("POST", "/v1/erase", {"user": "a"}, Authorization=basic).status == 401
    assert "-key" not in server.log.read_text()


def test_without_keys_other_origins_can_neither_read_nor_write(serve):
    server, event = serve("--allow-origin", "https://shop.example"), {"events": [{"user": "u", "item": "i"}]}
    for headers in {"Origin": "https://a.example"}, {"Origin": "null"}, {"Host": "a.example"}:
        for answer in (
            server.call("POST", "/v1/events", event, **headers),
            server.call("GET", "/v1/stats", **headers),
        ):
            assert answer.status == 403
            assert "access-control-allow-origin" not in answer.headers
    assert server.call("GET", "/v1/export", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="script").status == 403
    assert server.client.stats()["events"] == 0
    assert server.call("POST", "/v1/events", event, Origin=server.url).status == 200
    allowed = server.call("POST", "/v1/events", event, Origin="https://shop.example")
    assert (allowed.status, allowed.headers["access-control-allow-origin"]) == (200, "https://shop.example")
    assert server.call("GET", "/v1/stats", Origin="https://shop.example").status == 403


def test_unsafe_settings_are_refused():
    with pytest.raises(SettingError, match="needs keys"):
        listen("0.0.0.0", 0, keyed=False)
    with pytest.raises(SettingError, match="must differ"):
        Access("same", "same")
    with pytest.raises(SettingError, match="needs keys"):
        Access(origins=["*"])


def test_a_taken_port_and_a_bad_store_are_named(serve, python, tmp_path):
    taken = python("-m", "palate", "serve", "other", "--port", serve().url.rpartition(":")[2])
    assert (taken.returncode, "--port" in taken.stderr, (tmp_path / "other").exists()) == (2, True, False)
    (tmp_path / "file").write_text("")
    bad = python("-m", "palate", "serve", "file", "--port", 0)
    assert (bad.returncode, "Cannot open a store" in bad.stderr, "Traceback" in bad.stderr) == (2, True, False)
