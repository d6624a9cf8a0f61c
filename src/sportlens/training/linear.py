"""Fits logistic regression to frozen features, with class names as a prior."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from sportlens.core.arrays import Floats, Ints, log_softmax
from sportlens.training.balancing import Phase

BIAS_FREEDOM = 0.5  # the bias's freedom relative to the weights', on features of unit spread


@dataclass(frozen=True)
class LinearSettings:
    freedom: float
    """This is the standard deviation of the weights about the prior, which sets the L2 penalty."""
    name_prior: float
    """The prior's logits are this times the cosine between an image and a class name."""


@dataclass(frozen=True)
class Linear:
    weight: Floats  # C x D
    bias: Floats


def fit_linear(
    features: Floats, labels: Ints, names: Floats, settings: LinearSettings, phases: list[Phase]
) -> Linear:
    """Fit a linear head.

    `names` has each class name's text features, and each class has a sample.
    """
    counts = np.bincount(labels)
    share = (1 / (len(counts) * counts[labels])).astype(np.float32)
    centre = share @ features
    spread = max(float(share @ np.square(features - centre).sum(axis=1)) ** 0.5, 1e-3)
    design = np.column_stack([(features - centre) / spread, np.full_like(share, BIAS_FREEDOM)])
    design *= settings.freedom
    prior = settings.name_prior * names
    solution = np.zeros((design.shape[1], len(counts)))
    for phase in phases:  # each is pulled towards the one before
        shown = np.bincount(phase.rows, minlength=len(labels)) * phase.weights[labels]
        start = features @ prior.T + design @ solution + phase.offsets
        solution += _minimise(design, labels, shown, start)
    solution *= settings.freedom
    weight = solution[:-1].T / spread
    return Linear(weight + prior, BIAS_FREEDOM * solution[-1] - weight @ centre)


def _minimise(design: Floats, labels: Ints, weights: Floats, start: Floats) -> Floats:
    """Find the change to the logits `start` that minimises weighted log loss plus an L2 penalty."""
    rows, shape = np.arange(len(labels)), (design.shape[1], start.shape[1])

    def loss(flat: Floats) -> tuple[float, Floats]:
        log_scores = log_softmax(start + design @ flat.reshape(shape).astype(np.float32))
        error = np.exp(log_scores)
        error[rows, labels] -= 1
        gradient = design.T @ (weights[:, None] * error).astype(np.float32)
        value = float(flat @ flat / 2 - weights @ log_scores[rows, labels])
        return value, flat + gradient.ravel()

    best = minimize(
        loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"ftol": 1e-6}
    )
    return np.reshape(best.x, shape)
