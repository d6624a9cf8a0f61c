"""The default recipe for clips, on drawn clips with the real DINOv2."""

import base64
import io
import itertools
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from playground import page_of_text
from synthetic import draw
from synthetic_clips import draw_clip, draw_clips, write_clip

import sportlens
from sportlens import Sample, Span
from sportlens.athletes.movement import crop, find_movement
from sportlens.data.dataset import read_samples, scan
from sportlens.data.splits import copies_of
from sportlens.evaluation.scene_bias import scene_bias
from sportlens.networks.graphs.sessions import open_session
from sportlens.training.calibration import rare_class_offsets


def movement_of(frames):
    arrays = list(map(np.asarray, frames))
    return find_movement(list(itertools.pairwise(arrays))), arrays


def red_share(pixels):
    return ((pixels[..., 0] > 220) & (pixels[..., 1] < 70)).mean()


@pytest.mark.parametrize("pan", [0, 60])
def test_a_mover_is_followed_with_a_fixed_or_a_moving_camera(pan):
    movement, frames = movement_of(draw_clip("run right", 1, pan=pan))
    [track] = movement.tracks
    assert track[-1, 0] - track[0, 0] > 20
    assert all(red_share(crop(f, box, 32)) > 0.08 for f, box in zip(frames, track, strict=False))
    assert movement.cameras[:, 0, 2].sum() == pytest.approx(-pan, abs=8)


def test_two_movers_come_from_left_to_right():
    pairs = zip(draw_clip("fall", 0), draw_clip("grow", 0), strict=False)
    movement, _ = movement_of([np.hstack(pair) for pair in pairs])
    assert [int(track[:, 0].mean() // 192) for track in movement.tracks] == [0, 1]


def test_with_no_movement_the_whole_frame_is_seen():
    movement, _ = movement_of([draw("tennis", 0)] * 3)
    assert movement.tracks[0][0].tolist() == [240, 135, 480]


def test_time_order_is_learnt_and_the_folder_predicts(run, moves, clip_model):
    [row] = run("evaluate", clip_model, moves / "test", "--report=r.html", "--format=jsonl").rows
    assert (row["basis"], row["accuracy"]["value"], row["unknown_rate"]) == ("clips", 1, 0)
    assert "background" in Path("r.html").read_text()
    rows = run("predict", moves / "test/rise", "-m", clip_model, "--format=jsonl").rows
    assert {row["label"] for row in rows} == {"rise"}


def test_a_mirrored_or_reversed_clip_is_another_class(clip_model):
    frames = draw_clip("run right", "new")
    views = [frames, [ImageOps.mirror(frame) for frame in frames], frames[::-1]]
    answers = sportlens.load(clip_model).predict([np.stack(view) for view in views])
    assert [answer.best for answer in answers] == ["run right", "run left", "run left"]


def test_a_span_scores_as_its_own_file_does(clip_model):
    first, second = draw_clip("fall", "a"), draw_clip("run left", "b")
    write_clip(Path("long.mp4"), first + second + first)
    write_clip(Path("own.mp4"), second)
    model = sportlens.load(clip_model)
    span = Span("long.mp4", len(first) / 16, (len(first) + len(second)) / 16)
    inside, alone, sent = model.predict([span, "own.mp4", Path("own.mp4").read_bytes()])
    assert (inside.label, inside.start_s) == ("run left", span.start_s)
    assert inside.score == pytest.approx(alone.score, abs=0.05)
    assert sent.scores == alone.scores


def test_something_else_is_unknown_and_bad_inputs_are_named(run, clip_model):
    write_clip(Path("text.mp4"), [page_of_text()] * 8)
    write_clip(Path("tiny.mp4"), [Image.new("RGB", (2, 2))])
    draw("tennis", 0).save("photo.jpg")
    Path("broken.mp4").write_bytes(b"\0" * 999)
    result = run("predict", ".", "-m", clip_model, "--format=jsonl")
    assert (result.status, [row["label"] for row in result.rows]) == (1, [None, None])
    assert "photo.jpg: it is an image" in result.err and "broken.mp4: not a video" in result.err


def test_one_clip_a_class_and_a_stray_image(run, moves):
    for name in ("rise", "fall"):
        Path("few", name).mkdir(parents=True)
        shutil.copy(moves / "train" / name / "000.mp4", Path("few", name))
    draw("tennis", 0).save("few/rise/cover.jpg")
    result = run("train", "few", "-o", "model", "--backbone=resnet18", "--image-size=64")
    assert result.status == 0 and "cover.jpg: it is an image" in result.err
    assert sportlens.load("model").predict("few/fall/000.mp4").best == "fall"


def test_the_wrong_kind_of_data_is_refused(run, moves, fields, clip_model, small_model):
    assert "holds images, where clips" in run("evaluate", clip_model, fields).err
    assert "holds clips, where images" in run("evaluate", small_model, moves).err
    assert "takes clips" in run("train", fields, "-o", "m", "--recipe=video-swin").err
    result = run("train", moves, "-o", "m", "--recipe=distill", "--bridge", fields)
    assert (result.status, "learns from images" in result.err) == (2, True)


def test_an_image_model_gives_one_answer_for_a_video(run, small_model):
    page = page_of_text().resize((480, 270))
    write_clip(Path("a.mp4"), [page] * 3 + [draw("tennis", i) for i in range(50, 55)], rate=1)
    Path("b.mp4").write_bytes(Path("a.mp4").read_bytes()[:999])
    result = run("predict", "a.mp4", "b.mp4", "-m", small_model, "--format=jsonl")
    assert [row["label"] for row in result.rows] == ["tennis"]
    assert "b.mp4: not a video" in result.err


def test_only_the_same_movement_in_the_same_scene_is_a_copy():
    frames = draw_clip("run right", 0)
    others = {
        "original": frames,
        "smaller": [frame.resize((96, 64)) for frame in frames],
        "reversed": frames[::-1],
        "mirrored": [ImageOps.mirror(frame) for frame in frames],
        "still": frames[:1] * 8,
    }
    for name, each in others.items():
        write_clip(Path(f"{name}.mp4"), each)
    data = scan("clips", [Sample(Path(f"{name}.mp4"), "a") for name in others])
    assert copies_of(data, np.arange(5) == 0).tolist() == [False, True, False, False, False]


@pytest.mark.parametrize("bias", [0, 1])
def test_the_scene_bias_check_fires_only_when_the_ground_tells(bias):
    draw_clips(Path("clips"), {"rise": 10, "fall": 10}, bias)
    assert scene_bias(scan(*read_samples("clips"))).high == bool(bias)


def test_the_scene_bias_check_fires_on_cricket(shared):
    assert scene_bias(scan(*read_samples(shared / "clips/cricket"))).high


def test_mistakes_are_film_strips(moves, clip_model):
    samples = [Sample(path, "fall") for path in sorted((moves / "test/rise").iterdir())]
    sportlens.evaluate(clip_model, samples, report="r.html")

    [first, *_] = re.findall(r"data:image/jpeg;base64,([^\"]+)", Path("r.html").read_text())
    assert Image.open(io.BytesIO(base64.b64decode(first))).size == (5 * 192 + 16, 128)


def test_a_head_that_leans_to_the_large_class_is_set_straight():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [300, 30])
    margins = rng.normal(np.where(labels, 1, -1) - 1.5, 0.5)
    offsets = rare_class_offsets(np.stack([0 * margins, margins], 1), labels, np.bincount(labels))
    assert offsets == pytest.approx([0, 1.5], abs=0.3)


def test_the_export_leaves_only_tracking_and_flow_outside(run, clip_model, moves):
    clip = moves / "test/fall/000.mp4"
    result = run("export", clip_model, "-o", "m.onnx", "--check", clip)
    assert (result.status, "On 3 files" in result.err) == (0, True)
    session, model = open_session(Path("m.onnx"), ""), sportlens.load(clip_model)
    [scores], [unknown] = session.run(None, sportlens.onnx_inputs(model, clip))
    assert (model.classes[scores.argmax()], unknown) == ("fall", False)
    assert "optical flow" in session.get_modelmeta().custom_metadata_map["outside"]
