"""Logistic regression on frozen features, corrected for imbalance, with class names as a prior."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from sportlens.arrays import Floats, Ints, log_softmax

BIAS_FREEDOM = 0.5  # beside the weights', with features scaled to a spread of one


@dataclass(frozen=True)
class LinearSettings:
    freedom: float
    """How far the weights may move from the prior: the standard deviation of an L2 penalty."""
    name_prior: float
    """The prior's logits are this times the cosine between an image and a class name."""


@dataclass(frozen=True)
class Linear:
    weight: Floats  # C x D
    bias: Floats

    def __call__(self, features: Floats) -> Floats:
        return features @ self.weight.T + self.bias


def fit_linear(features: Floats, labels: Ints, names: Floats, settings: LinearSettings) -> Linear:
    """Fit on unit `features`. `names` has a row for each class, and each class has an example.

    The log of each class's count is added to its logit while fitting, and left out afterwards
    (logit adjustment, Menon et al., 2021), so the result treats all classes as equally likely.
    """
    counts = np.bincount(labels)
    share = (1 / (len(counts) * counts[labels])).astype(np.float32)
    centre = share @ features
    spread = max(float(share @ np.square(features - centre).sum(axis=1)) ** 0.5, 1e-3)
    design = np.column_stack([(features - centre) / spread, np.full_like(share, BIAS_FREEDOM)])
    design *= settings.freedom
    prior = settings.name_prior * names
    offset = features @ prior.T + np.log(counts)
    rows = np.arange(len(labels))

    def loss(flat: Floats) -> tuple[float, Floats]:
        log_scores = log_softmax(offset + design @ flat.reshape(-1, len(counts)).astype(np.float32))
        error = np.exp(log_scores).astype(np.float32)
        error[rows, labels] -= 1
        return flat @ flat / 2 - log_scores[rows, labels].sum(), flat + (design.T @ error).ravel()

    start = np.zeros(design.shape[1] * len(counts))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x
    solution = settings.freedom * best.reshape(-1, len(counts))
    weight = solution[:-1].T / spread
    return Linear(weight + prior, BIAS_FREEDOM * solution[-1] - weight @ centre)
