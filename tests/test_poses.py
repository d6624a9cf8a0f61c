"""`sportlens poses`: the record as users get it."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from drawn import write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rallies import figure, put_in_cache, rally, record_of
from scipy.spatial.transform import Rotation

import sportlens
from sportlens.athletes import joints
from sportlens.athletes.angles import ANGLE_NAMES, angles_of
from sportlens.athletes.areas import checked_area
from sportlens.athletes.linking import Linker
from sportlens.athletes.steps import RATE
from sportlens.jobs import athletes as jobs
from sportlens.media.video import open_video


def test_every_format_has_the_rows_of_the_arrays(run):
    rally("match.mp4", 0, seconds=70)
    seen = sportlens.poses("match.mp4")
    assert (len(seen), seen.joints.shape[1:], seen.angles.shape[1]) == (2 * 70 * RATE, (21, 2), 9)
    rows = run("poses", "match.mp4", "--format=jsonl").rows
    assert rows == list(seen.rows())
    assert [(row["time_s"], row["athlete"]) for row in rows[:3]] == [(0, 1), (0, 2), (0.067, 1)]
    assert run("poses", "match.mp4", "-o", "seen.csv").status == 0
    cells = list(csv.DictReader(Path("seen.csv").read_text().splitlines()))
    assert [float(row["left_wrist_y"]) for row in cells] == pytest.approx(
        seen.joint("left_wrist")[:, 1], abs=0.051
    )
    assert [float(row["right_knee_angle"]) for row in cells] == pytest.approx(
        seen.angle("right_knee"), abs=0.051
    )
    assert "exists" in run("poses", "match.mp4", "-o", "seen.csv").err
    assert run("poses", "match.mp4").out.splitlines()[1].split() == [
        "match.mp4",
        "1",
        "0.0",
        "69.9",
        "70.0",
    ]


def test_a_part_costs_only_that_part_and_keeps_the_files_clock(run, monkeypatch):
    write_video("long.mp4", [Image.new("RGB", (64, 48), "green")] * 5 * 120)
    followed, follow_part = [], jobs.follow_part
    monkeypatch.setattr(
        jobs, "follow_part", lambda *all_: followed.extend(all_[1].steps) or follow_part(*all_)
    )
    assert "no athlete was found" in run("poses", "long.mp4", "--start=1:30", "--end=93").err
    assert (min(followed), max(followed) + 1) == (89 * RATE, 94 * RATE)
    put_in_cache("long.mp4", [figure("near", [], 120, 0)])
    seen = sportlens.poses(sportlens.Span("long.mp4", 90, 93))
    assert seen.time_s == pytest.approx(90 + np.arange(3 * RATE) / RATE)
    assert sportlens.poses("long.mp4", start=119, end=500).time_s[-1] < 120


def test_a_stopped_run_goes_on_where_it_was(monkeypatch):
    write_video("long.mp4", [Image.new("RGB", (64, 48), "blue")] * 5 * 60)
    starts, follow_part = [], jobs.follow_part

    def failing_once(weights, part, *rest):
        starts.append(part.steps.start)
        if starts.count(40 * RATE) == 1 and part.steps.start == 40 * RATE:
            raise KeyboardInterrupt
        return follow_part(weights, part, *rest)

    monkeypatch.setattr(jobs, "follow_part", failing_once)
    with pytest.raises(KeyboardInterrupt):
        sportlens.poses("long.mp4")
    sportlens.poses("long.mp4")
    assert sorted(starts) == [0, 20 * RATE, 40 * RATE, 40 * RATE]


def test_skeletons_are_drawn_where_the_athletes_are(run):
    write_video("dark.mp4", [Image.new("RGB", (480, 360))] * 5 * 4)
    put_in_cache("dark.mp4", [figure("near", [], 4, 0).between(RATE, 3 * RATE)])
    assert run("poses", "dark.mp4", "-o", "seen.mp4", "--start=0.4").status == 0
    with open_video(Path("seen.mp4")) as video:
        assert video.duration_s == pytest.approx(3.6, abs=0.21)
        before, during = (np.asarray(video.frame_at(t).image).max(axis=2) for t in (0, 1.6))
    assert before.max() < 30
    left, top, right, bottom = sportlens.poses("dark.mp4").box[RATE]
    down, across = np.nonzero(during > 100)
    assert left < across.min() < across.max() < right
    assert top - 30 < down.min() < down.max() < bottom


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--area", "1,2 3,4"], "three or more corners"),
        (["--area", "0,0 5,5 9,9"], "on one line"),
        (["--area", "0.1,0.1 0.9,0.1 0.5,0.9"], "are in pixels"),
        (["--area", "100,100 900,100 500,900"], "lies outside"),
        (["--start", "soon"], "give seconds or a time"),
        (["--start", "3", "--end", "2"], "--end must lie after it"),
        (["--start", "60"], "not a span within"),
        (["--slowed", "0"], "--slowed must be"),
        (["-o", "seen.docx"], "no format has this extension"),
    ],
)
def test_wrong_options_are_refused_with_their_cause(run, options, cause):
    write_video("v.mp4", [Image.new("RGB", (64, 48))] * 20)
    result = run("poses", "v.mp4", *options)
    assert (bool(result.status), cause in result.err) == (True, True), result.err


def test_an_areas_corners_may_be_typed_in_any_order_and_spelling():
    areas = ["0,0 9,0 9,5 0,5", "(0, 0), (9, 5), (9, 0), (0, 5)", [(9, 0), (0, 0), (9, 5), (0, 5)]]
    assert len({checked_area(each) for each in areas}) == 1


@given(st.integers(5, 175), st.integers(0, 80), st.integers(0, 359))
def test_known_angles_come_back_from_any_side(bend, lean, turn):
    metres = np.zeros((len(joints.LANDMARKS), 3))
    metres[joints.HIPS, 0] = metres[joints.KNEES, 0] = 0.1, -0.1
    metres[joints.KNEES, 1] = 0.4
    metres[joints.ANKLES] = metres[joints.KNEES] + 0.4 * about("x", bend).apply([0, -1, 0])
    metres[joints.SHOULDERS] = metres[joints.HIPS] + 0.5 * about("x", lean).apply([0, -1, 0])
    metres[joints.ELBOWS] = metres[joints.SHOULDERS] + 0.3 * about("x", lean - bend).apply(
        [0, 1, 0]
    )
    metres[joints.WRISTS] = 2 * metres[joints.ELBOWS] - metres[joints.SHOULDERS]
    confidence = np.ones((1, len(metres)))
    confidence[0, joints.ANKLES[1]] = 0.1
    [row] = angles_of(about("y", turn).apply(metres)[None], confidence)
    wanted = [180, 180, bend, bend, 180 - lean, 180 - lean, bend, np.nan, lean]
    assert dict(zip(ANGLE_NAMES, row, strict=True)) == pytest.approx(
        dict(zip(ANGLE_NAMES, wanted, strict=True)), abs=0.1, nan_ok=True
    )


def about(axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True)


def test_an_athlete_keeps_their_number_through_a_loss_and_a_change_of_ends():
    def dressed(place, colour, first_s, end_s):
        track = figure(place, [], end_s, 0).between(first_s * RATE, end_s * RATE)
        return replace(track, colours=np.full((2, 3), colour, np.float32))

    tracks = [dressed("near", 0.9, 0, 4), dressed("far", 0.1, 0, 9), dressed("near", 0.9, 6, 9)]
    tracks += [dressed("near", 0.1, 30, 35), dressed("far", 0.9, 30, 35)]
    numbered = Linker().numbered(record_of(tracks)).tracks
    assert [track.athlete for track in numbered] == [1, 2, 1, 2, 1]
