from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.browser import HOSTILE
from tests.servers import Server, shell
from tests.service.test_experiments import visit, wait_until_running


@pytest.fixture
def demo(tmp_path):
    server = Server(["demo", "--serve"], tmp_path, TMPDIR=str(tmp_path)).wait()
    yield server
    server.kill()


def redraw(control):
    """Click, and wait until the storefront has replaced its picks."""
    first = control.page.locator("#picks .film").first
    replaced = first.element_handle()
    control.click()
    replaced.wait_for_element_state("hidden")
    first.wait_for()


def test_the_storefront_learns_and_the_dashboard_shows_it(demo, page):
    page.goto(f"{demo.url}/shop")
    westerns = page.locator("#picks .film", has_text="western")
    expect(page.locator("#picks .film")).to_have_count(6)
    for _ in range(8):
        redraw(westerns.first if westerns.count() else page.locator("#skip"))
    assert westerns.count() >= 3

    hidden = [
        {"item": item, "available": False} for item in demo.client.recommend(k=999, where={"genre": "crime"}).items
    ]
    demo.client.put_items([*hidden, {"item": HOSTILE, "genre": "crime", HOSTILE: HOSTILE}])
    page.get_by_role("button", name="crime", exact=True).click()
    expect(page.locator("#picks b")).to_have_text([HOSTILE])
    page.locator("#picks .film").click()
    expect(page.locator("#chosen b").first).to_have_text(HOSTILE)
    user = page.locator("#state").text_content().split()[-1].rstrip(".")

    page.get_by_role("link", name="Dashboard").click()
    expect(page.locator("#positions .point")).not_to_have_count(0)
    expect(page.locator("#signals meter")).not_to_have_count(0)
    page.get_by_role("button", name="30 days").click()
    expect(page.locator("#traffic-unit")).to_contain_text("day")
    page.get_by_role("link", name="Look-ups").click()
    page.fill("#user-form input", user)
    page.press("#user-form input", "Enter")
    page.locator("#user").get_by_role("link", name=HOSTILE).click()
    expect(page.locator("#item td", has_text=HOSTILE)).to_have_count(2)
    assert page.locator("img").count() == 0


def test_clicks_in_any_genre_lead_the_home_page_to_that_genre(demo, page):
    page.goto(f"{demo.url}/shop")
    films, shown = page.locator("#picks .film"), {}
    for genre in page.locator("#genres button").all_text_contents()[1:]:
        redraw(page.locator("#restart"))
        redraw(page.get_by_role("button", name=genre, exact=True))
        for _ in range(5):
            redraw(films.nth(1))
        redraw(page.get_by_role("link", name="Home", exact=True))
        redraw(page.get_by_role("button", name="all", exact=True))
        shown[genre] = films.filter(has_text=genre).count()
    assert (len(shown) >= 4, min(shown.values()) >= 5) == (True, True), shown


def test_an_empty_dashboard_behind_a_key_says_what_to_do(serve, page):
    page.goto(serve(PALATE_ADMIN_KEY="admin-key").url)
    expect(page.locator("#empty")).to_be_visible()
    shell(page.locator("#empty pre").last.text_content())
    expect(page.locator("#idle")).to_be_visible()
    assert "teapot" in shell(page.locator("#idle pre").text_content())
    page.get_by_role("link", name="API", exact=True).click()
    expect(page.locator(".route").first).to_contain_text("POST /v1/recommend")


def test_the_storefront_asks_questions_and_gives_reasons(demo, page):
    page.goto(f"{demo.url}/shop")
    expect(page.locator("#picks .pick").first).to_contain_text("Popular with others")
    page.get_by_role("button", name="Ask me").click()
    questions = page.locator("#questions .pick")
    expect(questions).to_have_count(5)
    liked = questions.first.locator("b").text_content()
    questions.first.get_by_role("button", name="Liked", exact=True).click()
    expect(questions).to_have_count(4)
    expect(page.locator("#picks")).to_contain_text(f"Because you liked {liked}")


def test_the_experiments_page_shows_the_arms_and_the_verdict(shop, serve, page):
    server = serve()
    page.goto(f"{server.url}/experiments")
    expect(page.locator("main")).to_contain_text("Start an experiment")
    server.client.start_experiment(["bayes-mf", "top-clicked"], name=HOSTILE)
    wait_until_running(server.client)
    visit(server.client, range(400))
    page.reload()
    expect(page.locator("main")).to_contain_text("B, top-clicked, is the best.")
    expect(page.locator(".experiment h2")).to_contain_text(HOSTILE)
    expect(page.locator(".js-plotly-plot .trace")).not_to_have_count(0)


def test_the_storefront_goes_from_a_search_through_the_cart_to_a_purchase(demo, page):
    page.goto(f"{demo.url}/shop")
    page.fill("#search input", "golden cr")
    page.press("#search input", "Enter")
    expect(page.locator("#found")).to_contain_text("Films for “golden cr”")
    assert all("Golden" in title for title in page.locator("#results b").all_text_contents())
    film = page.locator("#results b").first.text_content()
    page.locator("#results .film").first.click()
    expect(page.locator("#title")).to_have_text(film)
    expect(page.locator("#similar .film, #together .film")).to_have_count(12)
    page.get_by_role("button", name="Add to cart").click()
    expect(page.locator("#additions .film")).to_have_count(6)
    page.fill("#sign-in input", "ada")
    page.press("#sign-in input", "Enter")
    expect(page.locator("#state")).to_contain_text("knows you as ada")
    redraw(page.get_by_role("button", name="Buy", exact=True))
    expect(page.locator("#buy-again b")).to_have_text([film])
    assert {own["name"]: own["totals"]["purchases"] for own in demo.client.placements()}["search"] == 1

    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#picks .film")).to_have_count(12)
    unwanted = page.locator("#picks b").first.text_content()
    page.locator("#picks .film").first.click()
    page.get_by_role("button", name="Not interested").click()
    expect(page.locator("#trending")).to_be_visible()
    assert [own["item"] for own in demo.client.user("ada")["history"] if own["disliked"]] == [unwanted]


def test_the_storefront_keeps_its_visitor_and_takes_a_double_click_once(demo, page):
    """Not for Firefox, to which Playwright sends a double click as two single ones."""
    page.goto(f"{demo.url}/shop")
    page.get_by_role("button", name="Ask me").click()
    page.get_by_role("button", name="Liked", exact=True).first.dblclick()
    expect(page.locator("#state")).to_contain_text("knows you as")
    state, films = page.locator("#state").text_content(), page.locator("#picks b").all_text_contents()
    page.reload()
    expect(page.locator("#picks b")).to_have_text(films)
    expect(page.locator("#state")).to_have_text(state)
    page.locator("#picks .film").first.dblclick()
    expect(page.locator("#similar .film")).to_have_count(6)
    assert demo.client.user(state.split()[-1].rstrip("."))["events"] == 2


def test_the_storefront_keeps_prices_orders_and_focus_and_forgets_who_left(demo, page):
    page.goto(f"{demo.url}/shop#search/the")
    expect(page.locator("#results .film")).to_have_count(48)
    page.get_by_role("button", name="More results").click()
    expect(page.locator("#results .film")).to_have_count(96)
    film = page.locator("#results b").first.text_content()
    page.locator("#results .film").first.press("Enter")
    expect(page.locator("#title")).to_be_focused()
    page = page.context.new_page()
    page.goto(f"{demo.url}/shop#film/{quote(film)}")
    page.get_by_role("button", name="Ask me").click()
    expect(page.locator("#questions .film").first).to_contain_text("€")
    expect(page.locator("#about")).to_contain_text("€")
    page.get_by_role("button", name="Add to cart").click()
    page.fill("#sign-in input", "ada")
    page.press("#sign-in input", "Enter")
    expect(page.locator("#state")).to_contain_text("knows you as ada")
    page.route("**/shop/checkout", lambda route: (route.fetch(), route.abort()), times=1)  # its answer is lost
    page.get_by_role("button", name="Buy", exact=True).click()
    expect(page.locator("#notice")).to_contain_text("does not answer")
    page.get_by_role("button", name="Buy", exact=True).click()
    expect(page.locator("#notice")).to_contain_text("order of 1 film is confirmed")
    events = demo.client.export_user("ada")["records"]
    assert [own["item"] for own in events if own.get("kind") == "purchase"] == [film]
    page.fill("#search input", "private")
    page.locator("#restart").click()
    assert page.locator("form input").evaluate_all("fields => fields.map(own => own.value).join('')") == ""
