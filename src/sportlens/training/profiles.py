"""A trained model's gate, which compares how the vocabulary describes a picture and each class.

Examples of a few sports say nothing about the many others. The vocabulary does: badminton lies
near tennis in the features, but its shares over the vocabulary's entries are quite different.
Where the vocabulary has one name for two sports, only the pictures differ. So each class also
leans towards what sets its own examples apart from those of the other classes.
"""

from dataclasses import replace

import numpy as np

from sportlens.core.arrays import Bools, Floats, Ints, unit
from sportlens.model.gate import Gate
from sportlens.model.vocabulary import built_in
from sportlens.networks.backbone import Backbone
from sportlens.training.calibration import sample_weights
from sportlens.training.linear import Linear

SOFTNESS = 0.2  # of the vocabulary's logits: softer shares also show what a picture is second like
USUAL_COSINE = 0.93  # uniform examples lie nearer their profile, but new pictures will not
LONE_COSINE = 0.8  # what is usual for a class of one example, where it cannot be measured
LEAN = 2.0  # the evidence for each unit that a picture lies along its class's way
USUAL_LEAN = 0.18  # the most that is expected of new pictures, however uniform the examples are
POOLED_EXAMPLES = 6  # what is usual for all classes counts as this many of a class's own examples
LOST_SHARE = 0.015  # of the examples, at the most, unless the classes are small
# In small classes this many examples of each may be lost, so that no odd one sets the threshold.
LOST_IN_A_CLASS = 0.3
HIGHEST_THRESHOLD = 0.8  # as a share of what is usual for a class
SLOPE = 25.0


def fit_gate(
    backbone: Backbone, features: Floats, labels: Ints, train: Bools
) -> tuple[Gate, Floats]:
    """Fit a gate on the `train` rows. Also give each row's evidence, as if it had been left out."""
    weight, bias = built_in().entries(backbone)
    everything = np.ones(len(bias), np.float32)
    gate = Gate(SOFTNESS * weight, SOFTNESS * bias, everything[None], everything, 2, SLOPE, 0)
    classes = [train & (labels == label) for label in np.unique(labels[train])]
    profiles, cosines = _profiles(unit(gate.shares(features)), classes)
    leans, along = _leans(unit(features[:, : weight.shape[1]]), classes)
    usual_cosine = _usual(cosines, classes, USUAL_COSINE, LONE_COSINE)
    usual_lean = _usual(along, classes, USUAL_LEAN, 0)
    usual = usual_cosine * np.exp(LEAN * usual_lean)
    ratios = (cosines * np.exp(LEAN * along) / usual).max(axis=1)

    lost = max(LOST_SHARE, LOST_IN_A_CLASS * len(classes) / train.sum())
    weights = sample_weights(labels[train])
    lowest = np.quantile(ratios[train], lost, weights=weights, method="inverted_cdf")
    threshold = min(float(lowest), HIGHEST_THRESHOLD) - 1e-3
    profiles = profiles * (np.exp(LEAN * leans.bias) / (threshold * usual))[:, None]
    gate = replace(gate, profiles=profiles.astype(np.float32))
    if leans.weight.any():
        gate = replace(gate, leans=(LEAN * leans.weight).astype(np.float32))
    return gate, np.log(ratios / threshold)


def _profiles(shares: Floats, classes: list[Bools]) -> tuple[Floats, Floats]:
    """Give each class's profile, and each row's cosine with it. An example is left out of it."""
    sums = np.stack([shares[members].sum(axis=0) for members in classes])
    cosines = shares @ unit(sums).T
    for number, members in enumerate(classes):
        if members.sum() > 1:
            own = shares[members]
            cosines[members, number] = (own * unit(sums[number] - own)).sum(axis=1)
    return unit(sums), cosines


def _leans(rows: Floats, classes: list[Bools]) -> tuple[Linear, Floats]:
    """Give the way from the centre of all classes to each, and how far each row lies along it.

    An example is left out of its class. What all classes share, such as a camera's look, cancels
    out, so classes that split one sport hardly lean. A lone example shows too little to lean on.
    """
    means = np.stack([rows[members].mean(axis=0) for members in classes])
    centre = means.mean(axis=0)
    ways = (means - centre) * np.array([[members.sum() > 1] for members in classes])
    along = (rows - centre) @ ways.T
    for number, members in enumerate(classes):
        if members.sum() > 1:
            own = rows[members]
            others = (own.sum(axis=0) - own) / (len(own) - 1)
            moved = centre + (others - means[number]) / len(classes)
            along[members, number] = ((own - moved) * (others - moved)).sum(axis=1)
    return Linear(ways, -ways @ centre), along


def _usual(values: Floats, classes: list[Bools], most: float, lone: float) -> Floats:
    """Estimate each class's usual value. A few examples say little, so the other classes help."""
    counts = np.array([members.sum() for members in classes])
    if (counts == 1).all():
        return np.full(len(classes), lone)
    own = np.array([np.median(values[members, n]) for n, members in enumerate(classes)])
    pooled = (counts * own + POOLED_EXAMPLES * np.median(own[counts > 1])) / (
        counts + POOLED_EXAMPLES
    )
    return np.where(counts > 1, pooled.clip(max=most), lone)
