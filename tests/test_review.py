"""The review page, in a real browser."""

import csv
import signal
from io import BytesIO
from pathlib import Path

import av
import pytest
from drawn import write_video
from playwright.sync_api import expect
from rallies import rally, write_sheet
from rig import ffmpeg, served, until
from synthetic import draw

import sportlens
from sportlens.media.video import open_video

# The brightness of the picture that is showing.
SHADE = """() => {
    const pen = new OffscreenCanvas(4, 4).getContext("2d");
    pen.drawImage(document.querySelector("video"), 0, 0, 4, 4);
    return pen.getImageData(2, 2, 1, 1).data[1];
}"""
SEEK = """(time) => new Promise((done) => {
    const video = document.querySelector("video");
    video.addEventListener("seeked", () => setTimeout(done, 60), { once: true });
    video.currentTime = time;
})"""
expect.set_options(timeout=60_000)


def reviewing(*arguments):
    return served(*arguments, "-o", "labels.csv", command="review")


def opened(page, client):
    page.goto(str(client.base_url))
    page.wait_for_function("() => document.querySelector('video').readyState > 1")
    return page


def rows(page):
    expect(page.locator("#saved")).to_have_text("Saved")
    with Path("labels.csv").open(newline="") as file:
        return [list(row.values()) for row in csv.DictReader(file)]


def add_classes(page, names):
    page.keyboard.press("Shift+N")
    page.keyboard.type(names)
    page.keyboard.press("Enter")
    expect(page.locator("#naming")).to_be_hidden()


def test_any_video_plays_on_our_clock_frame_by_frame(page):
    """Each frame is brighter than the one before, over each second."""
    source = "color=black:64x48:d=3,geq=lum=20+8*mod(N\\,25):cb=128:cr=128"
    ffmpeg(
        "-f", "lavfi", "-i", source, "-f", "lavfi", "-i", "sine=d=3", "-pix_fmt", "yuv420p", "a.mp4"
    )
    ffmpeg("-i", "a.mp4", "-c:v", "libx265", "-x265-params", "log-level=none:qp=8", "b.mkv")
    ffmpeg("-i", "a.mp4", "-an", "-c", "copy", "-output_ts_offset", 500, "part.ts")
    Path("c.ts").write_bytes(2 * Path("part.ts").read_bytes())
    with reviewing("a.mp4", "b.mkv", "c.ts") as client:
        assert [client.get(f"/api/videos/{n}").json()["is_plain"] for n in range(3)] == [
            True,
            False,
            False,
        ]
        assert client.get("/api/videos/3/file.mp4").status_code == 404
        assert (
            client.get("/api/videos/0/file.mp4", headers={"Host": "other.test"}).status_code == 403
        )
        add_classes(opened(page, client), "hit")
        expected = []
        for name, time_s in (("a.mp4", 1.9), ("b.mkv", 1.9), ("c.ts", 3.9)):
            page.wait_for_function("() => document.querySelector('video').readyState > 1")
            page.evaluate(SEEK, time_s)
            for _ in range(4):  # This crosses from one piece to the next.
                page.keyboard.press("ArrowRight")
            page.wait_for_function("() => !document.querySelector('video').seeking")
            page.keyboard.press("1")
            tagged = float(rows(page)[-1][2])
            with open_video(Path(name)) as video:
                frame = video.frame_at(tagged)
                assert frame.time_s == pytest.approx(video.frame_at(time_s + 0.16).time_s)
            page.wait_for_function(
                f"() => Math.abs(({SHADE})() - {frame.image.getpixel((9, 9))[1]}) < 4"
            )
            expected.append(name)
            page.keyboard.press("PageDown")
        assert [row[0] for row in rows(page)] == expected
        page.keyboard.press(" ")
        page.wait_for_function("() => document.querySelector('video').ended")


def test_tagging_from_the_keyboard_undoing_two_tabs_an_outside_edit_and_a_kill(page):
    write_video("a.mp4", [draw("tennis", "still")] * 50)
    with reviewing("a.mp4") as client:
        add_classes(opened(page, client), "=smash, <b>drop")
        second = opened(page.context.browser.new_page(), client)
        page.evaluate(SEEK, 1.1)
        page.keyboard.press("1")
        page.locator("video").click(position={"x": 400, "y": 100})
        second.evaluate(SEEK, 3.1)
        expect(second.locator("#fields")).to_contain_text("<b>drop")
        second.keyboard.press("2")
        rows(second)
        assert rows(page) == [["a.mp4", "'=smash", "1", "far"], ["a.mp4", "<b>drop", "3", ""]]
        stale = Path("labels.csv").read_text()
        page.keyboard.press("Delete")
        assert len(rows(page)) == 1
        for _ in range(2):
            page.keyboard.press("Control+z")
        assert rows(page)[1] == ["a.mp4", "'=smash", "1", ""]
        page.evaluate(SEEK, 5.1)
        page.keyboard.press("2")
        assert len(rows(page)) == 3

        Path("labels.csv").write_text(stale.replace(",", ";"))
        page.get_by_role("button", name="Bring them back").click()
        expect(page.locator("#tally")).to_have_text("3 tags")
        rows(page)
        client.process.send_signal(signal.SIGKILL)
        page.evaluate(SEEK, 1.7)
        page.keyboard.press("1")
        expect(page.locator("#notice")).to_contain_text("Your changes wait")
        client.process.wait()
        with served("a.mp4", "-o", "labels.csv", command="review", port=client.base_url.port):
            rows(page)
    found = sorted((s.time_s, s.label) for s in sportlens.read_labels("labels.csv"))
    assert found == [(1, "=smash"), (1.6, "=smash"), (3, "<b>drop"), (5, "<b>drop")]


def test_learn_proposes_the_rest_and_the_summary_and_the_reel_follow(page):
    hits = {f"{n}.mp4": rally(f"{n}.mp4", n) for n in range(3)}
    write_sheet("labels.csv", {name: hits[name] for name in ("0.mp4", "1.mp4")})
    known, new = len(hits["0.mp4"] + hits["1.mp4"]), len(hits["2.mp4"])
    with reviewing(*hits) as client:
        opened(page, client).keyboard.press("Shift+L")
        expect(page.locator("#tally")).to_have_text(
            f"{known} tags · {new} proposals", timeout=240_000
        )
        assert len(rows(page)) == known
        order = sorted(client.get("/api/state").json()["proposals"], key=lambda each: each["score"])
        page.keyboard.press("Shift+C")
        page.keyboard.press("Delete")
        page.keyboard.press("Enter")
        assert [float(row[1]) for row in rows(page)[known:]] == [order[1]["start"]]
        page.keyboard.press("Control+z")
        page.keyboard.press("Control+z")
        expect(page.locator("#tally")).to_have_text(f"{known} tags · {new} proposals")
        page.get_by_label("Speed").select_option("4")
        for key in ("Shift+P", "Shift+S"):  # What would play behind a dialog is not watched.
            page.keyboard.press(key)
        page.wait_for_timeout(1000)
        expect(page.locator("#accept-watched")).to_be_hidden()
        page.get_by_role("button", name="Close").click()
        page.keyboard.press("Shift+P")
        page.get_by_role("button", name=f"Accept the {new} watched").click()
        found = sorted(rows(page)[known:], key=lambda row: float(row[1]))
        assert [tuple(row[2:]) for row in found] == [hit[1:] for hit in hits["2.mp4"]]

        page.keyboard.press("Shift+S")
        count = sum(hit[1:3] == ("high", "near") for own in hits.values() for hit in own)
        column = page.locator("#counts tr").first.locator("th").all_inner_texts().index("near")
        cell = page.locator("#counts tr", has_text="high").locator("td").nth(column)
        expect(cell).to_have_text(str(count))
        cell.locator("button").click()
        expect(page.locator("#caption")).to_contain_text("high · near")
        page.keyboard.press("Shift+E")
        page.get_by_label("Whole rallies").check()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        with av.open(BytesIO(download.value.path().read_bytes())) as reel:
            assert reel.duration / 1e6 == pytest.approx(36, abs=2)
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert len(sportlens.timeline("2.mp4", "labels-model")) == new


def test_a_timelines_segments_are_corrected_and_learn_extends_the_sports(page):
    write_video(
        "tv.mp4", [draw(s, f"tv {n // 10}") for s in ("soccer", "chess") for n in range(60)]
    )
    with reviewing("tv.mp4", "--sports") as client:
        expect(opened(page, client).locator("#list .proposal").first).to_be_visible()
        add_classes(page, "boardball")
        page.locator("#list .proposal").last.click()
        page.locator("#fields button", has_text="boardball").click()
        assert [row[1] for row in rows(page)] == ["boardball"]
        page.keyboard.press("Shift+L")
        until(Path("labels-model/model.json").exists, 120)
    labels = [segment.label for segment in sportlens.timeline("tv.mp4", "labels-model")]
    assert (labels[0], labels[-1]) == ("soccer", "boardball")


def test_mistakes_are_refused_before_the_page_opens(run, small_model):
    write_video("a.mp4", [draw("tennis", "still")] * 5)
    Path("frames.csv").write_text("path,frame,label\na.mp4,3,hit")
    for arguments, message in (
        (["a.mp4", "-o", "labels.xlsx"], "must end in .csv"),
        (["b.mp4", "-o", "labels.csv"], "no such file"),
        (["a.mp4", "-o", "frames.csv"], "needs seconds"),
        (["a.mp4", "-o", "labels.csv", "--save-model", small_model], "another model is there"),
        (["a.mp4", "-o", "labels.csv", "--host=0.0.0.0"], "SPORTLENS_TOKEN"),
    ):
        result = run("review", *arguments)
        assert result.status and message in result.err, result.err
