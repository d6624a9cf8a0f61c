"""CUDA, from random weights: `pytest -m gpu`."""

from pathlib import Path

import numpy as np
import pytest
import torch
from resuming import resumes_to_the_same
from synthetic import draw
from synthetic_clips import draw_clips

import sportlens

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


def test_a_swin_b_step_at_the_papers_size_fits_its_stated_memory():
    draw_clips(Path("clips"), {"rise": 5, "fall": 5})
    Path("own.toml").write_text('based_on = "video-swin"\npretrained = false')
    torch.cuda.reset_peak_memory_stats()
    sportlens.train("clips", recipe="own.toml", epochs=1, device="cuda")
    assert torch.cuda.max_memory_allocated() < SWIN_B_GB * 1e9
