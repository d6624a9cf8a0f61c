import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from synthetic import draw

import sportlens
from sportlens.networks.backbone import Backbone


@pytest.fixture
def model(small_model):
    return sportlens.load(small_model)


def test_a_moved_model_predicts_with_no_network_and_no_caches(model):
    model.save("first")
    Path("first").rename("moved")
    draw("tennis", 0).save("x.png")
    elsewhere = {"HF_HUB_OFFLINE": "1", "HF_HOME": "empty", "SPORTLENS_CACHE": "empty"}
    command = [sys.executable, "-m", "sportlens", "predict", "x.png", "-mmoved", "--format=jsonl"]
    done = subprocess.run(command, env=os.environ | elsewhere, capture_output=True, check=True)
    assert json.loads(done.stdout)["scores"] == pytest.approx(model.predict("x.png").scores)


def test_the_folder_is_versioned_json_and_safetensors(small_model):
    files = [path for path in small_model.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors"}
    assert len({path.stat().st_mode for path in files}) == 1
    text = (small_model / "model.json").read_text()
    assert json.loads(text)["format_version"] == 3  # With few examples, it has `gate_leans`.
    assert json.loads(text)["backbone"]["licence"] == "apache-2.0"
    assert str(small_model.parent.parent) not in text


def test_a_model_is_replaced_only_when_asked(model, tmp_path):
    Path("model").mkdir()
    model.save("model")
    with pytest.raises(sportlens.OutputError, match="--overwrite"):
        model.save("model")
    Path("model/.DS_Store").touch()
    sportlens.load("model").save("model", overwrite=True)
    assert sportlens.load("model").classes == model.classes
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("mine", ["out", "out/photo.jpg", "out/model.json"])
def test_other_things_are_never_replaced(model, mine):
    Path(mine).parent.mkdir(exist_ok=True)
    Path(mine).write_text("{}")
    with pytest.raises(sportlens.OutputError, match="not a sportlens model"):
        model.save("out", overwrite=True)
    assert Path(mine).read_text() == "{}"


@pytest.mark.parametrize("mine", ["notes.txt", ".gitattributes", "backbone/mine"])
def test_files_kept_in_a_model_are_never_deleted(model, mine):
    model.save("model")
    Path("model", mine).touch()
    with pytest.raises(sportlens.OutputError, match=f"model/{mine} is not part of the model"):
        model.save("model", overwrite=True)


def test_a_full_disk_leaves_the_old_model_whole(model, tmp_path, monkeypatch):
    model.save("model")

    def full(self, folder):
        folder.mkdir()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Backbone, "copy_to", full)
    with pytest.raises(sportlens.OutputError, match="model: cannot write it: No space left"):
        model.save("model", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert sportlens.load("model").predict(draw("soccer", 0)).best == "soccer"


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.json", lambda b: b[:40], "not a sportlens model description"),
        ("model.json", lambda b: b.replace(b'version": 3', b'version": 9'), "newer sportlens"),
        ("model.json", lambda b: b.replace(b'"width"', b'"wide"'), "wide: no such key"),
        ("model.json", lambda b: b.replace(b'"chess",', b""), "number of classes"),
        ("head.safetensors", lambda b: b[:100], "damaged"),
        ("backbone/model.safetensors", lambda b: b[:100_000], "damaged"),
        ("backbone/config.json", None, "has no backbone/config.json"),
    ],
)
def test_damage_is_explained(small_model, name, damage, message, monkeypatch):
    monkeypatch.setenv("SPORTLENS_CACHE", "empty")  # A cached graph spares reading the weights.
    path = shutil.copytree(small_model, Path("model")) / name
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(sportlens.ModelError, match=message):
        sportlens.load("model").predict(draw("soccer", 0))
