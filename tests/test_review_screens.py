"""On any screen, the review page works by touch beside the video, and its buttons stay in place."""

from pathlib import Path

import pytest
from playwright.sync_api import expect
from review_page import Screen, another_tab, prepared

TABLE = (
    "path,time,label,player,stroke,spin\na.mp4,2,forhand,,drive,top\na.mp4,4,backhand,,smash,back\n"
)
# Give each button's place as it would be with the panel at its top.
PLACES = """() => [...document.querySelectorAll(
    ":is(button, select, video, canvas):not(#list *, #alerts *, dialog *)"
)].map((element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    const scrolled = element.closest("#panel")?.scrollTop ?? 0;
    return [element.id || element.textContent, ...[x, y + scrolled, width, height].map(Math.round)];
})"""
# Tell whether the whole video is on the screen, with no dialog over it.
VIDEO_SHOWS = """() => {
    const video = document.querySelector("video");
    const { left, top, right, bottom, height } = video.getBoundingClientRect();
    const dialog = document.querySelector("dialog[open]")?.getBoundingClientRect();
    return left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight && height > 150
        && (!dialog || dialog.top >= bottom || dialog.left >= right) && visualViewport.scale === 1;
}"""


@pytest.mark.parametrize("size", ["390x844", "844x390", "360x640", "820x1180", "1366x768"])
def test_every_action_works_by_touch_and_no_button_moves(page, size):
    width, height = map(int, size.split("x"))
    device = {"viewport": {"width": width, "height": height}, "has_touch": True}
    with (
        prepared(TABLE, [("a.mp4", time_s) for time_s in (7, 10, 13)], ["a.mp4"]) as client,
        another_tab(page, client, is_mobile=width < 1000, **device) as screen,
    ):
        places = screen.page.evaluate(PLACES)

        def tap(*targets, is_palette_same=True):
            for target in targets:
                (screen[target] if isinstance(target, str) else target).tap()
                assert screen.page.evaluate(VIDEO_SHOWS), target
                assert not is_palette_same or screen.page.evaluate(PLACES) == places, target

        accept, remove = (screen[name].bounding_box() for name in ("#accept", "#remove"))
        assert accept["x"] - remove["x"] > 3 * remove["width"]
        screen.shows("#banner", "spin")
        tap("#banner-close", "#next", screen.value("far"), screen.button("No stroke"))
        tap("#on", "#on", "#back", "#move", "#undo", "#redo", "#unmark")
        screen.shows("#caption", "")
        assert screen.rows()[0] == "a.mp4 2.04 forhand far top"

        tap("#check", screen.value("backhand"))
        for offset in (9, 15):  # This is a double tap.
            screen.page.touchscreen.tap(accept["x"] + offset, accept["y"] + offset)
        screen.shows("#mode", "Checking 2 of 3")
        tap("#remove", "#stop", "#previous", "#play", "video")
        screen.wait("video.paused")
        assert screen.rows()[2:] == ["a.mp4 7 backhand near drive"]
        screen.shows("#tally", "3 tags · 1 proposal")

        tap("#show-names")
        screen.page.get_by_label("Name of forhand").fill("forehand")
        for name in ("Rename forhand", "Make spin a tag", "Stop learning stroke", "Close"):
            tap(screen.button(name), is_palette_same=False)
        assert screen.rows()[0] == "a.mp4 2.04 forehand far top"
        expect(screen[".field > small"]).to_have_text(["Class", "Player", "spin"])
        assert screen.page.evaluate("document.documentElement.scrollWidth") == width


def test_messages_and_the_first_use_of_a_value_move_nothing_and_boxes_follow_a_turn(page):
    page.route("**/athletes?*", lambda route: route.fulfill(json=[[-0.4, -0.25, 0, 0.25]]))
    page.set_viewport_size({"width": 390, "height": 844})
    with prepared(videos=["a.mp4"]) as client:
        screen = Screen(page, client)
        screen.add_classes("forehand, backhand")
        screen.shows("#saved", "Saved")
        places = page.evaluate(PLACES)
        screen.seek(1)
        screen.press("1", "f")
        assert screen.rows() == ["a.mp4 forehand 1 far"]
        screen.press("Shift+L")
        screen.shows("#hint", "more")
        screen.press("Shift+T")
        page.get_by_label("Its name").fill("time")
        page.get_by_label("Names, with").fill("early")
        screen.press("Enter")
        screen.shows("#notice", "another meaning")
        Path("labels.csv").write_text("path,time,label\n")
        expect(screen["#banner"]).to_be_visible()
        assert page.evaluate(PLACES) == places

        for width, height in ((390, 844), (844, 390)):
            page.set_viewport_size({"width": width, "height": height})
            video, box = screen["video"].bounding_box(), screen["#boxes i"].bounding_box()
            picture = min(video["height"], video["width"] * 54 / 96)
            assert box["height"] == pytest.approx(picture / 2, abs=1)
            assert box["x"] + box["width"] == pytest.approx(video["x"] + video["width"] / 2, abs=1)
