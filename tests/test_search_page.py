"""The search page in a browser: pictures of one's own, the selection, and the history."""

import csv
import shutil
from pathlib import Path

import av
import pytest
from drawn import write_video
from playwright.sync_api import expect
from rig import served
from searched import enter_photos, scenes
from synthetic import draw

import sportlens

GIVE_FILE = """([how, bytes]) => {
    const data = new DataTransfer(), options = { bubbles: true, cancelable: true };
    data.items.add(new File([new Uint8Array(bytes)], "mine.png"));
    document.body.dispatchEvent(how === "drop"
        ? new DragEvent("drop", { ...options, dataTransfer: data })
        : new ClipboardEvent("paste", { ...options, clipboardData: data }));
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The tests share it, so each leaves `media/match.mp4` and `media/pitch.jpg` as they were."""
    root = tmp_path_factory.mktemp("page").resolve()
    write_video(root / "media/match.mp4", scenes(("chess", 8), ("basketball", 8)))
    draw("soccer", 1).save(root / "media/pitch.jpg")
    sportlens.index(root / "media", store=root / "store")
    with served("--store", root / "store") as client:
        client.media, client.store = root / "media", root / "store"
        client.get("/api/search?words=warm")
        yield client


@pytest.fixture
def opened(server, page):
    expect.set_options(timeout=30_000)
    page.goto(f"{server.base_url}/search")
    expect(card(page, "chess")).to_be_visible()
    yield page
    expect.set_options(timeout=None)


def card(page, label):
    return page.locator("article", has_text=f"· {label}")


def set_time(page, row, edge, text):
    field = page.locator("#chosen li").nth(row).get_by_label(edge, exact=True)
    field.fill(text)
    field.press("Enter")


def export(page, form):
    page.get_by_label("Export as").select_option(form)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    return download.value.path()


def table(page):
    rows = csv.DictReader(export(page, "csv").read_text().splitlines())
    return [(Path(row["path"]).name, float(row["start_s"]), float(row["end_s"])) for row in rows]


def reel_s(page):
    with av.open(export(page, "mp4")) as reel:
        return pytest.approx(reel.duration / 1e6, abs=0.3)


def test_a_picture_comes_by_button_drop_or_paste_and_outlasts_a_reload(opened):
    page, first = opened, opened.locator("article").first
    for how, sport in (("button", "basketball"), ("drop", "soccer"), ("paste", "chess")):
        draw(sport, "mine").save("mine.png")
        if how == "button":
            with page.expect_file_chooser() as chooser:
                page.get_by_role("button", name="By picture").click()
            chooser.value.set_files("mine.png")
            expect(page.locator("#found")).to_contain_text("like your picture")
        else:
            page.evaluate(GIVE_FILE, [how, list(Path("mine.png").read_bytes())])
        expect(first).to_contain_text(sport)
    page.go_back()
    page.reload()
    expect(first).to_contain_text("soccer")
    expect(page.get_by_alt_text("The picture that you search by")).to_be_visible()
    page.evaluate(GIVE_FILE, ["drop", list(b"some notes")])
    expect(page.locator("#notice")).to_contain_text("mine.png: not an image")
    expect(first).to_contain_text("soccer")


def test_a_large_picture_is_taken_and_wrong_requests_are_refused(server):
    draw("chess", 1).resize((2000, 1500)).save("large.bmp")
    picture = server.post("/api/pictures", files={"file": Path("large.bmp").read_bytes()}).json()
    [best, *_] = server.get("/api/search", params={"picture": picture["picture"]}).json()
    assert best["label"] == "chess"
    for wrong in ("x", "A" * 1024):
        assert server.get("/api/search", params={"picture": wrong}).status_code == 422
    backwards = {"file": best["place"][0], "start_s": 3, "end_s": 2, "name": "a", "score": 1}
    assert server.post("/api/export", json={"form": "mp4", "hits": [backwards]}).status_code == 422


def test_the_selection_is_edited_and_kept_and_exports_what_it_lists(opened):
    page, chess = opened, card(opened, "chess")
    for label in ("chess", "soccer"):
        card(page, label).get_by_label("Select").check()
    for wrong, message in (("soon", "no time"), ("0:17", "ends at 0:16"), ("0", "after the start")):
        set_time(page, 0, "End", wrong)
        expect(page.locator("#exported")).to_contain_text(message)
    set_time(page, 0, "Start", "0:02,5")
    set_time(page, 0, "End", "3.5")
    expect(chess.get_by_label("Select")).not_to_be_checked()  # The card shows another span.
    chess.get_by_label("Select").check()
    page.get_by_role("button", name="Move up").last.click()
    page.get_by_role("button", name="Clear").click()
    page.get_by_role("button", name="Undo").click()
    page.reload()
    expect(chess.get_by_label("Select")).to_be_checked()
    assert table(page) == [("match.mp4", 2.5, 3.5), ("match.mp4", 0, 8), ("pitch.jpg", 0, 3)]
    assert reel_s(page) == 1 + 8 + 3
    page.get_by_label("End", exact=True).last.fill("2")  # The click on Export ends this edit.
    assert reel_s(page) == 1 + 2 + 3
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("button", name="Remove").first.dblclick()
    expect(page.locator("#selection b")).to_have_text("2 selected · 0:11")


def test_two_clicks_on_export_make_one_file(opened):
    page, requests = opened, []
    page.on("request", lambda request: request.url.endswith("/export") and requests.append(request))
    card(page, "chess").get_by_label("Select").check()
    page.get_by_label("Export as").select_option("csv")
    button = page.get_by_role("button", name="Export")
    with page.expect_download():
        button.evaluate("(button) => { button.click(); button.click(); }")
    expect(button).to_be_enabled()
    with page.expect_download():
        button.dblclick()
    expect(button).to_be_enabled()
    assert len(requests) == 2


def test_a_selected_file_that_moves_or_changes_does_not_block_the_rest(server, opened):
    page, summary, video = opened, opened.locator("#selection b"), server.media / "match.mp4"
    for label in ("basketball", "soccer"):
        card(page, label).get_by_label("Select").check()
    video.rename(moved := video.with_name("moved.mp4"))
    expect(summary).to_contain_text("1 left out")
    assert reel_s(page) == 3
    assert table(page) == [("match.mp4", 8, 16), ("pitch.jpg", 0, 3)]  # A table needs no footage.
    sportlens.index(server.media, store=server.store)
    expect(page.locator("#chosen")).to_contain_text("moved.mp4")
    assert table(page) == [("moved.mp4", 8, 16), ("pitch.jpg", 0, 3)]

    [hit] = server.get("/api/search?sport=basketball").json()
    chosen = {"file": hit["place"][0], "start_s": 8, "end_s": 16, "name": "a", "score": 1}
    shutil.copy(moved, "kept.mp4")
    write_video(moved, scenes(("swimming", 16)))
    for problem, words in (("has changed", "Index again"), ("no longer in", "no longer")):
        expect(page.locator("#chosen .left-out")).to_contain_text(problem)
        assert table(page) == [("pitch.jpg", 0, 3)]
        assert words in server.post("/api/export", json={"form": "mp4", "hits": [chosen]}).text
        assert words in server.get(f"/api/videos/{chosen['file']}/file.mp4").text
        sportlens.index(server.media, store=server.store)
    moved.unlink()
    shutil.copy("kept.mp4", video)
    sportlens.index(server.media, store=server.store)
    expect(summary).to_have_text("2 selected · 0:11")


def test_typed_words_stay_and_what_is_not_understood_is_said(opened):
    page, words = opened, opened.get_by_label("Words")
    words.fill("a chess board without a clock")
    page.get_by_label("Sport", exact=True).select_option("chess")
    expect(page.locator("#found")).to_contain_text("1 result for “a chess board without")
    expect(page.locator("#not-understood")).to_contain_text("“without a clock” is not understood")
    words.fill("a basketball court")
    page.locator("#sports").get_by_role("button", name="basketball").dblclick()
    expect(page.locator("#found")).to_contain_text("1 result for “a basketball court”")
    expect(page.locator("#not-understood")).to_be_hidden()
    page.go_back()
    expect(words).to_have_value("a chess board without a clock")
    expect(page.get_by_label("Sport", exact=True)).to_have_value("chess")
    words.fill("x" * 1500)
    words.press("Enter")
    expect(page.locator("#notice")).to_contain_text("1,000 letters")
    expect(page.locator("article")).to_have_count(0)


def test_the_lists_follow_an_index_and_back_returns_to_the_same_place(server, opened):
    page, cards = opened, opened.locator("article")
    page.get_by_label("Words").fill("half typed")
    enter_photos((server.media / f"{n:03}/a.jpg" for n in range(250)), "curling", server.store)
    expect(page.locator("#sports")).to_contain_text("250 photos")
    expect(page.locator("[name=folder] option")).to_have_count(251)
    expect(page.get_by_label("Words")).to_have_value("half typed")
    page.get_by_role("button", name="Update results").click()
    page.get_by_role("button", name="Show more").click()
    expect(cards).to_have_count(120)
    (
        more := cards.nth(100).get_by_role("button", name="More like this")
    ).scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    more.click()
    expect(page.locator("#found")).to_contain_text("like that shot")
    assert page.evaluate("scrollY") == 0 < place
    for step in (page.go_back, page.reload):
        step()
        expect(cards).to_have_count(120)
        assert page.evaluate("scrollY") == place
    page.get_by_label("Folder").select_option(label="249")
    expect(cards).to_have_count(1)


def test_the_selection_works_by_touch_on_a_phone(server, page):
    size = {"width": 390, "height": 800}
    phone = page.context.browser.new_page(viewport=size, has_touch=True, is_mobile=True)
    phone.goto(f"{server.base_url}/search")
    for label in ("chess", "basketball"):
        card(phone, label).get_by_text("Select").tap()
    phone.get_by_role("button", name="Edit").tap()
    for button in phone.locator("#selection button").all():
        expect(button).to_be_in_viewport(ratio=1)
    phone.get_by_role("button", name="Remove").first.tap()
    assert table(phone) == [("match.mp4", 8, 16)]
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
