"""A shop over HTTP: the same jobs as in Python, users' tokens, and the script on a page of another origin."""

import functools
import http.server
import threading

import psutil
import pytest
from playwright.sync_api import expect

import palate
from tests import https
from tests.browser import HOSTILE, in_every_browser
from tests.engine.test_placements import stocked
from tests.servers import eventually

SECRET = "a secret that is thirty-two bytes long"
KEYS = {"PALATE_SITE_KEY": "site-key", "PALATE_ADMIN_KEY": "admin-key", "PALATE_TOKEN_SECRET": SECRET}
PAGE = """<!doctype html><script src="SERVICE/palate.js"></script>
<style>.palate-item { display: block; height: 200px }</style><div id="picks"></div><div id="cart"></div>"""


@pytest.fixture
def site(tmp_path):
    """A shop's own web server."""
    (folder := tmp_path / "site").mkdir()
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


@pytest.fixture
def server(tmp_path, serve, site):
    stocked(tmp_path / "shop", public=["title"]).close()
    server = serve("--allow-origin", site, **KEYS)
    (tmp_path / "site/index.html").write_text(PAGE.replace("SERVICE", server.url))
    return server


def wait_until_observed(page):
    """Observers are told in the order of their making, so the script's are told before this one."""
    page.evaluate("new Promise(done => new IntersectionObserver(() => done()).observe(document.body))")


def test_the_client_runs_the_same_jobs_as_an_engine(server):
    client = server.client
    made = client.put_placement("sale", like="trending", pins={1: 39}, boosts=[{"where": {"brand": "acme"}, "by": 2}])
    assert (made, made["pins"]) == (client.placements()[-1], {"1": {"item": "39"}})
    first = client.recommend("cookie", 3, placement="sale", fields=["title", "price"])
    assert first.fields[0] == {"title": "Thing 39", "price": 40}
    assert (client.merge("cookie", "ada"), client.merge("cookie", "ada")) == (True, False)
    second = client.recommend("ada", after=first.id)
    assert (len(second.fields), set(second.items) & set(first.items)) == (3, set())
    client.record("ada", 39, kind="purchase", value=40, order="o-1", slate=first.id)
    assert client.slates()["revenue"].to_list() == [40, 0, 0, 0, 0, 0]
    assert {int(user) % 4 for user in client.audience(29, 5)["user"]} == {2}
    read = functools.partial(server.call, "GET", Authorization="Bearer admin-key")
    assert read("/v1/activity").json()["placements"] == [
        {"name": "sale", "lists": 2, "clicked": 1, "purchases": 1, "revenue": 40}
    ]
    metrics = read("/metrics").data.decode()
    assert 'palate_lists_total{placement="sale"} 2' in metrics
    assert 'palate_placement_revenue{placement="sale"} 40' in metrics
    assert client.start_experiment([{}, {"value": "price"}], metric="revenue")["arms"][1]["label"] == "value=price"
    assert client.delete_placement("sale")


def test_a_short_secret_is_refused(palate_cli):
    run = palate_cli("serve", "shop", PALATE_TOKEN_SECRET="short")
    assert (run.returncode, "32 characters" in run.stderr) == (2, True)


@in_every_browser
def test_a_visit_goes_through_the_cart_and_sign_in_on_another_origin(server, site, page):
    def open_page(**options):
        page.goto(site)
        page.evaluate("options => { window.palate = new Palate({ key: 'site-key', ...options }); }", options)

    def show(id, **request):
        return page.evaluate("([id, request]) => palate.show(document.getElementById(id), request)", [id, request])

    admin = server.client
    admin.put_items([{"item": 20, "title": HOSTILE, "url": "javascript:alert(1)", "image": "javascript:alert(1)"}])
    admin.configure(public=["title", "url", "image"])
    admin.put_placement("home", pins={1: 20})
    page.set_viewport_size({"width": 400, "height": 640})
    open_page()
    visitor, unanswered = page.evaluate("palate.user"), show("picks", k=8, placement="trending")
    wait_until_observed(page)
    open_page()  # leaving a page reports the three cards that were in view
    eventually(lambda: admin.slates().filter(slate=unanswered["slate"])["seen"].sum() == 3, 30)

    admin.put_placement("home", pins={1: 20}, repeats="always")
    admin.configure(rest=0)
    show("picks", k=3, fields=["title", "price", "url", "image"])
    expect(page.locator("#picks .palate-item").first).to_have_text(HOSTILE)
    assert (page.evaluate("palate.user"), page.locator("img, a").count()) == (visitor, 0)
    page.locator("#picks .palate-item").first.click()
    page.evaluate("palate.record(20, { kind: 'add_to_cart' })")
    cart = show("cart", k=3, placement="together", context={"item": [20]})
    assert {int(entry["item"]) // 10 for entry in cart["items"]} == {2}
    page.evaluate("palate.more(document.getElementById('cart'))")
    expect(page.locator("#cart .palate-item")).to_have_count(6)

    page.evaluate("palate.page([...document.querySelectorAll('div')].map(element => ({ element, k: 4 })))")
    assert len(set(page.locator(".palate-item").all_inner_texts())) == 8

    open_page(user="ada", token=palate.user_token("ada", SECRET))
    assert show("picks", k=3)["personalised"]
    page.evaluate("palate.record(20, { kind: 'purchase', value: 21 })")
    assert (admin.user("ada")["ids"], admin.user("ada")["events"]) == (["ada", visitor], 3)
    assert admin.placements()[0]["totals"]["revenue"] == 0
    admin.record("ada", 20, kind="purchase", value=21)
    assert admin.placements()[0]["totals"]["revenue"] == 21
    clicked = show("picks", k=3, placement="trending")
    page.locator("#picks .palate-item").first.click()
    eventually(lambda: admin.slates().filter(slate=clicked["slate"])["click"].sum() == 1, 30)
    assert "token" in page.evaluate("palate.signIn('bob').catch(error => error.message)")
    assert "user's id" in page.evaluate("palate.signIn(undefined, 'token').catch(error => error.message)")
    page.evaluate("palate.signOut()")
    assert page.locator(".palate-item").count() == 0
    assert (page.evaluate("palate.user") == visitor, show("picks")["personalised"]) == (False, False)
    page.evaluate("localStorage.clear(); Storage.prototype.setItem = () => { throw new Error('full'); }; null")
    assert page.evaluate("palate.user === palate.user")


def start(page, site, **options):
    page.goto(site)
    page.evaluate("options => { window.palate = new Palate({ key: 'site-key', ...options }); }", options)
    return page


def show(page, **request):
    return page.evaluate("request => palate.show(document.getElementById('picks'), request)", request)


@in_every_browser
def test_signing_out_clears_every_tab_and_a_lost_merge_makes_a_new_visitor(server, site, page):
    ada = {"user": "ada", "token": palate.user_token("ada", SECRET)}
    visitor = start(page, site).evaluate("palate.user")
    server.client.merge(visitor, "ada")
    assert len(show(page)["items"]) == 10
    assert page.evaluate("palate.user") != visitor
    with page.context.expect_page() as opened:
        page.evaluate("url => void open(url)", site)
    opened.value.locator("#picks").wait_for(state="attached")
    tabs = [start(own, site, **ada) for own in (page, opened.value)]
    for tab in tabs:
        show(tab)
    page.evaluate("palate.signOut()")
    expect(tabs[1].locator(".palate-item")).to_have_count(0)
    assert tabs[1].evaluate("palate.user").startswith("visitor-")


@in_every_browser
def test_nothing_is_stored_without_consent(server, site, page):
    stored = functools.partial(start(page, site, consent=False).evaluate, "Object.keys(localStorage).sort()")
    show(page)
    page.locator(".palate-item").first.click()
    visitor = page.evaluate("palate.user")
    assert stored() == []
    page.evaluate("palate.setConsent(true)")
    assert (stored(), start(page, site).evaluate("palate.user")) == (["palate-clicks", "palate-visitor"], visitor)
    page.evaluate("palate.setConsent(false)")
    assert (stored(), page.evaluate("palate.user")) == ([], visitor)


@in_every_browser
def test_it_loads_late_or_as_a_module_and_a_hung_service_leaves_the_page_as_it_was(server, site, page, tmp_path):
    late = "<script>(window.palateReady ||= []).push(Palate => document.title = Palate.name)</script>"
    late += f'<script async src="{server.url}/palate.js"></script>'
    module = f'<script type="module">import P from "{server.url}/palate.mjs"; document.title = P.name</script>'
    for name, text in ("late", late), ("module", module):
        (tmp_path / f"site/{name}.html").write_text(f"<!doctype html>{text}")
        page.goto(f"{site}/{name}.html")
        expect(page).to_have_title("Palate")
    start(page, site, timeout=300).evaluate("document.getElementById('picks').append('Our own picks')")
    page.route("**/v1/recommend", lambda route: None)
    assert (show(page), page.evaluate("palate.show(null)"), page.inner_text("#picks")) == (None, None, "Our own picks")


@pytest.mark.parametrize(
    ("style", "seen"),
    [("#picks { opacity: 0 }", 0), ("#picks { visibility: hidden }", 0), ("#picks > * { height: 5000px }", 1)],
)
def test_a_hidden_list_is_not_seen_and_a_tall_card_is(server, site, page, style, seen):
    server.client.configure(public=["title", "price"])
    start(page, site).add_style_tag(content=style)
    page.evaluate("delete URL.canParse; delete Array.prototype.at")  # as in Safari 15.0
    first = show(page, k=3, fields=["title", "price"])
    fields = first["items"][0]["fields"]
    assert page.locator(".palate-item").first.text_content() == f"{fields['title']} {fields['price']}"
    wait_until_observed(page)
    page.evaluate("() => { const send = fetch; window.sent = []; fetch = (...a) => sent[sent.length] = send(...a) }")
    show(page)
    page.evaluate("Promise.all(sent)")
    assert server.client.slates().filter(slate=first["slate"])["seen"].sum() == seen


@pytest.fixture
def secure(tmp_path, serve, site):
    """The service, and the address of a shop that uses it. Both have HTTPS, and to a browser they are two sites."""
    certificate = https.self_signed(tmp_path / "certificate.pem")
    stocked(tmp_path / "shop", public=["title", "url"]).close()
    with https.in_front_of(site, certificate) as shop_port:
        shop = f"https://localhost:{shop_port}"
        server = serve("--allow-origin", shop, **KEYS)
        with https.in_front_of(server.url, certificate) as port:
            (tmp_path / "site/index.html").write_text(PAGE.replace("SERVICE", f"https://127.0.0.1:{port}"))
            yield server, shop


@in_every_browser
def test_consent_a_link_sign_in_a_frozen_service_and_sign_out_over_https_across_sites(secure, page):
    server, shop = secure
    admin = server.client
    admin.put_items([{"item": 20, "url": f"{shop}/?product"}])
    admin.put_placement("home", pins={1: 20})
    visitor = start(page, shop, consent=False).evaluate("palate.user")
    first = show(page, k=3, fields=["title", "url"])
    assert page.evaluate("[isSecureContext, localStorage.length, document.cookie]") == [True, 0, ""]
    page.evaluate("palate.setConsent(true)")
    page.get_by_role("link", name="Thing 20").click()  # which leaves the page while the click is being reported
    page.wait_for_url("**/?product")
    eventually(lambda: admin.slates().filter(slate=first["slate"])["click"].sum() == 1, 30)

    start(page, shop, user="ada", token=palate.user_token("ada", SECRET))
    eventually(lambda: admin.user("ada")["ids"] == ["ada", visitor], 30)
    assert show(page, k=3)["personalised"]
    cards = page.locator(".palate-item").all_inner_texts()
    process = psutil.Process(server.process.pid)
    process.suspend()
    assert (show(page), page.locator(".palate-item").all_inner_texts()) == (None, cards)
    page.evaluate("palate.signOut()")
    assert page.locator(".palate-item").count() == 0
    process.resume()
    assert start(page, shop).evaluate("palate.user") != visitor
    assert not show(page)["personalised"]
