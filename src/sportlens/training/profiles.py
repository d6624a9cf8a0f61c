"""A trained model's gate, which compares how the vocabulary describes a picture and each class.

Examples of a few sports say nothing about the many others. The vocabulary does: badminton lies
near tennis in the features, but its shares over the vocabulary's entries are quite different.
"""

from dataclasses import replace

import numpy as np

from sportlens.core.arrays import Bools, Floats, Ints, unit
from sportlens.model.gate import Gate
from sportlens.model.vocabulary import built_in
from sportlens.networks.backbone import Backbone
from sportlens.training.calibration import sample_weights

SOFTNESS = 0.2  # of the vocabulary's logits: softer shares also show what a picture is second like
USUAL_COSINE = 0.93  # uniform examples lie nearer their profile, but new pictures will not
LONE_COSINE = 0.8  # what is usual for a class of one example, where it cannot be measured
LOST_SHARE = 0.015  # of the examples, at the most
HIGHEST_THRESHOLD = 0.8  # as a share of a class's usual cosine
SLOPE = 25.0


def fit_gate(
    backbone: Backbone, features: Floats, labels: Ints, train: Bools
) -> tuple[Gate, Floats]:
    """Fit a gate on the `train` rows. Also give each row's evidence, as if it had been left out."""
    weight, bias = built_in().entries(backbone)
    everything = np.ones(len(bias), np.float32)
    gate = Gate(SOFTNESS * weight, SOFTNESS * bias, everything[None], everything, 2, SLOPE, 0)
    shares = unit(gate.shares(features))
    classes = [train & (labels == label) for label in np.unique(labels[train])]
    sums = np.stack([shares[members].sum(axis=0) for members in classes])
    cosines, usual = shares @ unit(sums).T, np.full(len(classes), LONE_COSINE)
    for number, members in enumerate(classes):
        if members.sum() > 1:
            own = (shares[members] * unit(sums[number] - shares[members])).sum(axis=1)
            cosines[members, number], usual[number] = own, min(np.median(own), USUAL_COSINE)
    ratios = (cosines / usual).max(axis=1)
    weights = sample_weights(labels[train])
    lowest = np.quantile(ratios[train], LOST_SHARE, weights=weights, method="inverted_cdf")
    threshold = min(float(lowest), HIGHEST_THRESHOLD) - 1e-3
    profiles = (unit(sums) / (threshold * usual[:, None])).astype(np.float32)
    return replace(gate, profiles=profiles), np.log(ratios / threshold)
