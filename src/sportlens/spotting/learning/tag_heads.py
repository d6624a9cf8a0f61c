"""Fits the linear map that gives one tag's value, or the label, from a moment's features.

It adds two opinions: the temporal network's, which knows the swing, and that of a logistic
regression on the rally. Held-out moments decide how much each counts.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from sportlens.core.arrays import Floats, Ints, log_softmax
from sportlens.core.options import Balance
from sportlens.training.balancing import phases
from sportlens.training.calibration import forgiving_loss, rare_class_offsets
from sportlens.training.linear import Linear, LinearSettings, fit_linear

FREEDOM = 3.0
USUAL_TRUST = np.array([0.6, 0.8])  # in the network and in the regression, with nothing held out
STIFFNESS = 3.0  # how strongly corrections' changes to a head are held back
TRUST_PRIOR = 3.0  # as much as this many moments would say


@dataclass(frozen=True)
class Column:
    """The label or one tag, and where in a moment's features its evidence lies."""

    values: list[str]
    network: slice | None
    regression: slice
    is_sided: bool = False
    """Whether a mirror turns some of its values into others."""


def fit_tag_head(
    column: Column, features: Floats, labels: Ints, folds: Ints, balance: Balance, seed: int
) -> tuple[Linear, list[Linear]]:
    """Give the head, and one for each fold that has not seen it. A label of -1 is not known.

    The networks' logits in `features` come from networks that did not see that moment's fold.
    """
    known, count = labels >= 0, len(column.values)
    network = Linear(np.zeros((count, features.shape[1])), np.zeros(count))
    if column.network:
        network.weight[:, column.network] = np.eye(count)

    def regression(rows: Ints) -> Linear:
        head = Linear(np.zeros_like(network.weight), np.full(count, -8.0))
        present, own = np.unique(labels[rows], return_inverse=True)
        if len(rows):
            inputs = features[rows, column.regression].astype(np.float32)
            method = "none" if balance == "logit-adjust" else balance  # the offsets do that below
            no_names = np.zeros((len(present), inputs.shape[1]), np.float32)
            plan = phases(method, own, len(present), seed)
            fitted = fit_linear(inputs, own, no_names, LinearSettings(FREEDOM, 0), plan)
            head.weight[present, column.regression], head.bias[present] = fitted.weight, fitted.bias
        return head

    whole = regression(np.flatnonzero(known))
    parts = [regression(np.flatnonzero(known & (folds != f))) for f in range(folds.max() + 1)]
    trust = USUAL_TRUST
    offsets: Floats = np.zeros(count)
    if len(parts) > 1 and count > 1:
        rows = np.flatnonzero(known)
        regressed = np.array(
            [parts[folds[r]].weight @ features[r] + parts[folds[r]].bias for r in rows]
        )
        opinions = np.stack([features[rows] @ network.weight.T, regressed], axis=-1)

        def loss(trust: Floats) -> float:
            prior = TRUST_PRIOR * np.square(trust - USUAL_TRUST).sum() / len(rows)
            return forgiving_loss(opinions @ trust, labels[rows], np.ones(len(rows))) + float(prior)

        trust = minimize(loss, USUAL_TRUST, bounds=[(0.05, 3)] * 2).x
        if balance == "logit-adjust":
            counts = np.bincount(labels[rows], minlength=count).clip(min=1)
            offsets = rare_class_offsets(opinions @ trust, labels[rows], counts)

    def joined(head: Linear) -> Linear:
        return Linear(
            trust[0] * network.weight + trust[1] * head.weight, trust[1] * head.bias + offsets
        )

    return joined(whole), list(map(joined, parts))


def adjusted_head(
    weight: Floats, bias: Floats, features: Floats, labels: Ints, counts: Floats
) -> tuple[Floats, Floats]:
    """Move a head as little as the labels need. Each counts as `counts` says, and -1 not at all."""
    rows, known = np.column_stack([features, np.ones(len(features))]), labels >= 0
    start, wanted = (
        np.column_stack([weight, bias]),
        np.eye(len(bias))[labels] * (counts * known)[:, None],
    )

    def loss(flat: Floats) -> tuple[float, Floats]:
        change = flat.reshape(start.shape)
        logs = log_softmax(rows @ (start + change).T)
        gradient = (np.exp(logs) * wanted.sum(axis=1, keepdims=True) - wanted).T @ rows
        value = STIFFNESS * np.square(change).sum() / 2 - (wanted * logs).sum()
        return float(value), (gradient + STIFFNESS * change).ravel()

    change = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B").x
    head = start + change.reshape(start.shape)
    return head[:, :-1], head[:, -1]
