"""Stops a training run after its first epoch, and compares what the second try gives."""

import numpy as np
import pytest

import sportlens
from sportlens.training.finetune.checkpoint import Checkpoint


def resumes_to_the_same(monkeypatch, data, tolerance=0, **options):
    whole, write = sportlens.train(data, **options), Checkpoint.write

    def stop(self, state):
        write(self, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "write", stop)
        sportlens.train(data, **options)
    resumed = sportlens.train(data, **options)
    losses = [[epoch.training_loss for epoch in m.history[-1].epochs] for m in (whole, resumed)]
    return np.allclose(*losses, rtol=tolerance, atol=0)
