import base64
import socket

import pytest

from palate.errors import SettingError
from palate.service.access import Access
from palate.service.refusals import Refusal
from palate.service.server import listen


def test_a_browsers_sign_in_only_reads():
    access, basic = (
        Access({"admin": "admin-key"}),
        {b"authorization": b"Basic " + base64.b64encode(b"anyone:admin-key")},
    )
    assert access.check("admin", "GET", basic) == "admin"
    with pytest.raises(Refusal, match="Bearer KEY"):
        access.check("admin", "POST", basic)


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
    assert server.call("POST", "/v1/events", event, Origin="https://shop.example").status == 401  # it has no token
    allowed = server.call("POST", "/v1/recommend", {}, Origin="https://shop.example")
    assert (allowed.status, allowed.headers["access-control-allow-origin"]) == (200, "https://shop.example")
    assert server.call("GET", "/v1/stats", Origin="https://shop.example").status == 403


def test_unsafe_settings_are_refused():
    with pytest.raises(SettingError, match="needs keys"):
        listen("0.0.0.0", 0, keyed=False)
    with pytest.raises(SettingError, match="must differ"):
        Access({"site": "one,same", "server": "same"})
    with pytest.raises(SettingError, match="needs keys"):
        Access(origins=["*"])


def test_a_taken_port_and_a_bad_or_mistyped_store_are_named(palate_cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = palate_cli("serve", "other", "--create", "--port", other.getsockname()[1])
    assert (taken.returncode, "--port" in taken.stderr, (tmp_path / "other").exists()) == (2, True, False)
    (tmp_path / "file").write_text("")
    bad = palate_cli("serve", "file", "--create", "--port", 0)
    assert (bad.returncode, "Cannot open a store" in bad.stderr) == (2, True)
    mistyped = palate_cli("serve", "retial", "--port", 0)
    assert (mistyped.returncode, "--create" in mistyped.stderr, (tmp_path / "retial").exists()) == (2, True, False)
