import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import TRAIN_COUNTS
from drawn import write_video
from synthetic import draw

import sportlens
from sportlens.training.finetune.teacher import read_pool
from sportlens.training.finetune.trainer import Trainer


def test_unlabelled_images_and_videos_teach_a_small_network(run, fields, monkeypatch):
    Path("pool/any name").mkdir(parents=True)
    for sport in TRAIN_COUNTS:
        for index in range(5):
            draw(sport, f"pool{index}").save(f"pool/any name/{sport}-{index}.jpg")
    write_video("pool/game.mp4", [draw("chess", f"video{index}") for index in range(6)], rate=1)
    shutil.copy(fields / "test/chess/000.jpg", "pool/leak.jpg")
    Path("pool/broken.mp4").write_text("no video")
    plans, run_stage = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda s, c: plans.append(s._plan) or run_stage(s, c))

    options = ["--recipe=distill", "--bridge=pool", "--image-size=96", "--batch-size=8"]
    result = run("train", fields, "-o", "model", "--epochs=4", "--format=jsonl", *options)
    assert all(part in result.err for part in ("broken.mp4", "leak.jpg"))
    assert result.rows[0]["balanced_accuracy"]["value"] > 0.8
    pool = plans[0]
    taught = {
        p: pool.classes[i] for p, i in zip(pool.train.sources, pool.train.labels, strict=True)
    }
    assert not any(path.name == "leak.jpg" for path in taught)
    assert [label for path, label in taught.items() if "frames" in path.parts] == ["chess"] * 6
    assert all(p.name.startswith(label) for p, label in taught.items() if "pool" in p.parts)

    picture = fields / "test/tennis/000.jpg"
    command = [sys.executable, "-X", "importtime", "-m", "sportlens", "predict", picture]
    done = subprocess.run([*command, "-mmodel", "--device=cpu"], capture_output=True, check=True)
    assert b" torch\n" not in done.stderr
    assert b"site-packages" not in Path("model/backbone/model.onnx").read_bytes()
    exact = sportlens.load("model", precision="fp32").predict(picture).scores
    assert sportlens.load("model").predict(picture).scores == pytest.approx(exact, abs=1e-3)
    sportlens.load("model").save("model", overwrite=True)
    assert Path("model/backbone/model.onnx").exists()


def test_broken_files_in_a_pool_are_named_for_what_they_are():
    write_video("pool/cut.mkv", [draw("chess", index) for index in range(40)], rate=1)
    Path("pool/cut.mkv").write_bytes(Path("pool/cut.mkv").read_bytes()[:1500])
    Path("pool/page.jpg").write_text("<html>")
    draw("chess", 0).save("pool/good.jpg")
    pool = read_pool(["pool"])
    causes = {Path(error.path).name: error.cause[:12] for error in pool.unreadable}
    assert (len(pool), causes) == (1, {"cut.mkv": "not a video ", "page.jpg": "not an image"})
