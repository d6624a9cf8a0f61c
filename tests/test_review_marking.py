"""On the review page, an edit goes only to the marked tag, and nothing moves on by itself."""

from playwright.sync_api import expect
from review_page import HEADER, Screen, prepared

TAGS = ["a.mp4 2 forehand near drive", "b.mp4 3 backhand far smash"]
TABLE = HEADER + "".join(f"{row.replace(' ', ',')}\n" for row in TAGS)
PROPOSALS = [("a.mp4", 6), ("b.mp4", 9), ("a.mp4", 12), ("a.mp4", 16)]


def test_a_chosen_tag_is_marked_only_near_the_playhead(page):
    with prepared(TABLE, [("a.mp4", 6)]) as client:
        screen = Screen(page, client)
        screen.press("ArrowDown")
        screen.shows("#caption", "forehand · near · drive")
        expect(screen["#list [aria-pressed=true]"]).to_contain_text("0:02.0")
        screen["video"].click()
        screen.wait("video.currentTime > 3.2")
        screen["video"].click()
        screen.wait("video.paused")
        screen.shows("#caption", "")
        screen.press("f", "s", "Delete", "Shift+A", "Shift+I")
        screen.shows("#hint", "No tag is marked")
        assert screen.rows() == TAGS

        screen.press("ArrowDown", *["ArrowRight"] * 9)
        screen.wait_until_still_at(6.36)
        screen.shows("#class-action", "changes the marked tag")
        screen.press("2")
        assert screen.rows() == [*TAGS, "a.mp4 6 backhand near drive"]
        screen.press("Shift+I", "Escape")
        screen.shows("#class-action", "adds a tag at 0:06.36")
        assert screen.rows()[2:] == ["a.mp4 6.36 backhand near drive"]

        screen.press("ArrowDown")  # The next tag is in the next video.
        screen.wait_until_still_at(3)
        expect(screen["#videos option:checked"]).to_have_text("b.mp4")
        expect(screen["#list button"]).to_have_text(["0:03.0backhand · far · smash"])
        screen.press("PageUp", "n")
        screen.shows("#caption", "")

        screen.seek(2)  # Pausing on a tag's frame marks it.
        screen.press("2", "s")
        assert screen.rows()[:2] == ["a.mp4 2 backhand near smash", TAGS[1]]
        screen.press("Control+z", "Control+z")
        assert screen.rows()[:2] == TAGS
        screen.button("No stroke").click()
        assert screen.rows()[0] == "a.mp4 2 forehand near"

        screen.press("Shift+M")  # A tag that is picked up can go anywhere, and takes nothing else.
        screen.seek(15)
        screen.press("f", "2", "Shift+I")
        assert screen.rows()[0] == "a.mp4 15 forehand near"
        assert len(screen.rows()) == 3


def test_a_new_tag_takes_values_for_a_while_and_a_class_adds_the_next(page):
    with prepared() as client:
        screen = Screen(page, client)
        screen.add_classes("top, impact")
        screen.seek(1)
        screen.press("2", "1", "ArrowRight", "2", "f")
        assert screen.rows() == ["a.mp4 top 1", "a.mp4 impact 1.04 far"]
        screen.press("ArrowLeft", "ArrowLeft", "2")  # Stepping over a tag does not choose it.
        assert screen.rows() == ["a.mp4 top 1", "a.mp4 impact 1.04 far", "a.mp4 impact 0.96"]

        screen.seek(8)
        screen.press("1", " ")
        screen.wait("video.currentTime > 10")
        screen.press("n")
        screen.wait("video.currentTime > 13.2")
        screen.press("f", " ")
        assert screen.rows()[3:] == ["a.mp4 top 8 near"]
        screen.seek(16)
        screen.press("1")
        screen.seek(18)
        screen.press("f")
        assert screen.rows()[4:] == ["a.mp4 top 16"]
        screen.press("ArrowUp", " ")  # Playing on from a chosen tag leads to the next hit.
        screen.press_when("#class-action", "adds a tag", "2")
        assert screen.rows()[4] == "a.mp4 top 16"
        assert float(screen.rows()[5].removeprefix("a.mp4 impact")) > 16.3


def test_spans_take_two_presses_and_each_is_edited_alone(page):
    with prepared() as client:
        screen = Screen(page, client)
        screen["#kind select"].select_option("spans")
        screen.add_classes("drill, serve")
        for time_s, key in ((1, "1"), (9, "1"), (1, "Escape"), (None, "2"), (3, "2")):
            if time_s:
                screen.seek(time_s)
            screen.press(key)
        assert screen.rows() == ["a.mp4 drill 1 9", "a.mp4 serve 1 3"]
        screen.press("Delete")
        assert screen.rows() == ["a.mp4 drill 1 9"]
        screen.press("ArrowUp", "Shift+O")
        screen.shows("#hint", "must end after it starts")
        screen.press("Shift+M")
        screen.seek(14)
        screen["#end"].click()
        assert screen.rows() == ["a.mp4 drill 1 14"]
        screen.seek(17)
        screen.press("2", "PageDown")  # A span does not run on into another video.
        screen.seek(2)
        screen.shows("#class-action", "starts a span at 0:02.00")


def test_checking_goes_on_only_when_the_user_says_so(page):
    page.clock.install()
    with prepared(TABLE, PROPOSALS) as client:
        screen = Screen(page, client)
        screen.press("Shift+C")
        screen.shows("#caption", "50%?")
        screen.press("2")
        screen.wait_until_still_at(6)
        page.clock.fast_forward(60_000)
        screen.press("s", "ArrowLeft", "ArrowLeft", " ")
        screen.wait_until_still_at(6)
        screen.shows("#mode", "Checking 1 of 4")
        screen["#accept"].dblclick()
        screen.shows("#mode", "Checking 2 of 4")
        assert screen.rows() == [*TAGS, "a.mp4 6 backhand near smash"]

        screen.wait_until_still_at(9)
        screen["#remove"].dblclick()
        screen.shows("#mode", "Checking 3 of 4")
        screen.shows("#tally", "3 tags · 2 proposals")
        screen.press("Control+z")
        screen.shows("#mode", "Checking 2 of 4")
        screen.shows("#caption", "51%?")
        screen.press("ArrowDown")
        twice = "new KeyboardEvent('keydown', { key: 'Enter', bubbles: true })"
        page.evaluate(f"for (const _ of [1, 2]) document.body.dispatchEvent({twice})")
        assert screen.rows()[3:] == ["a.mp4 12 forehand near drive"]
        screen.shows("#mode", "Checking 4 of 4")
        screen["#stop"].click()
        screen.shows("#mode", "")
        screen.shows("#tally", "4 tags · 2 proposals")


def test_playing_them_all_waits_after_a_correction_and_a_late_key_edits_nothing(page):
    page.clock.install()
    with prepared(TABLE, PROPOSALS) as client:
        screen = Screen(page, client)
        screen.press("Shift+P", "Shift+S")  # What would play behind a dialog is not watched.
        screen.shows("#mode", "Paused at 1 of 4")
        page.clock.fast_forward(60_000)
        screen.press("Escape")
        expect(screen["#accept-watched"]).to_be_disabled()
        screen.press(" ")
        screen.press_when("#caption", "50%", "2")
        screen.wait_until_still_at(6)
        page.clock.fast_forward(60_000)
        screen.press("s")
        screen.shows("#mode", "Paused at 1 of 4")
        assert screen.rows() == [*TAGS, "a.mp4 6 backhand near smash"]

        screen.press(" ")
        screen.press_when("#coming", "52%", "Delete")
        screen.shows("#hint", "between two hits")
        screen.wait_until_still_at(9)
        screen.shows("#tally", "3 tags · 3 proposals")
        screen.press("Delete")
        screen.shows("#mode", "Paused at 2 of 4")
        screen.press("]", "]", " ")
        screen.shows("#hint", "That was the last")
        page.get_by_role("button", name="Accept the 2 watched").click()
        assert screen.rows()[3:] == [f"a.mp4 {t} forehand near drive" for t in (12, 16)]
        expect(screen["#tally"]).to_have_text("5 tags")
