"""Fitting passes and gradient checkpointing to the memory, and running out of it all the same."""

import numpy as np
import pytest
import torch
from drawn import tiny_backbone
from small_runs import own_recipe, same, tiny

import sportlens
from sportlens.networks.backbone import find_backbone
from sportlens.networks.with_torch.network import Network
from sportlens.training.finetune import memory
from sportlens.training.finetune.checkpoint import Checkpoint
from sportlens.training.finetune.memory import Footprint, Passes, measure
from sportlens.training.recipe import load_recipe

pytestmark = pytest.mark.usefixtures("no_stages_kept", "too_short_to_learn")
SWIN_B = Footprint(kept=11.2e9, working=1.9e9)  # at the paper's size, with background erasing
HEAD = 'layers = "head", learning_rate = 0.01, epochs = 1'
ALL = 'layers = "all", learning_rate = 0.01, epochs = 2'


def options(top="", backbone=None):
    recipe = own_recipe(HEAD, ALL, top=top)
    sizes = {"batch_size": 8} | ({} if backbone else {"image_size": 32})
    return {"recipe": recipe, "backbone": backbone or tiny(), "precision": "fp32", **sizes}


def tensors(model):
    return dict(model.parts.backbone.tensors())


def limit_memory(monkeypatch, most, with_checkpointing=None, after=0):
    """From call `after`, the network runs out of memory at the end of a pass of over `most`."""
    forward, save_memory, sizes, saving = Network.forward, Network.save_memory, [], [False]

    def limited(self, pixels):
        features = forward(self, pixels)
        sizes.append(len(pixels))
        if len(sizes) > after and len(pixels) > ((saving[-1] and with_checkpointing) or most):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return features

    monkeypatch.setattr(Network, "forward", limited)
    monkeypatch.setattr(
        Network, "save_memory", lambda self, on=True: saving.append(on) or save_memory(self, on)
    )
    return sizes


@pytest.mark.parametrize(
    ("gigabytes", "given", "expected"),
    [
        (125, {}, (8, False)),
        (73, {}, (4, False)),
        (20, {}, (1, False)),
        (10, {}, (2, True)),
        (-1, {}, (1, True)),
        (73, {"micro_batch": 3}, (3, False)),
        (73, {"micro_batch": 100}, (8, True)),
        (73, {"checkpointing": True}, (8, True)),
        (4, {"checkpointing": False}, (1, False)),
        (4, {"micro_batch": 8, "checkpointing": False}, (8, False)),
        (125, {"prefers_whole": True}, (8, False)),
        (20, {"prefers_whole": True}, (8, True)),
    ],
)
def test_the_largest_pass_that_fits_is_chosen_and_given_values_stay(gigabytes, given, expected):
    given = {"micro_batch": None, "checkpointing": None} | given
    passes = Passes(Network(find_backbone(tiny())), SWIN_B, gigabytes * 1e9, 8, **given)
    assert (passes.size(8), passes.checkpointing) == expected


def test_a_sample_is_measured_without_the_weights():
    network = Network(find_backbone(tiny()))
    small, large = (measure(network, torch.zeros(1, 3, side, side), None) for side in (64, 128))
    assert (large.kept / small.kept, large.working / small.working) == pytest.approx((4, 4), 0.02)
    halved = measure(network, torch.zeros(1, 3, 64, 64), torch.bfloat16)
    assert halved.kept / small.kept == pytest.approx(0.5, abs=0.1)


def test_shipped_recipes_leave_both_to_the_fit_and_keep_the_names_of_their_runs():
    for recipe in map(load_recipe, ("video-swin", "one-stage")):
        recipe = recipe.with_options(epochs=1)
        assert (recipe.micro_batch, recipe.gradient_checkpointing) == (None, None)
        assert '"micro_batch":null,"gradient_checkpointing":false' in recipe.model_dump_json()


def test_batch_norm_keeps_whole_batches_in_little_memory(run, fields, monkeypatch):
    roomy = sportlens.train(fields, **options())
    monkeypatch.setattr(memory, "SHARED_MEMORY_BYTES", 1)
    arguments = [f"--{key.replace('_', '-')}={value}" for key, value in options().items()]
    shown = run("train", fields, "-o", "model", *arguments).err
    assert "step 1 has 1 sample in each pass\n" in shown
    assert "step 2 has 8 samples in each pass, with gradient checkpointing" in shown
    for name, tensor in tensors(sportlens.load("model")).items():
        np.testing.assert_allclose(tensor, tensors(roomy)[name], atol=1e-3)


def test_a_failed_pass_leaves_no_trace_in_batch_norm(fields, monkeypatch):
    chosen = options() | {"recipe": own_recipe(ALL)}
    roomy = sportlens.train(fields, **chosen)
    sizes = limit_memory(monkeypatch, 4, with_checkpointing=100, after=3)
    tight = sportlens.train(fields, **chosen)
    assert sizes[2:5] == [8, 8, 8]
    assert same(tensors(tight), tensors(roomy))
    assert not any("batch norm" in note for note in tight.evaluation.notes)


def test_a_split_batch_norm_is_noted_also_after_resuming_with_more_memory(fields, monkeypatch):
    chosen, write = options() | {"recipe": own_recipe(ALL)}, Checkpoint.write

    def stop(self, state):
        write(self, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        limit_memory(patch, 4)
        patch.setattr(Checkpoint, "write", stop)
        sportlens.train(fields, **chosen)
    notes = sportlens.train(fields, **chosen).evaluation.notes
    assert sum("batch norm learnt from parts" in note for note in notes) == 1


def test_dropout_is_the_same_in_passes_of_any_size(fields, monkeypatch):
    backbone = tiny_backbone("Dinov2Model")
    chosen = options("head = { hidden = 16, dropout = 0.5 }", backbone)
    roomy = sportlens.train(fields, **chosen)
    sizes = limit_memory(monkeypatch, 2, after=8)
    tight = sportlens.train(fields, **chosen)
    assert max(sizes[:8]) == 8 and max(sizes[-8:]) == 2
    losses = [[e.training_loss for e in model.history[0].epochs] for model in (roomy, tight)]
    np.testing.assert_allclose(*losses, rtol=1e-4)
    for name, tensor in tensors(tight).items():
        np.testing.assert_allclose(tensor, tensors(roomy)[name], atol=1e-5)


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_checkpointing_can_be_switched_off_again(library):
    name = tiny() if library == "timm" else tiny_backbone("Dinov2Model")
    network, counts = Network(find_backbone(name)).train(), []
    for on in (False, True, False):
        network.save_memory(on)
        with torch.autograd.graph.saved_tensors_hooks((saved := []).append, id):
            network(torch.zeros(2, 3, 32, 32))
        counts.append(len(saved))
    assert counts[0] == counts[2] > counts[1]


@pytest.mark.parametrize(("top", "most"), [("micro_batch = 4", 2), ("", 0)])
def test_what_cannot_be_made_to_fit_is_a_clear_error(fields, monkeypatch, top, most):
    chosen = options(top)
    sizes = limit_memory(monkeypatch, most, after=2)
    with pytest.raises(sportlens.TrainingError, match=r"out of memory.*--micro-batch"):
        sportlens.train(fields, **chosen)
    assert sizes[2:] == ([4] if top else [8, 4, 3, 2, 1])
