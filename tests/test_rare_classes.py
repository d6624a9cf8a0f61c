"""Fine-tuning learns rare classes, and says so when it has not."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from resuming import resumes_to_the_same
from synthetic import draw_classes

import sportlens
from sportlens.networks.backbone import find_backbone
from sportlens.networks.with_torch.network import layout, out_of_memory_as
from sportlens.training.finetune.classifier import TrainableClassifier
from sportlens.training.finetune.trainer import Examples, StagePlan
from sportlens.training.finetune.validation import is_far_below, judged, monitored
from sportlens.training.recipe import load_recipe

pytestmark = pytest.mark.usefixtures("no_stages_kept")
LABELS = np.repeat([0, 1], [24, 2])


def recipe(step, top=""):
    head = 'backbone = "resnet18"\nimage_size = 48\nbatch_size = 4\n'
    Path("own.toml").write_text(f'{head}{top}\n[[stages]]\ndata = "target"\nsteps = [{{ {step} }}]')
    return "own.toml"


def test_an_epoch_is_judged_with_equal_classes_and_as_it_would_be_used():
    leaning = np.stack([np.where(LABELS, 1.0, 5.0), np.zeros(26)], axis=1)
    assert judged(leaning, LABELS, None)[1] == 0.5
    assert judged(leaning, LABELS, np.array([96, 6]))[1] == 1


def test_two_rare_samples_do_not_choose_the_best_epoch():
    step = load_recipe("video-swin").stages[-1].steps[-1]
    assert monitored(step, LABELS) == "training loss"
    assert monitored(step, np.repeat(range(7), 4)) == "top1"


def test_one_rare_sample_does_not_undo_a_step():
    assert not is_far_below(0.75, 1, LABELS)
    assert is_far_below(0.5, 1, LABELS)
    hundred = np.repeat(range(5), 20)
    assert [is_far_below(each, 0.9, hundred) for each in (0.87, 0.86)] == [False, True]


def test_a_batch_with_a_rare_sample_is_clipped_less(fields, monkeypatch, too_short_to_learn):
    limits = []
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda _, most: limits.append(most))
    own = recipe('layers = "head", learning_rate = 1e-3, epochs = 1, most_gradient = 5')
    sportlens.train(fields / "train", recipe=own, balance="balanced-loss")
    assert max(limits) > 2 * min(limits)
    assert np.mean(limits) == pytest.approx(5, rel=0.25)


def test_one_class_for_everything_is_a_failure_and_the_offset_prevents_it(run):
    """The classes are told apart by very little, since the head has barely begun to learn."""
    for split, counts in (("train", (40, 2)), ("val", (5, 5)), ("test", (5, 5))):
        draw_classes(Path("data", split), dict(zip(("soccer", "swimming"), counts, strict=True)))
    step = 'layers = "head", learning_rate = 1e-4, epochs = 4'
    failed = run("train", "data", "-o", "model", "--recipe", recipe(step), "--balance=none")
    assert (failed.status, Path("model").exists()) == (1, False)
    assert 'answers "soccer" for all 10 images' in failed.err
    model = sportlens.train("data", recipe="own.toml", balance="log-weight")
    assert model.evaluation.metrics.balanced_accuracy.value >= 0.8


def test_imbalance_fitting_from_scratch_ends_by_fine_tuning():
    examples, steps = Examples([], LABELS), load_recipe("scratch").stages[0].steps
    plan = StagePlan("target", ["a", "b"], examples, examples, "imbalance-fit", steps, "")
    assert [step.learning_rate for step, _ in plan.phased_steps(0)] == [0.01, 0.001]


def test_the_head_step_trains_vggs_fully_connected_layers():
    with torch.device("meta"):
        body = timm.create_model("vgg16", num_classes=0)
    network = TrainableClassifier(
        find_backbone("resnet18"), torch.device("cpu"), load_recipe("one-stage")
    ).network
    assert network.dense_layers() == []
    network.body = body
    assert [len(p) for p in network.dense_layers()[0].parameters()] == [4096] * 4


def test_mps_gets_a_plain_layout_and_its_lack_of_memory_is_recognised():
    assert layout(torch.device("mps")) == torch.contiguous_format
    with pytest.raises(sportlens.ModelError), out_of_memory_as(sportlens.ModelError("full")):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")
    with pytest.raises(RuntimeError), out_of_memory_as(sportlens.ModelError("full")):
        raise RuntimeError("something else")


def test_a_run_with_a_gradient_scaler_resumes_with_its_state(
    fields, monkeypatch, too_short_to_learn
):
    """float16 on the CPU stands in for a GPU that has no bfloat16."""
    monkeypatch.setattr(
        "sportlens.training.finetune.trainer.low_precision", lambda *_: torch.float16
    )
    own = recipe('layers = "head", learning_rate = 0.01, epochs = 3', "pretrained = false")
    assert resumes_to_the_same(monkeypatch, fields / "train", recipe=own, backbone="test_resnet")
