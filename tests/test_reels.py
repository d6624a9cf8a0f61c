"""Choosing segments, and joining them into a reel or an editor's timeline."""

import re
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import opentimelineio as otio
import pytest
from drawn import write_video
from hypothesis import given
from hypothesis import strategies as st
from rig import ffmpeg
from synthetic import draw

import sportlens
from sportlens import MomentSegment, Segment
from sportlens.outputs.choosing import passages


def hit(time_s, label="smash", player="near", score=0.9):
    return MomentSegment("a.mp4", time_s - 0.5, time_s + 0.5, label, score, time_s, player, {}, [])


def test_commas_mean_any_and_repeating_means_all():
    hits = [
        hit(1),
        hit(2, "Net_Shot", "far", 0.4),
        hit(3, "drop", "far"),
        Segment("a", 0, 1, None, 0.9),
    ]

    def chosen(*only, min_score=0):
        return [hits.index(each) for each in sportlens.choose_segments(hits, only, min_score)]

    assert chosen("smash, net shot") == [0, 1]
    assert chosen("smash,drop", "player=far") == [2]
    assert (chosen(min_score=0.5), chosen("unknown")) == ([0, 2], [3])


@given(st.lists(st.floats(1, 60), max_size=20), st.floats(0, 3), st.booleans())
def test_passages_cover_each_padded_segment_once(times, pad_s, no_dead_time):
    found = sorted(
        (p.start_s, p.end_s) for p in passages(map(hit, times), pad_s, no_dead_time=no_dead_time)
    )
    assert all(a[1] <= b[0] for a, b in pairwise(found))
    assert all(
        any(a <= max(t - 0.5 - pad_s, 0) and t + 0.5 + pad_s <= b for a, b in found) for t in times
    )


def test_without_dead_time_a_rally_stays_whole():
    found = passages(map(hit, (10, 13.5, 30)), 0, no_dead_time=True)
    assert [(p.start_s, p.end_s) for p in found] == [(9.5, 14), (29.5, 30.5)]


def test_a_reels_sound_stays_with_its_pictures():
    """A flash and a beep come together in each second. The second video is silent."""
    flashes = "color=black:64x48:d=12,geq=lum=16+200*lt(mod(T\\,1)\\,0.19):cb=128:cr=128"
    beeps = "aevalsrc=sin(2000*t)*lt(mod(t\\,1)\\,0.2):d=12:s=44100"
    ffmpeg("-f", "lavfi", "-i", flashes, "-f", "lavfi", "-i", beeps, "-pix_fmt", "yuv420p", "a.mp4")
    write_video("b.mp4", [draw("chess", 0).point(lambda _: 0)] * 10)
    spans = [Segment("a.mp4", n - 0.213, n + 0.317, "x", 1) for n in range(1, 12)]
    sportlens.write_reel([Segment("b.mp4", 0, 9, "x", 1), *spans], "reel.mp4")
    with av.open("reel.mp4") as reel:
        frames = list(reel.decode(video=0, audio=0))
    shades = [
        (f.time, f.to_ndarray(format="gray").mean() > 60)
        for f in frames
        if isinstance(f, av.VideoFrame)
    ]
    seen = [
        time for (time, lit), (_, before) in zip(shades[1:], shades, strict=False) if lit > before
    ]
    sound = np.concatenate([f.to_ndarray()[0] for f in frames if isinstance(f, av.AudioFrame)])
    loud = np.flatnonzero(np.abs(sound) > 0.3) / 48_000
    assert seen == pytest.approx(2.213 + 0.53 * np.arange(11), abs=1.25 / 25)
    assert loud[np.diff(loud, prepend=0) > 0.1] == pytest.approx(seen, abs=0.005)


def test_the_commands_choose_join_and_write(run, small_model, fields):
    write_video(
        "tv.mp4", [draw(s, "train 0") for s in ("soccer", "tennis", "soccer") for _ in range(50)]
    )
    start = ["timeline", "tv.mp4", "-m", small_model]
    result = run(
        *start, "--only=Soccer", "--min-score=0.3", "--reel=r.mp4", "--pad=1", "-o", "r.otio"
    )
    assert result.status == 0, result.err
    with av.open("r.mp4") as reel:
        assert reel.duration / 1e6 == pytest.approx(22, abs=0.3)
    assert otio.adapters.read_from_file("r.otio").duration().to_seconds() == pytest.approx(
        22, abs=0.3
    )
    for options, message in (
        (["--only=socer"], "no such label or tag"),
        (["--pad=1"], "needs --reel"),
        (["--reel=r.mp4"], "it exists"),
        (["--reel=r.gif"], "must end in .mp4"),
        (["--only=chess", "--reel=none.mp4"], "no labelled segment"),
    ):
        assert message in run(*start, *options).err
    predict = ["predict", fields / "test/tennis", "-m", small_model]
    assert run(*predict, "-o", "rows.csv").out == ""
    assert Path("rows.csv").read_text() == run(*predict, "--format=csv").out
    assert "it exists" in run(*predict, "-o", "rows.csv").err


def test_a_report_opens_with_advice_and_shows_its_scores_on_a_phone(page, small_model):
    page.set_viewport_size({"width": 390, "height": 700})
    page.set_content(Path(f"{small_model}.report.html").read_text())
    assert re.search("“.+”", page.locator("h1 + p").inner_text())
    assert page.locator(".classes").bounding_box()["width"] <= 390 - 32
    assert page.locator(".classes th:visible").all_inner_texts() == [
        "Class",
        "Trained on",
        "Found",
        "Precision",
    ]
