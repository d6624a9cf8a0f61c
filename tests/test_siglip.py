"""The default backbone, with its real weights: the fast path, and predicting with no training."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playground import page_of_text
from synthetic import FIELDS, draw

import sportlens
from sportlens.core.arrays import unit
from sportlens.core.options import DEFAULT_BACKBONE, Runtime
from sportlens.model.encoders import make_encoder
from sportlens.networks.backbone import find_backbone


@pytest.fixture(scope="module")
def fast():
    return make_encoder(find_backbone(DEFAULT_BACKBONE), Runtime("cpu", "auto"))


@pytest.fixture(scope="module")
def pixels(fast):
    return np.stack([fast.backbone.info.preprocessing.pixels(draw(name, 0)) for name in FIELDS])


def test_the_fast_path_agrees_with_fp32(fast, pixels):
    assert fast.name.startswith("int8")
    exact = unit(make_encoder(fast.backbone, Runtime("cpu", "fp32")).encode(pixels))
    assert (unit(fast.encode(pixels)) * exact).sum(axis=1).min() > 0.985
    assert (unit(fast.encode(pixels, lambda _: True)) * exact).sum(axis=1).min() > 0.95


def test_an_unsettled_image_gets_the_full_pass(fast, pixels):
    full = fast.encode(pixels[:1])
    assert np.array_equal(fast.encode(pixels[:1], lambda _: False), full)
    assert not np.array_equal(fast.encode(pixels[:1], lambda _: True), full)


def test_a_result_does_not_depend_on_its_batch(fast, pixels):
    assert np.array_equal(fast.encode(pixels[:3])[2], fast.encode(pixels[2:3])[0])


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_frame_gives_numbers(fast, level):
    blank = np.full((1, 224, 224, 3), level, np.uint8)
    assert np.isfinite(fast.encode(blank, lambda _: True)).all()


def test_the_built_in_sports():
    model = sportlens.zero_shot()
    assert len(set(model.classes)) >= 200
    assert all(name == name.lower() and "_" not in name for name in model.classes)
    assert model.predict(draw("chess", 0)).label == "chess"
    assert model.predict(page_of_text()).label is None
    assert model.predict(Image.new("RGB", (64, 64))).label is None


def test_labels_come_back_as_written_and_load_no_torch(run):
    draw("chess", 0).save("x.png")
    arguments = [
        "predict",
        "x.png",
        "--labels",
        "Ice_Hockey, Chess,",
        "--format=jsonl",
        "--no-resume",
    ]
    [row] = run(*arguments, "--device", "cpu").rows
    assert (row["label"], list(row["scores"])) == ("Chess", ["Chess", "Ice_Hockey"])
    command = [sys.executable, "-X", "importtime", "-m", "sportlens", *arguments, "--device=cpu"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert not {"torch", "transformers"} & imported


def test_a_default_model_end_to_end(fields, monkeypatch):
    model = sportlens.train(fields, "model")
    assert model.evaluation.metrics.balanced_accuracy.value > 0.9
    assert model.evaluation.metrics.unknown_rate < 0.3
    assert model.predict(page_of_text()).label is None

    picture = fields / "test/tennis/000.jpg"
    monkeypatch.setenv("SPORTLENS_CACHE", "another machine")
    assert sportlens.load("model").predict(picture) == model.predict(picture)
    assert sportlens.load("model", precision="fp32").predict(picture).label == "tennis"

    shutil.rmtree("another machine")
    with Path("model/backbone/model.safetensors").open("r+b") as weights:
        weights.seek(-8, os.SEEK_END)
        weights.write(b"damaged!")
    with pytest.raises(sportlens.ModelError, match="damaged"):
        sportlens.load("model", device="cpu").predict(picture)


def test_real_broadcast_frames(shared):
    folders = sorted((shared / "images/broadcast").iterdir())
    predictions = sportlens.zero_shot().predict([min(folder.iterdir()) for folder in folders])
    assert [p.label for p in predictions] == [folder.name.replace("_", " ") for folder in folders]
