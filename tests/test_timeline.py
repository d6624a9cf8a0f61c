import itertools
import json
import random
import shutil
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from conftest import SMALL_BACKBONE
from drawn import write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playground import page_of_text
from rig import ffmpeg
from synthetic import draw
from synthetic_clips import RATE, draw_clip, write_clip

import sportlens
from sportlens import Segment, Span
from sportlens.evaluation.detection import score_segments
from sportlens.media.video import Video, open_video
from sportlens.outputs import writers
from sportlens.segments.image_segments import best_path

EXPECTED = [(0, 31, "soccer"), (31, 43, None), (43, 54.2, "tennis"), (54.2, 74.2, "soccer")]


@pytest.fixture(scope="module")
def channel(tmp_path_factory):
    """A second of tennis within the soccer, and a black frame, are flicker."""
    shots = [("soccer", 14), ("tennis", 1), ("soccer", 16), (None, 12), ("tennis", 11.2)]
    frames = []
    for index, (sport, seconds) in enumerate([*shots, ("soccer", 20)]):
        picture = draw(sport, f"train {index}") if sport else page_of_text()
        frames += [picture.resize((320, 180))] * round(5 * seconds)
    frames[40] = Image.new("RGB", (320, 180))
    write_video(path := tmp_path_factory.mktemp("channel") / "a #1.mp4", frames)
    return path


def test_segments_are_exact_and_do_not_flicker(run, channel, small_model):
    Path("broken.mp4").write_text("x")
    result = run("timeline", "broken.mp4", channel, "-m", small_model, "--format=jsonl")
    assert [(r["start_s"], r["end_s"], r["label"]) for r in result.rows] == EXPECTED
    assert (result.status, "broken.mp4: not a video" in result.err) == (1, True)


def test_a_part_is_read_alone_and_keeps_the_files_clock(run, channel, small_model, monkeypatch):
    read, frame_at = [], Video.frame_at
    monkeypatch.setattr(Video, "frame_at", lambda own, t: read.append(t) or frame_at(own, t))
    rows = run(
        "timeline", channel, "-m", small_model, "--start=0:40", "--end=60", "--format=jsonl"
    ).rows
    assert [(r["start_s"], r["end_s"], r["label"]) for r in rows] == [
        (40, pytest.approx(43, abs=0.11), None),
        (pytest.approx(43, abs=0.11), pytest.approx(54.2, abs=0.11), "tennis"),
        (pytest.approx(54.2, abs=0.11), 60, "soccer"),
    ]
    assert 40 <= min(read) < max(read) <= 60
    [last] = sportlens.timeline(Span(channel, 60, 500), small_model)
    assert (last.start_s, last.end_s, last.label) == (60, 74.2, "soccer")


def test_frames_in_memory_have_a_timeline(small_model):
    pictures = [
        np.asarray(draw(sport, "train 0").resize((160, 90))) for sport in ("soccer", "tennis")
    ]
    segments = sportlens.timeline(np.repeat(pictures, 150, axis=0), small_model)
    assert [(s.path, s.label) for s in segments] == [("", "soccer"), ("", "tennis")]
    assert [s.end_s for s in segments] == pytest.approx([6, 12], abs=0.11)


@pytest.mark.parametrize("count", [1, 3])
def test_a_very_short_video_is_one_segment(small_model, count):
    write_video("a.mp4", [draw("tennis", "train 0")] * count)
    [segment] = sportlens.timeline("a.mp4", small_model)
    assert (segment.start_s, segment.end_s, segment.label) == (0, count / 5, "tennis")


def test_each_format_reads_back(run, channel, small_model):
    video = Path(shutil.copy(channel, "v.mp4"))

    def written(name, *options):
        assert run("timeline", video, "-m", small_model, "-o", name, *options).status == 0
        return name

    labelled = [each for each in EXPECTED if each[2]]
    for name in (written("t.csv"), written("t.jsonl"), written("v.xml", "--format=sportscode")):
        assert [(s.start_s, s.end_s, s.label) for s in sportlens.read_labels(name)] == labelled
    with av.open(written("t.vtt")) as cues:
        assert [p.pts for p in cues.demux() if p.size] == [1000 * each[0] for each in EXPECTED]
    root = ElementTree.parse(written("run", "--format=mediaeval") + "/v.xml").getroot()
    assert [tuple(map(int, a.attrib.values())) for a in root] == [(0, 155), (215, 271), (271, 371)]
    Path("none.jsonl").touch()
    assert sportlens.evaluate_timeline("none.jsonl", "v.xml").global_iou == 0
    for judged in ("t.csv", "t.jsonl", small_model):
        [row] = run("evaluate", judged, "v.xml", "--format=jsonl").rows
        assert (row["temporal_map"], row["global_iou"], row["mediaeval_map_2021"]) == (1, 1, 1)
    assert "it exists" in run("timeline", video, "-o", "t.csv").err
    assert run("timeline", video, channel, "--format=vtt").status == 2


def test_the_page_plays_the_clicked_segment(channel, page):
    shutil.copy(channel, channel.name)
    segments = [Segment(channel.name, a, b, label and f"<i>{label}", 1) for a, b, label in EXPECTED]
    Path("out").mkdir()
    Path("out/t.html").write_text(writers.page({channel.name: segments}, Path("out")))
    page.goto(Path("out/t.html").resolve().as_uri())
    page.locator(".track button", has_text="<i>tennis").click()
    page.locator(".list .now", has_text="<i>tennis").wait_for()
    assert 43 <= page.evaluate("document.querySelector('video').currentTime") < 54


def test_cuts_start_on_the_frame_and_keep_the_sound(channel, programs):
    for name, seconds, channels in (("a.ac3", 48, 2), ("b.ac3", 27, 6)):
        ffmpeg("-f", "lavfi", "-i", f"sine=d={seconds}:r=48000", "-ac", channels, name)
    ffmpeg("-i", channel, "-i", "concat:a.ac3|b.ac3", "-c", "copy", "sound.mkv")
    sportlens.cut_segments([Segment("sound.mkv", 43, 54.2, "../a/b", 1)], "clips")
    [path] = Path("clips").glob("*/*")
    with open_video(path) as video, open_video(channel) as whole:
        assert video.duration_s == pytest.approx(11.2, abs=0.05)
        for time_s in (0, 11.1):
            frames = np.array([video.frame_at(time_s).image, whole.frame_at(45).image], int)
            assert np.abs(np.subtract(*frames)).mean() < 3
    with av.open(path) as container:
        seconds = sum(frame.samples / frame.rate for frame in container.decode(audio=0))
    assert seconds == pytest.approx(11.2, abs=0.1)


def untrimmed(path, count):
    rng, frames, rows = random.Random(str(path)), [], []
    for index in range(count):
        clip = draw_clip(name := ("fall", "run right")[index % 2], f"{path} {index}", "#2e8b3d")
        frames += clip[:1] * rng.randrange(10, 24)
        rows.append((len(frames), len(frames := frames + clip), name))
        frames += clip[-1:] * rng.randrange(10, 16)
    write_clip(path, frames)
    return rows


def test_actions_are_found_after_learning_the_gaps(run):
    for split, count in (("train", 10), ("validation", 4)):
        rows = untrimmed(path := Path(f"data/detectionTask/{split}/1.mp4"), count)
        actions = "".join(f'<action begin="{a}" end="{b}" move="{m}"/>' for a, b, m in rows)
        path.with_suffix(".xml").write_text(f"<video>{actions}</video>")
    quick = (f"--backbone={SMALL_BACKBONE}", "--image-size=64")
    assert '"no action"' in run("train", "data", "-o", "model", *quick).err
    model = sportlens.load("model")
    assert model.classes == ["fall", "run right"]
    segments = sportlens.timeline(path, model)
    assert [segment.label for segment in segments] == [row[2] for row in rows]
    assert sportlens.evaluate_timeline(segments, "data").global_iou > 0.6
    for s in segments:
        assert model.predict(Span(path, s.start_s, s.end_s)).score == s.score
    later = sportlens.timeline(path, model, start=(rows[1][1] + 5) / RATE)
    assert [s.start_s for s in later] == pytest.approx([s.start_s for s in segments[2:]], abs=0.4)
    assert model.predict(Span(path, 0, rows[0][0] / RATE)).label is None
    run("train", "data", "-o", "plain", "--no-gaps", *quick)
    assert len(sportlens.load("plain").parts.head.rivals) == 0
    assert json.loads(Path("plain/model.json").read_text())["clip_seconds"][0] == pytest.approx(
        1, 0.3
    )


def spans(*pairs, label="a"):
    return [Segment("v", a, b, label, 1 - index / 10) for index, (a, b) in enumerate(pairs)]


def test_the_worked_case():
    truth = spans((0, 100), (200, 300))
    scores = score_segments(truth, spans((0, 100), (200, 272), (400, 450)))
    assert scores.global_iou == pytest.approx(0.688)
    assert (scores.mediaeval_map_2022, scores.mediaeval_map_2021) == pytest.approx((5 / 12, 2 / 3))
    assert (scores.temporal_map_50, scores.temporal_map) == (1, 0.75)
    wrong = score_segments(truth, spans((0, 100), (0, 100), label="b"))
    assert (wrong.temporal_map, wrong.labelled_iou, wrong.mediaeval_map_2022) == (0, 0, 0.25)
    assert score_segments(truth, []).temporal_map == 0


@given(st.integers(0, 1000), st.floats(0, 2))
def test_the_smoothed_path_is_the_best_of_all(seed, cost):
    gains = np.random.default_rng(seed).random((5, 3))

    def worth(path):
        return gains[range(5), path].sum() - cost * np.count_nonzero(np.diff(path))

    best = max(map(worth, itertools.product(range(3), repeat=5)))
    assert worth(best_path(gains, cost)) == pytest.approx(best)


@pytest.mark.parametrize("start_s", [20.2, 21.6, 23, 24.4])
def test_a_segment_of_five_seconds_is_never_missed(small_model, start_s):
    soccer, tennis = (draw(sport, "train 0").resize((320, 180)) for sport in ("soccer", "tennis"))
    write_video("a.mp4", [soccer] * round(5 * start_s) + [tennis] * 25 + [soccer] * 100)
    [_, found, _] = sportlens.timeline("a.mp4", small_model)
    assert (found.start_s, found.end_s, found.label) == (start_s, start_s + 5, "tennis")
