"""Judges an epoch by its logits for the validation samples."""

import numpy as np

from sportlens.core.arrays import Floats, Ints, log_softmax
from sportlens.evaluation.history import Monitor
from sportlens.training.calibration import rare_class_offsets, sample_weights
from sportlens.training.recipe import TrainingStep

LEAST_FOR_TOP1 = 20  # samples of equal weight
SETBACK_SAMPLES = 3  # an accuracy may fall by this many validation samples, as luck can do that
SETBACK_LIMITS = (0.03, 0.3)  # the least and the most that this allowance comes to


def monitored(step: TrainingStep, labels: Ints) -> Monitor:
    """Choose the figure that a step goes by, given the validation samples' labels.

    Where two rare samples decide half of the top-1 accuracy, it picks an epoch by luck, often one
    that has learnt nothing yet.
    """
    is_steady = len(labels) == 0 or _effective_size(labels) >= LEAST_FOR_TOP1
    return step.monitor if is_steady or step.monitor == "loss" else "training loss"


def is_far_below(accuracy: float | None, earlier: float, labels: Ints) -> bool:
    """Tell whether an accuracy fell from an earlier one on the same samples, and not by luck."""
    if accuracy is None:
        return False
    allowance = float(np.clip(SETBACK_SAMPLES / _effective_size(labels), *SETBACK_LIMITS))
    return round(earlier - accuracy - allowance, 6) > 0


def _effective_size(labels: Ints) -> float:
    """Count the samples of equal weight that would give as steady an accuracy as these do."""
    sizes = np.unique(labels, return_counts=True)[1]
    return float(len(sizes) ** 2 / (1 / sizes).sum())


def judged(logits: Floats, labels: Ints, counts: Ints | None) -> tuple[float, float]:
    """Give the loss and the top-1 accuracy, with the classes counting equally.

    Plain top-1 would reward giving the largest class to everything. With the training set's
    `counts`, the epoch is judged as it would be used, which is with an offset for rare classes.
    """
    if counts is not None:
        logits = logits + rare_class_offsets(logits, labels, counts)
    losses = -log_softmax(logits)[np.arange(len(labels)), labels]
    right = logits.argmax(axis=1) == labels
    accuracy = np.average(right, weights=1 / np.bincount(labels)[labels])
    return float(sample_weights(labels) @ losses), round(float(accuracy), 6)
