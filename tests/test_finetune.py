"""Recipes with stages, on a real ResNet-18 or a tiny ResNet, at a small size."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import wait
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch
from conftest import SMALL_BACKBONE
from drawn import tiny_backbone
from PIL import Image, ImageOps
from rig import free_port
from safetensors.numpy import load_file
from small_runs import forget_stages, own_recipe, same, tiny, weights
from synthetic import draw, draw_classes

import sportlens
from sportlens.core.options import Balance
from sportlens.evaluation.history import best_epoch, kept_epoch
from sportlens.jobs.features import deciding_features
from sportlens.networks.backbone import find_backbone
from sportlens.training.finetune import checkpoint
from sportlens.training.finetune.classifier import TrainableClassifier
from sportlens.training.finetune.trainer import Trainer
from sportlens.training.recipe import load_recipe

pytestmark = pytest.mark.usefixtures("no_stages_kept", "too_short_to_learn")
RESNET = {"backbone": SMALL_BACKBONE}


def small():
    return ["--backbone", tiny(), "--image-size", "48", "--batch-size", "8"]


def train(data, output=None, recipe="one-stage", epochs=1, **options):
    """Train a tiny network, unless the test needs learnt features and asks for `RESNET`."""
    options = {"backbone": tiny(), "image_size": 48, "batch_size": 8} | options
    model = sportlens.train(data, recipe=recipe, epochs=epochs, **options)
    if output:
        model.save(output)
    return model


@pytest.fixture
def shown(monkeypatch):
    """The files that each stage trains or validates on."""
    files, run = {}, Trainer.run

    def watching(self, saved):
        files[self._plan.name] = self._plan.train.sources + self._plan.validation.sources
        return run(self, saved)

    monkeypatch.setattr(Trainer, "run", watching)
    return files


def test_the_head_step_changes_no_backbone_tensor_and_the_full_step_does(fields):
    start = load_file(find_backbone(SMALL_BACKBONE).folder / "model.safetensors")
    train(fields, "head", own_recipe('layers = "head", learning_rate = 0.01, epochs = 1'), **RESNET)
    train(fields, "all", **RESNET)
    assert "bn1.running_mean" in weights("head")
    assert same(weights("head"), start)
    for name in ("conv1.weight", "bn1.running_mean"):
        assert not np.array_equal(weights("all")[name], start[name])


def test_a_transfer_recipe_learns_and_reports_its_curves(run, fields):
    arguments = ["--recipe", "one-stage", "--epochs", 6, "--format", "jsonl", *small()]
    arguments += ["--backbone", SMALL_BACKBONE, "--image-size", 96]
    result = run("train", fields, "-o", "model", *arguments)
    assert (
        result.rows[0]["balanced_accuracy"]
        == run("evaluate", "model", fields, "--format", "jsonl").rows[0]["balanced_accuracy"]
    )
    assert result.rows[0]["balanced_accuracy"]["value"] > 0.7
    assert "step 2 (all), epoch 6/6" in result.err
    assert "Training curves" in Path("model.report.html").read_text()


def test_a_step_stops_early_and_keeps_its_best_weights(own_fields):
    # These validation labels are swapped, so learning can only make their loss worse.
    draw_classes(own_fields / "swap", {"soccer": 3, "tennis": 3})
    (own_fields / "val").mkdir()
    (own_fields / "swap/soccer").rename(own_fields / "val/tennis")
    (own_fields / "swap/tennis").rename(own_fields / "val/soccer")
    recipe = own_recipe('layers = "all", learning_rate = 0.01, epochs = 30, patience = 2')
    epochs = train(own_fields, "long", recipe, epochs=None).history[0].epochs
    assert len(epochs) == best_epoch(epochs) + 3 < 30
    train(own_fields, "short", recipe, epochs=best_epoch(epochs) + 1)
    assert same(weights("long"), weights("short"))


SOUND = 'layers = "head", learning_rate = 0.01, epochs = 3'
RUINOUS = 'layers = "all", optimizer = "adamw", learning_rate = 0.1, epochs = 2'


@pytest.fixture
def validated(tmp_path):
    for split, count in (("train", 8), ("val", 10)):
        draw_classes(tmp_path / "data" / split, dict.fromkeys(("soccer", "chess", "tennis"), count))
    return tmp_path / "data"


def is_same_model(one, other):
    scores = [sportlens.load(folder).predict(draw("chess", 0)).scores for folder in (one, other)]
    return same(weights(one), weights(other)) and scores[0] == scores[1]


@pytest.mark.parametrize("stop_after", [3, 4])
def test_a_step_that_ruins_the_network_is_undone_also_after_a_stop(
    validated, monkeypatch, stop_after
):
    train(validated, "sound", own_recipe(SOUND), epochs=None, **RESNET)
    forget_stages()
    recipe, write = own_recipe(SOUND, RUINOUS), checkpoint.Checkpoint.write

    def stopping(self, state):
        write(self, state)
        if len(state.position.epochs) == stop_after:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoint, "write", stopping)
    with pytest.raises(KeyboardInterrupt):
        train(validated, None, recipe, epochs=None, **RESNET)
    train(validated, "model", recipe, epochs=None, report="r.html", **RESNET)
    assert is_same_model("model", "sound")
    assert "Step 2 of the target stage was undone" in Path("r.html").read_text()


def test_a_stage_that_ruins_the_one_before_is_undone(validated, tmp_path):
    bridge = draw_classes(tmp_path / "bridge", dict.fromkeys(("soccer", "chess", "tennis"), 10))
    top = f'[[stages]]\ndata = "bridge"\nsteps = [{{ {SOUND} }}]'
    recipe = own_recipe(RUINOUS, top=top)
    model = train(validated, "model", recipe, epochs=None, bridge=bridge, **RESNET)
    assert kept_epoch(model.history[-1].epochs) is None
    assert model.evaluation.metrics.balanced_accuracy.value > 0.8
    assert "Step 1 of the target stage was undone" in " ".join(model.evaluation.notes)


def test_small_losses_do_not_add_up_over_the_steps(validated, monkeypatch):
    figures = iter([(1, 0.9), (1, 0.82), (1, 0.74), (1, 0.6), (2, 0.85)])
    monkeypatch.setattr(Trainer, "_validate", lambda _: next(figures))
    steps = [f'layers = "head", learning_rate = 0.01, epochs = {n}' for n in (1, 1, 1, 2)]
    epochs = train(validated, None, own_recipe(*steps), epochs=None).history[0].epochs
    assert [kept_epoch([e for e in epochs if e.step == n]) for n in range(4)] == [0, 0, None, 1]


def test_weight_does_not_blow_up_on_a_long_tail(tmp_path):
    draw_classes(tmp_path / "data/train", {"soccer": 60, "tennis": 2, "chess": 1})
    draw_classes(tmp_path / "data/val", dict.fromkeys(("soccer", "chess", "tennis"), 5))
    epochs = train(tmp_path / "data", balance="weight", epochs=2, **RESNET).history[0].epochs
    assert max(epoch.validation_loss for epoch in epochs) < np.log(3)


@pytest.mark.parametrize("balance", get_args(Balance))
def test_every_balancing_method_in_both_kinds_of_recipe(balance, own_fields):
    draw_classes(own_fields / "val", {"soccer": 3, "tennis": 3})
    images = [epoch.images for epoch in train(own_fields, balance=balance).history[0].epochs]
    expected = {"oversample": [64, 64], "undersample": [4, 4], "imbalance-fit": [4, 4, 29]}
    assert images == expected.get(balance, [29, 29])
    frozen = sportlens.train(own_fields, balance=balance, image_size=96, **RESNET)
    assert frozen.evaluation.metrics.accuracy.value > 0.7


def test_class_weights_act_in_batches_of_one(fields):
    recipe = own_recipe('layers = "head", learning_rate = 1e-9, epochs = 1')
    runs = [train(fields, None, recipe, batch_size=1, balance=b) for b in ("none", "weight")]
    plain, weighted = (model.history[0].epochs[0].training_loss for model in runs)
    assert weighted > 1.5 * plain


def test_scratch_needs_no_download_and_the_seed_decides(fields, monkeypatch):
    monkeypatch.setattr("sportlens.networks.backbone.fetch", None)
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        model = train(fields, name, "scratch", backbone="test_resnet", seed=seed)
    train(fields, "plain", "scratch-no-aug", backbone="test_resnet")
    assert same(weights("a"), weights("b"))
    assert not any(same(weights("a"), weights(other)) for other in ("c", "plain"))
    picture = draw("chess", 0)
    assert sportlens.load("c").predict(picture).scores == pytest.approx(
        model.predict(picture).scores
    )


@pytest.mark.parametrize("architecture", ["ViTForImageClassification", "CLIPModel", "SiglipModel"])
def test_hugging_face_backbones_come_back_as_they_were_trained(architecture, fields):
    model = train(fields / "train", "model", backbone=tiny_backbone(architecture), image_size=None)
    held_out = model.evaluation
    loaded = deciding_features(sportlens.load("model"), held_out.data)
    np.testing.assert_allclose(loaded, held_out.features, atol=1e-4)


def test_head_rows_carry_over_by_name():
    classifier = TrainableClassifier(
        find_backbone(SMALL_BACKBONE), torch.device("cpu"), load_recipe("one-stage")
    )
    classifier.set_classes(["golf", "Ice_Hockey", "tennis"])
    before = classifier.head.weight.clone()
    classifier.set_classes(["ice hockey", "judo", "golf"])
    assert torch.equal(classifier.head.weight[[0, 2]], before[[1, 0]])
    assert not any(torch.equal(classifier.head.weight[1], row) for row in before)


def test_bridges_chain_and_are_reused_for_another_target(run, fields, tmp_path):
    first = draw_classes(tmp_path / "first", {"swimming": 5, "basketball": 5})
    second = draw_classes(tmp_path / "second", {"soccer": 5, "basketball": 5, "tennis": 5})
    other = draw_classes(tmp_path / "other", {"chess": 4, "swimming": 4})
    options = ["--recipe=two-stage", "--bridge", first, "--bridge", second, "--epochs=1", *small()]
    fresh = run("train", fields, "-o", "a", *options).err
    assert all(f"{stage}, step 2" in fresh for stage in ("bridge 1", "bridge 2", "target"))
    again = run("train", other, "-o", "b", "--balance=undersample", *options).err
    assert again.count("reusing the finished stage") == 2
    assert "bridge 2, step" not in again

    draw("soccer", "new").save(second / "soccer/new.jpg")
    assert run("train", other, "-o", "c", *options).err.count("reusing") == 1

    (second / "soccer/new.jpg").unlink()
    forget_stages()
    run("train", other, "-o", "d", "--balance=undersample", *options)
    assert same(weights("b"), weights("d"))


def test_a_bridge_cannot_leak_validation_or_test_images(own_fields, tmp_path, shown):
    draw_classes(own_fields / "val", {"soccer": 3, "tennis": 3})
    bridge = draw_classes(tmp_path / "bridge", {"soccer": 5, "tennis": 5})
    shutil.copy(own_fields / "test/soccer/000.jpg", bridge / "soccer/leak-1.jpg")
    Image.open(own_fields / "val/tennis/000.jpg").reduce(2).save(bridge / "tennis/leak-2.jpg")
    ImageOps.mirror(Image.open(own_fields / "test/chess/001.jpg")).save(
        bridge / "tennis/leak-3.png"
    )
    model = train(own_fields, recipe="two-stage", bridge=bridge)
    assert sorted(shown["bridge 1"]) == sorted(bridge.glob("*/0*"))
    assert "Left out 3 images" in model.evaluation.notes[0]


def test_nor_the_validation_images_that_were_held_out_of_train(fields, shown):
    model = train(fields / "train", recipe="two-stage", bridge=fields / "train")
    held_out = {sample.path for sample in model.evaluation.data.samples}
    assert held_out
    assert not held_out & set(shown["bridge 1"])


@pytest.mark.parametrize(
    "arguments",
    [["--recipe=two-stage"], ["--bridge=x"], ["--recipe=nope"], ["--epochs=0"], ["--batch-size=0"]],
)
def test_wrong_recipes_and_options_exit_with_2(run, arguments):
    assert run("train", "data", "-o", "model", *arguments).status == 2


def command(fields, output):
    recipe = own_recipe(
        'layers = "head", learning_rate = 0.01, epochs = 2',
        'layers="all", optimizer="adamw", schedule="cosine", learning_rate=1e-3, epochs=12',
        top="pretrained = false\n[augmentation]\nrotation_degrees = 20",
    )
    arguments = ["train", str(fields), "-o", output, "--recipe", recipe, *small()]
    return [sys.executable, "-m", "sportlens", *arguments]


# A kill loses what the writer has not yet stored. So this run holds still until it has caught up.
HOLDING = """
import sys, time
from sportlens.cli import main
from sportlens.training.finetune.checkpoint import Checkpoint
write = Checkpoint.write
def holding(self, state):
    write(self, state)
    if len(state.position.epochs) == 4:
        self._writer.shutdown()
        print("step 2 (all), epoch 2", file=sys.stderr, flush=True)
        time.sleep(240)
Checkpoint.write = holding
main()
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_stopped_run_resumes_to_the_same_model(run, fields, stop):
    # A shell's background job ignores Ctrl-C, and the child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    start = ["-c", HOLDING] if stop == signal.SIGKILL else ["-m", "sportlens"]
    arguments = [sys.executable, *start, *command(fields, "model")[3:]]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "step 2 (all), epoch 2" in line)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert not Path("model").exists()
    resumed = run(*command(fields, "model")[3:])
    assert "resuming after epoch" in resumed.err
    assert "epoch 1/" not in resumed.err
    assert "epoch 2/" not in resumed.err
    assert "resuming" not in run(*command(fields, "whole")[3:]).err
    assert same(weights("model"), weights("whole"))


def test_a_full_disk_leaves_the_last_checkpoint_whole(run, fields, monkeypatch):
    writes, save, write = [], checkpoint.save, checkpoint.Checkpoint.write

    def filling(tensors):
        writes.append(1)
        if len(writes) >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return save(tensors)

    def at_once(self, state):
        write(self, state)
        wait(self._writes)

    monkeypatch.setattr(checkpoint, "save", filling)
    monkeypatch.setattr(checkpoint, "LONGEST_REST_S", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "write", at_once)
    failed = run(*command(fields, "model")[3:])
    assert (failed.status, "No space left" in failed.err) == (1, True)
    monkeypatch.setattr(checkpoint, "save", save)
    assert "resuming after epoch 2" in run(*command(fields, "model")[3:]).err


def test_a_diverging_loss_stops_with_advice(run, fields):
    steps = [f'layers = "all", learning_rate = {rate}, epochs = 2' for rate in ("1e-3", "1e9")]
    for start in ("step 1 (all)", "resuming after epoch"):
        result = run("train", fields, "-o", "model", "--recipe", own_recipe(*steps), *small())
        assert (result.status, Path("model").exists()) == (1, False)
        assert all(part in result.err for part in (start, "diverged", "learning_rate"))


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_train_as_one_does(run):
    # A ViT has no batch norm, so sharing a batch out changes nothing but rounding.
    fields = draw_classes(Path("few"), {"soccer": 9, "tennis": 5})
    recipe = own_recipe(
        'layers = "all", learning_rate = 0.01, epochs = 2', top="balance = 'weight'"
    )
    options = ["--recipe", recipe, "--backbone", tiny("test_vit"), "--batch-size=7"]
    options.append("--precision=fp32")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launch = [sys.executable, *torchrun, f"--master-port={free_port()}", "-m", "sportlens"]
    done = subprocess.run(
        [*launch, "train", fields, "-o", "two", "--device=cpu", "--format=jsonl", *options],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=240,
        check=False,
    )
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 1), done.stderr
    run("train", fields, "-o", "one", "--device=cpu", *options)
    assert not same(weights("one"), load_file(Path(tiny("test_vit"), "model.safetensors")))
    for name, tensor in weights("one").items():
        np.testing.assert_allclose(weights("two")[name], tensor, atol=1e-4)


def test_all_layers_train_in_batches_of_one(fields):
    epochs = train(fields, batch_size=1, image_size=32).history[0].epochs
    assert [epoch.step for epoch in epochs if np.isfinite(epoch.training_loss)] == [0, 1]


def test_copies_of_validation_images_are_not_test_images(own_fields):
    draw_classes(own_fields / "val", {"soccer": 3, "tennis": 3})
    shutil.copy(own_fields / "val/soccer/000.jpg", own_fields / "test/soccer/again.jpg")
    assert train(own_fields).evaluation.metrics.images == 16


def test_training_on_a_bridge_as_a_target_keeps_its_stage(run, fields, tmp_path):
    bridge = draw_classes(tmp_path / "bridge", {"swimming": 5, "basketball": 5})
    arguments = ["--recipe=two-stage", "--bridge", bridge, "--epochs=1", *small()]
    run("train", fields, "-o", "a", *arguments)
    train(bridge)
    assert "reusing" in run("train", fields, "-o", "b", *arguments).err
