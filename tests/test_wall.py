"""The monitor's wall in a browser: mistakes, double clicks, undo and touch."""

import time
from contextlib import closing

import pytest
from playwright.sync_api import expect
from rig import served
from synthetic import draw

from sportlens.media.images import to_jpeg
from sportlens.monitor.inbox import Health
from sportlens.monitor.observer import Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan, Stream
from sportlens.store.records import OF_MATCH, RECENT_SCREENSHOTS, Store

TENNIS = to_jpeg(draw("tennis", "train 0"))
PLAN = Plan(streams=[Stream(url="x", name=name) for name in ("court", "gone")])


@pytest.fixture(scope="module")
def site(small_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wall")
    with closing(Store(folder)) as store, served("-m", small_model, "--store", folder) as client:
        yield store, client


@pytest.fixture
def store(site):
    for table in ("events", "screenshots", "streams"):
        site[0].run(f"DELETE FROM {table}")
    return site[0]


@pytest.fixture
def recorder(store):
    recorder = Recorder(store, PLAN)
    recorder.record([Health("court", 0, None), shot(), Health("gone", 0, "it answers 404")])
    store.run("UPDATE streams SET watched = watched + 3600")
    return recorder


@pytest.fixture
def phone(page, site):
    size = {"width": 390, "height": 700}
    context = page.context.browser.new_context(viewport=size, has_touch=True, is_mobile=True)
    phone, problems = context.new_page(), []
    phone.on("pageerror", lambda error: problems.append(error))
    phone.goto(str(site[1].base_url))
    yield phone
    assert (problems, phone.evaluate("document.documentElement.scrollWidth")) == ([], 390)


def shot():
    return Screenshot("court", time.time(), 0, TENNIS, "soccer", "soccer", 0.9, 0)


def add_match(store, reference):
    number = store.add_screenshot("court", time.time(), TENNIS, evidence=OF_MATCH)
    pairs = [{side: {"screenshot": number} for side in ("stream", "reference")}]
    store.add_event(
        "match", "court", time.time(), False, reference=reference, delay_s=3, pairs=pairs
    )


def named(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_double_click_dismisses_one_match_and_any_can_be_restored(site, recorder, store, page):
    for number in range(8):
        add_match(store, f"feed {number}")
    page.set_viewport_size({"width": 700, "height": 700})
    page.goto(str(site[1].base_url))
    # The second click comes at the same place once the next match has moved there, at any speed.
    page.evaluate("Object.defineProperty(Event.prototype, 'timeStamp', {get: () => window.now})")
    page.evaluate("window.now = 0")
    place = named(page, "Dismiss").first.bounding_box()
    for _ in range(2):
        page.mouse.click(place["x"] + 9, place["y"] + 9)
        expect(page.locator("#matches article").first).not_to_contain_text("feed 7")
    page.evaluate("window.now = 1000")
    named(page, "Show more copies").click()
    page.evaluate("window.now = 2000")
    page.locator("article", has_text="feed 0").get_by_text("Dismiss").click()
    expect(page.locator("#matches article")).to_have_count(6)
    page.reload()
    page.get_by_text("Dismissed copies").click()
    expect(page.locator("#dismissed-matches li")).to_contain_text(["feed 7", "feed 0"])
    named(page, "Restore").first.dblclick()
    expect(page.locator("#matches article").first).to_contain_text("feed 7")
    listed = site[1].get("/api/matches?dismissed=true").json()
    assert [event["reference"] for event in listed] == ["feed 0"]


def test_an_old_correction_is_removed_and_comes_back(recorder, store, phone):
    recorder.record([shot()])
    store.correct(old := store.streams()[0]["screenshot"], "tennis")
    store.run("UPDATE screenshots SET spared_until = 0")
    recorder.record([shot() for _ in range(RECENT_SCREENSHOTS + 5)])
    named(phone, "Corrections").tap()
    named(phone, "Remove it").tap()
    phone.get_by_text("It has no correction now.").wait_for()
    phone.get_by_label("The right label").press("Enter")
    recorder.record([shot()])
    named(phone, "Undo").tap()
    phone.get_by_text("Saved as tennis.").wait_for()
    assert store.screenshot_path(old).read_bytes() == TENNIS


def test_a_card_shows_its_correction_and_a_dead_link_its_reason(recorder, store, phone):
    add_match(store, "feed")
    recorder.close()
    expect(phone.locator("#dead summary")).to_have_text("1 down when last watched")
    phone.locator("#dead summary").tap()
    expect(phone.locator("#dead button").first).to_contain_text("it answers 404")
    phone.locator(".card").tap()
    expect(phone.locator("#shots span")).to_have_text(["soccer"])  # and not the match's picture
    phone.get_by_label("The right label").fill("Tennis")
    phone.get_by_label("The right label").press("Enter")
    phone.get_by_text("Saved as tennis.").wait_for()
    named(phone, "Close").tap()
    expect(phone.locator(".card b")).to_have_text("tennis (corrected)")


def test_errors_go_with_their_causes(recorder, store, phone):
    named(phone, "Export corrections").tap()
    expect(phone.locator("#notice")).to_contain_text("no screenshot has been corrected")
    phone.locator(".card").tap()
    expect(phone.locator("#notice")).to_be_hidden()
    phone.route("**/api/classes?*", lambda route: route.abort(), times=1)
    named(phone, "Refresh").press("Enter")
    expect(phone.locator("#failed")).to_contain_text("does not answer")
    named(phone, "Refresh").press("Enter")
    expect(phone.locator("#failed")).to_be_hidden()
    named(phone, "Close").press("Enter")

    store.set_list_problem("<b>links.txt</b>, line 2: it is neither a URL nor a file.")
    expect(phone.locator("#list-problem")).to_contain_text("<b>links.txt</b>, line 2")
    recorder.close()
    expect(phone.locator("#list-problem")).to_be_hidden()
