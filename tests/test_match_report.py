"""The report and the reels for teaching, on stick figures whose angles and places are known."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from drawn import write_video
from drawn_match import contact_steps, draw_match
from PIL import Image
from playwright.sync_api import expect
from rallies import put_in_cache
from review_page import Screen, reviewing
from stick_figures import BASELINE, SIDELINE, Hit, angles_at, court_corners, tracks_of

import sportlens
from sportlens.matches.places import AROUND_COURT, COURT, drawings_of
from sportlens.matches.technique import ANGLES
from sportlens.outputs.choosing import passages, whole_rallies
from sportlens.outputs.motions import CONTACT

SIZE, SECONDS = (320, 180), 16
HITS = [
    Hit(0.31, "serve", "Blue", (0, 8), 0),
    Hit(1.62, "forehand", "Orange", (1, 7), 0),
    Hit(2.83, "forehand", "Blue", (2, 7), -2),
    Hit(4.04, "backhand", "Orange", (-1, 6), 0, "error"),
    Hit(10.25, "forehand", "Blue", (-2, 8), 2),
    Hit(11.46, "backhand", "Orange", (0, 8), 0),
    Hit(12.67, "forehand", "Blue", (1, 6), -25),
    Hit(13.88, "forehand", "Orange", (0, 7), 0),
    Hit(15.09, "forehand", "Blue", (1, 7), -6, "winner"),
]


@pytest.fixture(scope="module")
def match(tmp_path_factory):
    """The table of a drawn match, whose frames are white at the contacts. Its page is beside it."""
    table = draw_match(tmp_path_factory.mktemp("match") / "match.mp4", HITS, SECONDS, flash=True)
    sportlens.report(table, table.with_suffix(".html"), title="<script>alert(1)</script>")
    return table


def test_angles_are_the_drawn_ones_and_the_odd_stroke_is_the_least_typical(match):
    found = sportlens.report(match)
    assert [stroke.side for stroke in found.observations.strokes] == ["near", "far"] * 4 + ["near"]
    assert len(found.techniques) == 4
    for each in found.techniques:
        own = [hit for hit in HITS if hit.player == each.player]
        truth = angles_at(own, np.array([hit.time_s for hit in own if hit.label == each.label]))
        assert each.mean[CONTACT] == pytest.approx([truth[name].mean() for name in ANGLES], abs=1)
    forehands = found.techniques[1]
    assert (forehands.arm, forehands.strokes[0], forehands.strokes[-1]) == ("right", 8, 6)


def test_a_left_hander_is_measured_on_the_left_and_a_lost_player_is_told(match, run):
    write_video("match.mp4", [Image.new("RGB", SIZE)] * SECONDS, rate=1)
    near, far = tracks_of(HITS, SECONDS)
    put_in_cache("match.mp4", [near.mirrored(), far.between(0, 13 * 15)])
    Path("t.csv").write_text(match.read_text().replace("Blue", "near").replace("Orange", "far"))
    printed = run("report", "t.csv").out
    assert {(t.player, t.arm) for t in sportlens.report("t.csv").techniques} == {
        ("far", "right"),
        ("near", "left"),
    }
    assert "An athlete was lost for 3 s" in printed
    assert "No athlete was followed at 1 stroke" in printed


def test_places_are_drawn_on_the_court_in_any_order_of_its_corners(match):
    a, b, c, d = court_corners(SIZE)
    [plan] = drawings_of(sportlens.report(match).observations, (c, a, d, b))
    for index, hit in enumerate(HITS):
        place = np.divide(hit.place, (SIDELINE, BASELINE)) * (1 if hit.player == "Blue" else -1)
        assert plan.places[index] == pytest.approx((place + 1) / 2 * COURT + AROUND_COURT, abs=2)


def test_the_command_prints_rows_and_refuses_mistakes(match, run):
    rows = run("report", match, "--format=jsonl").rows
    assert [list(row.values())[1:] for row in rows] == [
        [1, 0.31, 4.04, 4, "Blue", "Blue", "Orange"],
        [2, 10.25, 15.09, 5, None, "Blue", "Blue"],
    ]
    assert [row["hits"] for row in run("report", match, "--start=0:12", "--format=jsonl").rows] == [
        3
    ]
    Path("mine.html").write_text("mine")
    for arguments, message in (
        ([match, "-o", "mine.html"], "is not a report"),
        ([match, "-o", "match.pdf"], "no format has this extension"),
        ([match, "--format=html"], "add -o FILE.html"),
        ([match, match.with_suffix(".mp4")], "give it alone"),
        ([match, "--start=15.5"], "none of its 9 strokes"),
        ([match, "--tag=spin"], "no such column"),
        (["gone.csv"], "no such file"),
        (["gone.mp4"], "no such file"),
    ):
        result = run("report", *arguments)
        assert result.status and message in result.err, result.err


def test_videos_need_no_tags_and_one_that_fails_is_named(match, run):
    write_video("empty.mp4", [Image.new("RGB", SIZE)] * 10)
    Path("broken.mp4").write_text("no video")
    result = run("report", "empty.mp4", "broken.mp4", "-o", "r.html")
    assert (result.status, result.out) == (1, "No stroke was found in 2 s of video.\n")
    assert "broken.mp4 could not be read" in Path("r.html").read_text()
    assert run("report", "empty.mp4", "--format=csv").out.startswith("path,rally,start_s")

    video = match.with_suffix(".mp4")
    assert run("timeline", video, "--strokes", "--angles", "-o", "found.csv").status == 0
    with Path("found.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[-11:-8] == ["rally", "side", "left_elbow_angle"]
    for row in rows:
        own = [hit for hit in HITS if (hit.player == "Blue") == (row["side"] == "near")]
        truth = angles_at(own, np.array([float(row["time_s"])]))
        assert float(row["right_elbow_angle"]) == pytest.approx(truth["elbow"][0], abs=3)
    assert len(sportlens.read_labels("found.csv")) == len(rows)
    direct, saved = sportlens.report(video), sportlens.report("found.csv")
    assert rows and (direct.sentences, direct.rallies) == (saved.sentences, saved.rallies)
    far = run("timeline", video, "--strokes", "--only=far", "--format=jsonl").rows
    assert [row["time_s"] for row in far] == [s.time_s for s in direct.strokes if s.side == "far"]


def test_the_page_stands_alone_on_a_phone_and_a_tap_shows_the_strokes(match, page):
    shutil.copy(match.with_suffix(".html"), "sent.html")
    assert str(match.parent) not in Path("sent.html").read_text()
    asked = []
    page.on("request", lambda request: asked.append(request.url.partition(":")[0]))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(Path("sent.html").absolute().as_uri())
    expect(page.locator("h1")).to_have_text("<script>alert(1)</script>")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator('[data-name="Orange · backhand"]').first.click()
    assert page.locator("#sheet-list .tile").all_inner_texts() == [
        f"Orange · backhand\n{time}" for time in ("0:04.0", "0:11.4")
    ]
    page.get_by_label("Close").click()
    page.locator(".dots circle").nth(4).click(force=True)
    expect(page.locator("#sheet-list .tile").first).to_contain_text("0:10")
    page.get_by_label("Close").click()
    lengths = page.locator(".reels video").evaluate_all(
        "(all) => Promise.all(all.map((video) => video.play().then(() => video.duration)))"
    )
    assert lengths == pytest.approx([6.75, 5.04], abs=0.1)
    assert asked.count("file") == 1 and set(asked) <= {"file", "data", "blob"}


def test_strokes_of_two_videos_meet_at_their_contacts_and_one_can_be_mirrored(page):
    for name, rate, time_s in (("pupil", 25, 1.039), ("pro", 60, 0.301)):
        draw_match(f"{name}.mp4", [replace(HITS[2], time_s=time_s)], 2, rate=rate, flash=True)
    Path("both.csv").write_text("path,time,label\npupil.mp4,1.039,drive\npro.mp4,0.301,drive\n")
    sportlens.report("both.csv", "both.html")
    page.goto(Path("both.html").absolute().as_uri())
    assert sorted(contact_steps(page)) == [[-1, 0, 1], [0]]  # A step is a frame of the faster.
    assert sorted(page.locator("#pair .pane > b").all_inner_texts()) == [
        "Pro · drive",
        "Pupil · drive",
    ]

    def picture():
        page.evaluate("new Promise(requestAnimationFrame)")
        read = "(c) => [...c.getContext('2d').getImageData(0, 200, c.width, 1).data]"
        return np.reshape(page.locator("#pair canvas").first.evaluate(read), (-1, 4))

    with_skeleton = picture()
    page.get_by_role("button", name="Skeletons").click()
    plain = picture()
    page.get_by_role("button", name="Mirror").first.click()
    assert abs(with_skeleton - plain).max() > 50 and abs(plain - plain[::-1]).max() > 50
    assert abs(picture() - plain[::-1]).max() < 10


def test_the_review_page_has_the_same_figures_view_and_report(match, page):
    shutil.copy(match.with_suffix(".mp4"), "match.mp4")
    shutil.copy(match, "labels.csv")
    with reviewing("match.mp4", "--tag", "outcome") as client:
        screen = Screen(page, client)
        screen.button("Summary").click()
        screen.shows("#counts", sportlens.report(match).sentences[0])
        expect(screen["#counts tr"].nth(2).locator("td")).to_have_text(["forehand", "4", "2", "6"])
        screen.press("Escape")
        screen.button("Compare").click()
        assert contact_steps(page) == [[0], [0]]
        screen.press("Escape")
        screen.button("Export").click()
        screen["#exporting [name=kind]"].select_option("html")
        with page.expect_download() as download:
            screen.button("Download").click()
        assert download.value.suggested_filename == "labels.html"
        assert "Blue hit 1 serve and 4 forehands." in download.value.path().read_text()


def frames_of(path):
    with av.open(path) as reel:
        return np.array([frame.to_ndarray(format="rgb24") for frame in reel.decode(video=0)], int)


def test_a_reel_is_slowed_zoomed_and_names_only_the_chosen_stroke(match):
    strokes = sportlens.report(match).observations.strokes
    sportlens.write_reel([strokes[3]], "slow.mp4", pad=0.6, speed=0.25, portrait=True)
    frames = frames_of("slow.mp4")
    assert frames.shape == (120, 180, 102, 3)
    assert np.flatnonzero(np.median(frames, (1, 2, 3)) > 200).tolist() == [60, 61, 62, 63]
    is_named = ((frames[..., 1] > 200) & (frames[..., 2] < 60)).mean(axis=(1, 2)) > 0.01
    assert is_named[24:100].all() and not is_named[:16].any() and not is_named[104:].any()
    # Orange, in orange, is 15 pixels high in the video.
    rows = np.flatnonzero((frames[0, ..., 0] - frames[0, ..., 2] > 40).any(axis=1))
    assert np.ptp(rows) > 50 and rows.mean() == pytest.approx(90, abs=25)

    sportlens.write_reel(strokes[:4], "rally.mp4", no_dead_time=True, names=[strokes[2]])
    frames = frames_of("rally.mp4")
    is_named = ((frames[..., 1] > 200) & (frames[..., 2] < 60)).mean(axis=(1, 2)) > 0.005
    assert np.flatnonzero(is_named)[[0, -1]] / 25 == pytest.approx([2.43, 3.23], abs=0.05)


def test_whole_rallies_go_by_the_rally_and_not_by_a_fixed_pause():
    hits = [
        sportlens.MomentSegment(path, t, t, "hit", 1, t, None, {}, [], rally, recording="a")
        for path, t, rally in (("a", 1, 1), ("a", 6, 1), ("a", 8, 2), ("b", 1, 2), ("b", 3, 3))
    ]
    assert whole_rallies([hits[0]], hits) == hits[:2]
    assert whole_rallies([hits[3]], hits) == hits[2:4]
    joined = passages(hits[:3], 0.5, no_dead_time=True)
    assert [(each.start_s, each.end_s) for each in joined] == [(0.5, 6.5), (7.5, 8.5)]
