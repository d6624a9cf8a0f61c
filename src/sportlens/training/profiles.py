"""Fits an unknown test, which compares how the vocabulary describes a picture and each class.

Examples of a few sports say nothing about the many others. The vocabulary does: badminton lies
near tennis in the features, but its shares over the vocabulary's entries are quite different.

A few examples give a blurred profile, which lets related sports in. There each class also leans
towards what sets its own pictures apart from those of the other classes.
"""

from dataclasses import replace

import numpy as np

from sportlens.core.arrays import Bools, Floats, Ints, unit
from sportlens.model.head import UnknownTest
from sportlens.model.vocabulary import built_in
from sportlens.networks.backbone import Backbone
from sportlens.training.calibration import sample_weights
from sportlens.training.linear import Linear

SOFTNESS = 0.2  # of the vocabulary's logits: softer shares also show what a picture is second like
USUAL_COSINE = 0.93  # uniform examples lie nearer their profile, but new pictures will not
LONE_COSINE = 0.8  # what is usual for a class of one example, where it cannot be measured
LOST_SHARE = 0.015  # of the examples, at the most, where there are enough
# With fewer than this in a class on average, more may be lost, so that no odd photo sets the
# threshold. The next three settings apply only then.
ENOUGH_EXAMPLES = 8
LEAN = 2.0  # the evidence for each unit along the direction from all classes' mean to its own
USUAL_LEAN = 0.18  # the most that is expected of new pictures, however uniform the examples are
POOLED_EXAMPLES = 2  # what is usual for all classes counts as this many of a class's own examples
HIGHEST_THRESHOLD = 0.8  # as a share of what is usual for a class
SLOPE = 25.0


def fit_unknown_test(
    backbone: Backbone, features: Floats, labels: Ints, train: Bools
) -> tuple[UnknownTest, Floats]:
    """Fit the test on the `train` rows. Give each row's evidence too, as if it were left out."""
    weight, bias = built_in().entries(backbone)
    everything = np.ones(len(bias), np.float32)
    unknown_test = UnknownTest(
        SOFTNESS * weight, SOFTNESS * bias, everything[None], everything, 2, SLOPE, 0
    )
    classes = [train & (labels == label) for label in np.unique(labels[train])]
    shortage = max(1, ENOUGH_EXAMPLES * len(classes) / train.sum())
    lean, pooled = (LEAN, POOLED_EXAMPLES) if shortage > 1 else (0, 0)
    profiles, cosines = _profiles(unit(unknown_test.shares(features)), classes)
    leans, along = _leans(unit(features[:, : weight.shape[1]]), classes)
    usual = _usual(cosines, classes, pooled, USUAL_COSINE, LONE_COSINE)
    usual *= np.exp(lean * _usual(along, classes, pooled, USUAL_LEAN, 0))
    ratios = (cosines * np.exp(lean * along) / usual).max(axis=1)

    lost = LOST_SHARE * shortage**2
    weights = sample_weights(labels[train])
    lowest = np.quantile(ratios[train], lost, weights=weights, method="inverted_cdf")
    threshold = min(float(lowest), HIGHEST_THRESHOLD) - 1e-3
    profiles = profiles * (np.exp(lean * leans.bias) / (threshold * usual))[:, None]
    unknown_test = replace(unknown_test, profiles=profiles.astype(np.float32))
    if lean and leans.weight.any():
        unknown_test = replace(unknown_test, leans=(lean * leans.weight).astype(np.float32))
    return unknown_test, np.log(ratios / threshold)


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


def _usual(values: Floats, classes: list[Bools], pooled: int, most: float, lone: float) -> Floats:
    """Estimate each class's usual value. That of all classes counts as `pooled` more examples."""
    counts = np.array([members.sum() for members in classes])
    if (counts == 1).all():
        return np.full(len(classes), float(lone))
    own = np.array([np.median(values[members, n]) for n, members in enumerate(classes)])
    mixed = (counts * own + pooled * np.median(own[counts > 1])) / (counts + pooled)
    return np.where(counts > 1, mixed.clip(max=most), lone)
