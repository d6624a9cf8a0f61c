"""The review page loses nothing: with two tabs, reloads, outside saves and a server that stops."""

import shutil
from pathlib import Path

from playwright.sync_api import expect
from review_page import HEADER, Screen, another_tab, prepared, reviewing

TABLE = HEADER + "a.mp4,2,forehand,near,drive\na.mp4,5,backhand,far,smash\n"


def test_an_undo_that_another_tab_has_overtaken_is_refused_and_the_error_clears(page):
    with prepared(TABLE) as client, another_tab(page, client) as other:
        screen = Screen(page, client)
        screen.add_classes("=lob, <b>drop")
        screen.press("ArrowDown", "3")
        other.shows("#list", "=lob")
        other.shows("#fields", "<b>drop")
        other.press("ArrowDown", "ArrowRight", "Shift+I")
        assert other.rows()[0] == "a.mp4 2.04 '=lob near drive"
        other.press("4")
        other.rows()
        screen.press("Control+z")
        screen.shows("#notice", "changed since, elsewhere")
        assert screen.rows() == ["a.mp4 2.04 <b>drop near drive", "a.mp4 5 backhand far smash"]
        expect(screen["#redo"]).to_be_disabled()
        screen.press("f")
        expect(screen["#notice"]).to_be_hidden()
        assert screen.rows()[0] == "a.mp4 2.04 <b>drop far drive"


def test_a_reload_keeps_the_place_the_waiting_changes_and_the_undo(page):
    with prepared(TABLE) as client, another_tab(page, client) as screen:
        screen.page.on("dialog", lambda dialog: dialog.accept())
        screen.press("PageDown")
        screen.seek(7)
        screen.press("1")
        screen.rows()
        # The server makes the next change, but its answer is lost.
        screen.page.route("**/api/changes", lambda route: (route.fetch(), route.abort()))
        screen.seek(9)
        screen.press("2", "f")
        screen.shows("#notice", "Your changes wait")
        screen.page.reload()
        screen.wait_until_still_at(9)
        screen.shows("#caption", "backhand · far")
        screen.shows("#tally", "4 tags")

        stored = screen.page.evaluate("({ ...sessionStorage })")
        copy = Screen(page, client)  # A duplicated tab has the same waiting changes and undo.
        page.evaluate("(stored) => Object.assign(sessionStorage, stored)", stored)
        page.reload()
        screen.page.unroute_all(behavior="wait")
        assert screen.rows()[2:] == copy.rows()[2:] == ["b.mp4 7 forehand", "b.mp4 9 backhand far"]
        screen.press("Control+z", "Control+z")
        assert screen.rows()[2:] == ["b.mp4 7 forehand"]
        copy.press("Control+z")
        copy.shows("#notice", "deleted since")
        screen.press("Control+y", "Control+Shift+Z")
        assert screen.rows()[3:] == ["b.mp4 9 backhand far"]


def test_changes_wait_for_a_killed_server_even_if_it_returns_with_other_videos(page):
    with prepared(TABLE) as client:
        screen = Screen(page, client)
        screen.seek(8)
        client.process.kill()
        client.process.wait()
        screen.press("1", "f")
        screen.shows("#notice", "Your changes wait")
        screen.shows("#saved", "Not saved")
        Path("b.mp4").rename("0.mp4")
        with reviewing("0.mp4", "a.mp4", port=client.base_url.port):
            assert screen.rows()[2:] == ["a.mp4 8 forehand far"]
            expect(screen["#videos option"]).to_have_text(["0.mp4", "a.mp4"])
            expect(screen["#videos option:checked"]).to_have_text("a.mp4")
            expect(screen["#notice"]).to_be_hidden()


def test_waiting_changes_never_reach_another_table_of_the_same_name(page, monkeypatch):
    with prepared(TABLE, videos=["a.mp4"]) as client:
        screen, first = Screen(page, client), Path.cwd()
        client.process.kill()
        client.process.wait()
        screen.press("1")
        shutil.copytree(first, second := first.with_name(f"{first.name}-day2"))
        for folder, count in ((second, 2), (first, 3)):
            monkeypatch.chdir(folder)
            with reviewing("a.mp4", port=client.base_url.port):
                screen.shows("#tally", f"{count} tags")
                assert len(screen.rows()) == count


def test_outside_saves_are_listed_and_an_unreadable_table_is_put_back(page):
    with prepared(TABLE) as client:
        screen, table = Screen(page, client), Path("labels.csv")
        screen.seek(8)
        screen.press("1")
        screen.rows()
        table.write_text(TABLE.replace("smash", "drive"))  # An old copy, with an edit of its own.
        screen.shows("#banner", "outside this page")
        screen["#banner-look"].click()
        boxes = screen["#outside input"]
        assert [box.is_checked() for box in boxes.all()] == [True, False]
        screen["#bring-back"].click()
        assert screen.rows()[1:] == ["a.mp4 5 backhand far drive", "a.mp4 8 forehand"]
        expect(screen["#banner"]).to_be_hidden()
        screen["#show-table"].click()
        expect(boxes).to_have_count(1)
        screen["#forget"].click()
        expect(screen["#show-table"]).not_to_have_class("has-news")
        screen.press("Control+z")
        expect(screen["#show-table"]).to_have_class("has-news")
        rows = screen.rows()

        table.write_text("This is\nno table.\n")
        expect(screen["#banner"]).to_have_class("problem")
        screen.seek(11)
        screen.press("1")
        screen.shows("#hint", "Nothing can be changed")
        screen["#banner-look"].click()
        screen["#put-back"].click()
        expect(screen["#banner"]).to_be_hidden()
        assert screen.rows() == rows

        table.write_text(table.read_text() + "gone.mp4,1,forehand,,\n")
        screen.shows("#banner", "gone.mp4 is missing")
        screen["#banner-close"].click()
        expect(screen["#banner"]).to_be_hidden()
