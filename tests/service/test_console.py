"""The console in a browser: its changes, a slow and a failing server, and a phone."""

import re

from playwright.sync_api import expect

import palate
from tests.browser import PHONE, confirm, fits, in_every_browser
from tests.servers import eventually
from tests.service.test_experiments import visit, wait_until_running

KEYS = {"PALATE_ADMIN_KEY": "admin-key", "PALATE_SITE_KEY": "site-key"}
FILM = "The Last Orbit"


def look_up(page, side, words):
    page.fill(f"#{side}-form input", words)
    page.press(f"#{side}-form input", "Enter")


def test_an_experiment_is_started_stopped_and_promoted_only_with_the_key_and_consent(shop, serve, page):
    server = serve(**KEYS)
    page.goto(f"{server.url}/experiments")
    start = page.locator("#plan").get_by_role("button", name="Start")
    start.click()
    confirm(page, "Cancel")
    start.click()
    confirm(page, "Start", "site-key")
    expect(page.locator("#plan")).to_have_attribute("data-error", "That is not the admin key. Nothing was changed.")
    assert server.client.experiments() == []
    start.click()
    confirm(page, "Start", "admin-key")
    expect(page.locator(".experiment")).to_contain_text("B · top-clicked")
    page.locator(".experiment").get_by_role("button", name="Stop").click()
    confirm(page, "Stop")
    expect(page.locator(".experiment")).to_contain_text("stopped")
    page.get_by_role("button", name="Promote B").click()
    expect(page.locator("dialog")).to_contain_text("has not shown that it is the best")
    confirm(page, "Promote")
    expect(page.locator(".verdict")).to_contain_text("B was promoted")
    assert server.client.configure()["policy"] == "top-clicked"


@in_every_browser
def test_a_placement_is_previewed_before_it_is_saved(shop, serve, page):
    server = serve()
    page.goto(f"{server.url}/placements")
    page.get_by_role("button", name="New placement").click()
    page.fill("#settings [name=name]", "westerns")
    page.locator("#where").get_by_role("button", name="Add a rule").click()
    page.select_option("#where .attribute", "genre")
    expect(page.locator("#where option[value=western]")).to_have_count(1)
    page.fill("#where .value", "western")
    westerns = len(server.client.recommend("nobody", 999, where={"genre": "western"}).items)
    expect(page.locator("#where .matches")).to_contain_text(f"{westerns} items of")
    last = server.client.recommend("nobody", 999, where={"genre": "western"}).items[-1]
    page.get_by_role("button", name="Add a pin").click()
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("[name=position]")).to_be_focused()  # which is empty
    page.fill("[name=position]", "1")
    page.fill("#pins [name=item]", last)
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview tr").nth(1)).to_have_text(f"{last} Featured")
    assert "westerns" not in [own["name"] for own in server.client.placements()]
    page.locator("#settings").get_by_role("button", name="Save").click()
    confirm(page, "Save")
    expect(page.locator("#placements")).to_contain_text("westerns")
    assert server.client.recommend(placement="westerns").items[0] == last

    saved = server.client.put_placement(
        "westerns",
        like="westerns",
        boosts=[{"where": {"item": last}, "by": 2, "until": "2040-01-31"}],
        cap={"genre": 3},
    )
    page.reload()
    page.get_by_role("button", name="westerns").click()
    page.locator("#settings").get_by_role("button", name="Save").click()
    confirm(page, "Save")
    expect(page.locator("#editor")).to_be_hidden()
    assert server.client.placements()[-1] == saved | {"version": saved["version"] + 1}
    page.get_by_role("button", name="westerns").click()
    page.get_by_role("button", name="Delete or reset").click()
    confirm(page, "Delete")
    expect(page.locator("#placements")).not_to_contain_text("westerns")


def test_look_ups_page_a_users_events_find_a_title_and_erase(shop, serve, page):
    server = serve(**KEYS)
    server.client.put_items(
        [{"item": "sku-1", "title": "Blue mug " + "x" * 110, "image": "https://shop.example/" + "y" * 200}]
    )
    server.client.feedback(server.client.recommend("ada", candidates=["sku-1"]).id)
    for day in range(60):
        server.client.record("ada", FILM, kind="view", time=1.6e9 + 86_400 * day)
    server.client.record("ada", "sku-1", kind="purchase", value=4)
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/lookups")
    look_up(page, "user", "ada")
    expect(page.locator("#user .scroll td:nth-child(2)")).to_contain_text(
        ["purchase worth 4.00", "skip in home", "view"]
    )
    page.get_by_role("link", name="Older").click()
    look_up(page, "item", "MUG blue")
    expect(page.locator("#item .name")).to_contain_text("sku-1")
    page.reload()
    expect(page.locator("#user")).to_contain_text("Page 2 of 2, of 62 in all")
    expect(page.locator("#item")).to_contain_text("shop.example")
    assert fits(page)
    page.get_by_role("button", name="Erase this user").click()
    confirm(page, "Erase", "admin-key")
    expect(page.locator("#user")).to_contain_text("knows nothing of this user")


def hold_first(page, pattern):
    """Delay the first request that matches, until the returned list's route is continued."""
    held = []
    page.route(pattern, lambda route: route.continue_() if held else held.append(route))
    return held


def test_the_last_look_up_wins_over_a_slow_one(shop, serve, page):
    page.goto(f"{serve().url}/lookups")
    held = hold_first(page, "**/v1/user?*")
    look_up(page, "user", "viewer-1")
    eventually(lambda: page.wait_for_timeout(20) or held)
    look_up(page, "user", "viewer-2")
    expect(page.locator("#user .name")).to_have_text("viewer-2")
    with page.expect_response("**/v1/user?user=viewer-1"):
        held[0].continue_()
    page.wait_for_timeout(300)
    expect(page.locator("#user .name")).to_have_text("viewer-2")


@in_every_browser
def test_figures_are_marked_stale_while_the_server_fails_or_hangs(shop, serve, page):
    page.goto(serve().url)
    expect(page.locator("#tiles")).to_contain_text("Lists shown")
    page.route("**/v1/activity*", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    expect(page.locator("#notice")).to_contain_text("The service cannot be reached (502). These figures are stale")
    page.unroute("**/v1/activity*")
    expect(page.locator("body.stale")).to_have_count(0)
    page.route("**/v1/activity*", lambda route: None)
    page.get_by_role("button", name="30 days").click()
    assert page.locator("body.stale").count() == 1
    expect(page.locator("#notice")).to_contain_text("The service does not answer. These figures are stale")


def test_a_wrong_key_gets_a_page_that_asks_again(shop, serve, page):
    server = serve(PALATE_ADMIN_KEY="another", PALATE_SITE_KEY="admin-key")  # the page offers "admin-key"
    assert page.goto(server.url).status == 401
    expect(page.locator("main")).to_contain_text("That was the site key")
    cancelled = server.call("GET", "/", Accept="text/html")
    assert cancelled.headers["WWW-Authenticate"].startswith("Basic")
    assert b"Sign in" in cancelled.data


def test_a_phone_keeps_its_scroll_and_selection_and_sees_when_an_arm_was_frozen(shop, serve, page):
    server = serve()
    server.client.start_experiment(["random", "top-clicked"], bandit=True)
    wait_until_running(server.client)
    visit(server.client, range(600))
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/experiments")
    expect(page.locator(".experiment")).to_contain_text("B less A was frozen on")
    expect(page.locator(".interval").first).to_be_in_viewport(ratio=1)
    page.evaluate("document.querySelector('.wide').scrollLeft = 60")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('.verdict'))")
    before = page.locator(".wide").text_content()
    visit(server.client, range(600, 620))
    expect(page.locator(".wide")).not_to_have_text(before)
    assert page.evaluate("[document.querySelector('.wide').scrollLeft, String(getSelection())]") == [
        60,
        "B, top-clicked, is the best.",
    ]
    for path in "", "placements", "experiments", "lookups", "history", "docs":
        page.goto(f"{server.url}/{path}", wait_until="networkidle")
        assert fits(page), path


def test_examples_can_be_tried_from_the_page(shop, serve, page):
    server = serve(**KEYS)
    page.goto(f"{server.url}/docs")
    page.locator("#recommend button").click()
    confirm(page, "Continue", "admin-key")
    expect(page.locator("#recommend .caption")).to_have_text("The answer:")
    page.locator("#feedback button").click()
    expect(page.locator("#feedback .caption")).to_have_text("The answer:")
    assert not server.client.user("example-user")["known"]


def test_a_stale_editor_overwrites_nothing(shop, serve, page):
    server = serve()
    page.goto(f"{server.url}/placements")
    page.get_by_role("button", name="trending", exact=True).click()
    expect(page.locator("#editor")).to_be_visible()
    server.client.put_placement("trending", where={"genre": "crime"})
    page.locator("#settings").get_by_role("button", name="Save").click()
    confirm(page, "Save")
    expect(page.locator("#settings")).to_have_attribute("data-error", re.compile("changed by someone else"))
    assert server.client.placements()[3]["where"] == {"genre": {"eq": "crime"}}


@in_every_browser
def test_of_two_editors_the_second_to_save_is_told_and_can_then_add_to_the_firsts_rules(shop, serve, page):
    def add_rule(editor, comparison):
        editor.locator("#where").get_by_role("button", name="Add a rule").click()
        rule = editor.locator("#where .rule").last
        rule.locator(".attribute").select_option("genre")
        rule.locator(".comparison").select_option(label=comparison)
        rule.locator(".value").fill("crime | horror" if comparison == "is one of" else "crime")

    def save(editor):
        editor.locator("#settings").get_by_role("button", name="Save").click()
        confirm(editor, "Save")

    server = serve()
    first, second = page, page.context.new_page()
    for editor, comparison in (first, "is one of"), (second, "is not"):
        editor.goto(f"{server.url}/placements")
        editor.get_by_role("button", name="home", exact=True).click()
        add_rule(editor, comparison)
    save(first)
    expect(first.locator("#editor")).to_be_hidden()
    save(second)
    expect(second.locator("#settings")).to_have_attribute("data-error", re.compile("changed by someone else"))
    expect(second.locator("#where .value")).to_have_value("crime")
    second.get_by_role("button", name="home", exact=True).click()
    expect(second.locator("#where .value")).to_have_value("crime | horror")
    add_rule(second, "is not")
    save(second)
    expect(second.locator("#editor")).to_be_hidden()
    assert server.client.placements()[0]["where"] == {"genre": {"in": ["crime", "horror"], "ne": "crime"}}


def test_a_report_is_readable_on_a_phone_after_one_round(films, page, tmp_path):
    spec = "bayes-mf:factors=8,regularization=10,exploration=0.5,explore_at=bottom"
    palate.report(palate.simulate(films, [spec, "random"], protocol="open", rounds=1, runs=2), tmp_path / "r.html")
    page.set_viewport_size(PHONE)
    page.goto((tmp_path / "r.html").as_uri())
    assert fits(page)
    assert page.locator("td").nth(1).bounding_box()["x"] < 250
    expect(page.locator(".chart").first.locator(".scatterlayer .point")).to_have_count(2)


@in_every_browser
def test_pins_are_found_by_title_share_a_position_and_say_why_they_are_missing(shop, serve, page):
    server = serve()
    mugs = [{"item": f"sku-{n}", "title": f"Mug {n}", "stock": n} for n in range(55)]
    server.client.put_items(mugs)
    page.goto(f"{server.url}/placements")
    page.get_by_role("button", name="home", exact=True).click()
    for n, (item, first, last) in enumerate([(1, "2020-01-01", "2090-12-29"), (2, "2090-12-30", ""), (0, "", "")]):
        page.get_by_role("button", name="Add a pin").click()
        row = page.locator("#pins .row").nth(n)
        row.locator("[name=item]").fill(f"mug {item}")
        expect(row.locator(f"option[value=sku-{item}]")).to_have_text(f"Mug {item}")
        for name, value in ("item", f"sku-{item}"), ("position", "1"), ("from", first), ("until", last):
            row.locator(f"[name={name}]").fill(value)
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview tr").nth(1)).to_contain_text("Mug 1 sku-1Featured")
    expect(page.locator("#preview .missing")).to_contain_text(["today is outside its dates", "it is sold out"])
    page.locator("#settings").get_by_role("button", name="Save").click()
    confirm(page, "Save")
    expect(page.locator("#editor")).to_be_hidden()
    firsts = [server.client.recommend(time=time).items[0] for time in ("2090-12-29T23:00", "2090-12-30T01:00")]
    assert firsts == ["sku-1", "sku-2"]
    page.get_by_role("button", name="home", exact=True).click()
    expect(page.locator("#pins [name=until]").first).to_have_value("2090-12-29")

    page.get_by_role("link", name="History").click()
    page.get_by_role("button", name="Undo").first.click()
    confirm(page, "Undo")
    expect(page.locator("#changes")).to_contain_text("Undone")
    assert server.client.placements()[0]["pins"] is None

    server.client.record("ada", "sku-3", kind="purchase", count=-2)
    page.get_by_role("link", name="Look-ups").click()
    look_up(page, "item", "mug")
    page.get_by_role("link", name="More").click()
    expect(page.locator("#item")).to_contain_text("Page 2 of 3, of 55 in all")
    look_up(page, "user", "ada")
    expect(page.locator("#user .scroll")).to_contain_text("return × 2")


@in_every_browser
def test_a_hung_change_says_so_a_failed_one_stays_in_view_and_any_key_can_be_typed(shop, serve, page):
    server = serve(PALATE_ADMIN_KEY="admin-key,ключ")
    admin = palate.Client(server.url, "admin-key")
    admin.start_experiment([{"boosts": [{"where": {"genre": "crime"}, "by": by}]} for by in (2, 3)], placement="new")
    wait_until_running(admin)
    page.goto(f"{server.url}/experiments")
    expect(page.locator(".experiment")).to_contain_text("B · boosts genre=crime ×3")
    page.get_by_role("button", name="Promote B").click()
    confirm(page, "Promote", "чужой")
    page.wait_for_timeout(3500)  # past the next poll
    expect(page.locator(".experiment")).to_have_attribute("data-error", re.compile("not the admin key"))
    held = hold_first(page, "**/v1/experiment/promote")
    page.get_by_role("button", name="Promote B").click()
    confirm(page, "Promote", "ключ")
    expect(page.locator("#busy")).to_contain_text("has not answered yet")
    expect(page.locator("#busy")).to_be_in_viewport()
    held[0].continue_()
    page.get_by_role("button", name="Promote A").click()
    confirm(page, "Promote")
    expect(page.locator(".verdict")).to_contain_text("B was promoted, and then A")


def test_the_dashboard_leads_with_the_lift_names_problems_and_agrees_with_the_placements(shop, serve, page):
    client = (server := serve()).client
    client.configure(holdout=0.2)
    slates = [client.recommend(user) for user in range(4)]
    client.feedback(slates[0].id, slates[0].items[:1])
    client.recommend(placement="buy-again")
    client.record("ada", FILM, kind="sneeze")
    page.goto(server.url)
    expect(page.locator(".tile").first).to_contain_text("Lift in click rate")
    expect(page.locator("#problems li")).to_contain_text(["sneeze (1)", "empty: buy-again (1)"])
    for path in "", "placements":
        page.goto(f"{server.url}/{path}")
        expect(page.locator("#placements tr", has_text="home").first).to_contain_text("25.0%")
