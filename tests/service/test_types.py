"""The types that the service publishes: a client generated from its OpenAPI description, and the script's."""

import json
import re
import shutil
import subprocess
import sys
from importlib.resources import files

import pytest

from palate.service import bodies

pytestmark = pytest.mark.slow
KEYS = {"PALATE_SERVER_KEY": "server-key", "PALATE_ADMIN_KEY": "admin-key"}
GENERATOR = "openapi-python-client>=0.29,<0.30"  # in an environment of its own, because it needs an older typer
BACK_END = """
import sys

from generated import AuthenticatedClient
from generated.api.admin import put_placement
from generated.api.server import audience, recommend_all
from generated.api.site import feedback, page, recommend, record
from generated.models import *

back_end = AuthenticatedClient(sys.argv[1], "server-key")
where = RecommendWhere.from_dict({"genre": "western"})
slate = recommend.sync(client=back_end, body=Recommend(user="ada", k=3, where=where, fields=["genre"]))
assert isinstance(slate, Slate), slate
assert [own.fields["genre"] for own in slate.items if own.fields] == ["western"] * 3
item: str = slate.items[1].item

done = feedback.sync(client=back_end, body=Feedback(slate.slate, clicked=[item]))
assert isinstance(done, Done), done
purchase = OneEvent("ada", item, id="order-1", kind="purchase", value=9.5)
recorded = record.sync(client=back_end, body=Events([purchase, purchase]))
assert isinstance(recorded, Recorded), recorded
assert recorded.recorded == 1

shelves = page.sync(client=back_end, body=Page([Shelf(k=2), Shelf(k=4, placement="trending")], user=7))
assert isinstance(shelves, Shelves), shelves
assert [len(own.items) for own in shelves.shelves] == [2, 4]
assert isinstance(recommend_all.sync(client=back_end, body=Mailing(["bob"])), MailedLists)
assert isinstance(audience.sync(client=back_end, body=Audience(item)), Members)

wrong = recommend.sync(client=back_end, body=Recommend(k=0))
assert isinstance(wrong, Error), wrong
assert wrong.field == "k"
assert put_placement.sync_detailed(client=back_end, body=Placement("sale")).status_code == 403
admin = AuthenticatedClient(sys.argv[1], "admin-key")
assert isinstance(put_placement.sync(client=admin, body=Placement("sale")), SavedPlacement)
"""
SHOP_PAGE = """
import Palate, { Slate } from "./palate";

const palate = new Palate({ consent: false, token: async () => "token", onError: error => error.status });
const picks = document.createElement("div");
const shown: Promise<Slate | null> = palate.show(picks, { k: 3, card: entry => new Image(entry.item.length) });
window.palateReady?.push(Loaded => new Loaded().page([{ element: picks, placement: "home" }]));
// @ts-expect-error: a sign-in needs the token
palate.signIn("ada");
"""


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def test_a_generated_client_has_every_route_and_typed_answers(shop, serve, tmp_path):
    server = serve(**KEYS)
    generate = "generate", "--url", f"{server.url}/openapi.json", "--meta", "none", "--output-path", "generated"
    run(tmp_path, sys.executable, "-m", "uv", "tool", "run", GENERATOR, *generate, "--fail-on-warning")
    (tmp_path / "back_end.py").write_text(BACK_END)
    run(tmp_path, sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "back_end.py")
    run(tmp_path, sys.executable, "back_end.py", server.url)
    totals = server.client.placements()[0]["totals"]
    assert (totals["clicked"], totals["revenue"]) == (1, 9.5)


@pytest.mark.skipif(not shutil.which("tsc"), reason="install TypeScript to test the script's types")
def test_the_scripts_types_compile_and_name_its_members_and_a_requests_fields(tmp_path):
    static = files("palate.service") / "static"
    (tmp_path / "palate.d.ts").write_text((static / "palate.d.ts").read_text())
    source = (static / "palate.js").read_text().partition("class Palate {")[2]
    members = set(re.findall(r"^    (?:async |get )?(\w+)\(.*\{$", source, re.MULTILINE)) - {"constructor"}
    options = re.findall(r"(?:\{|,) (\w+)", re.search(r"constructor\((.*?\})", source)[1])
    names = {
        "Palate": members,
        "import('./palate').Options": options,
        "import('./palate').Request": bodies.Shelf.model_fields.keys() - {"time"},  # which a browser may not set
    }
    checks = [
        f"const keys{n}: Record<keyof {kind}, 0> = {json.dumps(dict.fromkeys(keys, 0))};"
        for n, (kind, keys) in enumerate(names.items())
    ]
    (tmp_path / "page.ts").write_text(SHOP_PAGE + "\n".join(checks))
    run(tmp_path, "tsc", "--strict", "--noEmit", "--target", "es2020", "page.ts")
