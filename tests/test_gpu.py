"""CUDA, from random weights: `pytest -m gpu`."""

import gc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from resuming import resumes_to_the_same
from synthetic import draw
from synthetic_clips import draw_clips

import sportlens
from sportlens.training.finetune.batches import BatchSource
from sportlens.training.finetune.classifier import TrainableClassifier
from sportlens.training.finetune.transfers import snapshot

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("no_stages_kept", "too_short_to_learn")]
SMALL = {"recipe": "scratch-no-aug", "backbone": "test_resnet", "image_size": 64, "batch_size": 8}
SWIN_B_GB = 8


def test_cuda_agrees_with_the_cpu(fields):
    sportlens.train(fields, "model", epochs=2, device="cuda", **SMALL)
    pictures = [draw(sport, "new") for sport in ("soccer", "tennis")]
    on_cpu, on_gpu = (sportlens.load("model", device=d).predict(pictures) for d in ("cpu", "cuda"))
    for one, other in zip(on_cpu, on_gpu, strict=True):
        assert other.scores == pytest.approx(one.scores, abs=0.02)


@pytest.mark.parametrize("kind", [torch.bfloat16, torch.float16], ids=str)
def test_mixed_precision_trains_and_resumes(fields, monkeypatch, kind):
    monkeypatch.setattr("sportlens.training.finetune.trainer.low_precision", lambda *_: kind)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    options = SMALL | {"epochs": 6, "device": "cuda"}
    losses = [e.training_loss for e in sportlens.train(fields, **options).history[0].epochs]
    assert np.isfinite(losses).all() and min(losses[1:]) < losses[0]
    assert resumes_to_the_same(monkeypatch, fields, tolerance=0.02, **options)


@contextmanager
def free_memory_of(gigabytes):
    """Take the rest of the card's memory, as another program would."""
    gc.collect()
    torch.cuda.empty_cache()
    spare = max(int(torch.cuda.mem_get_info()[0] - gigabytes * 1e9), 0)
    taken = torch.empty(spare, dtype=torch.uint8, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    yield taken


def train_swin_b():
    draw_clips(Path("clips"), {"rise": 5, "fall": 5})
    Path("own.toml").write_text('based_on = "video-swin"\npretrained = false')
    return sportlens.train("clips", recipe="own.toml", epochs=1, device="cuda")


@pytest.fixture
def fitted(monkeypatch):
    """The passes of each step."""
    found, fit = [], TrainableClassifier.training_passes
    monkeypatch.setattr(
        TrainableClassifier, "training_passes", lambda *a: found.append(fit(*a)) or found[-1]
    )
    return found


def test_a_swin_b_step_at_the_papers_size_fits_its_stated_memory(fitted):
    with free_memory_of(SWIN_B_GB) as taken:
        train_swin_b()
        assert torch.cuda.max_memory_allocated() - len(taken) < SWIN_B_GB * 1e9
    assert fitted[-1].checkpointing


def test_a_large_card_gets_large_passes_without_checkpointing(fitted):
    if torch.cuda.mem_get_info()[1] < 70e9:
        pytest.skip("it needs a card with 70 GB")
    train_swin_b()
    assert (fitted[-1].size(8) >= 4, fitted[-1].checkpointing) == (True, False)


def test_a_card_that_really_runs_out_gets_smaller_passes(fitted, monkeypatch):
    monkeypatch.setattr("sportlens.training.finetune.memory.USABLE_SHARE", 1000)
    with free_memory_of(SWIN_B_GB):
        epochs = train_swin_b().history[0].epochs
    assert (fitted[-1].size(8), fitted[-1].checkpointing) == (1, True)
    assert np.isfinite(epochs[-1].training_loss)


def test_a_snapshot_waits_for_the_card_and_is_then_its_own():
    card = torch.device("cuda")
    live = torch.zeros(64, 64, 64, 64, device=card).contiguous(memory_format=torch.channels_last)
    for _ in range(500):
        live += 1
    copy = snapshot({"weight": live}, card)["weight"]
    live += 1
    assert copy.is_contiguous() and copy.device.type == "cpu" and (copy == 500).all()


def test_no_batch_makes_the_processor_wait_for_the_card(fields, monkeypatch):
    loaded = BatchSource.loaded

    def strictly(*arguments):
        """The last batch is left out, since it reads the epoch's losses."""
        try:
            torch.cuda.set_sync_debug_mode("error")
            for left, batch in zip(
                range(len(arguments[3]), 0, -1), loaded(*arguments), strict=True
            ):
                torch.cuda.set_sync_debug_mode("error" if left > 1 else "default")
                yield batch
        finally:
            torch.cuda.set_sync_debug_mode("default")

    if not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("with float16, the gradient scaler has to wait")
    monkeypatch.setattr(BatchSource, "loaded", strictly)
    model = sportlens.train(fields, epochs=2, device="cuda", **SMALL | {"recipe": "scratch"})
    assert len(model.history[0].epochs) == 2
