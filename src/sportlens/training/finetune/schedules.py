"""Computes the learning rate from a step's finished epochs, so resuming needs no other state."""

import math
from collections.abc import Sequence

from sportlens.evaluation.history import Epoch
from sportlens.training.recipe import TrainingStep

WARM_UP = 0.1  # the share of a cosine schedule in which the rate rises
PLATEAU_FACTOR = 0.1


def learning_rate(step: TrainingStep, place: float, done: Sequence[Epoch] = ()) -> float:
    """Return the rate at `place`, from 0 to 1, in a step whose earlier epochs are `done`."""
    if step.schedule == "cosine":
        return step.learning_rate * min(place / WARM_UP, (1 + math.cos(math.pi * place)) / 2)
    return step.learning_rate * PLATEAU_FACTOR ** _plateaus(step, done)


def _plateaus(step: TrainingStep, done: Sequence[Epoch]) -> int:
    """Count the plateaus so far, as PyTorch's `ReduceLROnPlateau` does.

    An epoch of a small set is too short to tell by, so a plateau also lasts `plateau_samples`.
    """
    best, waited, count = (math.inf, math.inf), 0, 0
    for epoch in done if step.schedule == "plateau" else ():
        if epoch.validation_loss is None:
            break
        best, waited = (epoch.rank, 0) if epoch.rank < best else (best, waited + 1)
        if waited > step.plateau_patience and waited * epoch.images >= step.plateau_samples:
            waited, count = 0, count + 1
    return count
