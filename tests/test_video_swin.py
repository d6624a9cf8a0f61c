"""The stroke paper's recipe, on a narrow Video Swin unless real weights are the point."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from rallies import figure
from rig import free_port, web_site
from safetensors.numpy import load_file
from synthetic_clips import draw_clips

import sportlens
from sportlens.evaluation.history import Epoch, best_epoch
from sportlens.networks.backbone import find_backbone
from sportlens.networks.with_torch import swin_weights
from sportlens.networks.with_torch.network import Network
from sportlens.networks.with_torch.video_swin import SIZES, architecture, build
from sportlens.training.balancing import phases
from sportlens.training.finetune.checkpoint import Checkpoint
from sportlens.training.finetune.erasing import distracted, feature_loss_sum
from sportlens.training.finetune.schedules import learning_rate
from sportlens.training.finetune.trainer import Trainer
from sportlens.training.recipe import BackgroundErasing, load_recipe

pytestmark = pytest.mark.usefixtures("no_stages_kept", "too_short_to_learn")
SMALL = {"backbone": "narrow.pth", "image_size": 32, "frames": 4, "batch_size": 4}
OPTIONS = [f"--{key.replace('_', '-')}={value}" for key, value in SMALL.items()]


@pytest.fixture(autouse=True)
def narrow(_own_folder):
    torch.manual_seed(0)
    network = build(architecture(32, [1, 1, 2, 1])).eval()
    torch.save(network.state_dict() | {"head.bias": torch.zeros(400)}, "narrow.pth")
    return network


def official(network, norm="norm"):
    """The same tensors under the names of the official code, or of MMAction2."""
    tensors = {"cls_head.fc_cls.bias": torch.zeros(600)}
    for key, tensor in network.state_dict().items():
        if found := re.match(r"features\.(\d)\.(.*)", key):
            stage, merges = divmod(int(found[1]), 2)
            key = f"layers.{stage}.{'downsample' if merges else 'blocks'}.{found[2]}"
        key = key.replace("mlp.0", "mlp.fc1").replace("mlp.3", "mlp.fc2")
        tensors["backbone." + re.sub("^norm", norm, key)] = tensor
    return tensors | {"backbone.layers.0.blocks.0.attn.relative_position_index": torch.zeros(1)}


def loads_as(name, network):
    loaded = Network(find_backbone(name)).body
    clip = torch.randn(1, 3, 4, 32, 32)
    return torch.equal(loaded(clip), network(clip))


class Trap:
    """As the logs in a training checkpoint are, but it would leave a mark if it were run."""

    def __reduce__(self):
        return open, ("ran", "w")


def test_the_papers_settings():
    recipe = load_recipe("video-swin")
    step = recipe.stages[-1].steps[-1]
    assert (recipe.backbone, recipe.frames, 224 / recipe.crop) == ("video-swin-b", 32, 256)
    assert (step.optimizer, step.epochs, step.monitor) == ("sgd", 30, "top1")
    assert (step.schedule, step.plateau_patience) == ("plateau", 1)
    assert (recipe.background_erasing.alpha, recipe.background_erasing.beta) == (1, 1)
    assert swin_weights.parse_name(recipe.backbone) == ("b", "kinetics600")
    with torch.device("meta"):
        networks = [build(architecture(*SIZES[size])) for size in "tsb"]
    assert [round(sum(p.numel() for p in n.parameters()) / 1e6) for n in networks] == [28, 50, 88]


def test_the_balanced_loss_of_equations_2_and_3():
    [phase] = phases("balanced-loss", np.repeat([0, 1, 3], [6, 3, 2]), 4, 0)
    assert phase.weights == pytest.approx([0.5, 1, 0, 1.5])


def test_erasing_lays_one_of_a_clips_own_frames_over_all_of_them():
    clips, settings = torch.rand(5, 6, 3, 2, 2), BackgroundErasing(most_share=1)
    share = np.random.default_rng(0).uniform()
    stills = (distracted(clips, settings, np.random.default_rng(0)) - (1 - share) * clips) / share
    matches = (stills[:, :, None] - clips[:, None]).abs().amax((3, 4, 5)) < 1e-5
    assert (matches.sum(2) == 1).all() and (matches == matches[:, :1]).all()
    assert len(set(matches[:, 0].int().argmax(1).tolist())) > 1
    steady = clips[:, :1].expand_as(clips)  # Only another clip's frame changes a still background.
    for frame_from, is_changed in (("own", False), ("another", True)):
        mixed = distracted(
            steady, BackgroundErasing(frame_from=frame_from), np.random.default_rng(0)
        )
        assert torch.allclose(mixed, steady) != is_changed
    assert feature_loss_sum(torch.zeros(2, 4), torch.tensor([[2.0, 0, 0, 0], [1, 1, 1, 1]])) == 2


def test_the_plateau_schedule_is_pytorchs():
    step = load_recipe("video-swin").stages[-1].steps[-1]
    optimizer = torch.optim.SGD([torch.zeros(1)], step.learning_rate)
    reference = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", patience=1)
    done = []
    for top1 in (0.3, 0.5, 0.5, 0.4, 0.6, 0.5, 0.7, 0.7, 0.7, 0.7):
        done.append(Epoch(0, 1000, 1, 1, len(done), top1, "top1"))
        reference.step(top1)
        assert learning_rate(step, 0.5, done) == pytest.approx(optimizer.param_groups[0]["lr"])
    assert learning_rate(step, 0.5, done) == pytest.approx(step.learning_rate / 100)
    assert best_epoch(done) == 6
    assert learning_rate(step, 0.5, [replace(e, images=100) for e in done]) == step.learning_rate


def test_official_mmaction2_and_torchvision_files_give_the_same_network(narrow):
    torch.save({"meta": {"epoch": 30}, "state_dict": official(narrow)}, "official.pth")
    logs = {"hub": Trap(), "mean": np.float64(1)}
    torch.save({"message_hub": logs, "state_dict": official(narrow, "norm3")}, "mmaction2.pth")
    assert all(loads_as(f"{name}.pth", narrow) for name in ("narrow", "official", "mmaction2"))
    assert not Path("ran").exists()


def test_weights_are_never_left_random(narrow):
    tensors = official(narrow)
    del tensors["backbone.layers.2.blocks.1.norm2.bias"]
    torch.save(tensors, "part.pth")
    torch.save({"conv1.weight": torch.zeros(1)}, "other.pth")
    torch.save(Trap(), "code.pth", _use_new_zipfile_serialization=False)
    Path("text.pth").write_text("<html>Not found</html>")
    problems = {
        "part.pth": r"lack features\.4\.1\.norm2\.bias",
        "other.pth": "does not hold",
        "code.pth": "without running code",
        "text.pth": "not a checkpoint",
        "absent.pth": "not a checkpoint file",
        "video-swin-t:kinetics600": "nor one of",
    }
    for name, problem in problems.items():
        with pytest.raises(sportlens.ModelError, match=f"{name}: .*{problem}"):
            find_backbone(name)
    assert not Path("ran").exists()


def test_published_weights_are_downloaded_checked_and_kept(narrow, monkeypatch):
    monkeypatch.setenv("SPORTLENS_CACHE", "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    content = Path("narrow.pth").read_bytes()
    good = f"swin-{hashlib.sha256(content).hexdigest()[:8]}.pth"
    for name in (good, "swin-00000000.pth"):
        Path(name).write_bytes(content)
    with web_site(".") as site:
        for name in ("absent.pth", "swin-00000000.pth", good):
            address = f"{site}/{name}"
            monkeypatch.setitem(swin_weights.SOURCES["t"], "kinetics400", address)
            if name != good:
                with pytest.raises(sportlens.ModelError, match="video-swin-t:imagenet"):
                    find_backbone("video-swin-t")
        find_backbone("video-swin-t")
    assert loads_as("video-swin-t", narrow)


def test_an_inflated_swin_sees_a_still_as_the_image_network_does():
    network = Network(find_backbone("video-swin-t:imagenet"))
    name = swin_weights.SOURCES["t"]["imagenet"].removeprefix("timm/")
    flat = timm.create_model(name, pretrained=True, num_classes=0).eval()
    picture = torch.randn(1, 3, 224, 224)
    with torch.no_grad():
        features = network.body(picture[:, :, None].repeat(1, 1, 4, 1, 1))
        torch.testing.assert_close(features, flat(picture), atol=1e-3, rtol=0)


def test_training_crops_at_random_and_never_mirrors(moves, monkeypatch):
    seen, backward = [], Trainer._backward
    monkeypatch.setattr(
        Trainer, "_backward", lambda s, *a: seen.append(a[0].pixels) or backward(s, *a)
    )
    Path("own.toml").write_text(
        'based_on = "video-swin"\naugmentation = { flip_horizontal = true }'
    )
    paths = [moves / "train" / name / "000.mp4" for name in ("rise", "fall")]
    samples = [sportlens.Sample(path, path.parent.name) for path in paths]
    model = sportlens.train(samples, recipe="own.toml", epochs=4, **SMALL)
    size = model.parts.backbone.info.preprocessing
    whole = size.model_copy(update={"width": 37, "height": 37, "crop": 1})
    crops = {
        whole.pixels(path)[:, y : y + 32, x : x + 32].tobytes(): (x, y)
        for path in paths
        for x, y in np.ndindex(6, 6)
    }
    places = {crops[c.movedim(1, -1).round().byte().numpy().tobytes()] for c in torch.cat(seen)}
    assert len(places) > 3 and crops[size.pixels(paths[0]).tobytes()] == (2, 2)


def test_the_saved_model_answers_as_the_trained_one_did(moves):
    Path("data").mkdir()
    Path("data/train").symlink_to(moves / "train")
    Path("data/val").symlink_to(moves / "test")
    draw_clips(Path("data/test"), {"grow": 1, "rise": 1})
    model = sportlens.train("data", "model", recipe="video-swin", epochs=1, **SMALL)
    assert "Not learnt, for lack of training clips: grow" in Path("model.report.html").read_text()
    checked = model._trained.checked
    answers = sportlens.load("model").predict([s.path for s in checked.data.samples])
    scores = [[answer.scores[name] for name in model.classes] for answer in answers]
    np.testing.assert_allclose(scores, checked.answers.scores, atol=1e-3)
    assert load_file("model/head.safetensors")["hidden_weight"].shape == (512, 256)


def test_accumulating_and_checkpointing_change_nothing_but_memory(moves, monkeypatch):
    """Stochastic depth, dropout and background erasing are all on. The last run is fitted."""
    monkeypatch.setattr("sportlens.training.finetune.memory.SHARED_MEMORY_BYTES", 1)
    results = []
    for given in ("micro_batch = 4\ngradient_checkpointing = false", "micro_batch = 3", ""):
        Path("own.toml").write_text(f'based_on = "video-swin"\n{given}')
        model = sportlens.train(
            moves / "train", recipe="own.toml", epochs=1, precision="fp32", **SMALL
        )
        results.append(dict(model.parts.backbone.tensors()))
    start = dict(find_backbone("narrow.pth").tensors())
    key = "features.0.0.attn.qkv.weight"
    moved = np.abs(results[0][key] - start[key]).max()
    assert all(np.abs(results[0][key] - other[key]).max() < moved / 100 for other in results[1:])


def test_a_run_with_a_bridge_resumes_to_the_same_model(moves, monkeypatch):
    draw_clips(Path("bridge"), {"grow": 3, "rise": 3})
    options = {"recipe": "video-swin", "bridge": "bridge", "epochs": 2, "micro_batch": 4} | SMALL
    whole = sportlens.train(moves / "train", **options)
    write = Checkpoint.write

    def stop(self, state):
        write(self, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "write", stop)
        sportlens.train(moves / "train", **options)
    resumed = sportlens.train(moves / "train", **options)
    assert [stage.name for stage in resumed.history] == ["bridge 1", "target"]
    assert resumed.parts.backbone.info.digest == whole.parts.backbone.info.digest


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_train_it_under_torchrun(moves):
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    for name in ("rise", "fall"):
        shutil.copytree(moves / "train" / name, f"few/{name}")
    train = ["train", "few", "-o", "model", "--recipe=video-swin", "--epochs=1", *OPTIONS]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, "-m", "sportlens", *train]
    subprocess.run(command, check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, timeout=400)
    model = sportlens.load("model")
    assert model.takes_clips
    assert model.parts.backbone.info.digest != find_backbone("narrow.pth").info.digest


def test_compare_runs_the_papers_three(run, moves):
    options = [*OPTIONS, "--micro-batch=4", "--epochs=1", "--seeds=1", "--format=jsonl"]
    rows = run("compare", moves, *options).rows
    assert [(row["recipe"], row["balance"]) for row in rows] == [
        ("video-swin-plain", "none"),
        ("video-swin-balanced", "balanced-loss"),
        ("video-swin", "balanced-loss"),
    ]
    maps = [load_file(path)["features"] for path in Path("comparison/runs").iterdir()]
    assert len({each.tobytes() for each in maps}) == 3


@pytest.mark.parametrize(
    "options", [{"recipe": "one-stage", "backbone": "resnet18", "epochs": 1}, {"recipe": "default"}]
)
def test_an_image_network_and_a_frozen_video_swin_take_clips_too(moves, options):
    sportlens.train(moves / "train", **SMALL | options).save("model")
    answer = sportlens.load("model").predict(moves / "test/rise/000.mp4")
    assert sum(answer.scores.values()) == pytest.approx(1) and len(answer.scores) == 4


def test_close_ups_follow_the_athlete_in_training_predicting_and_the_export(moves, monkeypatch):
    """The athlete stands on a white square, right of the middle."""
    track = figure("near", [], 2, 0)
    track = replace(track, joints=track.joints + np.float32([0.5, -0.25]))
    monkeypatch.setattr("sportlens.clip_features.close_ups.clip_athletes", lambda *_: [track])
    monkeypatch.setenv("SPORTLENS_CACHE", "cache")
    options = {"recipe": "video-swin-plain", "epochs": 1, "close_up": True}
    sportlens.train(moves / "train", **SMALL | options).save("model")
    model, clip = sportlens.load("model"), np.zeros((8, 100, 200, 3), np.uint8)
    clip[:, 25:75, 125:175] = 255
    assert (
        model.encoder.prepare(clip).min()
        == sportlens.onnx_inputs(model, clip)["pixels"].min()
        == 255
    )
    other = np.where(clip, clip, 90)
    assert model.predict(clip).scores == model.predict(other).scores
    monkeypatch.setattr("sportlens.clip_features.close_ups.clip_athletes", lambda *_: [])
    assert model.encoder.prepare(clip).min() == 0
