"""The built-in model of strokes, on real people."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from rig import ffmpeg, served, until

import sportlens
from sportlens.spotting import built_in


def tagged(folder, name):
    return [
        r
        for r in csv.DictReader((folder / "hits.csv").read_text().splitlines())
        if r["path"] == name
    ]


def on_time(rows, found):
    """Give the share of the tagged hits that were found, on the right side."""
    return np.mean(
        [
            any(abs(m.time_s - float(r["time"])) <= 0.2 and m.side == r["player"] for m in found)
            for r in rows
        ]
    )


def test_its_files_are_small_and_are_those_that_the_description_names():
    assert sum(path.stat().st_size for path in built_in.FOLDER.iterdir()) < 2e6
    assert sportlens.strokes().classes == ["serve", "forehand", "backhand", "hit"]


def test_a_match_gives_its_hits_and_its_rally_with_no_other_network(shared, run, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", "nowhere")
    video = shared / "video/badminton/rally-01.mp4"
    result = run("timeline", video, "--strokes", "--no-dead-time", "--reel=r.mp4", "--format=jsonl")
    hits = tagged(video.parent, video.name)
    assert [row["time_s"] for row in result.rows] == pytest.approx(
        [float(hit["time"]) for hit in hits], abs=0.2
    )
    assert [(row["side"], row["rally"]) for row in result.rows] == [(h["player"], 1) for h in hits]
    assert result.rows[0]["label"] == "serve"
    assert Path("r.mp4").stat().st_size > 10_000


def test_a_mirror_makes_left_handers_who_play_the_same_strokes(shared):
    video = shared / "video/badminton/rally-01.mp4"
    ffmpeg("-i", video, "-vf", "hflip", "-preset", "ultrafast", "mirror.mp4")
    plain, mirrored = sportlens.timelines([video, "mirror.mp4"], sportlens.strokes())
    assert on_time(tagged(video.parent, video.name), mirrored) > 0.8
    same = [a.label == b.label for a in plain for b in mirrored if abs(a.time_s - b.time_s) < 0.2]
    assert np.mean(same) > 0.7


def test_people_keep_their_names_at_the_other_end_and_in_the_next_file(shared):
    video = shared / "video/strokes/table-tennis-side/m02-val057.mp4"
    ffmpeg("-i", video, "-vf", "hflip", "-preset", "ultrafast", "changed.mp4")
    before, after = (
        {(hit.side, hit.player) for hit in hits}
        for hits in sportlens.timelines([video, "changed.mp4"], sportlens.strokes())
    )
    left, right = (dict(before)[side] for side in ("left", "right"))
    assert None not in (left, right)
    assert (len(before), after) == (2, {("left", right), ("right", left)})


def test_someone_who_walks_plays_no_stroke(shared):
    assert (
        sportlens.timeline(
            shared / "video/strokes/idle/badminton-walk-back.mp4", sportlens.strokes()
        )
        == []
    )


def test_dead_time_needs_a_model_of_moments(run):
    ffmpeg("-f", "lavfi", "-i", "testsrc=d=1", "v.mp4")
    result = run("timeline", "v.mp4", "--no-dead-time", "--reel=r.mp4")
    assert (result.status, "Add --strokes" in result.err) == (2, True)


def test_a_review_opens_on_its_strokes_and_keeps_to_a_clicked_area(shared, page):
    video = shared / "video/badminton/rally-01.mp4"
    with served(video, "-o", "labels.csv", command="review") as client:

        def proposals():
            state = client.get("/api/state").json()
            return [] if state["status"]["doing"] else state["proposals"]

        until(proposals, 120)
        both = proposals()
        assert len(both) == len(tagged(video.parent, video.name))
        page.goto(str(client.base_url))
        page.wait_for_function("() => document.querySelector('video').readyState > 1")
        page.get_by_role("button", name="Playing area").click()
        still = page.locator("#area canvas")
        still.wait_for()
        box = still.bounding_box()
        for x, y in [(0.1, 0.68), (0.9, 0.68), (0.5, 0.1), (0.9, 0.98), (0.1, 0.98)]:
            still.click(position={"x": x * box["width"], "y": y * box["height"]})
            if y == 0.1:
                page.get_by_role("button", name="Take back a corner").click()
        page.locator("#area").get_by_role("button", name="Save").click()
        until(lambda: 0 < len(proposals()) < len(both), 120)
        assert len(client.get("/api/videos/0/athletes?time=3").json()) == 1
    [corners] = json.loads(Path("labels.csv.review.json").read_text())["areas"].values()
    assert np.sort(corners, axis=0)[[0, -1]].ravel() == pytest.approx([128, 490, 1152, 706], abs=5)
