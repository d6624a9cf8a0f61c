"""A review from end to end in a real browser: playing, learning, the summary and the export."""

from io import BytesIO
from pathlib import Path

import av
import pytest
from drawn import write_video
from playwright.sync_api import expect
from rallies import rally, write_sheet
from review_page import HEADER, Screen, prepared, reviewing
from rig import ffmpeg, until
from synthetic import draw

import sportlens
from sportlens.media.video import open_video

# The brightness of the picture that is showing.
SHADE = """() => {
    const pen = new OffscreenCanvas(4, 4).getContext("2d");
    pen.drawImage(document.querySelector("video"), 0, 0, 4, 4);
    return pen.getImageData(2, 2, 1, 1).data[1];
}"""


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
        screen = Screen(page, client)
        screen.add_classes("hit")
        expected = []
        for name, time_s in (("a.mp4", 1.9), ("b.mkv", 1.9), ("c.ts", 3.9)):
            screen.seek(time_s)
            for _ in range(4):  # This crosses from one piece to the next.
                page.keyboard.press("ArrowRight")
            page.wait_for_function("() => !document.querySelector('video').seeking")
            page.keyboard.press("1")
            tagged = float(screen.rows()[-1].split()[2])
            with open_video(Path(name)) as video:
                frame = video.frame_at(tagged)
                assert frame.time_s == pytest.approx(video.frame_at(time_s + 0.16).time_s)
            page.wait_for_function(
                f"() => Math.abs(({SHADE})() - {frame.image.getpixel((9, 9))[1]}) < 4"
            )
            expected.append(name)
            page.keyboard.press("PageDown")
        assert [row.split()[0] for row in screen.rows()] == expected
        page.keyboard.press(" ")
        page.wait_for_function("() => document.querySelector('video').ended")


def test_learn_proposes_the_rest_and_the_summary_and_the_reel_follow(page):
    hits = {f"{n}.mp4": rally(f"{n}.mp4", n) for n in range(3)}
    write_sheet("labels.csv", {name: hits[name] for name in ("0.mp4", "1.mp4")})
    known, new = len(hits["0.mp4"] + hits["1.mp4"]), len(hits["2.mp4"])
    with reviewing(*hits, "--tag", "force") as client:
        screen = Screen(page, client)
        screen.press("Shift+L")
        expect(page.locator("#tally")).to_have_text(
            f"{known} tags · {new} proposals", timeout=240_000
        )
        assert len(screen.rows()) == known
        order = sorted(client.get("/api/state").json()["proposals"], key=lambda each: each["score"])
        page.keyboard.press("Shift+C")
        page.keyboard.press("Delete")
        page.keyboard.press("Enter")
        assert [float(row.split()[1]) for row in screen.rows()[known:]] == [order[1]["start"]]
        page.keyboard.press("Control+z")
        page.keyboard.press("Control+z")
        expect(page.locator("#tally")).to_have_text(f"{known} tags · {new} proposals")
        page.get_by_label("Speed").select_option("4")
        page.keyboard.press("Shift+P")
        page.get_by_role("button", name=f"Accept the {new} watched").click()
        found = sorted(map(str.split, screen.rows()[known:]), key=lambda row: float(row[1]))
        assert [tuple(row[2:]) for row in found] == [hit[1:] for hit in hits["2.mp4"]]

        page.keyboard.press("Shift+S")
        count = sum(hit[1:3] == ("high", "near") for own in hits.values() for hit in own)
        expect(page.locator("#summary")).to_be_visible()
        column = page.locator("#counts tr").first.locator("th").all_inner_texts().index("near")
        cell = page.locator("#counts tr", has_text="high").first.locator("td").nth(column)
        expect(cell).to_have_text(str(count))
        cell.locator("button").click()
        expect(page.locator("#caption")).to_contain_text("high · near")
    assert len(sportlens.timeline("2.mp4", "labels-model")) == new


def test_an_export_has_the_padding_that_was_asked_for_whole_rallies_and_a_name_of_its_own(page):
    hits = ((2, "drive"), (4, "smash"), (6, "drive"), (15, "drive"))
    table = HEADER + "".join(f"a.mp4,{time_s},hit,near,{stroke}\n" for time_s, stroke in hits)
    with prepared(table, videos=["a.mp4"]) as client:
        screen = Screen(page, client)
        screen.press("Shift+E")
        page.locator("#choices").get_by_label("stroke").select_option("smash")
        for name, seconds in (("labels-smash-1s.mp4", 2), ("labels-smash-rallies-1s.mp4", 6)):
            page.get_by_label("Whole rallies").set_checked("rallies" in name)
            with page.expect_download() as download:
                screen.button("Download").click()
            assert download.value.suggested_filename == name
            with av.open(BytesIO(download.value.path().read_bytes())) as reel:
                assert reel.duration / 1e6 == pytest.approx(seconds, abs=0.15)


def test_a_timelines_segments_are_corrected_and_learn_extends_the_sports(page):
    write_video(
        "tv.mp4", [draw(s, f"tv {n // 10}") for s in ("soccer", "chess") for n in range(60)]
    )
    with reviewing("tv.mp4", "--sports") as client:
        screen = Screen(page, client)
        expect(screen["#list .proposal"].first).to_be_visible()
        screen.add_classes("boardball")
        page.locator("#list .proposal").last.click()
        page.locator("#fields button", has_text="boardball").click()
        assert [row.split()[1] for row in screen.rows()] == ["boardball"]
        page.keyboard.press("Shift+L")
        until(Path("labels-model/model.json").exists, 120)
    labels = [segment.label for segment in sportlens.timeline("tv.mp4", "labels-model")]
    assert (labels[0], labels[-1]) == ("soccer", "boardball")


def test_mistakes_are_refused_before_the_page_opens(run, small_model):
    write_video("a.mp4", [draw("tennis", "still")] * 5)
    for arguments, message in (
        (["a.mp4", "-o", "labels.xlsx"], "must end in .csv"),
        (["b.mp4", "-o", "labels.csv"], "no such file"),
        (["a.mp4", "-o", "labels.csv", "--save-model", small_model], "another model is there"),
        (["a.mp4", "-o", "labels.csv", "--host=0.0.0.0"], "SPORTLENS_TOKEN"),
    ):
        result = run("review", *arguments)
        assert result.status and message in result.err, result.err
